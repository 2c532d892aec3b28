"""The default rule. `ensemble` puts the parts together; docs/learner.md says what each is worth."""

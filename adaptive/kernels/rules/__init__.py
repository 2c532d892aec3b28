"""The ways a network learns from one sample. Each is a `Learner`."""

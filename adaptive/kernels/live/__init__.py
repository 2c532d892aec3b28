"""Real time: what the audio thread runs, what the learner's thread runs, and how the two meet without a lock."""

"""Moves samples: delay lines, files, pipes and generated signals. Knows nothing of learning."""

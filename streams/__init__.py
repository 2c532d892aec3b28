"""Moves samples: delay lines, files, pipes and generated signals. Knows nothing of learning."""

from .delay_line import TappedDelayLine

__all__ = ["TappedDelayLine"]

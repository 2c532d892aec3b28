"""Moves samples: delay lines, files, pipes and generated signals. Knows nothing of learning."""

from .delay_line import TappedDelayLine
from .opening import open_source

__all__ = ["TappedDelayLine", "open_source"]

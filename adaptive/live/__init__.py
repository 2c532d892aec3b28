"""A model between a sound card's input and output, learning off the audio thread.

audio thread       in ─► twin ─► out
                       │   ▲
                 queue │   │ whole sets of weights
                       ▼   │
learner's thread       model
"""

from .audio import Audio, Live, Status

__all__ = ["Audio", "Live", "Status"]

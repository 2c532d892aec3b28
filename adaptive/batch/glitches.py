"""Finding the samples that are no part of the signal: a spike, or a logger's -9999. One can ruin a squared error."""

import numpy as np
from numpy.typing import NDArray

from streams.checks import Floats

LOUD = 12  # times the distance from the median that holds 95 % of the samples
ABSURD = 200
GULF = 4  # the ratio that parts glitches from all other samples; real bursts pass through every size


def drop_glitches(samples: Floats, sound: NDArray[np.bool_]) -> int:
    """Clear `sound` at the glitches in `samples`, (samples, channels), and return their count."""
    glitches = []
    for values, present in zip(samples.T, sound.T, strict=True):
        some = values[present][:: 1 + len(values) // 65536]
        if len(some) < 50:
            return 0
        centre = np.median(some)
        bulk = np.quantile(abs(some - centre), 0.95) or np.inf  # where most samples are equal, the rest are the signal
        far = np.flatnonzero(present & ((values > centre + bulk) | (values < centre - bulk)))
        sizes = abs(values[far] - centre) / bulk
        ranked = np.append(1.0, np.sort(sizes))
        rare = np.arange(len(far), 0, -1) <= max(3, len(values) / 500)
        parted = (ranked[1:] > GULF * ranked[:-1]) & (ranked[1:] > np.where(rare, LOUD, ABSURD))
        limit = ranked[parted.argmax()] if parted.any() else ranked[-1]
        if limit > LOUD:  # the record has real events, and a pulse in another channel may be their cause
            return 0
        glitches.append(far[sizes > limit])
    for present, places in zip(sound.T, glitches, strict=True):
        present[places] = False
    return sum(map(len, glitches))

"""The search for a predictor's taps and size, where the user has given neither."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streams.checks import Floats

from .backtest.twin import Twin
from .predictor import Predictor

Sizes = dict[str, Any]

EXCERPT = 4096  # samples at the end of the record, or four times the reach of the taps if that is more
HELD_OUT = 0.25  # of those
EFFORT = 0.25  # of each trial fit
TAPS, SPACINGS = 8, (1, 2, 4, 8, 16, 32)  # the longest span leaves at least seven eighths of the record to fit
UNITS = 0, 4, 8, 16
ORIGINS, OCTAVES = 64, 7  # the free runs on which a trial is scored, and the doublings of the horizon in each


def search(
    model: Predictor, x: Floats, y: Floats, options: dict[str, Any], tell: Callable[[float], None]
) -> list[tuple[Sizes, float]]:
    """The sizes that were tried on side inputs `x` and series `y`, and their scores. `tell` hears the share done.

    The span of the taps comes first, then twice as many taps over the best span, and then the hidden units.
    """
    length = max(EXCERPT, 4 * (model.horizon + max(model.lags)))
    x, y, tried = x[-length:], y[-length:], list[tuple[Sizes, float]]()
    options = options | {"effort": EFFORT * options.get("effort", 1), "prune": False, "progress": False}
    taps, hidden = model.settings["taps"], model.settings["hidden"]

    def best_of(*candidates: Sizes) -> Sizes:
        for sizes in candidates:
            if all(sizes != earlier for earlier, _ in tried):
                tried.append((sizes, _score(Predictor(**model.settings | sizes), x, y, options)))
                tell(len(tried) / (len(SPACINGS) + len(UNITS) + 3))
        return min(tried, key=lambda trial: trial[1])[0]

    best = best_of({"taps": taps, "hidden": hidden})
    if taps == Predictor().settings["taps"]:
        spacings = [spacing for spacing in SPACINGS if 8 * TAPS * spacing <= len(y)]
        units = UNITS[-1] if hidden is None else hidden
        best = best_of(*({"taps": _spaced(TAPS, spacing), "hidden": units} for spacing in spacings))
        if isinstance(best["taps"], list):
            best = best_of(best | {"taps": _spaced(2 * TAPS, best["taps"][-1] // (2 * TAPS - 2))})
    if hidden is None:
        needs_units = model.settings["recurrent"] or not model.settings["bypass"]
        best_of(*(best | {"hidden": units} for units in UNITS[needs_units:]))
    return tried


def _spaced(count: int, spacing: int) -> int | list[int]:
    """Lag 1 is always among them, for the newest change."""
    return count if spacing == 1 else sorted({1, *range(0, count * spacing, spacing)})


def _score(model: Predictor, x: Floats, y: Floats, options: dict[str, Any]) -> float:
    """The network's mean error on the held-out span, over the series' own, at 1, 2, 4, ... horizons: their mean log."""
    cut, lags = round((1 - HELD_OUT) * len(y)), model._target_lags(x.shape[1], y.shape[1])
    try:
        network = model._new_network(x.shape[1], y.shape[1])._fit([(x[:cut], y[:cut])], lags, False, options)
    except ValueError:  # the record is too short for these taps
        return np.inf
    steps = model.horizon * 2 ** np.arange(OCTAVES)
    steps = steps[(steps <= (len(y) - cut) / 2) | (steps == model.horizon)]
    origins = np.unique(np.linspace(max(0, cut - model.horizon), len(y) - 1 - steps[-1], ORIGINS).astype(int).clip(0))
    runs = Twin(network._function, lags, np.c_[x, y]).runs(origins, np.full_like(origins, steps[-1]))
    scale = np.where(network.units.output_scale, network.units.output_scale, 1)
    errors = np.ma.masked_invalid(y[origins[:, None] + steps]) - runs.reshape(len(origins), steps[-1], -1)[:, steps - 1]
    sizes = (np.abs(errors) / scale).clip(1e-9, 4).mean(axis=(0, 2))  # past four scales, a run is simply lost
    return float(np.ma.filled(np.ma.exp(np.ma.log(sizes).mean()), np.inf))

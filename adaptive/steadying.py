"""Free runs for a forecaster that is unstable on its own forecasts.

A model of a smooth series extrapolates from tiny differences between its taps. Fed back, its own errors are
rougher than anything it has learnt from, and it amplifies them round after round. The cure is to take them for
noise: a Wiener smoother, made from the series' recent past, estimates each row from the forecasts around it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streams.checks import Floats

from .network import Network

NOISES = np.r_[0, np.geomspace(1e-4, 1, 13)]  # to try, in standard deviations of the series. The first smooths nothing
HARMLESS = -20  # log2 of an error power, over the series', that is too small to matter
LOST = 1e6  # standard deviations, past which a run is not worth finishing
TRIALS = 6  # free runs over the past, on which each is judged
TRIAL = 192  # samples in one


def steadied_runs(
    twin: Network, lags: list[int], past: Floats, issued: Floats, plain: Floats, inputs: Floats
) -> Iterator[Floats]:
    """Runs to follow the `issued` forecasts, by each smoother that halves the error on the past or keeps it tiny.

    The best comes first. Each starts as the `plain` run does, for as long as that was the better on the past.
    `past` holds the latest frames, side inputs and then series. `inputs` has the side inputs of the rows to come.
    """
    horizon, reach = len(issued), len(issued) + max(lags)
    sides, series = np.hsplit(past, [inputs.shape[1]])
    if len(past) < TRIAL + 2 * reach * series.shape[1]:
        return
    run = _SmoothedRun(twin, lags, reach, series)
    times = np.linspace(reach, len(past) - TRIAL, TRIALS, dtype=int)[:, None] + np.arange(TRIAL)
    trials = run(NOISES, series[times[:, :1] + np.arange(-reach, 0)], sides[times - horizon])
    errors = np.mean(((trials - series[times]) / run.scale).clip(-LOST, LOST) ** 2, axis=3) + 1e-24
    costs = np.log2(errors.mean(axis=1)).mean(axis=1)  # on a log scale, a chaotic series' early samples count too
    leads = np.log2(errors / errors[0]).mean(axis=1).cumsum(axis=1).argmax(axis=1) + 1 - horizon
    for level in np.argsort(costs):
        if level and costs[level] < max(costs[0] - 1, HARMLESS):
            start = plain[: max(0, min(leads[level], len(inputs)))]
            rest = run(NOISES[[level]], np.r_[series, issued, start][None, -reach:], inputs[None, len(start) :])
            yield np.r_[start, rest[0, 0]]


class _SmoothedRun:
    """A window is the last `reach` samples of each series: a row's taps, and the newer forecasts."""

    def __init__(self, twin: Network, lags: list[int], reach: int, series: Floats) -> None:
        self.twin, self.reach = twin, reach
        self.centre, self.scale = series.mean(axis=0), series.std(axis=0) + 1e-150
        windows = sliding_window_view((series - self.centre) / self.scale, reach, axis=0)
        windows = windows.reshape(len(windows), -1)
        self.powers, self.patterns = np.linalg.eigh(windows.T @ windows / len(windows))
        self.channels = np.repeat(np.arange(series.shape[1]), len(lags))  # of each tap
        self.taps = self.channels * reach + max(lags) - np.resize(lags, self.channels.size)

    def __call__(self, noises: Floats, starts: Floats, inputs: Floats) -> Floats:
        """(noises, starts, steps, series), from starts of (reach, series), each with its (steps, side inputs)."""
        noises = noises[:, None, None] ** 2 + 1e-300
        smoothers = (self.patterns * (1 - noises / (np.abs(self.powers) + noises))) @ self.patterns[self.taps].T
        smoothers *= self.scale[self.channels]
        batch, (steps, sides) = (len(noises), len(starts)), inputs.shape[1:]
        runs, rows = np.empty((*batch, self.scale.size, self.reach + steps)), np.empty((*batch, sides + self.taps.size))
        runs[..., : self.reach] = ((starts - self.centre) / self.scale).swapaxes(1, 2)
        centres = self.centre[self.channels]
        for step in range(steps):
            windows = runs[..., step : step + self.reach].reshape(*batch, -1)
            rows[..., :sides], rows[..., sides:] = inputs[:, step], centres + windows @ smoothers
            forecasts = self.twin(rows.reshape(-1, rows.shape[2])).reshape(*batch, -1)
            runs[..., self.reach + step] = ((forecasts - self.centre) / self.scale).clip(-1e100, 1e100)
            if step % 64 == 63 and np.abs(runs[..., self.reach + step]).min() > LOST:
                runs[..., self.reach + step :] = LOST
                break
        return self.centre + self.scale * runs[..., self.reach :].swapaxes(2, 3)

"""Running measurements of a stream, in memory that does not grow with it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np


class Spans:
    """Cuts a stream into equal spans, and keeps tables with a column for each. When they fill, neighbours merge.

    If the length is known beforehand, one span begins exactly at the middle.
    """

    def __init__(self, channels: int, frames: int | None) -> None:
        self._channels, self._capacity = channels, 2 * max(min(2**15 // channels, 1024 if frames else 2**15), 4)
        self._width = 1 + (frames or 0) // (self._capacity - 2)
        self._origin = self._end = -((frames or 0) // 2) % self._width
        self._tables: list[tuple[np.ndarray, np.ufunc, float]] = []

    def table(self, *rows: int, combine: np.ufunc = np.add, empty: float = 0.0) -> np.ndarray:
        """A new array, (*rows, channels, spans), whose neighbouring spans merge by `combine`."""
        self._tables.append((np.full((*rows, self._channels, self._capacity), empty), combine, empty))
        return self._tables[-1][0]

    def cut(self, samples: int) -> tuple[slice, np.ndarray]:
        """The spans that the next samples fall in, and where among them each begins."""
        start, self._end = self._end, self._end + samples
        while self._end > self._width * self._capacity:
            self._width *= 2
            for table, combine, empty in self._tables:
                table[..., : self._capacity // 2] = combine(table[..., ::2], table[..., 1::2])
                table[..., self._capacity // 2 :] = empty
        first = start // self._width
        edges = np.arange(first * self._width - start, samples, self._width)
        edges[0] = 0
        return slice(first, first + len(edges)), edges

    @property
    def starts(self) -> np.ndarray:
        """The first sample of each span so far."""
        return np.maximum(np.arange(0, self._end, self._width) - self._origin, 0)


@dataclass(frozen=True)
class Score:
    """One estimator's error on each channel; NaN where a figure is undefined."""

    relative: np.ndarray  # mean square error over the target's variance
    rms: np.ndarray
    worst: np.ndarray
    percent: np.ndarray  # mean absolute percentage error, for a target that stays above zero

    @property
    def nmse_db(self) -> float:
        """Over all channels, each counting equally whatever its units."""
        defined = self.relative[np.isfinite(self.relative)]
        return float(decibels(defined.mean())) if defined.size else np.nan


def decibels(power: np.ndarray | float) -> np.ndarray:
    """An exact match comes out as the rounding error of a float, not as minus infinity."""
    return 10 * np.log10(np.maximum(power, 1e-32))


class ErrorMeter:
    """Scores several estimates of one target, over the second half of the run and along the way."""

    def __init__(self, channels: int, frames: int | None = None) -> None:
        self.samples = 0
        self._spans = Spans(channels, frames)
        self._target = self._spans.table(3)  # count, sum of squares, sum
        self._errors: dict[str, np.ndarray] = {}  # count, sum of squares, sum of |error| / target
        self._worst: dict[str, np.ndarray] = {}  # squared
        self._centre = np.full((channels, 1), np.nan)  # sums of squares about zero would drown in an offset
        self._positive = np.ones(channels, bool)  # percentages mean nothing once a target reaches zero

    @np.errstate(all="ignore")
    def add(self, target: np.ndarray, estimates: Mapping[str, np.ndarray | None]) -> None:
        """Take in (samples, channels) of each. Samples that are NaN, or an estimate of None, are not scored."""
        if not len(target):
            return
        self.samples += len(target)
        (spans, edges), target = self._spans.cut(len(target)), np.ascontiguousarray(target.T)
        if np.isnan(self._centre).any():
            first = np.take_along_axis(target, np.isfinite(target).argmax(axis=1)[:, None], axis=1)
            self._centre = np.where(np.isnan(self._centre) & np.isfinite(first), first, self._centre)
        if self._positive.any():
            self._positive &= ~(target <= 0).any(axis=1)
        centred = target - self._centre
        _add_squares(centred, edges, self._target[..., spans])
        self._target[2, :, spans] += np.add.reduceat(centred, edges, axis=1)
        for name, estimate in estimates.items():
            if name not in self._errors:
                self._errors[name], self._worst[name] = self._spans.table(3), self._spans.table(combine=np.maximum)
            if estimate is not None:
                error, sums, worst = target - estimate.T, self._errors[name][..., spans], self._worst[name][:, spans]
                np.maximum(worst, np.maximum.reduceat(_add_squares(error, edges, sums), edges, axis=1), out=worst)
                if self._positive.any():
                    sums[2] += np.add.reduceat(np.fmax(np.abs(error) / target, 0), edges, axis=1)

    @property
    def scored_from(self) -> int:
        """Where the second half begins: exactly, or on a long pipe to within one part in 30,000."""
        return int(self._spans.starts[self._half().start]) if self.samples else 0

    def _half(self) -> slice:
        starts = self._spans.starts
        return slice(int(np.abs(starts - self.samples // 2).argmin()), len(starts))

    @np.errstate(all="ignore")
    def scores(self) -> dict[str, Score]:
        scores = {}
        for name, errors in self._errors.items():
            half = self._half()
            count, square, fraction = errors[..., half].sum(axis=2)
            # An estimator that ran on some spans only is measured against the target on those.
            target = (errors[0, :, half] * self._power(half)).sum(axis=1)
            scores[name] = Score(
                relative=np.where(target > 0, square / target, np.nan),
                rms=np.sqrt(square / count),
                worst=np.where(count > 0, np.sqrt(self._worst[name][:, half].max(axis=1)), np.nan),
                percent=np.where(self._positive, 100 * fraction / count, np.nan),
            )
        return scores

    @np.errstate(all="ignore")
    def curves(self, points: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The middles of up to `points` stretches, and each error there in dB of the target's overall variance."""
        starts = self._spans.starts
        edges = np.unique(np.linspace(0, len(starts), points, endpoint=False).astype(int))
        variance = (self._power(slice(None)) * self._target[0]).sum(axis=1) / self._target[0].sum(axis=1)
        curves = {}
        for name, errors in self._errors.items():
            count, square, _ = np.add.reduceat(errors[:, variance > 0], edges, axis=2)
            curves[name] = decibels((square / variance[variance > 0, None]).sum(axis=0) / count.sum(axis=0))
        return (starts[edges] + np.append(starts[edges[1:]], self.samples)) / 2, curves

    def _power(self, spans: slice) -> np.ndarray:
        """The target's mean square in each of these spans, about its mean over them all; 0 where it is constant."""
        count, square, total = self._target[..., spans]
        mean = total.sum(axis=1, keepdims=True) / count.sum(axis=1, keepdims=True)
        about_mean = square - 2 * mean * total + mean**2 * count
        return np.where(about_mean > 1e-13 * square, about_mean / count, 0.0)


def _add_squares(values: np.ndarray, edges: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Add each span's count and sum of squares to `sums`, and return the squares. Missing values become zero."""
    squares = values * values
    totals = np.add.reduceat(squares, edges, axis=1)
    sums[0] += np.append(edges[1:], values.shape[1]) - edges
    if not np.isfinite(totals).all():
        missing = ~np.isfinite(values)
        values[missing] = squares[missing] = 0
        totals = np.add.reduceat(squares, edges, axis=1)
        sums[0] -= np.add.reduceat(missing, edges, axis=1, dtype=float)
    sums[1] += totals
    return squares


class Trace:
    """What a figure needs of a few signals: their envelopes, their latest samples, and their spectra."""

    LATEST = 4096

    def __init__(self, signals: int, frames: int | None = None, segment: int = 1024) -> None:
        self._segment = segment
        self._spans = Spans(signals, frames)
        self._low, self._high = (self._spans.table(combine=extreme, empty=np.nan) for extreme in (np.fmin, np.fmax))
        self.latest = np.empty((signals, 0))
        self.samples = 0
        self._settled = (frames or 0) // 2  # spectra are of the second half, where that is known
        self._waiting = np.empty((signals, 0))
        self._power, self._segments = np.zeros((signals, self._segment // 2 + 1)), 0

    def add(self, signals: np.ndarray) -> None:
        """Take in (signals, samples)."""
        signals = np.where(np.isfinite(signals), signals, np.nan)
        spans, edges = self._spans.cut(signals.shape[1])
        for table, extreme in ((self._low, np.fmin), (self._high, np.fmax)):
            table[:, spans] = extreme(table[:, spans], extreme.reduceat(signals, edges, axis=1))
        self.latest = np.hstack([self.latest, signals[:, -self.LATEST :]])[:, -self.LATEST :]
        self._waiting = np.hstack([self._waiting, signals[:, max(self._settled - self.samples, 0) :]])
        self.samples += signals.shape[1]
        if self._waiting.shape[1] >= self._segment:
            power = _periodograms(self._waiting, self._segment)
            self._power, self._segments = self._power + power.sum(axis=1), self._segments + power.shape[1]
            self._waiting = self._waiting[:, power.shape[1] * self._segment // 2 :]

    def envelope(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first samples of at most 2,048 spans, and each signal's least and greatest value in them."""
        starts = self._spans.starts
        edges = np.arange(0, len(starts), 1 + (len(starts) - 1) // 2048)
        return starts[edges], np.fmin.reduceat(self._low, edges, axis=1), np.fmax.reduceat(self._high, edges, axis=1)

    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """Frequencies in cycles a sample, and each signal's one-sided power density there (Welch's method)."""
        if self._segments >= 7:
            return np.fft.rfftfreq(self._segment), self._power / self._segments
        tail = self.latest[:, -max(self.samples // 2, 1) :]
        length = max(tail.shape[1] // 8 * 2, min(tail.shape[1], 16))
        return np.fft.rfftfreq(length), _periodograms(tail, length).mean(axis=1)


@np.errstate(all="ignore")
def _periodograms(signals: np.ndarray, length: int) -> np.ndarray:
    """(signals, segments, frequencies), from half-overlapping segments."""
    segments = np.lib.stride_tricks.sliding_window_view(signals, length, axis=1)[:, :: max(length // 2, 1)]
    count = np.isfinite(segments).sum(axis=2, keepdims=True).clip(1)
    centred = np.nan_to_num(segments - np.nansum(segments, axis=2, keepdims=True) / count)
    window = np.hanning(length + 2)[1:-1]
    return 2 * np.abs(np.fft.rfft(centred * window)) ** 2 / (window @ window)

"""A predictor at work on a recording: each forecast beside the sample that it predicts."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from adaptive.cli.banks import inputs_for
from adaptive.cli.report import LAST_SEASON, LAST_VALUE, Report, counted, defined, figure
from adaptive.cli.tasks import Outcome, Task
from adaptive.cli.tasks.baselines import Fifo, LinearBaseline
from streams.bookmark import Bookmark
from streams.clock import Clock, rows_between, table_of
from streams.recording import Pair, Recording
from streams.steps import JITTER, in_words

_MOST_HELD = 2**16  # empty rows


def clocked(model: Any, recording: Recording, **earlier: Any) -> Recording:
    """The recording with the gaps in its time marked, if it has a time and is not a pipe."""
    if recording.live or not recording.timeline:
        return recording
    return replace(recording, clock=Clock(recording.timeline, math.lcm(*model.seasons or [0]), **earlier))


def first_position(model: Any, recording: Recording) -> int:
    """Where a dated recording begins in the model's seasons, by the time of the last row that the model saw; or 0."""
    held = model.provenance.place
    place = held.get("place", {}) if held.get("samples") == model.samples else {}
    last, step = Bookmark(recording, place).last, place.get("step")
    if last is None or not step:
        return 0
    return _position(recording, last, model.position + len(held["series"]) - 1, step, model.seasons)


def position_after(first: Recording, recording: Recording, seasons: list[int]) -> int:
    """Where a recording begins in the seasons of the `first`, which is `clocked` and has been read; or 0."""
    step = first.clock and recording.clock and first.clock.step
    return _position(recording, _first_stamp(first), 0, step, seasons) if step else 0


def _position(recording: Recording, stamp: float, position: int, step: float, seasons: list[int]) -> int:
    """That of its first row, given that of another time."""
    dated = recording.timeline and recording.timeline.spelling.dated
    rows = rows_between(stamp, _first_stamp(recording), step, seasons) if dated else None
    return 0 if rows is None else (position + rows) % math.lcm(*seasons)


def _first_stamp(recording: Recording) -> float:
    stamps = (pair.stamps for pair in replace(recording, clock=None).pairs() if pair)
    return next((math.nan if own is None else float(own[0]) for own in stamps), math.nan)


def _saw_no_series(model: Any) -> bool:
    """`missing` counts the gaps in known inputs too, so only an empty range of the series settles it."""
    return model.missing >= model.samples and bool(np.isinf(model.description.target_range).all())


def _bounded(ends: Any) -> np.ndarray:
    """An interval is unbounded at first, and a table leaves that empty."""
    return np.where(np.isfinite(ends), ends, np.nan)


class _Schedule:
    """Files each forecast under the row that it predicts.

    Without known inputs, a forecast is made a horizon early and waits for its row. With them, it cannot be made
    until that row brings them, so the series is queued instead. The two queues always add up to one horizon.
    """

    def __init__(self, model: Any, series: int, waits: bool, learn: bool = True) -> None:
        self.model, self._learn = model, learn
        self._held_back = model.horizon if waits else 0
        self.series, self.forecasts = Fifo(0, series), Fifo(model.horizon, 3 * series)

    def advance(self, pair: Pair, coverage: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Take in rows. Give the forecasts that were issued, and those for these rows: value, low, high."""
        y, known = pair.y, pair.x
        if self._held_back:
            self.series.put(y)
        ready = self.series.take(max(len(self.series.held) - self._held_back, 0)) if self._held_back else y
        issued = self._issue(self.model, ready, known[len(known) - len(ready) :], coverage)
        self.forecasts.held = self.forecasts.held[:, : issued.shape[1]]
        self.forecasts.put(issued)
        return issued, self.forecasts.take(len(y))

    def rewound(self, forecasts: np.ndarray) -> Self:
        """A schedule that has not been given the last rows, for which it gave these forecasts."""
        earlier = copy.deepcopy(self, {id(self.model): self.model})
        if len(forecasts):
            earlier.series.held = self.series.held[: -len(forecasts)]
            earlier.forecasts.held = np.vstack([forecasts, self.forecasts.held])
        return earlier

    def caught_up(self, known: np.ndarray) -> tuple[Any, np.ndarray]:
        """The model once it has had every row, and its last forecast.

        `known` has the inputs of the rows to come. Past its end they stay as they last were.
        """
        waiting, horizon = self.series.held, self.model.horizon
        if not len(waiting):
            return self.model, self.forecasts.held[-1]
        model, known = copy.deepcopy(self.model), np.vstack([known, np.full((horizon, known.shape[1]), np.nan)])
        return model, self._issue(model, waiting, known[horizon - len(waiting) : horizon], None)[-1]

    def _issue(self, model: Any, y: np.ndarray, known: np.ndarray, coverage: float | None) -> np.ndarray:
        options = {"known": inputs_for(model, known) if known.shape[1] else None, "learn": self._learn}
        if coverage is None:
            return model.process(y, **options)
        return _bounded(np.hstack(model.process_with_interval(y, coverage, **options)))


class Forecasting(Task):
    command = "predict"
    headings = ("actual", "forecast", "low", "high")

    def __init__(
        self,
        model: Any,
        recording: Recording,
        *,
        learn: bool = True,
        coverage: float = 0.9,
        known_ahead: bool = False,
        timed: bool = True,
    ) -> None:
        super().__init__(model, recording, learn)
        self._coverage, self._width = coverage, len(recording.targets)
        self.waits = bool(recording.inputs) and not known_ahead
        self._schedule = _Schedule(model, self._width, self.waits, learn)
        self._recent = np.empty((0, self._width))  # the forecasts for the last rows
        self._supplied: Fifo | None = None  # the path, for rows at the end that have no values yet
        self._begun = np.empty((0, 4 * self._width))  # those rows of the table
        self.details |= {"horizon": model.horizon, "season": list(model.seasons)}
        place = self._resume() if learn else {}
        self._bookmark = Bookmark(recording, place if timed else None, slack=model.horizon * self.waits)
        self._absent, self._step = 0, place.get("step")
        if timed and not recording.live:
            recording = replace(recording, skip=self._bookmark.seek())
            late = 0 if self._bookmark.disputed else place.get("late") or 0
            self.recording = clocked(model, recording, last=self._bookmark.last, step=self._step, late=late)
        if learn:
            self.linear = LinearBaseline(model, self.recording, self._estimator)
        self.repeats[LAST_VALUE] = Fifo(model.horizon, self._width)
        if season := max(model.seasons, default=0):
            self.repeats[LAST_SEASON] = Fifo(-(-model.horizon // season) * season, self._width)

    @property
    def title(self) -> str:
        knowing = f", knowing {self.subject(inputs=True)}" if self.recording.inputs else ""
        return f"Forecast of {self.subject()}, {counted(self.model.horizon, 'sample')} ahead{knowing}"

    def _estimator(self, model: Any) -> Callable[[Pair], np.ndarray]:
        schedule = _Schedule(model, self._width, self.waits)
        return lambda pair: schedule.advance(pair)[1]

    def short_blocks(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Empty rows are held back. If they end the table they are the future, and get the path from the last value."""
        if self.recording.live or not self.tabulated:
            yield from super().short_blocks(pairs)
            return
        empty: list[Pair] = []
        for pair in super().short_blocks(pairs):
            filled = np.flatnonzero(~np.isnan(pair.y).all(axis=1)).max(initial=-1) + 1
            if sum(map(len, empty)) > _MOST_HELD:
                filled = len(pair)
            if filled:
                yield from (*empty, pair[:filled])
                empty = []
            empty += [pair[filled:]] if filled < len(pair) else []
        if empty and not any(pair.gap for pair in empty):
            self._supplied = Fifo(0, 3 * self._width)
            self._supplied.put(self._path(self._schedule.caught_up(np.vstack([pair.x for pair in empty]))[0]))
        yield from empty

    def process(self, pair: Pair) -> Outcome:
        coverage = self._coverage if self.tabulated else None
        if pair.gap:
            self._schedule.advance(pair.absent(), coverage)
            self._absent += pair.gap
        issued, due = self._schedule.advance(pair, coverage)
        self._bookmark.move(pair)
        if self.waits:
            recent = self._recent[: 0 if pair.gap else None].reshape(-1, due.shape[1])
            self._recent = np.vstack([recent, due])[-self.model.horizon :]
        if self._supplied:
            path = self._supplied.take(len(due))
            due = np.vstack([path, due[len(path) :]])
            self._begun = np.vstack([self._begun, np.hstack([pair.y, due])])
        return self._outcome(issued, due, pair.y)

    def _outcome(self, issued: np.ndarray, due: np.ndarray, actual: np.ndarray) -> Outcome:
        columns = [actual, *np.hsplit(due, 3)] if self.tabulated else []
        return Outcome(issued[:, : self._width], due[:, : self._width], columns)

    def _in_flight(self) -> tuple[_Schedule, int]:
        """The schedule at the end of the data, and how many rows came after that.

        Last rows with known inputs but no value are the future, supplied. The next file will bring them again.
        """
        empty = np.isnan(self._schedule.series.held[::-1]).all(axis=1)
        supplied = int(empty.cumprod()[: len(self._recent)].sum())
        return self._schedule.rewound(self._recent[len(self._recent) - supplied :]), supplied

    def update_provenance(self) -> None:
        super().update_provenance()
        (schedule, supplied), clock = self._in_flight(), self.recording.clock
        held = {"series": schedule.series.held.tolist(), "forecasts": schedule.forecasts.held.tolist()}
        place = self._bookmark.note(supplied) | ({"step": clock.step, "late": clock.late} if clock else {})
        self.model.provenance.place = defined(
            {"samples": self.model.samples, **held, "coverage": self._coverage, "place": place}
        )

    def finish(self) -> tuple[Pair, Outcome] | None:
        super().finish()
        (schedule, supplied), clock = self._in_flight(), self.recording.clock
        model, latest = schedule.caught_up(np.empty((0, len(self.recording.inputs))))
        unknown = np.full((self.model.horizon - supplied, self._width), np.nan)
        ahead = range(len(unknown) + 1)[0 if self.tabulated else -1 :]  # from the last row, which may be a supplied one
        times = clock.after(ahead, self.recording.time_columns) if clock else [[]] * len(ahead)
        self._describe(latest[: self._width], model, " ".join(filter(None, times[-1])))
        if len(schedule.series.held):
            self.remarks.append(
                "Past the end, the known inputs keep their last values; to supply them, add rows with the series empty."
            )
        if not self.tabulated:
            return None
        rows = Pair(unknown[:, :0], unknown, table_of(self.recording.time_names, times[1:]))
        future = self._path(model)[supplied:]
        return rows, replace(self._outcome(future, future, unknown), begun=self._begun)

    def _path(self, model: Any) -> np.ndarray:
        """A row for each step of the horizon, from the model's newest sample: values, lows and highs."""
        if not model.samples:
            return np.full((model.horizon, 3 * self._width), np.nan)
        return _bounded(np.column_stack(model.forecast_with_interval(model.horizon, self._coverage)))

    def _resume(self) -> dict[str, Any]:
        """Pick up the forecasts and rows that were waiting when the model was saved. Give its place in the log."""
        schedule, held = self._schedule, self.model.provenance.place
        if not self.model.samples:
            return {}
        series, forecasts = held.get("series", []), held.get("forecasts", [])
        current = held.get("samples") == self.model.samples and len(series + forecasts) == self.model.horizon
        if current and (self.waits or not series):
            schedule.series.held = np.array(series, float).reshape(-1, self._width)
            earlier = np.array(forecasts, float, ndmin=2)[: len(forecasts)]
        else:
            earlier = self.model.issued.reshape(-1, self._width)
        if earlier.shape[1] <= self._width or held.get("coverage", self._coverage) != self._coverage:
            # No intervals were kept at this coverage, so the present one stands in.
            values = earlier[:, : self._width].reshape(-1, self._width)
            margin = np.diff(_bounded(self.model.interval(self._coverage)), axis=0).ravel() / 2
            earlier = np.hstack([values, values - margin, values + margin])
        schedule.forecasts.held = earlier
        return held.get("place", {}) if current else {}

    def _describe(self, forecast: np.ndarray, issuer: Any, time: str) -> None:
        self.details |= {"forecast": forecast.tolist(), "forecast_time": time or None}
        if self._width == 1 and _saw_no_series(self.model):
            self.remarks.append("Every sample is missing, so there is nothing to forecast from.")
        elif self._width == 1 and not self.recording.rate and np.isfinite(forecast).all():
            low, high = _bounded(issuer.interval(self._coverage)).ravel()
            expected, margin, share = figure(forecast[0], 6), (high - low) / 2, f"{100 * self._coverage:g} % interval"
            if margin > 0:
                digits = int(np.clip(np.log10(abs(forecast[0]) / margin + 1) + 3, 3, 15))
                expected, ends = figure(forecast[0], digits), f"{figure(low, digits)} to {figure(high, digits)}"
                centred = abs(low + margin - forecast[0]) < margin / 100  # a floor or a ceiling cuts one side short
                expected += f" ± {figure(margin, 2)} ({share})" if centred else f" ({share}: {ends})"
            ahead = f"{counted(self.model.horizon, 'sample')} past the end"
            self.remarks.append(f"The forecast for {f'{time}, {ahead},' if time else ahead} is {expected}.")

    def complete(self, report: Report) -> None:
        skipped, absent = self.recording.skip, self._absent
        self.details |= {"skipped": skipped, "absent": absent}
        if skipped:
            rest = "" if report.samples else ", and there are no more"
            report.remarks.append(f"The model has seen the first {counted(skipped, 'row')} before{rest}.")
        elif self._bookmark.disputed:
            report.remarks.append("The model has seen some of these times with other values, so every row was learnt.")
        clock, timeline = self.recording.clock, self.recording.timeline
        if self._bookmark.last and timeline and clock and clock.step and self._step:
            steps = [in_words(step, None) for step in (self._step, clock.step)]
            if abs(math.log(clock.step / self._step)) > 2 * JITTER:
                report.remarks.append(
                    "The model learnt at steps of {0}, not {1}; --every {0} gives those.".format(*steps)
                )
        if absent:
            report.remarks.append(f"Gaps in time were bridged by {counted(absent, 'missing sample')}.")
        super().complete(report)

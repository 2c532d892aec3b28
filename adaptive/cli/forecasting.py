"""A predictor at work on a recording: each forecast beside the sample that it predicts."""

import copy
from typing import Any

import numpy as np

from adaptive.cli import columns
from adaptive.cli.banks import fed
from adaptive.cli.baselines import Lag
from adaptive.cli.options import Names, Outputs
from adaptive.cli.report import defined, figure
from adaptive.cli.sinks import destination
from adaptive.cli.task import LAST_SEASON, LAST_VALUE, LINEAR, MODEL, Outcome, Task
from streams.opening import TABLE_SUFFIXES
from streams.pipes import STANDARD, suffix
from streams.recording import Pair, Recording
from streams.source import Source


def series_of(source: Source, model: Any, wanted: Names, known: Names) -> Recording:
    """The series to forecast as targets, with the inputs that are known in advance."""
    inputs = columns.named(source, known, model.notes.get("inputs"))
    targets = columns.named(source, wanted, model.notes.get("targets"))
    if "all" in wanted:
        targets = [column for column in targets if column not in inputs]
    count = columns.channels_of(model)[1] or 1
    return Recording(source, targets or columns.obvious(source, "--column", inputs, count), inputs)


class _Schedule:
    """Files each forecast under the row that it predicts.

    Without known inputs, a forecast is made a horizon early and waits for its row. With them, it cannot be made
    until that row brings them, so the series waits in its place. Between the two there is always one horizon.
    """

    def __init__(self, model: Any, series: int, waits: bool, learn: bool = True) -> None:
        self.model, self._learn = model, learn
        self._patience = model.horizon if waits else 0
        self.series, self.forecasts = Lag(0, series), Lag(model.horizon, 3 * series)

    def advance(self, y: np.ndarray, known: np.ndarray, coverage: float | None) -> tuple[np.ndarray, np.ndarray]:
        """Take in rows. Give the forecasts that were issued, and those for these rows: value, low, high."""
        if self._patience:
            self.series.put(y)
        ready = self.series.take(max(len(self.series.held) - self._patience, 0)) if self._patience else y
        issued = self._issue(self.model, ready, known[len(known) - len(ready) :], coverage)
        self.forecasts.held = self.forecasts.held[:, : issued.shape[1]]
        self.forecasts.put(issued)
        return issued, self.forecasts.take(len(y))

    def future(self, known: int, coverage: float | None) -> np.ndarray:
        """The forecasts for the rows after the last, with known inputs left as they last were."""
        waiting = self.series.held
        if not len(waiting):
            return self.forecasts.held
        unknown = np.full((len(waiting), known), np.nan)
        return np.vstack([self.forecasts.held, self._issue(copy.deepcopy(self.model), waiting, unknown, coverage)])

    def _issue(self, model: Any, y: np.ndarray, known: np.ndarray, coverage: float | None) -> np.ndarray:
        options = {"known": fed(model, known) if known.shape[1] else None, "learn": self._learn}
        if coverage is None:
            return model.process(y, **options)
        issued = np.hstack(model.process_with_interval(y, coverage, **options))
        return np.where(np.isfinite(issued), issued, np.nan)  # an interval is unbounded at first


class Forecasting(Task):
    command = "predict"
    headings = ("actual", "forecast", "low", "high")

    def __init__(
        self, model: Any, recording: Recording, *, learn: bool = True, coverage: float = 0.9, known_ahead: bool = False
    ) -> None:
        super().__init__(model, recording)
        self._coverage, self._width = coverage, len(recording.targets)
        self._waits = bool(recording.inputs) and not known_ahead
        self._schedule = _Schedule(model, self._width, self._waits, learn)
        self._recent = np.empty((0, self._width))  # the forecasts for the last rows
        self.repeats[LAST_VALUE] = Lag(model.horizon, self._width)
        if model.seasons:
            season = max(model.seasons)
            self.repeats[LAST_SEASON] = Lag(-(-model.horizon // season) * season, self._width)
        self.details["horizon"] = model.horizon
        if learn:
            self._resume()

    @property
    def _ahead(self) -> str:
        return f"{self.model.horizon:,} sample{'s' * (self.model.horizon > 1)}"

    @property
    def title(self) -> str:
        knowing = f", knowing {self.subject(inputs=True)}" if self.recording.inputs else ""
        return f"Forecast of {self.subject()}, {self._ahead} ahead{knowing}"

    def check_answerable(self, outputs: Outputs) -> None:
        path, recording = destination(self, outputs), self.recording
        tabulated = suffix(path or "") in TABLE_SUFFIXES or not (
            recording.rate or (recording.live and path == STANDARD)
        )
        if self._waits and path and not tabulated:
            raise ValueError(
                "an answer cannot wait for the known inputs of later rows: send those a horizon early and say "
                "--known-ahead, or write a table with -o FILE"
            )

    def compare_with_linear(self) -> None:
        super().compare_with_linear()
        assert self.linear
        self._linear_schedule = _Schedule(self.linear.model, self._width, self._waits)

    def process(self, pair: Pair, tabulated: bool) -> Outcome:
        issued, due = self._schedule.advance(pair.y, pair.x, self._coverage if tabulated else None)
        estimates: dict[str, np.ndarray | None] = {MODEL: due[:, : self._width]}
        if self.linear:
            advance = self._linear_schedule.advance
            estimates[LINEAR] = self.linear.estimates(
                pair.y.shape, lambda rows: advance(pair.y[rows], pair.x[rows], None)[1]
            )
        if self._waits:
            self._recent = np.vstack([self._recent.reshape(-1, due.shape[1]), due])[-self.model.horizon :]
        table = [pair.y, *np.hsplit(due, 3)] if tabulated else []
        return Outcome(issued[:, : self._width], table, estimates | self.repeated(pair))

    def finish(self, tabulated: bool) -> list[np.ndarray]:
        super().finish(tabulated)
        schedule = self._schedule
        # Last rows with known inputs but no value are the future, supplied. The next file will bring them again.
        supplied = int(np.isnan(schedule.series.held[::-1]).all(axis=1).cumprod()[: len(self._recent)].sum())
        if supplied:
            schedule.series.held = schedule.series.held[:-supplied]
            schedule.forecasts.held = np.vstack([self._recent[-supplied:], schedule.forecasts.held])
            self._recent = self._recent[:0]
        future = schedule.future(len(self.recording.inputs), self._coverage if tabulated else None)
        self._describe(future[-1], assumed=bool(len(schedule.series.held)))
        held = {"series": schedule.series.held.tolist(), "forecasts": schedule.forecasts.held.tolist()}
        self.model.notes["in_flight"] = defined({"samples": self.model.samples, **held})
        future = future[supplied:]
        return [np.full((len(future), self._width), np.nan), *np.hsplit(future, 3)] if tabulated else []

    def _resume(self) -> None:
        """Pick up the forecasts, and the rows, that were still waiting when the model was saved."""
        schedule, held = self._schedule, self.model.notes.get("in_flight", {})
        if held.get("samples") == self.model.samples and (self._waits or not held["series"]):
            schedule.series.held = np.array(held["series"], float).reshape(-1, self._width)
            earlier = np.array(held["forecasts"], float, ndmin=2)[: len(held["forecasts"])]
        elif self.model.samples:
            earlier = self.model.forecast(self.model.horizon).reshape(-1, self._width)
        else:
            return
        schedule.forecasts.held = schedule.forecasts.held[: len(earlier)]
        schedule.forecasts.held[:, : earlier.shape[1]] = earlier

    def _describe(self, furthest: np.ndarray, assumed: bool) -> None:
        forecast = furthest[: self._width]
        self.details["forecast"] = forecast.tolist()
        if self._width == 1 and not self.recording.rate and np.isfinite(forecast).all():
            margin = np.diff(self.model.interval(self._coverage)).item() / 2
            expected = figure(forecast[0], 6)
            if 0 < margin < np.inf:
                digits = int(np.clip(np.log10(abs(forecast[0]) / margin + 1) + 3, 3, 15))
                expected = f"{figure(forecast[0], digits)} ± {figure(margin, 2)} ({100 * self._coverage:g} % interval)"
            self.remarks.append(f"The forecast for {self._ahead} past the end is {expected}.")
        if assumed:
            self.remarks.append(
                "Past the end, the known inputs keep their last values; to supply them, add rows with the series empty."
            )

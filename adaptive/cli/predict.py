"""`adaptive predict`: forecast a series while learning it."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Literal

from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.banks import Series, banked
from adaptive.cli.console import perform
from adaptive.cli.forecasting import Forecasting, series_of
from adaptive.cli.many import Many, finding
from adaptive.cli.options import Flag, ModelOptions, Names, Outputs, Positional, ReadOptions, counts
from adaptive.cli.report import Report
from adaptive.cli.run import UNWATCHED, Watch, run
from streams.signals import SIGNALS
from streams.source import ArraySource, Source

MOST_GENERATED = 10_000_000


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Predict:
    file: Positional = None
    column: Names = ()
    """The series to forecast, by name or number from 1; several with commas, or all."""
    horizon: int | None = None
    """How many samples ahead to forecast (1)."""
    season: str | None = None
    """The length of a cycle in samples, or several: 48,336."""
    known: Names = ()
    """Columns that are known in advance, such as a holiday or a weather forecast."""
    known_ahead: Flag = False
    """Each row's known values are those for a horizon later, as a live pipe needs."""
    coverage: float = 0.9
    """The share of true values that the interval should hold."""
    signal: Literal["mackey-glass", "lorenz", "henon", "logistic"] | None = None
    """A generated signal, in place of a file."""
    samples: int = 10_000
    """The length of the generated signal."""
    model: ModelOptions = field(default_factory=ModelOptions)
    series: Series = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    def run(self, watch: Watch = UNWATCHED) -> Report:
        if (self.file is None) == (self.signal is None):
            raise ValueError("give one thing to forecast: a FILE, - for standard input, or --signal mackey-glass")
        if self.model.feedback:
            raise ValueError("a predictor sees its series' own past already; use --taps, not --feedback")
        if not 0 < self.coverage < 1:
            raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9; got {self.coverage}")
        self.outputs.check([self.file], self.model.load)
        season = self.season and counts("--season", self.season)
        model = self.model.make(adaptive.Predictor, or_bank=True, horizon=self.horizon, season=season, feedback=None)
        with ExitStack() as stack:
            (source,) = columns.open_sources(stack, self.reading, self.file) or [self._generated()]
            recording = series_of(source, model, self.column or ("1",) * bool(self.signal), self.known)
            model = banked(model, recording, self.series)
            task = Forecasting(model, recording, coverage=self.coverage, known_ahead=self.known_ahead)
            task.check_answerable(self.outputs)
            task.compare_with_linear()
            return run(task, self.reading, self.outputs, watch)

    def _generated(self) -> Source:
        if not 1 <= self.samples <= MOST_GENERATED:
            raise ValueError(f"--samples must be from 1 to {MOST_GENERATED:,}; got {self.samples:,}")
        samples = SIGNALS[str(self.signal)](self.samples)
        return ArraySource(f"the {self.signal} signal", samples, list("xyz") if samples.ndim > 1 else ["x"])


def predict(*files: str, job: Predict = Predict(), many: Many = Many()) -> int:
    """Forecast a series while learning it.

    Parameters
    ----------
    files
        A table or audio file, or - to answer each line of standard input; or many files, or folders of them.
    """
    if many.applies(files, job.outputs):
        return many.perform([replace(job, file=file) for file in finding.expanded(files)])
    return perform(replace(job, file=files[0] if files else None))

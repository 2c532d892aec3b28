"""`adaptive predict`: forecast a series while learning it."""

from dataclasses import dataclass, replace
from typing import Literal

from cyclopts import Parameter

from adaptive.cli.banks import Series, banked
from adaptive.cli.columns import series_of
from adaptive.cli.job import Forecast, Job
from adaptive.cli.many import Many, finding
from adaptive.cli.options import Flag
from adaptive.cli.tasks.forecasting import Forecasting
from streams.signals import SIGNALS
from streams.source import ArraySource, Source

MOST_GENERATED = 10_000_000


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Predict(Forecast, Job):
    known_ahead: Flag = False
    """Each row's known values are those for a horizon later, as a live pipe needs."""
    coverage: float = 0.9
    """The share of true values that the interval should hold."""
    signal: Literal["mackey-glass", "lorenz", "henon", "logistic"] | None = None
    """A generated signal, in place of a file."""
    samples: int = 10_000
    """The length of the generated signal."""
    series: Series = None

    def task(self, sources: list[Source]) -> Forecasting:
        if bool(sources) == bool(self.signal):
            raise ValueError("give one thing to forecast: a FILE, - for standard input, or --signal mackey-glass")
        if not 0 < self.coverage < 1:
            raise ValueError(f"--coverage is a share between 0 and 1, such as 0.9; got {self.coverage}")
        saved, (source,) = self.model.saved("Predictor", banks=True), sources or [self._generated()]
        recording = series_of(source, saved, self.column or ("1",) * bool(self.signal), self.known)
        timed = not self.reading.ignore_time
        model = banked(self.predictor(self.model, saved, [recording] if timed else []), recording, self.series)
        return Forecasting(model, recording, coverage=self.coverage, known_ahead=self.known_ahead, timed=timed)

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
        return many.perform([replace(job, files=(file,)) for file in finding.expanded(files)])
    return replace(job, files=files).perform()

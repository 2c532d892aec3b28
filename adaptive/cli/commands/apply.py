"""`adaptive apply`: run a saved model, frozen, on new input."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from cyclopts import Parameter

from adaptive.cli.banks import Series, banked
from adaptive.cli.columns import input_of, series_of, system_of
from adaptive.cli.console import Watch
from adaptive.cli.job import Job, KnownInputs
from adaptive.cli.many import Many, Pairs, finding
from adaptive.cli.options import Flag, ModelOptions, Names
from adaptive.cli.report import Report
from adaptive.cli.tasks import Task
from adaptive.cli.tasks.cancelling import Cancelling
from adaptive.cli.tasks.estimating import Estimating
from adaptive.cli.tasks.forecasting import Forecasting, first_position
from streams.source import Source


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Apply(KnownInputs, Job):
    model: Annotated[ModelOptions, Parameter(parse=False)] = field(default_factory=ModelOptions)
    input: Annotated[Names, Parameter(alias="--column")] = ()
    """The input's columns or channels (those that the model was made with)."""
    target: Names = ()
    """The true output's columns or channels, to score the model against."""
    known_ahead: Flag = False
    """Each row's known values are those for a horizon later."""
    trim: Flag = False
    """If the two files differ in length, stop at the end of the shorter."""
    series: Series = None

    def work(self, sources: list[Source], watch: Watch) -> Report:
        self.outputs.check([self.model.load])  # not even --save may replace it
        report = super().work(sources, watch)
        report.command, report.title = "apply", f"{report.title}, by {self.model.load}, frozen"
        return report

    def task(self, sources: list[Source]) -> Task:
        model = self.model.saved("Predictor", "Identifier", banks=True)
        if "horizon" in model.settings:
            if self.target or sources[1:]:
                raise ValueError(f"{self.model.load} is a predictor, whose target is its own input; give no other")
            recording = series_of(sources[0], model, self.input, self.known)
            timed = not self.reading.ignore_time
            model.reset(first_position(model, recording) if timed else 0)
            model = banked(model, recording, self.series)
            return Forecasting(model, recording, learn=False, known_ahead=self.known_ahead, timed=timed)
        model.reset()
        if sources[1:]:
            recording = system_of(sources, model, self.input, self.target, self.trim)
        else:
            recording = input_of(sources[0], model, self.input, self.target)
        cleans = model.provenance.command == Cancelling.command and recording.targets
        return (Cancelling if cleans else Estimating)(banked(model, recording, self.series), recording, learn=False)


def apply(model: str, file: str, /, *more: str, job: Apply = Apply(), pairs: Pairs = False, many: Many = Many()) -> int:
    """Run a saved model, frozen, on new input.

    Parameters
    ----------
    model
        A model that --save or the library wrote.
    file
        The input: a table or audio file, or - for standard input.
    more
        The true output, to score the model against; for a model from cancel, the noisy signal.
        With a folder as -o: more inputs, each a job of its own. Two folders pair their files by name.
    """
    job, files = replace(job, model=ModelOptions(load=model)), (file, *more)
    if many.applies(files, job.outputs, most=2):
        return many.perform([replace(job, files=system) for system in finding.systems(files, pairs)])
    return replace(job, files=files).perform()

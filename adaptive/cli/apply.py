"""`adaptive apply`: run a saved model, frozen, on new input."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.banks import Series, banked, lone
from adaptive.cli.console import perform
from adaptive.cli.estimating import Cancelling, Estimating
from adaptive.cli.forecasting import Forecasting, series_of
from adaptive.cli.identify import system_of
from adaptive.cli.many import Many, Pairs, finding
from adaptive.cli.options import Flag, Names, Outputs, Positional, ReadOptions
from adaptive.cli.report import Report
from adaptive.cli.run import UNWATCHED, Watch, run
from adaptive.cli.task import Task
from streams.recording import Recording
from streams.source import Source


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Apply:
    model_file: Positional = None
    file: Positional = None
    target_file: Positional = None
    input: Annotated[Names, Parameter(alias="--column")] = ()
    """The input's columns or channels (those that the model was made with)."""
    target: Names = ()
    """The true output's columns or channels, to score the model against."""
    known: Names = ()
    """For a predictor: the columns that are known in advance."""
    known_ahead: Flag = False
    """Each row's known values are those for a horizon later."""
    trim: Flag = False
    """If the two files differ in length, stop at the end of the shorter."""
    series: Series = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    def run(self, watch: Watch = UNWATCHED) -> Report:
        self.outputs.check([self.model_file, self.file, self.target_file])
        with ExitStack() as stack:
            sources = columns.open_sources(stack, self.reading, self.file, self.target_file)
            task = self._task(adaptive.load(str(self.model_file)), sources)
            task.model.reset()
            task.delivers = task.delivers or not task.recording.targets
            report = run(task, self.reading, self.outputs, watch)
        report.command, report.title = "apply", f"{report.title}, by {self.model_file}, frozen"
        return report

    def _task(self, model: Any, sources: list[Source]) -> Task:
        if not isinstance(model, adaptive.Predictor | adaptive.Identifier | adaptive.Bank):
            raise ValueError(
                f"{self.model_file} holds a saved {type(model).__name__}; apply runs a Predictor or an Identifier. "
                "Give it with --load to the command that made it"
            )
        if isinstance(lone(model), adaptive.Predictor):
            if self.target or self.target_file:
                raise ValueError(f"{self.model_file} is a predictor, whose target is its own input; give no other")
            recording = series_of(sources[0], model, self.input, self.known)
            model = banked(model, recording, self.series)
            task = Forecasting(model, recording, learn=False, known_ahead=self.known_ahead)
            task.check_answerable(self.outputs)
            return task
        if self.target_file:
            recording = system_of(sources, model, self.input, self.target, self.trim)
        else:
            recording = self._with_any_target(sources[0], model)
        cleans = model.notes.get("command") == Cancelling.command and recording.targets
        return (Cancelling if cleans else Estimating)(banked(model, recording, self.series), recording, learn=False)

    def _with_any_target(self, source: Source, model: Any) -> Recording:
        """The input, and the true output too if the source has a column that is named as it."""
        inputs = columns.named(source, self.input, model.notes.get("inputs"))
        targets = columns.named(source, self.target, model.notes.get("targets"))
        counts = columns.channels_of(model)
        usual_inputs, usual_targets = columns.conventional(source)
        if not inputs and (len(usual_inputs), len(usual_targets)) == counts:
            inputs, targets = usual_inputs, targets or usual_targets
        inputs = inputs or columns.obvious(source, "--input", targets if self.target else (), counts[0] or 1)
        return Recording(source, targets if self.target or set(targets).isdisjoint(inputs) else [], inputs)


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
    job, files = replace(job, model_file=model), (file, *more)
    if many.applies(files, job.outputs, most=2):
        return many.perform([replace(job, file=one, target_file=other) for one, other in finding.systems(files, pairs)])
    return perform(replace(job, file=file, target_file=more[0] if more else None))

"""`adaptive identify`: learn how a system's output follows from its input."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.banks import Series, banked
from adaptive.cli.console import perform
from adaptive.cli.estimating import Estimating, align
from adaptive.cli.many import Many, Pairs, finding
from adaptive.cli.options import Flag, ModelOptions, Names, Outputs, Positional, ReadOptions
from adaptive.cli.report import Report
from adaptive.cli.run import UNWATCHED, Watch, run
from streams.recording import Recording
from streams.source import Source


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Identify:
    file: Positional = None
    target_file: Positional = None
    input: Names = ()
    """The input's columns or channels, by name or number from 1; several with commas."""
    target: Names = ()
    """The target's columns or channels."""
    delay: int | None = None
    """Delay the input by this many samples (if negative, advance it). Measured unless given."""
    trim: Flag = False
    """If the two files differ in length, stop at the end of the shorter."""
    model: ModelOptions = field(default_factory=ModelOptions)
    series: Series = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    def run(self, watch: Watch = UNWATCHED) -> Report:
        self.outputs.check([self.file, self.target_file], self.model.load)
        model = self.model.make(adaptive.Identifier, or_bank=True)
        with ExitStack() as stack:
            sources = columns.open_sources(stack, self.reading, self.file, self.target_file)
            recording = system_of(sources, model, self.input, self.target, self.trim)
            model, lag = align(model, recording, self.delay)
            task = Estimating(banked(model, recording, self.series), recording, lag=lag)
            task.compare_with_linear()
            return run(task, self.reading, self.outputs, watch)


def identify(file: str, /, *more: str, job: Identify = Identify(), pairs: Pairs = False, many: Many = Many()) -> int:
    """Learn how a system's output follows from its input.

    Parameters
    ----------
    file
        The input; or a table or audio file with both input and target; or - for standard input.
    more
        The target (the system's output), if it is in a file of its own.
        With a folder as -o: more files or pairs, each a job of its own. Two folders pair their files by name.
    """
    files = (file, *more)
    if many.applies(files, job.outputs, most=2):
        systems = finding.systems(files, pairs or finding.hold_one_signal(files, job.reading))
        return many.perform([replace(job, file=one, target_file=other) for one, other in systems])
    return perform(replace(job, file=file, target_file=more[0] if more else None))


def system_of(sources: list[Source], model: Any, input: Names, target: Names, trim: bool = False) -> Recording:
    """A system's inputs and targets, from one source that holds both, or from one source each."""
    one, other = sources[0], sources[-1]
    inputs = columns.named(one, input, model.notes.get("inputs"))
    targets = columns.named(other, target, model.notes.get("targets"))
    if one is other:
        inputs, targets = columns.input_and_target(one, inputs, targets)
    else:
        counts = columns.channels_of(model)
        inputs = inputs or columns.obvious(one, "--input", count=counts[0] or 1)
        targets = targets or columns.obvious(other, "--target", count=counts[1] or 1)
    return Recording(other, targets, inputs, one, trim)

"""`adaptive cancel`: take out of a signal the noise that a reference explains."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.banks import Series, banked
from adaptive.cli.console import perform
from adaptive.cli.estimating import Cancelling, align
from adaptive.cli.many import Many, Pairs, finding
from adaptive.cli.options import Flag, ModelOptions, Names, Outputs, Positional, ReadOptions
from adaptive.cli.report import Report
from adaptive.cli.run import UNWATCHED, Watch, run
from streams.pipes import STANDARD, suffix
from streams.recording import Recording


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Cancel:
    file: Positional = None
    reference: Names = ()
    """The noise alone: a file, or columns or channels of the noisy file."""
    column: Names = ()
    """The columns or channels to clean (all that are not the reference)."""
    reference_column: Names = ()
    """The columns or channels to take from a reference file (all)."""
    delay: int | None = None
    """Delay the reference by this many samples (if negative, advance it). Measured unless given."""
    trim: Flag = False
    """If the two files differ in length, stop at the end of the shorter."""
    model: ModelOptions = field(default_factory=ModelOptions)
    series: Series = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    def run(self, watch: Watch = UNWATCHED) -> Report:
        if not self.reference:
            raise ValueError("say what the noise is like with --reference FILE, or --reference NAME for a column")
        self.outputs.check([self.file, self.reference_file], self.model.load)
        with ExitStack() as stack:
            recording = self._recording(stack)
            model, lag = align(self.model.make(adaptive.Identifier), recording, self.delay)
            task = Cancelling(banked(model, recording, self.series), recording, lag=lag)
            task.compare_with_linear()
            task.rehearse(watch)
            return run(task, self.reading, self.outputs, watch)

    @property
    def reference_file(self) -> str | None:
        if len(self.reference) != 1:
            return None
        (path,) = self.reference
        return path if path == STANDARD or (os.path.exists(path) and not os.path.isdir(path)) else None

    def _recording(self, stack: ExitStack) -> Recording:
        """The noisy signal as the targets, and the reference as the inputs."""
        noisy, *others = columns.open_sources(stack, self.reading, self.file, self.reference_file)
        if others:
            inputs, taken = others[0].find(self.reference_column) or others[0].signals, []
        else:
            try:
                inputs = taken = noisy.find(self.reference)
            except ValueError as error:
                if not suffix(self.reference[0]):
                    raise
                raise ValueError(f"there is no file {self.reference[0]}, and {error}") from None
        wanted = noisy.find(self.column) if self.column not in ((), ("all",)) else []
        targets = wanted or columns.obvious(noisy, "--column", taken, count=len(noisy.names))
        return Recording(noisy, targets, inputs, others[0] if others else None, self.trim)


def cancel(noisy: str, /, *more: str, job: Cancel = Cancel(), pairs: Pairs = False, many: Many = Many()) -> int:
    """Remove the noise that a reference explains, and write the clean signal.

    Parameters
    ----------
    noisy
        The wanted signal with the noise in it: a table or audio file, or - for standard input.
    more
        More noisy files, each a job of its own. --reference may then be a folder of files with the same names.
    """
    files = (noisy, *more)
    if not many.applies(files, job.outputs):
        return perform(replace(job, file=noisy))
    matched = finding.referenced(files, job.reference, pairs)
    return many.perform([replace(job, file=file, reference=reference) for file, reference in matched])

"""`adaptive cancel`: take out of a signal the noise that a reference explains."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.banks import Series, banked
from adaptive.cli.cancellers import EchoCancelling, HumCancelling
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
    echo: Flag = False
    """The reference was played in a room: remove its echo, whatever its delay."""
    tail: float | None = None
    """With --echo: how many seconds the room rings for (0.256)."""
    hum: float | None = None
    """Remove mains hum of this frequency, 50 or 60, and its harmonics. It needs no reference."""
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
        self._check_options()
        self.outputs.check([self.file, self.reference_file], self.model.load)
        with ExitStack() as stack:
            task = self._task(self._recording(stack))
            task.rehearse(watch)
            return run(task, self.reading, self.outputs, watch)

    def _check_options(self) -> None:
        hum = self.hum is not None
        if hum and (self.reference or self.echo):
            raise ValueError("--hum makes its own reference; leave out --reference and --echo, or run them in turn")
        if not hum and not self.reference:
            raise ValueError(
                "--echo needs what the loudspeaker played: --reference FILE, or --reference NUMBER for a channel"
                if self.echo
                else "say what the noise is like with --reference FILE, or --reference NAME for a column, or --hum 50"
            )
        if self.tail is not None and not self.echo:
            raise ValueError("--tail is for --echo; without it, --taps sets the filter's length")
        if hum or self.echo:
            for option in self.model.settings(delay=self.delay, series=self.series):
                raise ValueError(f"--{'hum' if hum else 'echo'} has a model of its own; leave out --{option}")

    def _task(self, recording: Recording) -> Cancelling:
        if self.hum is None and not self.echo:
            model, lag = align(self.model.make(adaptive.Identifier, or_bank=True), recording, self.delay)
            task = Cancelling(banked(model, recording, self.series), recording, lag=lag)
            task.compare_with_linear()
            return task
        rate = recording.rate or self.reading.rate
        if not rate:
            raise ValueError(f"{recording.source.name} is a table; say how many samples it has a second with --rate")
        if self.echo:
            return EchoCancelling(self.model.make(adaptive.EchoCanceller, rate=rate, tail=self.tail), recording)
        return HumCancelling(self.model.make(adaptive.HumCanceller, rate=rate, mains=self.hum), recording)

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
    """Remove the noise that a reference explains, or an echo or mains hum, and write the clean signal.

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

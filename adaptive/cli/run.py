"""Streams a task from its recording to its outputs, and loses nothing on the way out."""

import time
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from adaptive.cli.options import Outputs, ReadOptions
from adaptive.cli.report import Report
from adaptive.cli.sinks import Sink, destination, open_sink
from adaptive.cli.task import MODEL, Outcome, Task
from streams.background import Background
from streams.meters import ErrorMeter, Trace
from streams.pipes import STANDARD
from streams.recording import Pair


class Watch:
    """Sees each block go by, and may end a run early. This one does neither; the console's does both."""

    stopped = False

    def follow(self, pairs: Iterable[Pair], label: str, frames: int | None) -> Iterator[Pair]:
        return iter(pairs)


class Job(Protocol):
    """A command's settings with its inputs and outputs: plain data, which can be pickled and run elsewhere."""

    @property
    def outputs(self) -> Outputs: ...

    def run(self, watch: Watch = ...) -> Report: ...


UNWATCHED = Watch()


def run(task: Task, reading: ReadOptions, outputs: Outputs, watch: Watch) -> Report:
    """Do the task, then write the model and the figure.

    A run that is stopped, or whose reader goes away, ends like any other. A pipe cannot be read again, so even
    bad input on one is raised only after the output and the model so far are safe.
    """
    recording, path = task.recording, destination(task, outputs)
    tally = _Tally(task, traced=outputs.plot is not None)
    sink, fault = Sink(), None
    # With `| head`, a model or figure of just the first rows of a file would be a surprise.
    see_it_through = not recording.live and bool(outputs.save or outputs.plot)
    try:
        with open_sink(task, path, reading) as sink:
            fault = _stream(task, sink, tally, watch, see_it_through)
            sink.finish(task.finish(sink.tabulated))
    except OSError as error:
        error.filename = error.filename or ("standard output" if path == STANDARD else path)
        if not (tally.samples and (recording.live or isinstance(error, BrokenPipeError))):
            raise
        task.finish(tabulated=False)
        fault = error
    finally:
        if outputs.save and watch.stopped and task.model.samples and not tally.samples:
            task.model.save(outputs.save)  # stopped while it rehearsed
    if outputs.save:
        task.model.save(outputs.save)
    report = tally.report(sink, watch.stopped)
    if outputs.plot and tally.trace:
        from adaptive.cli.plot import draw

        draw(outputs.plot, report, tally.meter, tally.trace)
    if fault:
        raise fault
    files = (outputs.output, outputs.save, outputs.plot)
    report.written = [file for file in files if file and file != STANDARD]
    if path is None and task.delivers and not outputs.json:
        report.remarks.append("The result was not kept; give -o FILE.")
    return report


def _stream(task: Task, sink: Sink, tally: "_Tally", watch: Watch, see_it_through: bool) -> Exception | None:
    """Pass every block through. Return the fault that ended a pipe, if what came before it is worth keeping."""
    recording = task.recording

    def deliver(pair: Pair, outcome: Outcome) -> None:
        tally.add(pair, outcome)
        try:
            sink.write(pair, outcome)
        except BrokenPipeError:
            if not see_it_through:
                raise

    try:
        with Background() as background:
            pairs = task.strides(recording.pairs(times=sink.tabulated))
            for pair in watch.follow(pairs, task.command, recording.frames):
                if not tally.started:  # the first sample goes alone, so that compiling is no part of the speed
                    deliver(pair[:1], task.process(pair[:1], sink.tabulated))
                    pair, tally.started = pair[1:], time.perf_counter()
                if pair and recording.live:
                    deliver(pair, task.process(pair, sink.tabulated))
                elif pair:
                    background.do(deliver, pair, task.process(pair, sink.tabulated))
    except (ValueError, ArithmeticError) as error:
        if recording.live and tally.samples:
            return error
        raise
    if not tally.samples:
        raise KeyboardInterrupt if watch.stopped else ValueError(f"{recording.source.name} has no samples")
    return None


class _Tally:
    """The measurements that become the report and the figure."""

    def __init__(self, task: Task, traced: bool) -> None:
        self._task = task
        self.samples = self.missing = 0
        self.started = 0.0
        self._ended = 0.0
        self.meter = ErrorMeter(len(task.names), task.recording.frames)
        self.trace = Trace(3, task.recording.frames) if traced else None

    def add(self, pair: Pair, outcome: Outcome) -> None:
        signal, estimates = outcome.signal, outcome.estimates
        self.samples += len(pair)
        if not (np.isfinite(pair.x).all() and np.isfinite(pair.y).all()):
            self.missing += int((~np.isfinite(np.hstack([pair.x, pair.y]))).any(axis=1).sum())
        unknown = pair.padded or not pair.y.size
        if estimates:
            self.meter.add(np.full_like(pair.y, np.nan) if unknown else pair.y, estimates)
        if self.trace:
            estimate = estimates.get(MODEL)
            estimate = (signal if estimate is None else estimate)[:, 0]
            target = np.full(len(pair), np.nan) if unknown else pair.y[:, 0]
            self.trace.add(np.stack([target, estimate, target - estimate]))
        self._ended = time.perf_counter()

    def report(self, sink: Sink, stopped: bool) -> Report:
        task, recording = self._task, self._task.recording
        report = Report(
            command=task.command,
            title=task.title,
            model=repr(task.model),
            names=task.names,
            rate=recording.rate,
            samples=self.samples,
            missing=self.missing,
            clipped=sink.clipped,
            seconds=max(self._ended - self.started, 0.0),
            scored_from=self.meter.scored_from,
            scores=self.meter.scores(),
            remarks=[remark for source in recording.sources for remark in source.remarks],
            stopped=stopped,
        )
        task.complete(report)
        return report

"""`adaptive fit`: train on whole recordings, in as many passes as it takes."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.console import perform, progress
from adaptive.cli.estimating import Estimating, align
from adaptive.cli.forecasting import Forecasting, series_of
from adaptive.cli.identify import system_of
from adaptive.cli.info import surviving_taps
from adaptive.cli.many import finding
from adaptive.cli.options import Flag, ModelOptions, Names, Outputs, ReadOptions, counts
from adaptive.cli.report import Report, figure
from adaptive.cli.run import UNWATCHED, Watch, run
from adaptive.cli.task import Task
from streams.meters import decibels
from streams.recording import Pair, Recording
from streams.source import Source, listing


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class Training:
    method: str | None = None
    """lm (the default), lbfgs, gradient, bisection, momentum, widrow-hoff, pseudo-gauss-newton, conjugate-gradient,
    random, genetic, or cascade to grow the hidden layer."""
    prune: Flag = False
    """Remove the weights, and so the taps, that do not pay their way."""
    effort: float | None = None
    """Multiplies the work that the fit may do (1)."""
    iterations: int | None = None
    """Run one start for this many iterations, whatever that costs."""
    restarts: int | None = None
    """How many random starts to try."""
    decay: float | None = None
    """The weight decay; chosen from the data unless given."""
    validation: float | None = None
    """The share at the end that is held out for early stopping; 0 for none."""
    free_run: int | None = None
    """With feedback: the length of the free runs that refine the model; 0 for none."""
    try_taps: str | None = None
    """Choose among these numbers of taps by cross validation: 2,4,8."""
    try_hidden: str | None = None
    """Choose among these numbers of hidden units: 0,4,8."""

    def apply(self, model: Any, xs: list[np.ndarray], ys: list[np.ndarray] | None) -> Any:
        """The fitted model."""
        options = {name: value for name, value in vars(self).items() if value is not None}
        sizes = {
            name: np.atleast_1d(counts(f"--try-{name}", options.pop(f"try_{name}"))).tolist()
            for name in ("taps", "hidden")
            if f"try_{name}" in options
        }
        with _bar() as options["progress"]:
            if not sizes:
                return model.fit(xs, ys, **options)
            if len(xs) > 1:
                raise ValueError(f"--try-taps and --try-hidden take one recording; got {len(xs)}")
            chosen = adaptive.choose(model, xs[0], ys and ys[0], **sizes, **options)
        chosen.notes = model.notes
        return chosen


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Fit:
    files: Annotated[tuple[str, ...], Parameter(parse=False)] = ()
    input: Names = ()
    """A system's input columns or channels, by name or number from 1; several with commas."""
    target: Names = ()
    """A system's output columns or channels."""
    delay: int | None = None
    """Delay a system's input by this many samples (if negative, advance it). Measured unless given."""
    trim: Flag = False
    """If an input and its target differ in length, stop at the end of the shorter."""
    pairs: Flag = False
    """The files go in twos, an input and then its target, even though they have several channels."""
    column: Names = ()
    """The series to forecast."""
    horizon: int | None = None
    """How many samples ahead to forecast (1)."""
    season: str | None = None
    """The length of a cycle of the series in samples, or several: 48,336."""
    known: Names = ()
    """Columns that are known in advance of the series."""
    model: ModelOptions = field(default_factory=ModelOptions)
    training: Training = field(default_factory=Training)
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    def run(self, watch: Watch = UNWATCHED) -> Report:
        self.outputs.check(self.files, self.model.load)
        with ExitStack() as stack:
            sources = columns.open_sources(stack, self.reading, *self.files)
            model, recordings = self._series(sources) if self._forecasts(sources) else self._systems(sources)
            recordings, lag = [_Replay.of(one) if one.live else one for one in recordings], None
            if isinstance(model, adaptive.Identifier):
                model, lag = align(model, recordings[0], self.delay)
            model = self.training.apply(model, *_arrays(model, recordings))
            trial = copy.deepcopy(model)
            trial.reset()
            if isinstance(model, adaptive.Identifier):
                task: Task = Estimating(trial, recordings[-1], learn=False, lag=lag)
            else:
                task = Forecasting(trial, recordings[-1], learn=False)
            try:
                # The model is the product, so as with --json no data goes to standard output unasked.
                report = run(task, self.reading, replace(self.outputs, save=None, json=True), watch)
            finally:  # minutes of work are kept, even if the trial run fails
                if self.outputs.save:
                    _inherit_notes(model, task)
                    model.save(self.outputs.save)
        report.command, report.title = "fit", f"{report.title}, fitted and frozen"
        report.details |= {"history": model.history, "surviving_taps": surviving_taps(model)}
        report.remarks += _findings(model) + ["The model was not kept; give --save MODEL."] * (not self.outputs.save)
        report.written += [self.outputs.save] if self.outputs.save else []
        return report

    def _forecasts(self, sources: list[Source]) -> bool:
        """Whether the job is to forecast a series, and not to identify a system."""
        series = bool(self.column or self.horizon is not None or self.season or self.known)
        system = bool(self.input or self.target or self.delay is not None or self.pairs or self.model.feedback)
        if series and system:
            raise ValueError(
                "--column, --horizon, --season and --known are for a series to forecast, and --input, --target, "
                "--delay and --feedback for a system to identify; give those of one kind"
            )
        if series or system:
            return series
        if self.model.load:
            return isinstance(adaptive.load(self.model.load), adaptive.Predictor)
        signals = sources[0].signals
        if len(sources) == 1 and len(signals) > 2 and not all(columns.conventional(sources[0])):
            raise ValueError(
                f"{sources[0].name} has: {sources[0].listing(signals)}. Give --column NAME to forecast a series, "
                "or --input NAME --target NAME to identify a system"
            )
        return len(sources) == 1 and len(signals) == 1

    def _series(self, sources: list[Source]) -> tuple[Any, list[Recording]]:
        season = self.season and counts("--season", self.season)
        model = self.model.make(adaptive.Predictor, horizon=self.horizon, season=season, feedback=None)
        return model, [series_of(source, model, self.column, self.known) for source in sources]

    def _systems(self, sources: list[Source]) -> tuple[Any, list[Recording]]:
        model = self.model.make(adaptive.Identifier)
        size = 2 if self.pairs or (len(sources) > 1 and len(sources[0].signals) == 1) else 1
        if len(sources) % size:
            raise ValueError(
                f"inputs and targets go in pairs, but {sources[-1].name} is left over; to forecast, give --horizon"
            )
        groups = [sources[at : at + size] for at in range(0, len(sources), size)]
        return model, [system_of(group, model, self.input, self.target, self.trim) for group in groups]


def fit(file: str, /, *more: str, job: Fit = Fit()) -> int:
    """Train on whole recordings, in as many passes as it takes.

    Parameters
    ----------
    file
        A series to forecast; or a system's input; or a table with both input and target; or - for standard input.
    more
        The target, if it is in a file of its own; or further recordings or pairs, all fitted together. Two folders
        pair their files by name.
    """
    files = [file, *more]
    if len(files) == 2 and all(map(os.path.isdir, files)):
        files, job = [str(path) for pair in finding.systems(files, True) for path in pair], replace(job, pairs=True)
    elif any(map(os.path.isdir, files)):
        files = finding.expanded(files)
    return perform(replace(job, files=tuple(files)))


@dataclass(frozen=True)
class _Replay(Recording):
    """A pipe's recording, held in memory, since fitting reads it more than once."""

    held: tuple[Pair, ...] = ()

    @classmethod
    def of(cls, recording: Recording) -> "_Replay":
        return cls(**vars(recording), held=tuple(map(copy.deepcopy, recording.pairs(times=True))))

    def __post_init__(self) -> None:
        """The original has passed the checks."""

    @property
    def live(self) -> bool:
        return False

    @property
    def frames(self) -> int:
        return sum(map(len, self.held))

    def _side_by_side(self, times: bool) -> Iterator[Pair]:
        return iter(self.held)


def _arrays(model: Any, recordings: list[Recording]) -> tuple[list[np.ndarray], list[np.ndarray] | None]:
    """The two arguments of the model's `fit`."""
    xs, ys = [], []
    for recording in recordings:
        columns.check_fit(model, recording)
        model.notes |= columns.memory_of(recording)  # so that a later recording at another rate is refused
        pairs = [pair for pair in recording.advanced(model.notes.get("advance", 0)).pairs() if not pair.padded]
        if not pairs:
            raise ValueError(f"{recording.source.name} has no samples")
        xs.append(np.concatenate([pair.x for pair in pairs]))
        ys.append(np.concatenate([pair.y for pair in pairs]))
    if isinstance(model, adaptive.Identifier):
        return xs, ys
    if not recordings[0].inputs:
        return ys, None
    return [y[: -model.horizon] for y in ys], [x[model.horizon :] for x in xs]  # a row's known values are for itself


def _inherit_notes(model: Any, task: Task) -> None:
    """The trial run ended where the fit did, so the rows that it left waiting are the model's too."""
    model.notes = task.model.notes | {"command": task.command}
    if "in_flight" in model.notes:
        model.notes["in_flight"]["samples"] = model.samples


def _findings(model: Any) -> list[str]:
    history, free = model.history, model.network.free
    lines = ["These errors are on the record that it was fitted to; new data may give more."]
    if checked := [at for at, error in enumerate(history["validation"]) if error is not None]:
        stage = history["stage"][checked[-1]]
        least = min(history["validation"][at] for at in checked if history["stage"][at] == stage)
        lines.append(f"On the span held out, the error was {decibels(least):.1f} dB ({stage}).")
    effective = history.get("effective_parameters")
    acting = "" if effective is None else f", which act as {figure(effective)} parameters"
    lines.append(f"It took {len(history['training']):,} iterations, and has {free.sum():,} weights{acting}.")
    if history.get("fpe"):
        lines.append(f"The final prediction error is {decibels(history['fpe']):.1f} dB.")
    return lines + [
        f"Surviving taps of {name}: {listing(list(map(str, lags)), most=64) or 'none'}."
        for name, lags in surviving_taps(model).items()
    ]


@contextmanager
def _bar() -> Iterator[Callable[[float], None]]:
    """A progress bar that is told the share done."""
    with progress("fitting", 100, "%") as advance:
        shown = 0.0

        def show(share: float) -> None:
            nonlocal shown
            advance(100 * (share - shown))
            shown = share

        yield show

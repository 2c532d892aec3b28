"""`adaptive fit`: train on whole recordings, in as many passes as it takes."""

import copy
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from cyclopts import Parameter

import adaptive
from adaptive.cli import columns
from adaptive.cli.console import Watch, progress
from adaptive.cli.job import Forecast, Job, System
from adaptive.cli.many import finding
from adaptive.cli.options import Flag, counts
from adaptive.cli.report import Report, figure
from adaptive.cli.run import Files, run
from adaptive.cli.tasks import Task
from adaptive.cli.tasks.estimating import Estimating, aligned, with_far_lags
from adaptive.cli.tasks.forecasting import Forecasting, clocked, position_after
from streams.meters import decibels
from streams.recording import Recording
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

    def apply(self, model: Any, xs: list[np.ndarray], ys: list[np.ndarray] | None, unsized: bool = False) -> Any:
        """The fitted model. If it is `unsized`, its sizes are searched for."""
        options = {name: value for name, value in vars(self).items() if value is not None}
        sizes = {
            name: np.atleast_1d(counts(f"--try-{name}", options.pop(f"try_{name}"))).tolist()
            for name in ("taps", "hidden")
            if f"try_{name}" in options
        }
        with progress("fitting", 100, "%") as tell:
            options["progress"] = lambda share: tell(100 * share)
            if not sizes:
                return adaptive.choose(model, xs, ys, **options) if unsized else model.fit(xs, ys, **options)
            if len(xs) > 1:
                raise ValueError(f"--try-taps and --try-hidden take one recording; got {len(xs)}")
            return adaptive.choose(model, xs[0], ys and ys[0], **sizes, **options)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Fit(Forecast, System, Job):
    pairs: Flag = False
    """The files go in twos, an input and then its target, even though they have several channels."""
    training: Training = field(default_factory=Training)

    def work(self, sources: list[Source], watch: Watch) -> Report:
        """Fit, and then try the model, frozen, on the last recording."""
        model, task = self._forecaster(sources) if self._forecasts(sources) else self._identifier(sources)
        files = Files(watch)
        try:
            # The model is the product, so as with --json no data goes to standard output unasked.
            report = run(task, self.reading, replace(self.outputs, save=None, json=True), watch)
        finally:  # minutes of work are kept, even if the trial run fails
            if self.outputs.save:
                _inherit_provenance(model, task)
                with files.writing(self.outputs.save):
                    model.save(self.outputs.save)
        report.command, report.title = "fit", f"{report.title}, fitted and frozen"
        report.details |= {"history": model.history, "surviving_taps": columns.surviving_taps(model)}
        earlier = (source for source in sources if source not in task.recording.sources)
        report.remarks[:0] = [remark for source in earlier for remark in source.remarks]
        report.remarks += _findings(model) + ["The model was not kept; give --save MODEL."] * (not self.outputs.save)
        report.written += files.written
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
            return isinstance(self.model.saved("Predictor", "Identifier"), adaptive.Predictor)
        signals = columns.distinct(sources[0])
        if len(sources) == 1 and len(signals) > 2 and not all(columns.conventional(sources[0])):
            raise ValueError(
                f"{sources[0].name} has: {sources[0].listing(signals)}. Give --column NAME to forecast a series, "
                "or --input NAME --target NAME to identify a system"
            )
        return len(sources) == 1 and len(signals) == 1

    def _forecaster(self, sources: list[Source]) -> tuple[Any, Task]:
        saved = self.model.saved("Predictor")
        is_mono = not (saved or self.known) and all(one.rate and columns.distinct(one) == [0] for one in sources)
        wanted = self.column or ("1",) * is_mono
        recordings = [columns.series_of(source, saved, wanted, self.known).rereadable() for source in sources]
        model = self.predictor(self.model, saved, [] if self.reading.ignore_time else recordings)
        timed = [one if self.reading.ignore_time else clocked(model, one) for one in recordings]
        known, series = _arrays(model, timed)
        starts = [position_after(timed[0], one, model.seasons) for one in timed]  # missing samples put each in phase
        known, series = (
            [np.pad(own, ((start, 0), (0, 0)), constant_values=np.nan) for start, own in zip(starts, side, strict=True)]
            for side in (known, series)
        )
        if recordings[0].inputs:  # a row's known values are for itself
            series, known = [y[: -model.horizon] for y in series], [x[model.horizon :] for x in known]
        unsized = not saved and self.model.taps is None and self.model.hidden is None
        model = self.training.apply(model, series, known if recordings[0].inputs else None, unsized)
        trial = copy.deepcopy(model)
        trial.reset(starts[-1])
        return model, Forecasting(trial, recordings[-1], learn=False, timed=not self.reading.ignore_time)

    def _go_in_pairs(self, sources: list[Source]) -> bool:
        """Whether each file is one side of a system. Two takes are, unless both sides are named as their channels."""
        takes = len(sources) % 2 == 0 and all(source.rate for source in sources)
        within = self.input and self.target and self.input != self.target
        if any(len(columns.distinct(source)) == 1 for source in sources[:2]):
            return True
        if not takes or within:
            return False
        if len(sources) > 2:
            raise ValueError(
                "these files have several channels; give --pairs if each is an input or its target, "
                "or --input 1 --target 2 if each holds both"
            )
        sources[0].remark("takes", "The first file is the input. If each holds both sides, give --input 1 --target 2.")
        return True

    def _identifier(self, sources: list[Source]) -> tuple[Any, Task]:
        size = 2 if self.pairs or (len(sources) > 1 and self._go_in_pairs(sources)) else 1
        if len(sources) % size:
            raise ValueError(
                f"inputs and targets go in pairs, but {sources[-1].name} is left over; to forecast, give --horizon"
            )
        saved, groups = self.model.saved("Identifier"), [sources[at : at + size] for at in range(0, len(sources), size)]
        recordings = [columns.system_of(one, saved, self.input, self.target, self.trim) for one in groups]
        if size == 2 and len({(len(one.inputs), len(one.targets)) for one in recordings}) > 1:  # only some are mono
            every = self.input or ("all",), self.target or ("all",)
            recordings = [columns.system_of(one, saved, *every, self.trim) for one in groups]
        recordings = [one.rereadable() for one in recordings]
        model, lag = aligned(self.model.make("Identifier", saved), recordings[0], self.delay)
        model = model if self.training.try_taps else with_far_lags(model, recordings[0], self.model)
        model = self.training.apply(model, *_arrays(model, recordings))
        trial = copy.deepcopy(model)
        trial.reset()
        return model, Estimating(trial, recordings[-1], learn=False, lag=lag)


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
        files, job = [path for pair in finding.systems(files, True) for path in pair], replace(job, pairs=True)
    elif any(map(os.path.isdir, files)):
        files = finding.expanded(files)
    return replace(job, files=tuple(files)).perform()


def _arrays(model: Any, recordings: list[Recording]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The inputs and the targets of each recording."""
    xs, ys = [], []
    for recording in recordings:
        columns.check_fit(model, recording)
        columns.remember(model, recording)  # so that a later recording at another rate is refused
        pairs = [part for pair in recording.pairs() for part in (pair.absent(), pair)]
        if not pairs:
            raise ValueError(f"{recording.source.name} has no samples")
        xs.append(np.concatenate([pair.x for pair in pairs]))
        ys.append(np.concatenate([pair.y for pair in pairs]))
    return xs, ys


def _inherit_provenance(model: Any, task: Task) -> None:
    """The trial run ended where the fit did, so the rows that it left waiting are the model's too."""
    model.provenance = task.model.provenance
    model.provenance.command = task.command
    if model.provenance.place:
        model.provenance.place["samples"] = model.samples


def _findings(model: Any) -> list[str]:
    history = model.history
    lines = ["These errors are on the record that it was fitted to; new data may give more."]
    if tried := history.get("candidates"):
        taps, hidden = (
            ",".join(map(str, np.ravel(size))) for size in (model.settings["taps"], model.network.shape.hidden or 0)
        )
        lines.append(f"The best of {len(tried)} sizes on held-out data was --taps {taps} --hidden {hidden}.")
    if checked := [at for at, error in enumerate(history["validation"]) if error is not None]:
        stage = history["stage"][checked[-1]]
        least = min(history["validation"][at] for at in checked if history["stage"][at] == stage)
        lines.append(f"On the span held out, the error was {decibels(least):.1f} dB ({stage}).")
    effective = history.get("effective_parameters")
    acting = "" if effective is None else f", which act as {figure(effective)} parameters"
    lines.append(
        f"It took {len(history['training']):,} iterations, and has {model.description.weight_count:,} weights{acting}."
    )
    if history.get("fpe"):
        lines.append(f"The final prediction error is {decibels(history['fpe']):.1f} dB.")
    return lines + [
        f"Surviving taps of {name}: {listing(list(map(str, lags)), most=64) or 'none'}."
        for name, lags in columns.surviving_taps(model).items()
    ]

"""An identifier at work on a recording: aligned, and then estimating the target."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adaptive.cli.banks import fed, is_bank
from adaptive.cli.columns import channels_of
from adaptive.cli.options import ModelOptions
from adaptive.cli.report import LAST_VALUE, Report, counted
from adaptive.cli.tasks import Outcome, Task
from adaptive.cli.tasks.baselines import Lag
from streams.alignment import EXCERPT, bulk_delay, shift_for
from streams.recording import Pair, Recording

MOST_ADVANCE = 2**22
POOR = -15  # dB of error, above which a learnt sound is audibly not the real one


def align(model: Any, recording: Recording, delay: int | None) -> tuple[Any, int | None]:
    """The model with its input shifted by `delay`, or by what the recording shows; and the lag that it shows."""
    if delay and not (model.samples or shift_of(model)) and recording.frames and abs(delay) >= recording.frames:
        raise ValueError(f"--delay {delay} is longer than the recording")
    return shifted(model, delay, lambda taps: None if recording.live else _measured_lag(recording, taps))


def shifted(model: Any, delay: int | None, measure: Callable[[int], int | None]) -> tuple[Any, int | None]:
    """The model with its input shifted by `delay`, or to suit the lag that `measure(taps)` finds; and that lag.

    A positive shift is the model's own `delay`. A negative one looks ahead in the input, so it is a note on the
    model, which `Estimating` follows. A model that has learnt already keeps the shift that it has.
    """
    lag = None
    if model.samples or shift_of(model) or is_bank(model):
        if delay not in (None, shift_of(model)):
            raise ValueError(f"the loaded model has a delay of {shift_of(model)}, not {delay}; leave out --delay")
        return model, lag
    if delay is None:
        taps = model.settings["taps"]
        if isinstance(taps, int):  # single lags are the user's own alignment
            lag = measure(taps)
        delay = shift_for(lag, len(model.lags))
    if -delay > MOST_ADVANCE:
        raise ValueError(f"--delay {delay} is longer than {MOST_ADVANCE:,} samples")
    moved = type(model)(**model.settings | {"delay": max(delay, 0)})
    moved.notes = model.notes | ({"advance": -delay} if delay < 0 else {})
    return moved, lag


def reaching(model: Any, recording: Recording, options: ModelOptions) -> Any:
    """The aligned model, with far lags too if its memory was left to the defaults and a sound calls for more."""
    chosen = options.taps or options.feedback or options.recurrent or options.rule or options.load
    if chosen or model.settings["hidden"] == [] or not recording.rate or recording.live:
        return model
    from adaptive.selection import TRIAL, lengthened  # late, since it brings Numba

    opening = _opening(advanced(model, recording), TRIAL, channels=1)
    return lengthened(model, *opening) if opening else model


def shift_of(model: Any) -> int:
    return model.settings.get("delay", 0) - model.notes.get("advance", 0)


def advanced(model: Any, recording: Recording) -> Recording:
    return replace(recording, advance=model.notes.get("advance", 0))


def _measured_lag(recording: Recording, taps: int) -> int | None:
    opening = _opening(recording, EXCERPT, channels=3)
    return bulk_delay(*opening, reach=taps) if opening else None


def _opening(recording: Recording, samples: int, channels: int) -> list[np.ndarray]:
    """The first inputs and targets; nothing, if the input never moves."""
    pairs = [(pair.x[:, :channels].copy(), pair.y[:, :channels].copy()) for pair in recording.opening(samples)]
    return [np.concatenate(side) for side in zip(*pairs, strict=True)]


class Estimating(Task):
    """Estimates the target from the input: while learning, or frozen and from the input alone."""

    command = "identify"
    headings: tuple[str, ...] = ("actual", "estimate", "error")

    def __init__(self, model: Any, recording: Recording, *, learn: bool = True, lag: int | None = None) -> None:
        super().__init__(model, advanced(model, recording), learn)
        if learn:
            self.compare_with_linear(lambda linear: partial(self.estimate, linear))
        if recording.targets and self.command == Estimating.command:
            self.baselines.repeats[LAST_VALUE] = Lag(1, len(recording.targets))
        if not recording.targets:
            outputs = channels_of(model)[1] or 1
            self.names = model.notes.get("targets") or [str(channel + 1) for channel in range(outputs)]
            self.headings, self.delivers = ("estimate",), True
        shift = shift_of(model)
        self.details |= {"delay": shift, "lag": lag}
        if shift:
            moved = f"{'delayed' if shift > 0 else 'advanced'} by {self._in_time(shift)}"
            found = f"The target {'lags' if lag > 0 else 'leads'} by {self._in_time(lag)}. " if lag else ""
            self.remarks.append(f"{found}The input is {moved}{'; --delay sets this' * bool(lag)}.")

    def _in_time(self, samples: int) -> str:
        time = f" ({1000 * abs(samples) / self.recording.rate:.4g} ms)" if self.recording.rate else ""
        return counted(abs(samples), "sample") + time

    @property
    def title(self) -> str:
        if not self.recording.targets:
            return f"Response to {self.subject(inputs=True)}"
        return f"Estimate of {self.subject()}, from {self.subject(inputs=True)}"

    def estimate(self, model: Any, pair: Pair) -> np.ndarray:
        """One model's estimate of the block's targets."""
        if not self.learns:
            return model.process(fed(model, pair.x)).reshape(len(pair), -1)
        return model.process(fed(model, pair.x), pair.y, learn=not pair.padded)

    def process(self, pair: Pair) -> Outcome:
        estimate = self.estimate(self.model, pair)
        if not (pair.y.size and self.tabulated):
            return Outcome(estimate, estimate, [estimate])
        return Outcome(estimate, estimate, [pair.y, estimate, pair.y - estimate])

    def complete(self, report: Report) -> None:
        report.blind = not (self.learns and self.model.feedback)
        identifies, sound = self.learns and self.command == Estimating.command, bool(self.recording.rate)
        if report.blind and report.baselines[LAST_VALUE] < report.nmse_db:
            cure = "; --feedback 4 would show it" * (identifies and not sound)  # a sound is to be played frozen
            self.remarks.append(f"The last value does better, but the model does not see the target's past{cure}.")
        if identifies and sound and report.nmse_db > POOR and not self.recording.live:
            self.remarks.append("For a model to keep, `adaptive fit` takes longer and comes closer.")
        super().complete(report)

"""An identifier at work on a recording: aligned, and then estimating the target or cancelling it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adaptive.cli.banks import fed, is_bank
from adaptive.cli.baselines import Lag
from adaptive.cli.columns import channels_of
from adaptive.cli.report import Report
from adaptive.cli.run import Watch
from adaptive.cli.task import LAST_VALUE, LINEAR, MODEL, Outcome, Task
from streams.alignment import EXCERPT, bulk_delay, shift_for
from streams.recording import Pair, Recording

MOST_ADVANCE = 2**22
REHEARSAL = 1 << 17  # samples of a file's opening that a canceller learns from before it starts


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


def shift_of(model: Any) -> int:
    return model.settings.get("delay", 0) - model.notes.get("advance", 0)


def _measured_lag(recording: Recording, taps: int) -> int | None:
    opening = [(pair.x[:, :3].copy(), pair.y[:, :3].copy()) for pair in recording.opening(EXCERPT)]
    if not opening:
        return None
    x, y = (np.concatenate(parts) for parts in zip(*opening, strict=True))
    return bulk_delay(x, y, reach=taps)


class Estimating(Task):
    """Estimates the target from the input: while learning, or frozen and from the input alone."""

    command = "identify"
    headings: tuple[str, ...] = ("actual", "estimate", "error")

    def __init__(self, model: Any, recording: Recording, *, learn: bool = True, lag: int | None = None) -> None:
        super().__init__(model, recording.advanced(model.notes.get("advance", 0)))
        self._learn = learn
        if recording.targets and self.command == Estimating.command:
            self.repeats[LAST_VALUE] = Lag(1, len(recording.targets))
        if not recording.targets:
            outputs = channels_of(model)[1] or 1
            self.names = model.notes.get("targets") or [str(channel + 1) for channel in range(outputs)]
            self.headings = ("estimate",)
        shift = shift_of(model)
        self.details |= {"delay": shift, "lag": lag}
        if shift:
            moved = f"{'delayed' if shift > 0 else 'advanced'} by {self._in_time(shift)}"
            found = f"The target {'lags' if lag > 0 else 'leads'} by {self._in_time(lag)}. " if lag else ""
            self.remarks.append(f"{found}The input is {moved}; --delay sets this.")

    def _in_time(self, samples: int) -> str:
        time = f" ({1000 * abs(samples) / self.recording.rate:.4g} ms)" if self.recording.rate else ""
        return f"{abs(samples)} sample{'s' * (abs(samples) != 1)}{time}"

    @property
    def title(self) -> str:
        if not self.recording.targets:
            return f"Response to {self.subject(inputs=True)}"
        return f"Estimate of {self.subject()}, from {self.subject(inputs=True)}"

    def estimate(self, model: Any, pair: Pair) -> np.ndarray:
        """One model's estimate of the block's targets."""
        if not self._learn:
            return model.process(fed(model, pair.x)).reshape(len(pair), -1)
        return model.process(fed(model, pair.x), pair.y, learn=not pair.padded)

    def process(self, pair: Pair, tabulated: bool) -> Outcome:
        estimate = self.estimate(self.model, pair)
        if not pair.y.size:
            return Outcome(estimate, [estimate])
        table = [pair.y, estimate, pair.y - estimate] if tabulated else []
        return Outcome(estimate, table, {MODEL: estimate} | self._baselines(pair))

    def _baselines(self, pair: Pair) -> dict[str, np.ndarray | None]:
        if not (linear := self.linear):
            return self.repeated(pair)
        estimates = linear.estimates(pair.y.shape, lambda rows: self.estimate(linear.model, pair[rows]))
        return {LINEAR: estimates} | self.repeated(pair)

    def complete(self, report: Report) -> None:
        if self.repeats and report.baselines[LAST_VALUE] < report.nmse_db and not (self._learn and self.model.feedback):
            cure = "; --feedback 4 would show it" if self._learn else ""
            report.remarks.append(f"The last value uses the target's past, which the model does not see{cure}.")
        super().complete(report)


class Cancelling(Estimating):
    """Takes from the noisy signal (the target) whatever the reference (the input) explains."""

    command = "cancel"
    headings = ("clean",)
    delivers = True

    @property
    def title(self) -> str:
        return f"Cleaning of {self.subject()}, with {self.subject(inputs=True)} as the reference"

    def rehearse(self, watch: Watch) -> None:
        """Learn from a file's opening first, so that its start comes out clean too."""
        if self.recording.live or self.model.samples:
            return
        length = min(REHEARSAL, self.recording.frames or 0)
        for pair in watch.follow(self.strides(self.recording.opening(length)), "listening", length):
            self.process(pair, tabulated=False)
        self.model.reset()
        if self.linear:
            self.linear.restart()

    def process(self, pair: Pair, tabulated: bool) -> Outcome:
        noise = super().process(pair, tabulated=False)
        clean = pair.y - noise.signal
        return Outcome(clean, [clean], noise.estimates)

    def complete(self, report: Report) -> None:
        if np.isfinite(report.nmse_db):
            change = f"{abs(report.nmse_db):.1f} dB {'quieter' if report.nmse_db <= 0 else 'louder'}"
            report.remarks.append(f"What is left is the clean signal, {change} than the noisy one.")
        super().complete(report)

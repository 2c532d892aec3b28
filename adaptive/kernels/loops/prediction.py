"""The prediction loop, for a horizon of d samples.

x(k) ─┬─► z^-d ─► delay line ─► network ─► x^(k)
      │                            ▲ │   e = x(k) - x^(k)
      │                     adapt ─┘ │ copy weights
      │                              ▼
      └─────────► delay line ─►    twin  ─► x^(k+d)

The series are the loop's targets, and its inputs are those known in advance. Each series may have a `Path`, which
combines the twin's forecast with simple ones.
"""

import math
from typing import Any

import numpy as np

from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.state import Entry, Fields, Saved, flag, ring, within
from ..language.struct import Fixed, Struct, Switch
from ..network.function import Function
from ..paths.forecasters import TWIN
from ..paths.frozen import combination
from ..paths.path import NoPath, Path
from ..paths.step import ORDINARY, favouring
from .errors import ErrorDistribution
from .loop import FROZEN, Loop

_rescale_channel = Loop.rescale_channel


class SharedTwin(Struct):
    """A twin that is copied at every sample can share the learner's memory."""

    @inline
    def synchronise(self, loop: Loop) -> bool:
        """Copy the learner's weights if it is time to, and say whether it was."""
        return True

    @inline
    def forecast(self, loop: "Prediction", regressor: Pointer, out: Pointer) -> None:
        scaled = loop.learner.estimate(regressor)
        loop.estimated = loop.horizon == 1
        loop.history.carry(loop.learner.net)
        for output in range(loop.outputs):
            out[output] = loop.scalers[loop.inputs + output].unscaled(scaled[output])


class CopiedTwin(Struct):
    """A twin with weights and units of its own, which hold still between copies."""

    every: Fixed[int]
    function: Function
    regressor: Pointer

    def saved(self, own: Fields) -> Saved:
        return {"": own.function}

    @inline
    def synchronise(self, loop: Loop) -> bool:
        if loop.count % self.every:
            return False
        loop.copy_to(self.function)
        return True

    @kernel
    def forecast(self, loop: Loop, regressor: Pointer, out: Pointer) -> None:
        columns = loop.history.first_column
        for channel in range(loop.inputs + loop.outputs):
            for column in range(columns[channel], columns[channel + 1]):
                self.regressor[column] = loop.scalers[channel].unscaled(regressor[column])
        taps = columns[loop.inputs + loop.outputs]
        for column in range(taps, self.function.layers.inputs):  # a recurrent network's context
            self.function.regressor[column] = regressor[column]
        self.function.evaluate(self.regressor, out, 1)
        loop.history.take_over(self.function.regressor + taps)


class Prediction(Loop):
    horizon: Fixed[int]
    known: Switch  # how many of the inputs are the user's. The rest are the seasons' phases
    kept: Fixed[int]  # how many frames `past` holds: a power of two
    twin_ready: int  # whether the twin has been given anything learnt
    due: int  # the place in `issued` of the forecast for the coming sample
    pending: int  # how many of `issued` are forecasts: fewer than `horizon` at the start
    estimated: int  # whether the last forecast was the learner's estimate on the regressor that it learns from next
    coverage: float  # if set, the low and the high ends of such intervals follow each frame's forecasts in `out`
    issued: Pointer  # (horizon, outputs)
    scales: Pointer  # of the error to expect, when each was issued
    last: Pointer  # the newest valid sample of each series
    distributions: list[ErrorDistribution]
    twin: SharedTwin | CopiedTwin
    past: Pointer  # a ring of the latest known inputs and series, on which forecasts past the horizon are tried
    paths: list[Path] | list[NoPath]

    @staticmethod
    def fields(
        horizon: int, seasons: list[int], copy_every: int, twin: Function, past: Pointer, path: Path | NoPath
    ) -> dict[str, Any]:
        """What `build` needs beyond a plain loop's fields. `twin` is how that starts."""
        outputs = twin.layers.outputs
        return {
            "horizon": horizon,
            "known": past.shape[1] - outputs,
            "kept": len(past),
            "issued": np.zeros((horizon, outputs)),
            "scales": np.zeros((horizon, outputs)),
            "last": np.zeros(outputs),
            "distributions": [ErrorDistribution.build(seasons, horizon)] * outputs,
            "twin": SharedTwin()
            if copy_every == 1
            else CopiedTwin(every=copy_every, function=twin, regressor=twin.regressor),
            "past": past,
            "paths": [path] * outputs,
        }

    def saved(self, own: Fields) -> Saved:
        forecasts, scales = (ring(view, own.due, self.horizon) for view in (own.issued, own.scales))
        past, axis = ring(own.past, own.count, self.kept), own.count.ndim

        def write_past(frames: Pointer) -> None:  # there may be more or fewer
            padded = np.concatenate([np.full_like(own.past, np.nan), frames], axis)
            past.write(padded.take(range(-self.kept, 0), axis))

        return {
            **super().saved(own),
            "issued": {"count": within(own.pending, 0, self.horizon), "forecasts": forecasts, "error_levels": scales},
            "last": own.last,
            "errors": own.distributions,
            "twin": {"learnt": flag(own.twin_ready), "": own.twin},
            "past": Entry(past.read, write_past),
            "paths": own.paths,
        }

    def restored(self, own: Fields) -> None:
        """A path that is newer than the twin starts from that, and from the range that the loop has seen."""
        if self.own_paths():
            scalers, simple, steps = own.scalers, own.paths.simple, own.paths.steps
            new = (simple.samples == 0) & (simple.top.samples == 0) & (own.twin_ready != 0)[..., None]
            for edge, most in (simple.bottom, -scalers.least), (simple.top, scalers.most):
                np.copyto(edge.most, most[..., self.inputs :], where=new)
            steps.slow[new, :, ORDINARY] = steps.fast[new] = favouring(TWIN)

    def functions(self, like: Function, states: Pointer) -> Fields:
        learnt = super().functions(like, states)
        return learnt if isinstance(self.twin, SharedTwin) else Fields(self, states).twin.function

    def facts(self) -> dict[str, Any]:
        paths = self.own_paths()
        start = self.reach - self.horizon + 1
        combinations = (
            [combination(path, start) for path in paths] if any(path.simple.have_learnt() for path in paths) else []
        )
        return super().facts() | {
            "trained": bool(self.twin_ready),
            "last": self.last.copy(),
            "combinations": combinations,
        }

    def work(self, mode: int) -> int:
        return super().work(mode) + self.outputs * self.paths[0].memory.size

    def empty(self) -> None:
        super().empty()
        self.pending, self.estimated, self.past[:] = 0, 0, np.nan
        for path in self.own_paths():
            path.simple.samples = 0

    def recover(self) -> None:
        super().recover()
        self.estimated = 0

    def own_paths(self) -> list[Path]:
        """One for each series, or none."""
        return [path for path in self.paths if isinstance(path, Path)]

    def begun_paths(self) -> list[Path]:
        """Likewise, but none until they have had a sample of this recording."""
        return [path for path in self.own_paths() if path.simple.samples]

    def take_scores(self, other: Loop) -> None:
        """Take the combination and the intervals of a loop that has streamed the same samples."""
        for own, theirs in zip(self.paths + self.distributions, other.paths + other.distributions, strict=True):
            own.memory[:] = theirs.memory

    def latest_frames(self) -> Pointer:
        """What `past` holds, oldest first; or, at the start of a recording, the last values."""
        frames = np.roll(self.past, -self.count, axis=0)
        frames = frames[np.flatnonzero(~np.isfinite(frames).all(axis=1)).max(initial=-1) + 1 :]
        return frames if len(frames) else np.r_[[own.centre for own in self.scalers[: self.known]], self.last][None]

    def run(self, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> int:
        stride = self.outputs * (3 if self.coverage else 1)
        for k in range(count):
            valid = self.take_inputs(x + k * self.inputs, mode)
            valid &= self.take_series(y + k * self.outputs, mode)
            if self.may_learn(valid, mode < FROZEN):
                regressor = self.history.regressor(self.horizon)
                if not self.estimated:
                    self.learner.estimate(regressor)
                if not self.learn(regressor, mode):
                    return k
            self.finish(mode)
            if mode < FROZEN and self.twin.synchronise(self):
                self.twin_ready = self.learnt

            forecasts, regressor = out + k * stride, self.history.regressor(0)
            self.learner.preview(regressor)
            self.twin.forecast(self, regressor, forecasts)
            if not self.issue(forecasts, mode):
                return k
            if self.coverage:
                self.interval(self.coverage, forecasts + self.outputs, forecasts + 2 * self.outputs)
        return count

    @inline
    def take_series(self, y: Pointer, mode: int) -> bool:
        """Score the forecasts that fall due. One of them stands in for a sample that is missing."""
        valid, position = True, self.count - self.started
        frame = self.past + (self.count & (self.kept - 1)) * (self.known + self.outputs)
        for channel in range(self.known):
            frame[channel] = self.scalers[channel].unscaled(self.history.recent(channel)[0])
        for output in range(self.outputs):
            channel, at, value = self.inputs + output, self.due * self.outputs + output, y[output]
            expected = self.issued[at] if self.pending == self.horizon else self.last[output]
            if self.take(channel, value, mode):
                if self.pending == self.horizon:
                    repeated = value == self.last[output]
                    self.distributions[output].add(abs(value - expected), self.scales[at], position, repeated)
                self.last[output] = value
            else:
                value, valid = self.scalers[channel].plausible(expected), False
                self.substitute(channel, value)
            frame[self.known + output] = value
            self.paths[output].take(y[output], value, position, mode < FROZEN)
        return valid

    @kernel
    def rescale_channel(self, channel: int) -> None:
        self.estimated &= not self.scalers[channel].changed
        _rescale_channel(self, channel)

    @inline
    def issue(self, forecasts: Pointer, mode: int) -> bool:
        """Guard and combine the twin's forecasts, and keep them until they fall due. False if they have diverged."""
        for output in range(self.outputs):
            channel, at, value = self.inputs + output, self.due * self.outputs + output, forecasts[output]
            if not abs(value) < math.inf:
                return False
            if self.guarded and not self.twin_ready:
                value = self.last[output]
            elif self.guarded and mode < FROZEN:
                value = self.scalers[channel].plausible(value)
            path = self.paths[output]
            forecasts[output] = self.issued[at] = path.issue(value, self.filling < self.horizon)
            self.scales[at] = self.distributions[output].scale(self.forecast_time()) * path.widening(self.horizon)
        self.due = self.due + 1 if self.due + 1 < self.horizon else 0
        self.pending = min(self.pending + 1, self.horizon)
        return True

    @inline
    def forecast_time(self) -> int:
        """The position in the recording of the sample that the latest forecasts are for."""
        return self.count - self.started - 1 + self.horizon

    @kernel
    def interval(self, coverage: float, low: Pointer, high: Pointer) -> None:
        """The ends of the interval around the latest forecast of each series."""
        latest = self.issued + (self.due - 1) % self.horizon * self.outputs
        for output in range(self.outputs):
            width = self.distributions[output].half_width(coverage, self.forecast_time())
            low[output], high[output] = self.paths[output].interval(latest[output], width)

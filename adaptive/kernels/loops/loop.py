"""What the two block diagrams share: samples are checked, scaled and delayed on their way to a learner."""

from typing import Any, Self

import numpy as np

from ..language.compiler import inline, kernel, rarely
from ..language.pointers import INT, Pointer
from ..language.state import Fields, Saved, flag, within
from ..language.struct import Fixed, Small, Struct, Switch, aligned_bytes
from ..network.function import Function
from ..network.recurrent import SETTLING
from ..rules.learner import Learner
from .history import LARGEST, History, RecurrentHistory
from .scaling import ACCEPTED, HUGE, MISSING, REVIEW, Scaler

# REHEARSE is LEARN with the weights held. FREE is FROZEN with the model's own outputs as the targets.
LEARN, REHEARSE, FROZEN, FREE = MODES = range(4)
WARM_UP = 4  # samples for a first guess at the scales
MAX_POSITION = 2**50  # at which a recording may begin
RUNAWAY = 1e6  # a free run has diverged this many times beyond the targets seen


class Loop(Struct):
    """Channels are numbered with the inputs first, and then the targets."""

    inputs: Switch
    outputs: Switch
    feedback: Switch  # whether the regressor has taps of the targets
    guarded: Switch  # whether outputs are kept plausible while learning
    gap_span: Fixed[int]  # how long a gap stays in the regressor
    reach: Fixed[int]  # how many samples fill the delay line
    count: int  # of samples
    started: int  # `count` when this recording began
    missing: int
    learnt: int  # whether the weights have ever moved
    filling: int  # samples until the delay line is full
    hold_off: int  # samples until the last gap has left the regressor
    waited: int  # valid samples that gaps have kept from being learnt
    targets: Small[Pointer]  # or errors, on their way to the learner
    scalers: Small[list[Scaler]]
    history: History
    learner: Learner

    @classmethod
    def build(
        cls, learner: Learner, lags: list[list[int]], age: int, scaled: bool, centred: bool, **fields: Any
    ) -> Self:
        """`lags` lists the taps of each channel. The learner sees regressors that are `age` samples old."""
        net, longest = learner.net, max(max(own, default=0) for own in lags)
        reach = longest + age if scaled else 0  # the textbook filter learns from a line of zeros
        return cls(
            inputs=len(lags) - net.outputs,
            outputs=net.outputs,
            feedback=any(lags[-net.outputs :]),
            guarded=scaled,
            gap_span=min(longest + 1, max(map(len, lags)) + 1) + age,
            reach=reach,
            filling=max(reach, WARM_UP) if scaled else 0,
            targets=np.zeros_like(net.output),
            scalers=[Scaler.build(scaled, centred)] * len(lags),
            history=(RecurrentHistory if net.context else History).build(lags, age, net),
            learner=learner,
            **fields,
        )

    @property
    def position(self) -> int:
        """How many samples of this recording have come."""
        return self.count - self.started

    def saved(self, own: Fields) -> Saved:
        return {
            "samples": own.count,
            "recording_start": within(own.started, -MAX_POSITION, own.count),
            "missing": own.missing,
            "learnt": flag(own.learnt),
            "hold_off": {"start": own.filling, "gap": own.hold_off, "skipped": own.waited},
            "scaling": own.scalers,
            "": own.history,
            "rule": own.learner,
        }

    def functions(self, like: Function, states: Pointer) -> Fields:
        """What loops of this shape compute, given their memories as (..., bytes). It flushes their weights."""
        count = states.size // self.memory.size
        memory = aligned_bytes(count * like.memory.size).reshape(*states.shape[:-1], -1)
        memory[...] = like.memory
        self.copy_out(like.over(memory.reshape(count, -1)[0]), count)
        return Fields(like, memory)

    def copy_out(self, first: Function, count: int = 1) -> None:
        """`copy_to` from Python, for so many loops and functions side by side."""
        self.bind(Loop.copy_each_to, first.numba_type(), INT)(first, count)

    def copy_each_to(self: Any, functions: Any, count: int) -> None:
        for member in range(count):
            self[member].copy_to(functions[member])

    def facts(self) -> dict[str, Any]:
        """Its part of a model's `Description`."""
        facts = {"trained": bool(self.learnt), "target_range": self.target_range()}
        if self.learner.net.context:
            resting = self.copy()
            resting.empty()
            facts["context"] = resting.history.next_context()
        return facts

    def target_range(self) -> Pointer:
        """The least and the greatest value seen, (2, outputs)."""
        return np.array([(scaler.least, scaler.most) for scaler in self.scalers[self.inputs :]]).T

    def work(self, mode: int) -> int:
        """The bytes that a sample may go through: a measure of its cost."""
        return (self.learner if mode < FROZEN else self.learner.net).memory.size

    def empty(self) -> None:
        self.history.empty()
        if self.learner.net.context:
            self.bind(Loop.come_to_rest)()
        self.started, self.filling, self.hold_off, self.waited = self.count, self.reach, 0, 0

    def come_to_rest(self) -> None:
        """Give a recurrent network the context that goes with an empty line: that of a long rest."""
        for _ in range(SETTLING):
            self.history.advance()
            self.learner.net.forward(self.history.regressor(0))
            self.history.carry(self.learner.net)

    def recover(self) -> None:
        self.learner.recover()
        self.history.recover()

    def latch_to(self, function: Function) -> None:
        """Start from the units of a function that the learner already computes: undoes `copy_to`."""
        inputs, columns = self.inputs, self.history.first_column
        for channel, scaler in enumerate(self.scalers):
            if channel < inputs:
                gain = function.input_gain[columns[channel]]
                scaler.hold(function.input_centre[columns[channel]], 1 / gain if gain else 0.0)
            else:
                scaler.hold(function.output_centre[channel - inputs], function.output_scale[channel - inputs])
        self.history.resume(function.regressor[columns[-1] :])
        self.learnt, self.filling = 1, self.reach

    def widen_ranges(self, channels: list[Pointer]) -> None:
        """Count these samples of each channel as seen."""
        for scaler, values in zip(self.scalers, channels, strict=True):
            scaler.least = values.min(initial=scaler.least, where=abs(values) < HUGE)
            scaler.most = values.max(initial=scaler.most, where=abs(values) < HUGE)

    def run(self, x: Pointer, y: Pointer, out: Pointer, count: int, mode: int) -> int:
        """Work through `count` frames. Returns how many were done: fewer if something diverged."""
        raise NotImplementedError

    @inline
    def take(self, channel: int, value: float, mode: int) -> bool:
        """Put a sample in the delay line, or return False if it is missing or a glitch."""
        scaler = self.scalers[channel]
        if rarely(not value >= scaler.low) or rarely(value > scaler.high):
            return self.take_unusual(channel, value, mode)
        self.history.put(channel, (value - scaler.centre) * scaler.gain)
        return True

    @kernel
    def take_unusual(self, channel: int, value: float, mode: int) -> bool:
        verdict = self.scalers[channel].admit(value, mode == LEARN)
        self.missing += verdict == MISSING
        self.rescale_channel(channel)
        if verdict == ACCEPTED:
            self.substitute(channel, value)
        return verdict == ACCEPTED

    @kernel
    def substitute(self, channel: int, value: float) -> None:
        """Put a value in the delay line without checking it."""
        scaler = self.scalers[channel]
        z = (value - scaler.centre) * scaler.gain
        self.history.put(channel, max(-LARGEST, min(LARGEST, z)) if self.guarded else z)

    @inline
    def take_inputs(self, x: Pointer, mode: int) -> bool:
        """Start a frame. A missing input repeats the one before it."""
        self.history.advance()
        valid = True
        for channel in range(self.inputs):
            if not self.take(channel, x[channel], mode):
                self.history.put(channel, self.history.recent(channel)[1])
                valid = False
        return valid

    @inline
    def may_learn(self, inputs_valid: bool, target_valid: bool) -> bool:
        """Learning waits for a full line without gaps, unless gaps are so frequent that it would starve."""
        if rarely(not inputs_valid) or rarely(self.hold_off | self.filling != 0):
            return self.wait(inputs_valid) and target_valid
        return target_valid

    @kernel
    def wait(self, inputs_valid: bool) -> bool:
        full, self.filling = self.filling == 0, max(0, self.filling - 1)
        if not inputs_valid:
            self.hold_off = self.gap_span + 1
            return False
        self.hold_off = max(0, self.hold_off - 1)
        self.waited = self.waited + 1 if self.hold_off else 0
        return full and (self.hold_off == 0 or self.waited > self.gap_span)

    @inline
    def learn(self, regressor: Pointer, mode: int) -> bool:
        """After the learner's estimate on `regressor`: adapt to the newest targets. False if that diverged."""
        for output in range(self.outputs):
            self.targets[output] = self.history.recent(self.inputs + output)[0]
        self.learnt = 1
        survived = self.learner.learn(regressor, self.targets, 1.0 if mode == LEARN else 0.0)
        self.learner.after_update(regressor)
        return survived

    @inline
    def finish(self, mode: int) -> None:
        """End a frame. Periodic work follows the count of samples, never the edge of a block."""
        self.count += 1
        if rarely(self.count & (REVIEW - 1) == 0) and mode == LEARN:
            self.review()

    @kernel
    def review(self) -> None:
        for channel in range(self.inputs + self.outputs):
            self.scalers[channel].review(self.history.recent(channel))
            if self.scalers[channel].changed:
                self.rescale_channel(channel)
        self.learner.review(self.count)

    @kernel
    def rescale_channel(self, channel: int) -> None:
        scaler, columns = self.scalers[channel], self.history.first_column
        if scaler.changed:
            scaler.changed = 0
            self.history.rescale(channel, scaler.ratio, scaler.shift)
            if self.learnt:
                output = channel - self.inputs
                self.learner.rescale(columns[channel], columns[channel + 1], output, scaler.ratio, scaler.shift)

    @inline
    def ran_away(self, channel: int, value: float) -> bool:
        scaler = self.scalers[channel]
        seen = max(scaler.scale, scaler.most - scaler.centre, scaler.centre - scaler.least)
        return not abs(value - scaler.centre) <= RUNAWAY * seen

    @kernel
    def copy_to(self, function: Function) -> None:
        """Make `function` what the learner now computes, in the user's units."""
        self.learner.publish(function.layers.weights)
        columns = self.history.first_column
        self.history.hand_over(function.regressor + columns[self.inputs + self.outputs])
        for channel in range(self.inputs + self.outputs):
            scaler = self.scalers[channel]
            for column in range(columns[channel], columns[channel + 1]):
                function.input_centre[column], function.input_gain[column] = scaler.centre, scaler.gain
            if channel >= self.inputs:
                function.output_centre[channel - self.inputs] = scaler.centre
                function.output_scale[channel - self.inputs] = scaler.scale

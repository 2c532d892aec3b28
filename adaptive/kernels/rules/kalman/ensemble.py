"""The default rule: a network, a steady linear filter and a fast tracker, blended into one network."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...language.algebra import dot, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed
from ...language.vectors import LANES
from ..learner import Learner, Task, is_drastic
from .linear import LinearFilter
from .referee import Referee
from .shelter import Shelter
from .trainer import YOUTH, Trainer

LONGEST = 65536  # samples that the steady filter, and so the memory, look back on
MATURE = 1024  # samples that make a network worth keeping through a quiet spell
STILL = 3e-3  # a row that moves less than this, in scales, holds nothing new
DWELL = 64  # of such rows, this many are learnt, and then one in this many
LINEAR, NETWORK, CORRECTION, PARTS = range(4)


class Ensemble(Learner):
    """`net` is a running average of the trainer's weights, which leaves out their wandering."""

    averaging: Fixed[float]  # over at most this many samples
    blending: Fixed[int]  # whether the steady filter may take a share from the network
    window: Fixed[float]  # of the tracker, or 0 without one
    period: Fixed[int]  # the trainer takes one sample in this many
    stillness: Fixed[float]
    horizon: Fixed[int]
    mask: Fixed[Pointer]  # 1 for each feature whose weight is free
    age: int  # samples learnt since the start, or since the last change
    repeats: int  # samples since the row last moved
    due: int  # the oldest of `issued`
    previews: int  # how many of those are still comparable
    features: Pointer  # the row, 1, and the last hidden layer
    moved: Pointer  # the row when it last moved
    growth: Pointer  # of the units of each column and output, since the trainer started
    parts: Pointer  # (outputs, PARTS), of the latest estimate
    issued: Pointer  # (horizon, outputs, PARTS)
    blended: Pointer
    steady: LinearFilter
    tracker: LinearFilter  # of what the other two leave unexplained
    trainer: Trainer
    shelter: Shelter
    referees: list[Referee]

    @classmethod
    def build(cls, task: Task, drift: float, memory: int, averaging: int, blending: bool, tracking: bool) -> Self:
        shape, parts = task.shape, task.parts()

        def by_feature(flat: NDArray[Any]) -> NDArray[Any]:
            *_, outer, linear, offsets = shape.split(flat)
            return np.column_stack([linear, offsets, outer])

        places, plain = by_feature(shape.places)[0] - parts["net"].outputs_at, shape.inputs + 1
        mask, weights = by_feature(task.free).all(axis=0).astype(float), by_feature(task.weights)
        return cls(
            **parts,
            averaging=1 if shape.context else averaging,
            blending=blending and bool(shape.hidden),
            window=tracking * max(100, 3 * mask.size),
            period=2 if shape.size > 1024 and not shape.context else 1,
            stillness=STILL * task.scaled,
            horizon=task.horizon,
            mask=mask,
            age=YOUTH * task.fitted,
            features=np.pad(mask * (np.arange(mask.size) == shape.inputs), (0, LANES)),
            moved=np.zeros(shape.inputs + LANES),
            growth=np.ones(shape.inputs + shape.outputs),
            parts=np.zeros((shape.outputs, PARTS)),
            issued=np.zeros((task.horizon, shape.outputs, PARTS)),
            blended=np.zeros(shape.outputs),
            steady=LinearFilter.build(places[:plain], weights[:, :plain], widest=1032),
            tracker=LinearFilter.build(places, 0 * weights, widest=96),
            trainer=Trainer.build(task, parts["net"], drift, memory),
            shelter=Shelter.build(shape.outputs),
            referees=[Referee.build(cautious=not task.feedback, share=float(bool(shape.hidden)))] * shape.outputs,
        )

    @inline
    def follow(self, row: Pointer) -> None:
        self.net.follow(row)
        self.trainer.net.follow(row)

    @kernel
    def estimate(self, row: Pointer) -> Pointer:
        net, features, mask = self.net, self.features, self.mask
        outputs = net.forward(row)
        activity = net.activity + net.hidden[max(0, net.depth - 1)].units_at
        for at in range(net.inputs):
            features[at] = mask[at] * row[at]
        for at in range(self.steady.size, self.tracker.size):
            features[at] = mask[at] * activity[at - self.steady.size]
        for output in range(net.outputs):
            parts, referee = self.parts + output * PARTS, self.referees[output]
            parts[LINEAR], parts[NETWORK] = self.steady.estimate(features, output), outputs[output]
            parts[CORRECTION] = self.tracker.estimate(features, output)
            self.blended[output] = blend(parts, referee.share) + referee.trust * parts[CORRECTION]
        return self.blended

    @kernel
    def publish(self, weights: Pointer) -> None:
        net = self.net
        for at in range(net.size):
            weights[at] = net.weights[at]
        for output in range(net.outputs):
            own, referee = weights + (net.outputs_at + output * net.output_stride), self.referees[output]
            for at in range(net.output_stride):
                own[at] *= referee.share
            self.steady.add_to(own, output, 1 - referee.share)
            self.tracker.add_to(own, output, referee.trust)

    @kernel
    def preview(self, row: Pointer) -> None:
        if self.horizon > 1:
            self.estimate(row)
            count = self.net.outputs * PARTS
            for at in range(count):
                self.issued[self.due * count + at] = self.parts[at]
            self.due = self.due + 1 if self.due + 1 < self.horizon else 0
            self.previews += 1

    @kernel
    def adapt(self, row: Pointer, targets: Pointer, pace: float) -> bool:
        if self.is_repeat(row):
            return True
        self.age += 1
        changed = self.judge(targets, pace)
        leverage = self.adapt_filters(targets, 1.0 if self.net.depth else pace)
        if self.trainer.active and self.age % self.period == 0:
            if leverage > 1 and self.steady.steps > 8 * self.steady.size:
                self.age = max(self.age // 2, DWELL)  # input of a new kind makes it a beginner again
            self.trainer.learn(row, targets, leverage / self.steady.size, self.age, pace)
            self.average(targets)
        if changed:
            self.start_over(changed)
        return True

    @kernel
    def is_repeat(self, row: Pointer) -> bool:
        """Whether to pass over a sample, so that hours of silence cannot outweigh what came before."""
        self.repeats += 1
        for at in range(self.net.inputs):
            if abs(row[at] - self.moved[at]) >= self.stillness:
                self.repeats = 0
        if self.repeats == 0:
            for at in range(self.net.inputs):
                self.moved[at] = row[at]
        return self.repeats > DWELL and self.repeats % DWELL != 0

    @kernel
    def judge(self, targets: Pointer, pace: float) -> float:
        """Reweigh the parts by the estimates that were issued. Returns the error power of a change, or 0."""
        outputs, change, deciding = self.net.outputs, 0.0, pace > 0 and not self.shelter.paused
        issued = self.issued + self.due * outputs * PARTS if self.previews >= self.horizon > 1 else self.parts
        for output in range(outputs):
            referee, parts = self.referees[output], issued + output * PARTS
            residual = targets[output] - blend(parts, referee.share)
            trust = referee.judge(residual, parts[CORRECTION] * self.tracker.is_ready(), self.age)
            referee.trust = trust if deciding and self.tracker.is_ready() else 0.0
            if self.blending and self.steady.is_ready() and self.repeats == 0:  # a row at rest tests neither
                share = referee.compare(targets[output], parts[LINEAR], parts[NETWORK])
                referee.share = share if deciding else referee.share
            if referee.sees_change(self.trainer.noise[output] if self.net.depth else 0.0):
                change = max(change, referee.plain.yy)
        return change if deciding and self.age > DWELL + 2 * self.tracker.size else 0.0

    @kernel
    def adapt_filters(self, targets: Pointer, pace: float) -> float:
        """Returns the row's leverage. The more the tracker is trusted, the faster the steady filter forgets."""
        errors, forgetting = self.errors, 1 / LONGEST
        if self.window:
            for output in range(self.net.outputs):
                referee, parts = self.referees[output], self.parts + output * PARTS
                errors[output] = targets[output] - blend(parts, referee.share) - parts[CORRECTION]
                forgetting = max(forgetting, referee.trust * referee.trust / (4 * self.window))
            self.tracker.learn(self.features, errors, 1 / self.window, 1.0)
        for output in range(self.net.outputs):
            errors[output] = targets[output] - self.parts[output * PARTS + LINEAR]
        leverage = self.steady.learn(self.features, errors, forgetting, pace)
        self.steady.keep_only(self.mask)
        return leverage

    @kernel
    def average(self, targets: Pointer) -> None:
        net, trained, rate = self.net, self.trainer.net, 1 / min(self.averaging, 1 + self.age / 16)
        if self.shelter.occupied:
            self.shelter.compare(targets, net.output, trained.output, net.outputs, self.trainer.steps)
            rate = 0.0 if self.shelter.occupied else 1.0
        for at in range(net.size):
            net.weights[at] += rate * (trained.weights[at] - net.weights[at])

    @kernel
    def start_over(self, change: float) -> None:
        """The plant has changed, by about this error power: drop the past, and go on from what the tracker found."""
        net = self.net
        for output in range(net.outputs):
            self.tracker.add_to(net.weights + (net.outputs_at + output * net.output_stride), output, 1.0)
            self.referees[output].start_over()
        self.tracker.clear()
        self.steady.reopen(10.0)
        self.trainer.restart(net.weights, change)
        self.age = self.previews = self.shelter.occupied = 0

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """The function stays as it is. But past a drastic change, or many small ones, the trainer starts afresh."""
        if ratio == 0 and output < 0 and dot(self.moved, self.moved, self.net.inputs) > 0:
            return  # one more input has begun to move, which changes nothing that the others have taught
        net, growth = self.net, self.growth + (start if output < 0 else self.net.inputs + output)
        self.previews = 0
        self.tracker.restart()
        if ratio == 0:
            self.steady.restart()
        else:
            self.steady.rescale(start, stop, output, ratio, shift)
            self.rewrite(net.weights, start, stop, output, ratio, shift, shift)
        growth[0] *= ratio
        # A network that has just started afresh has little to lose, if the steady filter can stand in for it.
        outgrown = growth[0] > (3 if self.trainer.steps < 64 and self.steady.steps > MATURE else 32)
        if not outgrown and not is_drastic(ratio, shift):
            self.rewrite(self.trainer.net.weights, start, stop, output, ratio, shift, shift)
            self.trainer.rescale(start, stop, output, ratio, shift)
        else:
            self.shelter.change_level(ratio < 1, self.age > MATURE and ratio > 0)
            self.trainer.restart(self.good, 1.0)
            self.age = 0
            fill(self.growth, 1.0, net.inputs + net.outputs)
            for each in range(net.outputs):
                self.referees[each].start_over()
                if self.blending and not self.shelter.occupied:
                    self.referees[each].share = 1.0 - self.steady.is_ready()


@inline
def blend(parts: Pointer, share: float) -> float:
    return parts[LINEAR] + share * (parts[NETWORK] - parts[LINEAR])

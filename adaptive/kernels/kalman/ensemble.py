"""The default rule: a network, a steady linear filter and a fast tracker, blended into one network."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..algebra import add_scaled, fill
from ..compiler import inline, kernel
from ..layers import Shape
from ..learner import Learner, is_drastic
from ..pointers import Pointer
from ..struct import Fixed
from ..vectors import LANES
from .linear import PRIOR, LinearFilter
from .referee import Referee
from .trainer import Trainer

LONGEST = 65536  # samples that the steady filter, and so the memory, look back on
DWELL = 64  # of a row that has stopped moving, this many samples are learnt, and then one in this many
STILL = 3e-3  # a row that moves less than this, in scales, holds nothing new
MATURE = 1024  # samples that make a network worth keeping through a change of level
LINEAR, NETWORK, CORRECTION, PARTS = range(4)


class Ensemble(Learner):
    """`net` is a running average of the trainer's weights, which leaves out their wandering."""

    averaging: Fixed[float]  # over at most this many samples
    window: Fixed[float]  # of the tracker, or 0 without one
    stillness: Fixed[float]  # a row that moves less than this holds nothing new
    horizon: Fixed[int]
    blending: Fixed[int]
    period: Fixed[int]  # the trainer takes one sample in this many
    couple: Fixed[float]
    kick: Fixed[float]
    slow: Fixed[float]
    frac: Fixed[float]
    mask: Fixed[Pointer]  # 1 for each feature whose weight is free
    age: int  # samples learnt since the start or the last change
    changes: int
    repeats: int  # samples since the row last moved
    held: int  # whether `net` is kept from another level, while the trainer starts afresh at this one
    quieter: int  # whether this level is the lower
    paused: int
    fresh: Fixed[float]
    due: int  # the oldest of `issued`
    previews: int  # how many of those are in the present units
    features: Pointer  # the row, 1, and the last hidden layer
    moved: Pointer  # the row when it last moved
    parts: Pointer  # (outputs, PARTS), of the latest estimate
    issued: Pointer  # (horizon, outputs, PARTS)
    blended: Pointer
    steady: LinearFilter
    tracker: LinearFilter  # of what the other two leave unexplained
    trainer: Trainer
    referees: list[Referee]

    @classmethod
    def build(
        cls, shape: Shape, weights: Pointer, free: NDArray[np.bool_], tracking: bool, referee: Referee, **fields: Any
    ) -> Self:
        def by_feature(flat: NDArray[Any]) -> NDArray[Any]:
            *_, outer, linear, offsets = shape.split(flat)
            return np.column_stack([linear, offsets, outer])

        places, plain = by_feature(shape.places())[0] - fields["net"].outputs_at, shape.inputs + 1
        mask, weights = by_feature(free).all(axis=0).astype(float), by_feature(weights)
        return cls(
            window=tracking * max(100, 3 * mask.size),
            period=2 if shape.size > 1024 and not shape.context else 1,
            couple=0.25,
            kick=1.0,
            slow=512,
            frac=16,
            fresh=1e9,
            mask=mask,
            features=np.pad(mask * (np.arange(mask.size) == shape.inputs), (0, LANES)),
            moved=np.zeros(shape.inputs),
            parts=np.zeros((shape.outputs, PARTS)),
            issued=np.zeros((fields["horizon"], shape.outputs, PARTS)),
            blended=np.zeros(shape.outputs),
            steady=LinearFilter.build(places[:plain], weights[:, :plain], widest=1032),
            tracker=LinearFilter.build(places, 0 * weights, widest=96),
            referees=[referee] * shape.outputs,
            **fields,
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
            linear, correction = self.steady.estimate(features, output), self.tracker.estimate(features, output)
            parts[LINEAR], parts[NETWORK], parts[CORRECTION] = linear, outputs[output], correction
            self.blended[output] = linear + referee.share * (outputs[output] - linear) + referee.trust * correction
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
        net, errors, trust = self.net, self.errors, 0.0
        judged = self.issued + self.due * net.outputs * PARTS if self.previews >= self.horizon > 1 else self.parts
        for output in range(net.outputs):
            referee, parts, then = self.referees[output], self.parts + output * PARTS, judged + output * PARTS
            referee.judge(targets[output], then[LINEAR], then[NETWORK], then[CORRECTION], self.age)
            blend = parts[LINEAR] + referee.share * (parts[NETWORK] - parts[LINEAR])
            errors[output] = targets[output] - blend - parts[CORRECTION]
            trust = max(trust, referee.trust)
        if self.window:
            self.tracker.learn(self.features, errors, 1 / self.window, 1.0)

        for output in range(net.outputs):
            errors[output] = targets[output] - self.parts[output * PARTS + LINEAR]
        forgetting = 1 / LONGEST + self.couple * trust**2 / max(1.0, self.window)
        leverage = self.steady.learn(self.features, errors, forgetting, 1.0 if net.depth else pace)
        if net.depth and self.age % self.period == 0:
            self.trainer.learn(row, targets, leverage / self.steady.size, max(8 / (self.age + 15), 1 / self.slow), pace)
            self.follow_trainer(targets)
        if pace:
            self.decide()
        return True

    @kernel
    def is_repeat(self, row: Pointer) -> bool:
        """Whether to pass over a sample, so that hours of silence cannot outweigh what came before."""
        for at in range(self.net.inputs):
            if abs(row[at] - self.moved[at]) >= self.stillness:
                for column in range(self.net.inputs):
                    self.moved[column] = row[column]
                self.repeats = 0
                return False
        self.repeats += 1
        return self.repeats > DWELL and self.repeats % DWELL != 0

    @kernel
    def follow_trainer(self, targets: Pointer) -> None:
        net, trained = self.net, self.trainer.net
        rate = 1 / min(self.averaging, 1 + self.age / self.frac)
        if self.held:
            rate = 0.0
            for output in range(net.outputs):
                rival, kept = self.referees[output].rival, self.parts[output * PARTS + NETWORK]
                rival.add(trained.output[output] - kept, targets[output] - kept, max(8 / (self.age + 7), 1 / 256))
                # A pause leaves only noise to learn: the old network stays unless the new one explains something.
                self.paused = self.quieter and min(1.0, rival.left()) * rival.yy > 0.1
                if self.age > DWELL and rival.left() < 0.7 and not self.paused:
                    self.held, rate = 0, 1.0
        for at in range(net.size):
            net.weights[at] += rate * (trained.weights[at] - net.weights[at])

    @kernel
    def decide(self) -> None:
        changed, size = False, 0.0
        for output in range(self.net.outputs):
            referee = self.referees[output]
            referee.decide(self.blending > 0 and not (self.held and self.paused))
            if referee.sees_change(self.trainer.noise[output] if self.net.depth else 0.0):
                changed, size = True, max(size, referee.plain.yy)
        if changed and self.age > DWELL + 2 * self.tracker.size:
            self.start_over(size)

    @kernel
    def start_over(self, size: float) -> None:
        """The plant has changed, by about this error power. Go on from the tracker, and drop the past."""
        net, steady, tracker = self.net, self.steady, self.tracker
        for output in range(net.outputs):
            referee = self.referees[output]
            tracker.add_to(net.weights + (net.outputs_at + output * net.output_stride), output, 1.0)
            add_scaled(steady.weights + output * steady.size, 1.0, tracker.weights + output * tracker.size, steady.size)
            referee.offset = 0.0
        fill(tracker.weights, 0.0, net.outputs * tracker.size)
        steady.reopen(1.0)
        self.trainer.restart(self.trainer.first if size > self.fresh else net.weights, self.kick * size, size)
        self.age = self.previews = self.held = 0
        self.changes += 1

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        trainer = self.trainer
        if ratio == 0 and output < 0:
            return  # an input has begun to move: nothing has been learnt of it, so nothing is lost
        self.previews = 0
        self.tracker.restart()
        if ratio == 0:
            self.steady.restart()
        else:
            self.steady.rescale(start, stop, output, ratio, shift)
            self.rewrite(self.net.weights, start, stop, output, ratio, shift, shift)
        if is_drastic(ratio, shift):
            self.held = ratio > 0 and (self.held or self.age > MATURE)
            self.quieter, self.age = ratio < 1, 0
            trainer.restart(trainer.first, PRIOR, 1.0)
            return
        self.rewrite(trainer.net.weights, start, stop, output, ratio, shift, shift)
        trainer.past.rescale(start, stop, ratio, shift)
        if output >= 0:
            trainer.past.rescale(self.net.inputs + output, self.net.inputs + output + 1, ratio, shift)
            trainer.noise[output] /= ratio**2

"""The default rule: three adaptive filters, combined into one network.

    linear     RLS on the regressor, with a long memory
    network    trained by the extended Kalman filter, and used as a running average of its weights (Polyak 1990)
    tracker    RLS with a short memory, on the regressor and the last hidden layer, of what the other two leave

`combiner` has the equations of their mixture. All three are linear in the output weights, so it is a network too.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...language.algebra import dot, fill
from ...language.compiler import inline, kernel
from ...language.pointers import Pointer
from ...language.state import Fields, Saved, ring
from ...language.struct import Fixed
from ...language.vectors import LANES
from ..learner import Learner, Task, is_drastic
from .combiner import LINEAR, NETWORK, PARTS, TRACKER, Combiner
from .extended import YOUTH, ExtendedKalman
from .holdover import Holdover
from .linear import LinearFilter

LONGEST = 65536  # samples that the linear filter, and so the replay memory, look back on
MATURE = 1024  # samples that make a network worth keeping through a quiet spell
STILL = 3e-3  # a regressor that moves less than this, in scales, is at rest
DWELL = 64  # of samples at rest, this many are learnt, and then one in this many


class Ensemble(Learner):
    """`net` is the averaged network."""

    averaging: Fixed[float]  # over at most this many samples
    blending: Fixed[int]  # whether the linear filter is mixed with the network
    window: Fixed[float]  # of the tracker, or 0 without one
    period: Fixed[int]  # the network is trained on one sample in this many
    stillness: Fixed[float]
    horizon: Fixed[int]
    mask: Fixed[Pointer]  # 1 for each feature whose weight is free
    age: int  # samples learnt since the start, or since the last change
    resting: int  # samples since the regressor last moved
    due: int  # the oldest of `issued`
    previews: int  # how many of those are still comparable
    features: Pointer  # the regressor, 1, and the last hidden layer
    moved: Pointer  # the regressor when it last moved
    growth: Pointer  # of the units of each column and output, since the network's training started
    parts: Pointer  # (outputs, PARTS), of the latest estimate
    issued: Pointer  # (horizon, outputs, PARTS)
    mixed: Pointer
    initial: Pointer  # the weights that training starts from
    linear: LinearFilter
    tracker: LinearFilter
    kalman: ExtendedKalman
    holdover: Holdover
    combiners: list[Combiner]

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
            age=YOUTH * (task.fitted and not task.horizon),  # a series drifts, so its network stays young for as long
            features=np.pad(mask * (np.arange(mask.size) == shape.inputs), (0, LANES)),
            moved=np.zeros(shape.inputs + LANES),
            growth=np.ones(shape.inputs + shape.outputs),
            parts=np.zeros((shape.outputs, PARTS)),
            issued=np.zeros((task.horizon, shape.outputs, PARTS)),
            mixed=np.zeros(shape.outputs),
            initial=parts["good"],
            linear=LinearFilter.build(places[:plain], weights[:, :plain], widest=1032),
            tracker=LinearFilter.build(places, np.zeros_like(weights), widest=96),
            kalman=ExtendedKalman.build(task, parts["net"], drift, memory),
            holdover=Holdover.build(shape.outputs),
            combiners=[Combiner.build(not task.feedback, float(bool(shape.hidden)))] * shape.outputs,
        )

    def saved(self, own: Fields) -> Saved:
        return {
            **super().saved(own),
            "initial": self.net.blocks(own.initial),
            "age": own.age,
            "rest": {"samples": own.resting, "regressor": own.moved[..., :-LANES]},
            "growth": own.growth,
            "issued": {"parts": ring(own.issued, own.due, self.horizon), "count": own.previews},
            "linear": own.linear,
            "tracker": own.tracker,
            "kalman": own.kalman,
            "holdover": own.holdover,
            "combiner": own.combiners,
        }

    @kernel
    def estimate(self, regressor: Pointer) -> Pointer:
        net, features, mask = self.net, self.features, self.mask
        outputs = net.forward(regressor)
        activity = net.activity + net.hidden[max(0, net.depth - 1)].units_at
        for at in range(net.inputs):
            features[at] = mask[at] * regressor[at]
        for at in range(self.linear.size, self.tracker.size):
            features[at] = mask[at] * activity[at - self.linear.size]
        for output in range(net.outputs):
            parts, combiner = self.parts + output * PARTS, self.combiners[output]
            parts[LINEAR], parts[NETWORK] = self.linear.estimate(features, output), outputs[output]
            parts[TRACKER] = self.tracker.estimate(features, output)
            self.mixed[output] = combiner.mix(parts) + combiner.tracker_weight * parts[TRACKER]
        return self.mixed

    @kernel
    def publish(self, weights: Pointer) -> None:
        net = self.net
        for at in range(net.size):
            weights[at] = net.weights[at]
        for output in range(net.outputs):
            own, combiner = net.of_output(weights, output), self.combiners[output]
            for at in range(net.output_stride):
                own[at] *= combiner.network_weight
            self.linear.add_to(own, output, 1 - combiner.network_weight)
            self.tracker.add_to(own, output, combiner.tracker_weight)

    @kernel
    def preview(self, regressor: Pointer) -> None:
        if self.horizon > 1:
            self.estimate(regressor)
            count = self.net.outputs * PARTS
            for at in range(count):
                self.issued[self.due * count + at] = self.parts[at]
            self.due = self.due + 1 if self.due + 1 < self.horizon else 0
            self.previews += 1

    @kernel
    def adapt(self, regressor: Pointer, errors: Pointer, pace: float) -> bool:
        """Each part has an error of its own, and a replayed sample a new one. So it works from d = y + e."""
        for output in range(self.net.outputs):
            errors[output] += self.mixed[output]
        return self.learn(regressor, errors, pace)

    @kernel
    def learn(self, regressor: Pointer, targets: Pointer, pace: float) -> bool:
        for output in range(self.net.outputs):
            self.errors[output] = targets[output] - self.mixed[output]
        self.check_errors(self.mixed, self.errors)
        if self.skips(regressor):
            return True
        self.age += 1
        change = self.combine(targets, pace)
        leverage = self.adapt_filters(targets, 1.0 if self.net.depth else pace)
        if self.kalman.active and self.age % self.period == 0:
            if leverage > 1 and self.linear.age > 8 * self.linear.size:
                self.age = max(self.age // 2, DWELL)  # input of a new kind calls for more process noise
            self.kalman.learn(regressor, targets, leverage / self.linear.size, self.age, pace)
            self.average(targets)
        if change:
            self.restart_from_tracker(change)
        return True

    @inline
    def after_update(self, regressor: Pointer) -> None:
        self.net.after_update(regressor)
        self.kalman.net.after_update(regressor)

    @kernel
    def skips(self, regressor: Pointer) -> bool:
        """Whether to pass over a sample, so that hours of silence cannot outweigh what came before."""
        self.resting += 1
        for at in range(self.net.inputs):
            if abs(regressor[at] - self.moved[at]) >= self.stillness:
                self.resting = 0
        if self.resting == 0:
            for at in range(self.net.inputs):
                self.moved[at] = regressor[at]
        return self.resting > DWELL and self.resting % DWELL != 0

    @kernel
    def combine(self, targets: Pointer, pace: float) -> float:
        """Update the mixing weights, on the estimates as they were issued. Returns a change's error power, or 0."""
        outputs, change, deciding = self.net.outputs, 0.0, pace > 0 and not self.holdover.paused
        issued = self.issued + self.due * outputs * PARTS if self.previews >= self.horizon > 1 else self.parts
        for output in range(outputs):
            combiner, parts = self.combiners[output], issued + output * PARTS
            residual = targets[output] - combiner.mix(parts)
            weight = combiner.weigh_tracker(residual, parts[TRACKER] * self.tracker.is_ready(), self.age)
            combiner.tracker_weight = weight if deciding and self.tracker.is_ready() else 0.0
            if self.blending and self.linear.is_ready() and self.resting == 0:  # a sample at rest tests neither
                weight = combiner.weigh_network(targets[output], parts[LINEAR], parts[NETWORK])
                combiner.network_weight = weight if deciding else combiner.network_weight
            if combiner.detects_change(self.kalman.noise[output] if self.kalman.active else 0.0):
                change = max(change, combiner.plain.yy)
        return change if deciding and self.age > DWELL + 2 * self.tracker.size else 0.0

    @kernel
    def adapt_filters(self, targets: Pointer, pace: float) -> float:
        """Returns the regressor's leverage. The more weight the tracker has, the faster the linear filter forgets."""
        errors, forgetting = self.errors, 1 / LONGEST
        if self.window:
            for output in range(self.net.outputs):
                combiner, parts = self.combiners[output], self.parts + output * PARTS
                errors[output] = targets[output] - combiner.mix(parts) - parts[TRACKER]
                forgetting = max(forgetting, combiner.tracker_weight * combiner.tracker_weight / (4 * self.window))
            self.tracker.adapt(self.features, errors, 1 / self.window, 1.0)
        for output in range(self.net.outputs):
            errors[output] = targets[output] - self.parts[output * PARTS + LINEAR]
        leverage = self.linear.adapt(self.features, errors, forgetting, pace)
        self.linear.keep_only(self.mask)
        return leverage

    @kernel
    def average(self, targets: Pointer) -> None:
        net, trained, rate = self.net, self.kalman.net, 1 / min(self.averaging, 1 + self.age / 16)
        if self.holdover.active:
            self.holdover.compare(targets, net.output, trained.output, net.outputs, self.kalman.age)
            rate = 0.0 if self.holdover.active else 1.0
        for at in range(net.size):
            net.weights[at] += rate * (trained.weights[at] - net.weights[at])

    @kernel
    def restart_from_tracker(self, change: float) -> None:
        """The plant has changed, by about this error power: drop the past, and add in what the tracker has found."""
        net = self.net
        for output in range(net.outputs):
            self.tracker.add_to(net.of_output(net.weights, output), output, 1.0)
            self.combiners[output].restart()
        self.tracker.clear()
        self.linear.reset_covariance(10.0)
        self.kalman.restart(net.weights, change)
        self.age = self.previews = self.holdover.active = 0

    @kernel
    def squared_norm(self) -> float:
        net, linear, tracker = self.net, self.linear, self.tracker
        total = dot(net.weights, net.weights, net.size) + dot(linear.weights, linear.weights, net.outputs * linear.size)
        return total + dot(tracker.weights, tracker.weights, net.outputs * tracker.size)

    def recover(self) -> None:
        """Any of the parts may have overflowed, so all start again from the checkpoint's function."""
        net, linear = self.net, self.linear
        for own in net, self.kalman.net:
            own.overwrite(self.good)
        for combiner in self.combiners:
            combiner.memory[:] = Combiner.build(bool(combiner.whitens), float(net.depth > 0)).memory
        self.holdover.memory[:] = Holdover.build(net.outputs).memory
        self.bind(Ensemble.restart_filters)()
        linear.weights[:-LANES] = self.good[net.outputs_at :].reshape(net.outputs, -1)[:, linear.places].ravel()

    def restart_filters(self) -> None:
        self.linear.restart()
        self.tracker.restart()
        self.kalman.restart(self.good, 1.0)
        self.previews = 0

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """The function stays as it is. But past a drastic change, or many small ones, training starts afresh."""
        if ratio == 0 and output < 0 and dot(self.moved, self.moved, self.net.inputs) > 0:
            return  # one more input has begun to move, which changes nothing that the others have taught
        net, growth = self.net, self.growth + (start if output < 0 else self.net.inputs + output)
        self.previews = 0
        self.tracker.restart()
        if ratio == 0:
            self.linear.restart()
        else:
            self.linear.rescale(start, stop, output, ratio, shift)
            net.rescale(net.weights, start, stop, output, ratio, shift)
            net.rescale(self.good, start, stop, output, ratio, shift)
        growth[0] *= ratio
        # A network that has just started afresh has little to lose, if the linear filter can stand in for it.
        outgrown = growth[0] > (3 if self.kalman.age < 64 and self.linear.age > MATURE else 32)
        if not outgrown and not is_drastic(ratio, shift):
            self.kalman.rescale(start, stop, output, ratio, shift)
        else:
            self.holdover.change_level(ratio < 1, self.age > MATURE and ratio > 0)
            self.kalman.restart(self.initial, 1.0)
            self.age = 0
            fill(self.growth, 1.0, net.inputs + net.outputs)
            for each in range(net.outputs):
                self.combiners[each].restart()
                if self.blending and not self.holdover.active:
                    self.combiners[each].network_weight = 1.0 - self.linear.is_ready()

"""Extended Kalman training of a network (Singhal and Wu 1989), on each new sample and on one from memory."""

from typing import Self

import numpy as np

from ...language.algebra import add_scaled, dot, fill
from ...language.compiler import kernel
from ...language.pointers import Pointer
from ...language.struct import Fixed, Struct
from ...language.vectors import LANES
from ...network.layers import Layers
from ..learner import Task
from .covariance import Covariance
from .linear import OUTLIER
from .memory import Memory
from .regression import forgetting

PRIOR = 0.2  # of a weight's variance
LEAST_REACH = 0.6  # the squared weights of the average hidden unit, below which decay pauses
DECAY = 1.5  # of the weights, for each unit of variance that drift adds
YOUTH = 20_000  # samples. Before that age, drift is larger in proportion
QUIETEST = 1e-9  # with less noise than this, rounding would make the covariance indefinite
FULL = 440  # weights that get a full covariance
BUDGET = 40_000  # weights times the width of a block, beyond that


class Trainer(Struct):
    """The weights wander: each sample adds `drift` times the noise to their variances, and draws them towards zero.

    A young network wanders more, and so sheds the random weights that it began with.
    """

    active: Fixed[int]  # whether it has any weights to train
    drift: Fixed[float]
    prior: Fixed[float]
    places: Fixed[Pointer]  # of the free weights, in the covariance's order
    steps: int  # since it last started
    noise: Pointer  # the error variance of each output
    blame: Pointer
    sample: Pointer  # one from memory
    laid_out: Pointer  # room for a gradient
    net: Layers
    covariance: Covariance
    past: Memory

    @classmethod
    def build(cls, task: Task, net: Layers, drift: float, memory: int) -> Self:
        shape = task.shape
        free = task.free & bool(shape.hidden)  # with no hidden units, the linear filters do it all
        # Weights on the same input lie together, so that a block holds those that depend most on each other.
        columns = np.full(shape.size, shape.inputs)
        blocks = shape.split(columns)
        blocks[-2][:] = np.arange(shape.inputs)
        if shape.hidden:
            blocks[0][:] = np.arange(shape.inputs)
        places = shape.places[free][np.argsort(columns[free], kind="stable")]
        full = min(1024, int(FULL * shape.outputs**0.5))
        widest = full if places.size <= full else max(2 * LANES, BUDGET // places.size)
        if shape.radial or shape.context:
            drift /= 10  # the decay that goes with it would flatten bumps, and loops, before they have been found
        # A gradient that runs through time holds only while the weights change slowly.
        prior, drift = (PRIOR / 40, drift / 50) if shape.context else (PRIOR, drift)
        prior /= max(1.0, shape.inputs / 48) ** 2  # the more inputs, the more a step moves each unit
        replays = shape.hidden and not shape.context  # an old row's context is that of old weights
        return cls(
            active=places.size > 0,
            drift=drift,
            prior=prior,
            places=places,
            noise=np.ones(shape.outputs),
            blame=np.zeros(shape.outputs),
            sample=np.zeros(shape.inputs + shape.outputs + LANES),
            laid_out=np.zeros(net.size),
            net=net,
            covariance=Covariance.build(max(1, places.size), prior, widest, paired=True),
            past=Memory.build(memory if replays else 0, shape.inputs, shape.outputs, task.seed),
        )

    @kernel
    def learn(self, row: Pointer, targets: Pointer, novelty: float, age: int, pace: float) -> None:
        """One step for an old sample and one for the new, whose outputs stay in `net`."""
        covariance, memory = self.covariance, self.past
        self.steps += 1
        old, old_noise = 0.0, 1.0
        if memory.held:
            hardness = memory.recall(self.sample)
            old, old_noise = self.linearise(self.sample, self.sample + memory.inputs, 1)
            hardness[0] = (hardness[0] + old**2) / 2
        new, new_noise = self.linearise(row, targets, 0)
        if memory.capacity:
            memory.offer(row, targets, new**2, novelty)

        covariance.multiply(1.0)
        new_spread, overlap, old_spread = covariance.product(0, 0), covariance.product(0, 1), covariance.product(1, 1)
        new_variance = max(new_noise + new_spread, new**2 / OUTLIER)
        share = overlap / new_variance  # of the first step, that the old sample feels too
        old, old_spread = old - share * new, old_spread - share * overlap
        if not (new_spread >= 0 and old_spread >= -old_noise / 2):
            covariance.reopen(self.prior)
            return
        old_variance = max(old_noise + old_spread, old**2 / OUTLIER)
        new_gain, old_gain = covariance.gains, covariance.gains + covariance.stride
        add_scaled(old_gain, -share, new_gain, covariance.stride)
        covariance.observe(0, new_variance)
        covariance.observe(1, old_variance)

        drift = min(0.1, self.drift * max(1.0, YOUTH / (age + 16)) * self.usual())
        covariance.loosen(drift, self.prior)
        # Units that decay has made linear get no gradient from a target with no linear part, and would stay so.
        weights = self.net.weights
        bent = dot(weights, weights, self.net.outputs_at) > LEAST_REACH * self.net.hidden[0].units
        kept = 1 - pace * bent * DECAY * drift
        new, old = pace * new / new_variance, pace * old / old_variance
        for at in range(covariance.size):
            weights[self.places[at]] = kept * weights[self.places[at]] + new * new_gain[at] + old * old_gain[at]

    @kernel
    def linearise(self, row: Pointer, targets: Pointer, which: int) -> tuple[float, float]:
        """Take the slopes of one output, the one most in error for its noise. Returns that error and noise."""
        outputs, noise, worst, most = self.net.forward(row), self.noise, 0, 0.0
        rate = forgetting(self.steps + 8, 512.0) / 2
        for output in range(self.net.outputs):
            surprise = (targets[output] - outputs[output]) ** 2 / noise[output]
            noise[output] = max(QUIETEST, noise[output] * (1 + rate * (min(surprise, OUTLIER) - 1)))
            if surprise > most:
                worst, most = output, surprise
        self.net.gradient(self.laid_out, row, worst, self.blame)
        slopes = self.covariance.slopes + which * self.covariance.stride
        for at in range(self.covariance.size):
            slopes[at] = self.laid_out[self.places[at]]
        return targets[worst] - outputs[worst], noise[worst]

    @kernel
    def usual(self) -> float:
        """The noise of the quietest output, and at most the variance of a scaled target."""
        least = 1.0
        for output in range(self.net.outputs):
            least = min(least, self.noise[output])
        return least

    @kernel
    def restart(self, weights: Pointer, noise: float) -> None:
        """Forget every sample, and go on from `weights`, which leave about this error power."""
        for at in range(self.net.size):
            self.net.weights[at] = weights[at]
        self.covariance.reopen(min(noise, self.prior))
        fill(self.noise, max(noise, QUIETEST), self.net.outputs)
        fill(self.covariance.slopes, 0.0, 2 * self.covariance.stride)
        self.past.held = self.steps = 0

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """Express the memory and the noise in new units. Drift soon brings the covariance into line."""
        self.past.rescale(start, stop, ratio, shift)
        if output >= 0:
            self.past.rescale(self.net.inputs + output, self.net.inputs + output + 1, ratio, shift)
            self.noise[output] /= ratio * ratio

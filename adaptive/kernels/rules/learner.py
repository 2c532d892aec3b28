"""What the sample loop asks of a rule, and the behaviour that most rules share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..language.compiler import inline, kernel
from ..language.pointers import Pointer
from ..language.struct import Small, Struct
from ..network.families import build_layers
from ..network.layers import Layers
from ..network.shape import Shape


@dataclass(frozen=True)
class Task:
    """What a rule is asked to train, and on what kind of stream."""

    shape: Shape
    weights: NDArray[np.float64]
    free: NDArray[np.bool_]  # the weights that may move
    scaled: bool = True
    fitted: bool = False  # whether the weights are already worth keeping
    seed: int = 0
    horizon: int = 0  # of a predictor; 0 in identification
    feedback: bool = False  # whether the row holds past targets

    @property
    def whole(self) -> bool:
        """Whether every weight may move."""
        return np.array_equal(self.free, self.shape.trainable())

    def parts(self, dtype: DTypeLike = np.float64, defer: bool = False) -> dict[str, Any]:
        """The fields that every `Learner` has."""
        net = build_layers(self.shape, self.weights, dtype, defer)
        if self.fitted:
            net.keep_weights()
        return {"net": net, "errors": np.zeros_like(net.output), "good": net.weights}


class Learner(Struct):
    """A network and the state of the rule that trains it. Rows and targets are in scaled units."""

    errors: Small[Pointer]
    net: Layers
    good: Pointer  # the weights to fall back on

    @inline
    def estimate(self, row: Pointer) -> Pointer:
        return self.net.forward(row)

    def adapt(self, row: Pointer, targets: Pointer, pace: float) -> bool:
        """After `estimate` on the same row: learn, and return False if the rule has diverged.

        `pace` is 1, or 0 to rehearse: the rule then updates all that it knows but the weights.
        """
        raise NotImplementedError

    @inline
    def preview(self, row: Pointer) -> None:
        """See the row of a forecast as it is issued, `horizon` samples before `adapt` is given it."""

    @inline
    def review(self, count: int) -> None:
        """Periodic work. `count` is the number of samples so far, a multiple of `REVIEW`."""

    @inline
    def follow(self, row: Pointer) -> None:
        """After `adapt`, for every network that the rule holds."""
        self.net.follow(row)

    def recover(self) -> None:
        """After divergence, go back to good weights. This runs in Python."""
        self.net.overwrite(self.good)

    @kernel
    def publish(self, weights: Pointer) -> None:
        """Write out the weights of the function that `estimate` computes."""
        self.net.settle()
        for at in range(self.net.size):
            weights[at] = self.net.weights[at]

    @kernel
    def rescale(self, start: int, stop: int, output: int, ratio: float, shift: float) -> None:
        """A channel has new units: old = ratio * new + shift.

        It feeds the row's columns from `start` to `stop`, and is the target of `output` unless that is negative.
        After a drastic change the old function says little about the new range, and would saturate the
        hidden units, so the scaled weights stay as they are.
        """
        if self.can_follow(ratio, shift):
            self.net.settle()
            self.rewrite(self.net.weights, start, stop, output, ratio, shift, shift)
            self.rewrite(self.good, start, stop, output, ratio, shift, shift)

    @inline
    def can_follow(self, ratio: float, shift: float) -> bool:
        return not is_drastic(ratio, shift)

    @kernel
    def rewrite(
        self, weights: Pointer, start: int, stop: int, output: int, ratio: float, shift: float, lift: float
    ) -> None:
        """Express `weights` in new units. `lift` is `shift` for weights, and 0 for a difference of weights."""
        self.net.rescale_inputs(weights, start, stop, ratio, shift)
        if output >= 0:
            self.net.rescale_output(weights, output, ratio, lift)


@inline
def is_drastic(ratio: float, shift: float) -> bool:
    return not (1 / 4 < ratio < 8 and abs(shift) < 16)

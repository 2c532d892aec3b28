"""A trained model in plain NumPy: all that it takes to compute its function, and nothing of how it learns.

The row holds each channel's samples at its `lags`. Then

    z = (row - input_centre) * input_gain, followed by the context of a recurrent network
    h = f(W1 z + b1), and so on through each layer
    y = output_centre + output_scale * (V h + A z + c)

With "rbf", unit i of the first layer is exp(-|b1[i] z - W1[i]|²), and any later layers are tanh.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.checks import Floats


class Units(NamedTuple):
    """The network sees z = (x - input_centre) * input_gain, and gives output_centre + output_scale * y."""

    input_centre: Floats
    input_gain: Floats
    output_centre: Floats
    output_scale: Floats


class Combination(NamedTuple):
    """How a frozen predictor mixes its network's output y with simple forecasts of one series x.

        linear = weights . x(k - lags) + drifts
        forecast = linear + shares[0] * (y - linear) + shares[1] * (means - linear)

    Until a recording has had `start` samples, or if a tap is outside the `familiar` range, it is `linear` alone.
    It is then kept within the range of `seen` and the taps, widened by `margins` times its width; but not past an end
    of `seen` on which the series `rests`, unless a tap is.

    A list of tables stands for their sum, each at its phase of the time k + horizon. There is one for each season,
    shortest first; with no season, one with a single entry. A pair is for below and above.
    """

    shares: Floats
    start: int
    lags: list[int]
    weights: Floats
    means: list[Floats]
    drifts: list[Floats]
    changes: list[Floats]  # the usual ones from a sample to the next, which make up a past for a recording's first
    seen: Floats
    familiar: Floats
    margins: Floats
    rests: NDArray[np.bool_]


@dataclass(frozen=True)
class Description:
    kind: str  # "Identifier", "Predictor", "Classifier" or "Network"
    weights: dict[str, Floats]  # W1, b1, W2, ..., V, A, c
    free: dict[str, NDArray[np.bool_]]  # False where a weight was pruned, or is switched off
    activation: str
    units: Units
    input_lags: list[list[int]]  # of each channel, before the delay. A predictor's inputs are those known in advance
    target_lags: list[list[int]]  # an identifier's feedback, or a predictor's series
    context: Floats  # a recurrent network's, at the start of a recording; z ends with it
    leaks: Floats  # after each row, context += leaks * (min(first layer's h, 16) - context)
    rest: Floats | None = None  # the row while the delay lines are empty; None for a bare network, which has none
    trained: bool = True
    delay: int = 0  # of the inputs. If it is negative they are advanced, since the target leads them
    horizon: int = 0
    seasons: list[int] = field(default_factory=list)  # each ends the inputs with the sine and cosine of its phase
    target_range: Floats | None = None  # the least and the greatest value seen, (2, targets)
    last: Floats | None = None  # a predictor's newest valid sample of each series
    combinations: list[Combination] = field(default_factory=list)  # a predictor's, for each series; or none
    rate: float | None = None
    input_names: list[str] = field(default_factory=list)
    target_names: list[str] = field(default_factory=list)

    @property
    def hidden(self) -> tuple[int, ...]:
        return hidden_sizes(self.weights)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The length of the row, the units of each hidden layer, and the number of outputs."""
        return len(self.units.input_gain), *self.hidden, len(self.target_lags)

    @property
    def weight_count(self) -> int:
        """How many of the weights are free."""
        return sum(int(block.sum()) for block in self.free.values())

    @property
    def layers(self) -> list[tuple[Floats, Floats]]:
        """W and b of each hidden layer."""
        return [(self.weights[f"W{layer + 1}"], self.weights[f"b{layer + 1}"]) for layer in range(len(self.hidden))]

    @property
    def lags(self) -> list[list[int]]:
        """Of each channel in the row, counted from its newest sample: a positive delay is added to the inputs'."""
        return [[lag + max(self.delay, 0) for lag in own] for own in self.input_lags] + self.target_lags


def rate_of(model: Any) -> Any:
    """The sample rate that a model of any kind was made for, or None. A canceller's is one of its settings."""
    return model.settings.get("rate") or model.provenance.rate


def block_names(depth: int) -> list[str]:
    return [*(f"{part}{layer + 1}" for layer in range(depth) for part in "Wb"), "V", "A", "c"]


def hidden_sizes(blocks: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(blocks[name].shape[-1] for name in block_names(sum(name[0] == "W" for name in blocks))[1:-3:2])

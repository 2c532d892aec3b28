"""The ways a network learns from one sample. Each holds its settings and sets up its kernel."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from streams import checks

from .kernels.families import build_layers
from .kernels.gradient import GradientDescent
from .kernels.kalman.ensemble import STILL, Ensemble
from .kernels.kalman.memory import Memory
from .kernels.kalman.referee import Referee
from .kernels.kalman.trainer import YOUTH, Trainer
from .kernels.layers import Shape
from .kernels.learner import Learner
from .kernels.rls import LeastSquares
from .kernels.vectors import padded

DEFAULT_UNITS = ((12, 16), (20, 11), (32, 9), (52, 7), (128, 6), (math.inf, 4))  # (up to these inputs, units)
MAX_COVARIANCE = 4200  # weights that RLS will hold a full covariance for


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


@dataclass(frozen=True)
class Rule:
    first_order: ClassVar[bool] = False  # cheap enough to work in float32, and to compile for each layout

    def default_hidden(self, inputs: int, outputs: int) -> int:
        return 8

    def starting_weights(self, shape: Shape, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Adjust random weights to suit the rule.

        Under a first-order rule, the bypass takes the linear part of the target before the hidden units have
        turned towards it, and they then learn next to nothing. Small inner and large outer weights let them lead.
        """
        if self.first_order and shape.hidden and not shape.radial:
            first, *_, outer, _, _ = shape.split(weights)
            first *= 0.25
            outer *= 20
        return weights

    def learner(self, task: Task) -> Learner:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        return {"name": type(self).__name__.lower(), **dataclasses.asdict(self)}

    def _check(self, name: str, least: float, most: float, ends: str) -> None:
        value = checks.real(f"{type(self).__name__}'s {name}", getattr(self, name), least, most, ends)
        object.__setattr__(self, name, value)

    def _parts(self, task: Task, defer: bool = False) -> dict[str, Any]:
        """The fields that every `Learner` has."""
        dtype = np.float32 if self.first_order and task.scaled else np.float64
        net = build_layers(task.shape, task.weights, dtype, defer)
        if task.fitted:
            net.keep_weights()
        return {"net": net, "errors": np.zeros_like(net.output), "good": net.weights}

    def _descent(self, task: Task, momentum: float = 0.0, decay: float = 0.0, **step: float) -> Learner:
        plain = not momentum and not decay and np.array_equal(task.free, task.shape.trainable())
        parts = self._parts(task, defer=plain)
        mask = np.zeros(0 if plain else parts["net"].size, parts["good"].dtype)
        if not plain:
            mask[task.shape.places()] = task.free
        return GradientDescent(
            **parts,
            **step,
            plain=plain,
            momentum=momentum,
            decay=decay,
            calm=4.0,
            mask=mask,
            velocity=0 * mask,
        )


@dataclass(frozen=True)
class LMS(Rule):
    """Backpropagation, sample by sample: Δw = rate * (e dy/dw - decay * w) + momentum * the last Δw.

    With no `rate` it is chosen from the network's size, and cut on any sample where it would overshoot.
    """

    rate: float | None = None
    momentum: float = 0.0
    decay: float = 0.0
    first_order: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.rate is not None:
            self._check("rate", 0, 1e6, "[]")
        self._check("momentum", 0, 1, "[)")
        self._check("decay", 0, 1e6, "[]")

    def learner(self, task: Task) -> Learner:
        if self.rate is not None:
            return self._descent(task, self.momentum, self.decay, rate=self.rate)
        rate = 0.3 * (1 - self.momentum) / (task.shape.inputs + sum(task.shape.hidden) / 2 + 4)
        return self._descent(task, self.momentum, self.decay, rate=rate, capped=True, cap=1 - self.momentum)


@dataclass(frozen=True)
class NLMS(Rule):
    """Normalised LMS: Δw = rate * e g / (floor + g.g), where g = dy/dw."""

    rate: float = 0.3
    floor: float = 1e-3
    first_order: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check("rate", 0, 1e6, "[]")
        self._check("floor", 0, 1e30, "(]")

    def learner(self, task: Task) -> Learner:
        return self._descent(task, rate=self.rate, floor=self.floor, normalised=True)


@dataclass(frozen=True)
class RLS(Rule):
    """Recursive least squares, which weighs the error of n samples ago by forgetting ** n.

    The covariance starts at `prior` times the identity: by default 1000, 10 with hidden units, or 0.1 with
    recurrent ones, whose slopes hold only while the weights change slowly.
    """

    forgetting: float = 0.9995
    prior: float | None = None

    def __post_init__(self) -> None:
        self._check("forgetting", 0, 1, "(]")
        if self.prior is not None:
            self._check("prior", 0, 1e12, "(]")

    def learner(self, task: Task) -> Learner:
        shape, parts = task.shape, self._parts(task)
        places = np.sort(shape.places()[task.free])
        shared = not shape.hidden and np.array_equal(task.free, shape.trainable())
        if shared:
            places = places[: places.size // shape.outputs]
        if places.size > MAX_COVARIANCE:
            raise ValueError(
                f"rule 'rls' trains at most {MAX_COVARIANCE:,} weights, and this network has {places.size:,}; "
                "use fewer taps or hidden units, or another rule"
            )
        prior, stride = self.prior or (0.1 if shape.context else 10.0 if shape.hidden else 1000.0), padded(places.size)
        return LeastSquares(
            **parts,
            forgetting=self.forgetting,
            prior=prior,
            ceiling=prior * (2 if shape.hidden else 1e3),
            largest=prior,
            shared=shared,
            free=places.size,
            stride=stride,
            places=places,
            laid_out=np.zeros(parts["net"].size),
            slopes=np.zeros(stride),
            gain=np.zeros(stride),
            covariance=prior * np.eye(places.size, stride),
        )


@dataclass(frozen=True)
class Kalman(Rule):
    """The default: a Kalman-trained network beside a steady and a fast linear filter, with nothing to tune.

    The network's weights wander by `drift` times the noise a sample, learn again from a `memory` of samples,
    and are averaged over up to `averaging` samples. `blending` lets the steady filter share in the output.
    `tracking` runs the fast filter, which follows a plant that changes.
    """

    drift: float = 5e-5
    memory: int = 4096
    averaging: int = 1024
    blending: bool = True
    tracking: bool = True

    def __post_init__(self) -> None:
        self._check("drift", 0, 1, "[]")
        for name, least in (("memory", 0), ("averaging", 1)):
            object.__setattr__(self, name, checks.whole(f"Kalman's {name}", getattr(self, name), least, 2**24))
        for name in ("blending", "tracking"):
            object.__setattr__(self, name, bool(checks.one_of(f"Kalman's {name}", getattr(self, name), (True, False))))

    def default_hidden(self, inputs: int, outputs: int) -> int:
        """As many units as keep a sample to some tens of microseconds."""
        return next(units for most, units in DEFAULT_UNITS if inputs <= most)

    def learner(self, task: Task) -> Learner:
        shape, parts = task.shape, self._parts(task)
        cautious = not task.horizon and not task.feedback
        # The decay that goes with drift would flatten bumps, and loops, before they have been found.
        drift = self.drift / 10 if shape.radial or shape.context else self.drift
        replays = shape.hidden and not shape.context  # an old row's context is that of old weights
        memory = Memory.build(self.memory if replays else 0, shape.inputs, shape.outputs, task.seed)
        return Ensemble.build(
            shape,
            task.weights,
            task.free,
            self.tracking,
            Referee.build(cautious, share=float(bool(shape.hidden))),
            trainer=Trainer.build(parts["net"], shape, task.free, drift, memory),
            averaging=1 if shape.context else self.averaging,
            blending=self.blending and bool(shape.hidden),
            age=YOUTH * task.fitted,
            stillness=STILL * task.scaled,
            horizon=task.horizon,
            **parts,
        )


RULES: dict[str, type[Rule]] = {"kalman": Kalman, "lms": LMS, "nlms": NLMS, "rls": RLS}


def as_rule(rule: Rule | str | dict[str, Any]) -> Rule:
    """A rule, from itself, its name, or what `describe` gave."""
    if isinstance(rule, Rule):
        return rule
    settings = dict(rule) if isinstance(rule, dict) else {"name": rule}
    return RULES[checks.one_of("rule", settings.pop("name", None), RULES)](**settings)

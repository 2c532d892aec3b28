"""The options of `fit`."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from streams import checks

from .work import Progress

METHODS = (
    "lm",
    "lbfgs",
    "gradient",
    "bisection",
    "momentum",
    "widrow-hoff",
    "pseudo-gauss-newton",
    "conjugate-gradient",
    "random",
    "genetic",
    "cascade",
)
MAX_FREE_RUN = 2**16


@dataclass(frozen=True)
class Options:
    """Where an option is None, `fit` chooses from the record and the size of the network.

    method: one of `METHODS`. "lm" gives way to "lbfgs" where there are too many weights for it.
        "cascade" also chooses the number of hidden units, in place of the network's own.
    iterations: run each start for this many, unless it converges first, whatever that costs.
    effort: multiplies the budget of work.
    restarts: how many starts to try in all.
    decay: in the cost ½ Σ e² + ½ decay Σ w², in scaled units.
    validation: the share at the end of the record that is held out for early stopping; 0 for none.
    free_run: the length of the free runs that refine a model with feedback; 0 for none.
    prune: True or "obs" for Optimal Brain Surgeon, "obd" for Optimal Brain Damage.
    rate, momentum: of the gradient methods.
    resume: start from the present weights and scaling.
    progress: whether to draw a bar, or a function to tell the share done. By default, long fits on a terminal do.
    """

    method: str = "lm"
    iterations: int | None = None
    effort: float = 1.0
    restarts: int | None = None
    decay: float | None = None
    validation: float | None = None
    free_run: int | None = None
    prune: bool | str = False
    rate: float | None = None
    momentum: float = 0.9
    resume: bool = False
    progress: Progress = None

    def __post_init__(self) -> None:
        checks.one_of("method", self.method, METHODS)
        checks.one_of("prune", self.prune, (False, True, "obs", "obd"))
        checks.one_of("resume", self.resume, (False, True))
        checks.real("effort", self.effort, 0, 1000, "(]")
        checks.real("momentum", self.momentum, 0, 1, "[)")
        for name, least, most in ("iterations", 1, 10**7), ("restarts", 1, 1000), ("free_run", 0, MAX_FREE_RUN):
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name), least, most)
        for name, limit, ends in ("decay", 1e12, "[]"), ("validation", 0.9, "[]"), ("rate", 1e6, "(]"):
            if getattr(self, name) is not None:
                checks.real(name, getattr(self, name), 0, limit, ends)
        if not callable(self.progress):
            checks.one_of("progress", self.progress, (None, False, True))

    @classmethod
    def named(cls, settings: dict[str, Any]) -> Self:
        for name in settings:
            checks.one_of("an option of fit", name, (field.name for field in dataclasses.fields(cls)))
        return cls(**settings)

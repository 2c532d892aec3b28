"""What the exporters need to know of a model: its frozen network, and the delay lines that feed it."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streams.checks import Floats

from ..bank import Bank
from ..identifier import Identifier
from ..network import Network
from ..predictor import Predictor


@dataclass(frozen=True)
class Line:
    """A delay line. The network's row holds all the taps of its first channel, then those of the next."""

    name: str
    lags: list[int]
    columns: NDArray[np.intp]  # of the row, (channels, taps)
    rest: Floats  # what each channel holds when the line is empty, in the user's units

    @property
    def channels(self) -> int:
        return len(self.columns)

    def keeping(self, used: NDArray[np.bool_]) -> Self:
        """Without the taps that are `used` in no channel. It keeps one at least."""
        taps = np.flatnonzero(used[self.columns].any(axis=0)).tolist() or [0]
        return replace(self, lags=[self.lags[tap] for tap in taps], columns=self.columns[:, taps])


@dataclass(frozen=True)
class Diagram:
    network: Network
    lines: list[Line]  # in the order of the row
    notes: dict[str, Any]
    delayed: bool = True  # False for a bare network, whose caller brings whole rows
    horizon: int = 0  # the rest is a predictor's
    seasons: list[int] = field(default_factory=list)
    scalers: list[Any] = field(default_factory=list)  # of the series
    last: Floats | None = None
    context: Floats | None = None  # a recurrent network's, at the start of a recording

    @classmethod
    def of(cls, model: Any) -> Self:
        if isinstance(model, Network):
            columns = np.arange(model.shape.given)[:, None]
            return cls(
                model,
                [Line("x", [0], columns, model.units.input_centre)],
                model.notes,
                delayed=False,
                context=model.context,
            )
        if not isinstance(model, Identifier | Predictor):
            cure = "; export one member, bank[i]" if isinstance(model, Bank) else ""
            raise ValueError(
                f"export takes an Identifier, a Predictor or a Network; got a {type(model).__name__}{cure}"
            )
        loop: Any = model._loop
        if loop is None or not (loop.twin_ready if isinstance(model, Predictor) else loop.learnt):
            raise ValueError("this model has learnt nothing yet, so there is nothing to export; train it first")

        lags, starts = model._lags(loop.inputs, loop.outputs), loop.history.first_column
        scalers, lines = loop.scalers, []
        names = ("known", "x") if isinstance(model, Predictor) else ("x", "y")
        for name, channels in zip(names, np.split(np.arange(len(lags)), [loop.inputs]), strict=True):
            if len(channels) and (own := lags[channels[0]]):
                rest = np.array([scalers[channel].centre for channel in channels])
                lines.append(Line(name, own, starts[channels, None] + np.arange(len(own)), rest))
        context = _resting_context(loop)
        if isinstance(model, Identifier):
            return cls(model.network, lines, model.notes, context=context)
        return cls(
            model.twin,
            lines,
            model.notes,
            True,
            model.horizon,
            model.seasons,
            scalers[loop.inputs :],
            loop.last,
            context,
        )


def _resting_context(loop: Any) -> Floats | None:
    if not loop.learner.net.context:
        return None
    loop = loop.copy()
    loop.empty()
    history = loop.history
    return history.contexts[(history.head - 1) % history.kept, : history.units].astype(float)


def rounded(values: ArrayLike, dtype: str) -> NDArray[Any]:
    """`values` in the precision of the export, which must be able to hold them."""
    with np.errstate(over="ignore"):
        result = np.asarray(values).astype(dtype)
    if not np.isfinite(result).all():
        raise ValueError(f"this model holds numbers too large for {dtype}; export it in double precision")
    return result

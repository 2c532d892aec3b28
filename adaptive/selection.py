"""Cross validation that respects time, and the choice of a model's sizes."""

import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from streams import checks
from streams.checks import Floats, Taps

from .identifier import Identifier
from .network import Hidden, Network
from .predictor import Predictor

M = TypeVar("M", Identifier, Predictor, Network)

TIE = 1.02  # errors this close are equal, and the smaller model wins
MAX_CANDIDATES = 1000


def cross_validate(model: M, x: Any, y: Any = None, *, folds: int = 4, **options: Any) -> Floats:
    """The mean squared errors, over the target's variance, on `folds` spans that make up the record's second half.

    For each span a model like `model` is fitted to all that came before, and then frozen; with feedback, it runs
    free. `x`, `y` and the options are as for `fit`, so a predictor's `y` is `known`. `model` is left as it is.
    """
    recordings = model._recordings(x, y)[0]
    if len(recordings) > 1:
        raise ValueError(f"cross validation takes one recording; got {len(recordings)}")
    x, y, targets = checks.frames("x", x), y if y is None else checks.frames("y", y), recordings[0][1]
    folds = checks.whole("folds", folds, 1, max(1, len(x) // 4))
    edges, errors = np.linspace(len(x) // 2, len(x), folds + 1).astype(int), list[float]()
    variances = np.ma.masked_invalid(targets).var(axis=0)
    for start, stop in itertools.pairwise(edges):
        fitted = _like(model).fit(x[:start], None if y is None else y[:start], **options)
        try:
            estimates = _estimates(fitted, x[start:stop], None if y is None else y[start:stop])
        except ArithmeticError:
            errors.append(np.inf)
        else:
            misses = np.ma.masked_invalid(targets[start:stop]) - estimates.reshape(stop - start, -1)
            errors.append(float(np.ma.filled(np.ma.mean(misses**2 / variances), np.nan)))
    return np.array(errors, float)


def choose(
    model: M,
    x: Any,
    y: Any = None,
    *,
    taps: Iterable[Taps] = (),
    hidden: Iterable[Hidden] = (),
    feedback: Iterable[int] = (),
    by: str = "validation",
    folds: int = 4,
    **options: Any,
) -> M:
    """A model like `model`, fitted, with the best combination of the sizes listed.

    `by` is "validation", for `cross_validate`, or "fpe", for the final prediction error one step ahead, which
    takes one fit of each. The scores are in the result's `history["candidates"]`.
    """
    checks.one_of("by", by, ("validation", "fpe"))
    listed = {}
    for name, values in ("taps", taps), ("hidden", hidden), ("feedback", feedback):
        if not isinstance(values, Iterable):
            raise ValueError(f"{name} must list the sizes to try, such as [2, 4, 8]; got {values!r}")
        if values := list(values):
            listed[checks.one_of(f"a size of a {type(model).__name__}", name, model.settings)] = values
    checks.whole("the number of combinations", int(np.prod(list(map(len, listed.values())))), 1, MAX_CANDIDATES)
    sizes = [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]
    candidates = [_like(model, **size) for size in sizes]

    scores = []
    for candidate in candidates:
        if by == "fpe":
            fpe = candidate.fit(x, y, **options | {"free_run": 0}).history.get("fpe")
            scores.append(np.inf if fpe is None else fpe)
        else:
            errors = cross_validate(candidate, x, y, folds=folds, **options)
            scores.append(float(np.mean(errors[~np.isnan(errors)])) if not np.isnan(errors).all() else np.inf)
    tied = [one for one, score in zip(candidates, scores, strict=True) if score <= TIE * min(scores) + 1e-16]
    chosen = _like(min(tied, key=lambda one: (one if isinstance(one, Network) else one.network).shape.size))
    chosen.fit(x, y, **options).history["candidates"] = [
        {name: one.settings[name] for name in listed} | {by: score if score < np.inf else None}
        for one, score in zip(candidates, scores, strict=True)
    ]
    return chosen


def _like(model: Any, **sizes: Any) -> Any:
    """A new model with the same settings, but for `sizes`."""
    return type(model)(**model.settings | sizes)


def _estimates(model: Identifier | Predictor | Network, x: Floats, y: Floats | None) -> Floats:
    """Of the targets of the span that follows the one that the model was fitted to."""
    if isinstance(model, Network):
        return model(x)
    if isinstance(model, Identifier):
        return model.process(x)
    return np.concatenate([model.forecast(model.horizon), model.process(x, y, learn=False)], axis=None)[: x.size]

"""Cross validation that respects time, and the choice of a model's sizes and delay."""

import copy
import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streams import checks
from streams.alignment import EXCERPT, bulk_delay, shift_for
from streams.checks import Floats, Taps

from .batch import Options
from .identifier import Identifier
from .network import Hidden, Network
from .predictor import Predictor
from .structure import search

M = TypeVar("M", Identifier, Predictor, Network)

TIE = 1.02  # errors this close are equal, and the smaller model wins
MAX_CANDIDATES = 1000
FAR = (1.25, 1.75, 2.5, 3.5, 5, 7, 10, 14)  # lags, in lengths of the delay line
TRIAL = 2**15  # samples on which far lags are tried


def cross_validate(model: M, x: Any, y: Any = None, *, folds: int = 4, **options: Any) -> Floats:
    """The mean squared errors, over the target's variance, on `folds` spans that make up the record's second half.

    For each span a model like `model` is fitted to all that came before, and then frozen; with feedback, it runs
    free. A predictor is scored on its network alone. `x`, `y` and the options are as for `fit`, so a predictor's `y`
    is `known`. `model` is left as it is.
    """
    recordings = model._recordings(x, y)[0]
    if len(recordings) > 1:
        raise ValueError(f"cross validation takes one recording; got {len(recordings)}")
    if isinstance(model, Identifier) and model.delay < 0:  # advance the input once, and not within each span
        model, (x, y) = like(model, delay=0), recordings[0]
    model = like(model, combine=False) if isinstance(model, Predictor) else model
    x, y, targets = checks.frames("x", x), y if y is None else checks.frames("y", y), recordings[0][1]
    folds = checks.whole("folds", folds, 1, max(1, len(x) // 4))
    edges, errors = np.linspace(len(x) // 2, len(x), folds + 1).astype(int), list[float]()
    targets = np.ma.masked_invalid(targets)
    for fold, (start, stop) in enumerate(itertools.pairwise(edges)):
        fitted = like(model).fit(x[:start], None if y is None else y[:start], **_part(options, fold, folds))
        try:
            estimates = _estimates(fitted, x[start:stop], None if y is None else y[start:stop])
        except ArithmeticError:
            errors.append(np.inf)
        else:
            errors.append(_relative_error(targets[start:stop] - estimates.reshape(stop - start, -1), targets))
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
    takes one fit of each. With no lists, a predictor's taps and hidden units are searched for, unless it was given
    its own. The scores are in the result's `history["candidates"]`.
    """
    checks.one_of("by", by, ("validation", "fpe"))
    listed = {}
    for name, values in ("taps", taps), ("hidden", hidden), ("feedback", feedback):
        if not isinstance(values, Iterable):
            raise ValueError(f"{name} must list the sizes to try, such as [2, 4, 8]; got {values!r}")
        if values := list(values):
            listed[checks.one_of(f"a size of a {type(model).__name__}", name, model.settings)] = values
    if not listed and isinstance(model, Predictor) and options.get("method") != "cascade":
        return _searched(model, x, y, options)
    checks.whole("the number of combinations", int(np.prod(list(map(len, listed.values())))), 1, MAX_CANDIDATES)
    sizes = [dict(zip(listed, values, strict=True)) for values in itertools.product(*listed.values())]
    candidates = [like(model, **size) for size in sizes]

    scores, fits = [], len(candidates) + 1
    for index, candidate in enumerate(candidates):
        own = _part(options, index, fits)
        if by == "fpe":
            fpe = candidate.fit(x, y, **own | {"free_run": 0}).history.get("fpe")
            scores.append(np.inf if fpe is None else fpe)
        else:
            errors = cross_validate(candidate, x, y, folds=folds, **own)
            scores.append(np.inf if np.isnan(errors).all() else float(np.nanmean(errors)))
    tied = [one for one, score in zip(candidates, scores, strict=True) if score <= TIE * min(scores) + 1e-16]
    chosen = like(min(tied, key=lambda one: (one if isinstance(one, Network) else one.network).shape.size))
    chosen.fit(x, y, **_part(options, fits - 1, fits)).history["candidates"] = [
        {name: one.settings[name] for name in listed} | {by: score if score < np.inf else None}
        for one, score in zip(candidates, scores, strict=True)
    ]
    return chosen


def _searched(model: Predictor, x: Any, known: Any, options: dict[str, Any]) -> Predictor:
    Options.named(options)  # or else the search would take a bad option for a record that is too short
    longest = max(model._recordings(x, known)[0], key=lambda recording: len(recording[1]))
    tell = _part(options, 0, 2).get("progress")
    tried = search(model, *longest, options, tell if callable(tell) else lambda _: None)
    chosen = like(model, **min(tried, key=lambda trial: trial[1])[0]).fit(x, known, **_part(options, 1, 2))
    chosen.history["candidates"] = [sizes | {"validation": score if score < np.inf else None} for sizes, score in tried]
    return chosen


def align(model: Identifier, x: ArrayLike, y: ArrayLike) -> Identifier:
    """A new model like `model`, with the delay that puts the response of y to x within its taps.

    The delay is negative if y leads. It is left as it is if no lag stands out, or if `taps` lists single lags.
    """
    return align_with_lag(model, x, y)[0]


def align_with_lag(model: Identifier, x: ArrayLike, y: ArrayLike) -> tuple[Identifier, int | None]:
    """`align`, and the samples by which y was found to lag x, if it was."""
    if not isinstance(model, Identifier):
        raise ValueError(f"align takes an Identifier; got a {type(model).__name__}")
    x, y, taps = checks.frames("x", x), checks.frames("y", y), model.settings["taps"]
    if len(x) != len(y):
        raise ValueError(f"x and y must have the same length; got shapes {x.shape} and {y.shape}")
    start = 0
    if len(x) > EXCERPT:  # pass over a silence, which could fill the excerpt
        moves = (x[1:] > x[:-1]).reshape(len(x) - 1, -1).any(axis=1)
        start = min(int(moves.argmax()), len(x) - EXCERPT)
    excerpt = slice(start, start + EXCERPT)
    lag = bulk_delay(x[excerpt], y[excerpt], reach=taps) if isinstance(taps, int) and len(x) else None
    return like(model, delay=model.delay if lag is None else shift_for(lag, taps)), lag


def lengthened(model: Identifier, x: Floats, y: Floats) -> Identifier:
    """A new model with some far lags besides its taps, if they clearly help on this recording; or else `model`.

    Sixteen taps of audio span a third of a millisecond, and an amplifier remembers for several. Where the input
    is oversampled, a few lags far apart carry all of that past. If the delay is negative, `x` is advanced already.
    """
    x, y = x[:TRIAL], y[:TRIAL]
    inputs, targets = np.ma.masked_invalid(x), np.ma.masked_invalid(y)
    if len(x) < TRIAL // 8 or not np.ma.any(np.ma.diff(inputs, axis=0).var(axis=0) < inputs.var(axis=0) / 4):
        return model

    def error(candidate: Identifier) -> float:
        """Frozen, since a rule that tracks can hide a poor model. Not at the start, where the taps are empty."""
        trial = like(candidate, delay=max(model.delay, 0))
        trial.process(x, y)
        return _relative_error((targets - trial.process(x).reshape(y.shape))[len(y) // 8 :], targets)

    longer = like(model, taps=sorted({*model.lags, *(round(far * (max(model.lags) + 1)) for far in FAR)}))
    return longer if (usual := error(model)) > 1e-4 and error(longer) < 0.7 * usual else model


def like(model: Any, **changes: Any) -> Any:
    """An untrained model with the same notes and provenance, and the same settings but for `changes`."""
    new = type(model)(**model.settings | changes)
    new.notes, new.provenance = dict(model.notes), copy.deepcopy(model.provenance)
    return new


def _relative_error(errors: np.ma.MaskedArray, targets: np.ma.MaskedArray) -> float:
    """The mean square over the variance; NaN where there is none."""
    return float(np.ma.filled(np.ma.mean(errors**2 / targets.var(axis=0)), np.nan))


def _part(options: dict[str, Any], index: int, count: int) -> dict[str, Any]:
    """The options for one of `count` fits in a row, so that `progress` hears the share done of them all."""
    tell = options.get("progress")
    return options | {"progress": lambda share: tell((index + share) / count)} if callable(tell) else options


def _estimates(model: Identifier | Predictor | Network, x: Floats, y: Floats | None) -> Floats:
    """Of the targets of the span that follows the one that the model was fitted to."""
    if isinstance(model, Network):
        return model(x)
    if isinstance(model, Identifier):
        return model.process(x)
    return np.concatenate([model.issued, model.process(x, y, learn=False)], axis=None)[: x.size]

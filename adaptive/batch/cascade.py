"""Cascade correlation (Fahlman and Lebiere 1990): a network that grows until validation stops improving.

Each new unit joins the one hidden layer, and all the weights are then retrained. Frozen units in a chain, as in
the paper, level off early and would need kernels of their own.
"""

import dataclasses

import numpy as np

from streams.checks import Floats

from ..network import Network
from .costs import Cost
from .descent import Trial, descend
from .objective import Objective
from .options import Options
from .record import Record
from .training import TINY, VALIDATION, train

WORK = 6e11  # operations, for the growing
EXAMPLES = 6000  # that it grows on
MOST_UNITS = 64
CANDIDATES = 6
PATIENCE = 6  # units that bring nothing before it stops
PLATEAU = 32  # the same, until half the error has gone: on a spiral, the first dozen do next to nothing
PROGRESS = 0.97  # the error must fall to this share for the units since the last fall to be kept
EXACT = 1e-14  # a mean squared error, in scaled units
DECAY = 1e-4  # a tuned decay would take what the network cannot fit yet for noise


def cascade(network: Network, costs: list[Cost], options: Options) -> None:
    """Grow the network, and then `train` it from there."""
    options = dataclasses.replace(options, decay=DECAY if options.decay is None else options.decay)
    work = options.effort * WORK
    with costs[0].meter.reporting(options.progress, work):
        growth = _grow(network, *_split(costs[0], options.validation, network.seed), options, work)
    finish = dataclasses.replace(options, method="lm", resume=True, validation=0, progress=False)
    train(network, [cost.reshaped(network.shape) for cost in costs], finish)
    network.history |= {"method": "cascade", "growth": growth}


def _split(cost: Cost, share: float | None, seed: int) -> tuple[Cost, Cost | None]:
    """The costs to grow on and to validate on."""
    generator = np.random.default_rng(seed)
    if share is None:
        share = 0 if len(cost.examples) < 3 * TINY else VALIDATION
    parts = list(cost.split(share))
    if not cost.record.reach:  # a table may be sorted, and its last rows unlike the rest
        shuffled = np.split(generator.permutation(cost.examples), [len(parts[0].examples)])
        parts = [cost.on(np.sort(examples)) for examples in shuffled]
    training, validation = (part.thinned(EXAMPLES, generator) for part in parts)
    return training, validation if validation.count else None


def _grow(network: Network, training: Cost, validation: Cost | None, options: Options, work: float) -> list[float]:
    """Leave the best size and its weights in `network`. Returns the error with no units, with one, and so on."""
    generator, limit = np.random.default_rng(network.seed), training.meter.operations + work
    shape = dataclasses.replace(network.shape, hidden=())
    weights, errors = np.zeros(shape.size), []
    best, least = (shape, weights), np.inf
    while True:
        cost, free = training.reshaped(shape), shape.trainable(network.bypass)
        trial = Trial(Objective(cost, free, options.decay, generator), weights[free])
        trial.objective.damping = 1e-5  # all but the new unit start at a minimum
        if free.any():
            trial = descend(trial, work / 8, options.iterations or 30)
        errors.append(trial.error(validation.reshaped(shape)) if validation else _predicted_error(trial))
        units = len(errors) - 1
        if (errors[-1] < PROGRESS * least and (units or network.bypass)) or (least == np.inf and units):
            best, least = (shape, trial.whole), errors[-1]
        stalled = units - sum(best[0].hidden) >= (PATIENCE if least < errors[0] / 2 or least < 0.1 else PLATEAU)
        if stalled or least < EXACT or units == MOST_UNITS or (units and training.meter.operations > limit):
            network._resize(best[0].hidden, best[1])
            return errors
        weights = _joined(shape.split(trial.whole), _best_candidate(network, trial, generator))
        shape = dataclasses.replace(shape, hidden=(units + 1,))


def _predicted_error(trial: Trial) -> float:
    """Akaike's final prediction error, for a record with nothing to spare for validation."""
    count, size = trial.objective.cost.count, len(trial.weights)
    return trial.error(trial.objective.cost) * (count + size) / max(count - size, 1e-3)


def _best_candidate(network: Network, trial: Trial, generator: np.random.Generator) -> list[Floats]:
    """The blocks of a network of one unit, trained to correlate with the error that `trial` leaves.

    That is least squares on the error: the more the unit's activity correlates with it, the less remains.
    """
    cost = trial.objective.cost.thinned(1500, generator)
    rows, left = cost.record.table(cost.examples)[0], -cost.errors(trial.whole)
    spread = float(np.sqrt(np.mean(left**2))) or 1.0
    settings = network.settings
    settings.update(hidden=1, scale=False)
    unit = Network(**settings)
    cost = Cost(unit.shape, Record.of_rows(unit, rows, left / spread), cost.meter)
    need = np.sum((left / spread) ** 2, axis=1) + 1e-12

    candidates = []
    for index in range(CANDIDATES):
        # Each starts at a row that is badly fitted, and is sharper than the last.
        row = generator.choice(rows, p=need / need.sum())
        weights = unit.random_weights(generator, row[None])
        inner, bias, *_ = unit.shape.split(weights)
        if not unit.shape.radial:
            bias[:] = -inner @ row
        weights[: inner.size + 1] *= 1.5**index
        start = Trial(Objective(cost, unit.free, 0.01, generator), weights[unit.free])
        candidates.append(descend(start, np.inf, 6))
    inner, bias, *outer = unit.shape.split(min(candidates, key=lambda candidate: candidate.error(cost)).whole)
    return [inner, bias, *(spread * block for block in outer)]


def _joined(blocks: list[Floats], unit: list[Floats]) -> Floats:
    """The flat weights of the sum of two networks."""
    *layer, outer, bypass, offsets = blocks
    layer = [np.concatenate(pair) for pair in zip(layer, unit, strict=False)] or unit[:2]
    return np.concatenate([*layer, np.hstack([outer, unit[2]]), bypass + unit[3], offsets + unit[4]], axis=None)

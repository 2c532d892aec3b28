"""`fit`: from recordings to a trained network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from ..network import Network
from .cascade import cascade
from .costs import Cost
from .options import Options
from .record import Record, Recording
from .runs import FreeRunCost, RecurrentCost
from .training import train

FREE_RUN = 1024
STEADYING = 16  # times that a forecast is fed back, in a run that steadies a forecaster
RUNAWAY = 5.0  # a cost for each error; a run that has lost its place but keeps to the signal's range has 1
SHORT_RUN = 32  # a model that is unstable in a long run still has a useful slope in a short one


def fit(
    network: Network, recordings: Sequence[Recording], lags: list[list[int]], simulator: bool, settings: dict[str, Any]
) -> Network:
    """A network like `network`, fitted to the recordings. `lags` is as for `Record`.

    A `simulator` is meant to run free, so it is refined on that error by default.
    """
    options = Options.named(settings)
    if network.shape.context and options.method in ("cascade", "widrow-hoff"):
        raise ValueError(
            f"method {options.method!r} takes each row by itself, so it needs a model with recurrent=False"
        )
    network = network._holding(network._function.copy())
    record = Record(network, recordings, lags, keep_units=options.resume)
    network.units = record.units
    shape, runs = network.shape, _runs(record, simulator, options)
    if shape.context:
        memory = RecurrentCost(shape, record)
        free_runs = [RecurrentCost(shape, record, steps, True, memory.meter) for steps in runs[-1:]]
        minimise(network, [memory, *free_runs], options)
        network._settle()
        return network
    cost = Cost(shape, record)
    minimise(network, [cost, *(FreeRunCost(shape, record, steps, cost.meter, steps // 16) for steps in runs)], options)
    unasked = (options.method, options.free_run, options.iterations) == ("lm", None, None)
    forecaster = not simulator and any(record.fed)
    return _steadied(network, cost, options) if unasked and forecaster and shape.hidden else network


# On matrices this small, BLAS threads cost more than they gain, and would make the result depend on the cores.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def minimise(network: Network, costs: list[Cost], options: Options) -> None:
    (cascade if options.method == "cascade" else train)(network, costs, options)


def _steadied(network: Network, cost: Cost, options: Options) -> Network:
    """A forecaster that runs away on its own forecasts is refined on short free runs, if that cures it cheaply."""
    shape, record = network.shape, cost.record
    long, last = FreeRunCost(shape, record, 2 * FREE_RUN), record.examples[-2 * FREE_RUN :]
    trials = [long.on(last[start:]) for start in np.linspace(0, len(last) // 2, 24, dtype=int)]  # an escape is rare

    def is_steady(candidate: Network) -> bool:
        return all(trial.value(candidate.weights) < RUNAWAY * trial.count for trial in trials)

    if is_steady(network):
        return network
    steps = min(STEADYING * min(record.lags[-1]), FREE_RUN)
    refined = network._holding(network._function.copy())
    brief = Options(effort=options.effort / 4, decay=options.decay, resume=True, progress=False)
    minimise(refined, [FreeRunCost(shape, record, steps)], brief)
    cheap = cost.value(refined.weights) < 4 * cost.value(network.weights)
    return refined if cheap and is_steady(refined) else network


def _runs(record: Record, simulator: bool, options: Options) -> list[int]:
    """The length of the free runs in each stage of refinement."""
    feedback = any(record.fed)
    if options.free_run and not feedback:
        raise ValueError("free_run needs a model with feedback taps; this one has none")
    if options.free_run and options.method == "widrow-hoff":
        raise ValueError("method 'widrow-hoff' learns one step at a time, so it cannot refine a free run")
    usual = FREE_RUN if feedback and simulator and options.method in ("lm", "lbfgs", "cascade") else 0
    steps = usual if options.free_run is None else options.free_run
    return sorted({min(SHORT_RUN, steps), steps} - {0})

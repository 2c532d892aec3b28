"""`fit`: from recordings to a trained network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from threadpoolctl import ThreadpoolController

from .cascade import cascade
from .costs import Cost
from .options import Options
from .parameters import Parameters
from .record import Record, Recording
from .runs import FreeRunCost, RecurrentCost
from .training import train

FREE_RUN = 1024
SHORT_RUN = 32  # a model that is unstable in a long run still has a useful gradient in a short one


def fit(
    network: Parameters,
    recordings: Sequence[Recording],
    lags: list[list[int]],
    simulator: bool,
    settings: dict[str, Any],
) -> Parameters:
    """`network`, fitted to the recordings. `lags` is as for `Record`.

    A `simulator` is meant to run free, so it is refined on that error by default.
    """
    options = Options.named(settings)
    if network.shape.context and options.method in ("cascade", "widrow-hoff"):
        raise ValueError(
            f"method {options.method!r} takes each row by itself, so it needs a model with recurrent=False"
        )
    record = Record(network, recordings, lags, keep_units=options.resume)
    network = replace(network, units=record.units)
    shape, runs = network.shape, _runs(record, simulator, options)
    if shape.context:
        through_time = RecurrentCost(shape, record)
        refinement = [RecurrentCost(shape, record, steps, True, through_time.meter) for steps in runs[-1:]]
        return minimise(network, [through_time, *refinement], options)
    cost = Cost(shape, record)
    free_runs = [FreeRunCost(shape, record, steps, cost.meter, steps // 16) for steps in runs]
    return minimise(network, [cost, *free_runs], options)


# On matrices this small, BLAS threads cost more than they gain, and would make the result depend on the cores.
@ThreadpoolController().wrap(limits=1, user_api="blas")
def minimise(network: Parameters, costs: list[Cost], options: Options) -> Parameters:
    return (cascade if options.method == "cascade" else train)(network, costs, options)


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

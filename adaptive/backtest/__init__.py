"""Forecasts for the steps that a predictor does not score as it streams, by a backtest on its recent past."""

import numpy as np

from streams.checks import Floats

from ..kernels.loops.loop import FREE, RUNAWAY
from ..kernels.loops.prediction import Prediction
from ..kernels.paths.forecasters import TWIN
from ..model import runaway
from .series import Backtest, Past, Plan
from .twin import Twin


def path(loop: Prediction, twin: Twin, past: Floats, seasons: list[int], count: int, coverage: float) -> Floats:
    """(series, count, 3): each forecast after the `past`, and with a `coverage` the ends of its interval."""
    out, live = np.empty((loop.outputs, count, 3)), [one.simple for one in loop.begun_paths()]
    seen = np.array([(-one.bottom.most, one.top.most) for one in live]) if live else loop.target_range().T
    plain = None if live else _textbook_run(loop, twin, len(past), count)
    if plain is not None and not coverage:
        return plain.T[..., None]
    plan = Plan.of(len(past), count, min((one.gap for one in live), default=0))
    runs = twin.runs(plan.origins, plan.counts)
    runs[np.repeat((plan.origins < twin.reach - loop.horizon) | (not loop.twin_ready), plan.counts)] = np.nan
    for output, values in enumerate(np.ascontiguousarray(past.T)):
        present = live[output].present.latest(len(past), 1.0) if live else np.ones(len(past))
        own = Past(values, present, loop.position - len(past), tuple(seasons), seen[output])
        test = Backtest(own, plan, runs[:, output], trusted=loop.count > 2 * len(past))
        if plain is None:
            limits = live[output].limits() if live else test.limits
            forecasts = test.forecasts().clip(*limits)
        else:
            forecasts, limits, test.shares[:, TWIN + 1 :] = plain[:, output], (-np.inf, np.inf), 0
        widths = test.half_widths(coverage, loop.distributions[output]) if coverage else 0
        out[output] = np.transpose([forecasts, forecasts - widths, forecasts + widths]).clip(*limits)
    return out


def _textbook_run(loop: Prediction, twin: Twin, past: int, count: int) -> Floats | None:
    """A twin that forecasts one step, with no combination, is simply fed back. None if that strays from the range."""
    if not loop.horizon == loop.pending == loop.twin_ready == 1:
        return None
    twin.frames[past:, loop.inputs :] = loop.issued
    run, (least, most) = np.r_[loop.issued, twin.run(past + 1, count - 1)], loop.target_range()
    if not (loop.guarded or np.all(np.abs(run) <= RUNAWAY * np.maximum(most, -least).clip(1))):
        raise runaway(FREE)
    slack = (most - least) * (1 + 2 * np.arange(count)[:, None] / loop.position)  # room for a trend
    return run if not loop.guarded or np.all((least - slack <= run) & (run <= most + slack)) else None

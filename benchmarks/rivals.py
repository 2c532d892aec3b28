"""The peers that pip installs, on the online tasks: each has standardised data and its best setting in hindsight."""

from functools import partial
from itertools import product

import numpy as np
import padasip
from reservoirpy.nodes import Reservoir

from streams import TappedDelayLine


def standard(values):
    return (values - values.mean()) / values.std()


def delayed(values, taps, delay):
    line = TappedDelayLine(taps, delay=delay)
    return np.array([line.push(value).copy() for value in standard(values)])


def online(task, rows, predict, learn):
    """Score a learner that is told each target when ours would be."""
    targets, estimates = standard(task.y), np.empty(len(rows))
    for k, row in enumerate(rows):
        estimates[k] = predict(row)
        due = k + 1 - max(task.horizon, 1)
        if due >= 0 and (due < task.half or not task.frozen):
            learn(rows[due], targets[due])
    return task.decibels(task.y.mean() + task.y.std() * estimates[task.half :])


def rls(task, rows, forgetting):
    rows = np.column_stack([rows, np.ones(len(rows))])
    model = padasip.filters.FilterRLS(rows.shape[1], mu=forgetting, w="zeros")
    return online(task, rows, model.predict, lambda row, target: model.adapt(target, row))


def mlp(task, rows, rate):
    np.random.seed(0)  # padasip draws from the global generator
    model = padasip.ann.NetworkMLP([16], rows.shape[1], activation="tanh", mu=rate)
    return online(task, rows, model.predict, lambda row, target: (model.predict(row), model.update(target)))


def esn(task, rows, leak, scale):
    scaling = scale / np.sqrt(rows.shape[1])
    states = Reservoir(200, lr=leak, sr=0.9, input_scaling=scaling, input_connectivity=1.0, bias=0.3, seed=0).run(rows)
    return rls(task, states, 0.9999)


SETTINGS = {
    "rls": [partial(rls, forgetting=forgetting) for forgetting in (0.99, 0.999, 1.0)],
    "mlp": [partial(mlp, rate=rate) for rate in (0.003, 0.03)],
    "esn": [partial(esn, leak=leak, scale=scale) for leak, scale in product((1.0, 0.3), (0.3, 1.5))],
}


def best(task, peer):
    """The best score of "rls", "mlp" or "esn". Settings that diverge do not count."""
    rows = delayed(task.x, task.taps, task.horizon)
    if task.feedback:
        rows = np.column_stack([rows, delayed(task.y, task.feedback, 1)])
    with np.errstate(all="ignore"):
        return np.nanmin([run(task, rows) for run in SETTINGS[peer]])

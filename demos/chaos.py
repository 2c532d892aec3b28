"""A chaos gallery: each twin runs free on its own forecasts. With a data folder it adds laser.csv."""

import copy
from functools import partial

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Predictor
from streams import signals

# Past the reach of prediction, a combination would fall back on the mean. The network alone keeps to the attractor.
Alone = partial(Predictor, combine=False)

# The series, how many samples to fit, the steps to show, the lag of the attractor's second axis, and the model.
gallery = {
    "Mackey-Glass": (signals.mackey_glass(18_000)[::3], 2000, 500, 6, Alone(taps=8, hidden=10)),
    "Lorenz": (signals.lorenz(6000), 2000, 600, 0, Alone(taps=1, hidden=24)),
    "Hénon": (signals.henon(5000), 1000, 60, 1, Alone(taps=2, hidden=4)),
}
if (laser := figures.table("laser.csv")) is not None:
    # Its amplitude, up to just before a collapse. With no bypass, the free run cannot leave its bounds.
    gallery["Laser"] = np.sqrt(laser["intensity"]), 5180, 120, 2, Alone(taps=20, hidden=10, bypass=False)


def first(series):
    return series.reshape(len(series), -1)[:, 0]


def portrait(series, lag):
    return (series[lag:], series[:-lag]) if lag else (series[:, 0], series[:, 2])


def error_by_horizon(model, future, steps):
    """The median over twenty starts, in standard deviations."""
    model, errors = copy.deepcopy(model), []
    for start in range(0, 2000, 100):
        errors.append(np.abs(first(model.forecast(steps) - future[start : start + steps])))
        model.process(future[start : start + 100], learn=False)
    return np.median(errors, axis=0) / first(future).std()


panels = plt.subplots(len(gallery), 4, figsize=(11, 2.1 * len(gallery)), width_ratios=(3, 1.4, 1, 1))[1]
for (name, (series, known, steps, lag, model)), axes in zip(gallery.items(), panels, strict=True):
    model.fit(series[:known], free_run=16 if name == "Laser" else 0)  # with noise, one step is too little to train on
    future, run = series[known:], model.forecast(3000)
    axes[0].plot(first(future)[:steps], color=figures.TRUTH, linewidth=2.5, alpha=0.6)
    axes[0].plot(first(run)[:steps], linewidth=0.9)
    axes[0].set(title=f"{name}: the truth (grey) and the free-running forecast", xmargin=0)
    axes[1].semilogy(1 + np.arange(steps), error_by_horizon(model, future, steps), color=figures.ERROR)
    axes[1].set(title="Error by steps ahead")
    style = {"linestyle": "", "marker": ".", "markersize": 1} if lag in (1, 2) else {"linewidth": 0.25}
    for panel, title, points, colour in (2, "Attractor", future, figures.TRUTH), (3, "Redrawn", run, figures.MODEL):
        axes[panel].plot(*portrait(points[:3000], lag), color=colour, **style)
        axes[panel].set_title(title, loc="center")
        axes[panel].axis("off")
figures.save()

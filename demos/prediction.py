"""Forecast a chaotic series twelve steps ahead, through the twin that copies the learning network's weights."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Predictor
from streams import signals

HORIZON = 12
x = signals.mackey_glass(4000) + 0.003 * np.random.default_rng(0).standard_normal(4000)
forecasts, low, high = Predictor(horizon=HORIZON).process_with_interval(x[:-HORIZON], 0.9)
linear = Predictor(horizon=HORIZON, hidden=0, rule="rls").process(x[:-HORIZON])
times, truth = np.arange(HORIZON, len(x)), x[HORIZON:]  # result[k] is the forecast of x[k + HORIZON]

axes = plt.figure(figsize=(9, 5)).subplot_mosaic("ab;cc")
for panel, title, span in ("a", "At the start", slice(400)), ("b", "At the end", slice(-400, None)):
    axes[panel].plot(times[span], truth[span], color=figures.TRUTH, linewidth=3, alpha=0.6)
    axes[panel].plot(times[span], forecasts[span])
    axes[panel].fill_between(times[span], low[span], high[span], alpha=0.2, linewidth=0)
    axes[panel].set(title=f"{title}: series (grey), forecast, 90 % interval", xlabel="sample", ylim=(0.1, 1.6))
for label, guess in {"twin": forecasts, "linear filter (RLS)": linear, "last value": x[:-HORIZON]}.items():
    axes["c"].plot(*figures.learning_curve(guess - truth, x, 100), label=label)
axes["c"].set(title="Error of the forecasts as they were issued", xlabel="sample", ylabel="dB")
axes["c"].legend(ncols=3)
figures.save()

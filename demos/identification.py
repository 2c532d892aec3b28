"""Identify an unknown nonlinear system while its input and output flow past."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Identifier
from streams import plants

x, noise = np.random.default_rng(0).standard_normal((2, 4000))
y = plants.wiener(x) + 0.005 * noise
estimates = Identifier(taps=8).process(x, y)
linear = Identifier(taps=8, hidden=0, rule="rls").process(x, y)

axes = plt.figure(figsize=(9, 5)).subplot_mosaic("ab;cc")
for panel, title, times in ("a", "At the start", np.arange(120)), ("b", "At the end", np.arange(3880, 4000)):
    axes[panel].plot(times, y[times], color=figures.TRUTH, linewidth=3, alpha=0.6)
    axes[panel].plot(times, estimates[times])
    axes[panel].set(title=f"{title}: the system (grey) and its estimate", xlabel="sample")
axes["c"].plot(*figures.learning_curve(estimates - y, y, 50), label="network")
axes["c"].plot(*figures.learning_curve(linear - y, y, 50), label="linear filter (RLS)")
axes["c"].axhline(10 * np.log10(0.005**2 / y.var()), color=figures.TRUTH, linestyle=":", label="noise")
axes["c"].set(title="Error", xlabel="sample", ylabel="dB")
axes["c"].legend(ncols=3)
figures.save()

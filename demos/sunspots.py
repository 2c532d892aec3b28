"""Yearly sunspots from 12 taps and 3 hidden units, trained to 1920 and pruned. Reads sunspots.csv."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Predictor
from streams import signals

years = np.arange(1700, 1980)
if (table := figures.table("sunspots.csv")) is not None:
    name, spots = "Sunspots", table["sunspots"][: years.size]
else:
    noise = np.random.default_rng(0).standard_normal(years.size)
    name, spots = "A generated cycle", 80 * (signals.mackey_glass(5 * years.size)[::5] + 0.04 * noise) ** 2

models = {
    "pruned network": Predictor(taps=12, hidden=3).fit(spots[years <= 1920], prune=True),
    "linear": Predictor(taps=12, hidden=0).fit(spots[years <= 1920]),
}
left, right = plt.subplots(1, 2, figsize=(10, 3.4), width_ratios=(2, 1))[1]
left.plot(years[years > 1920], spots[years > 1920], color=figures.TRUTH, linewidth=3, alpha=0.6)
for label, model in models.items():
    forecasts = np.r_[model.forecast(1), model.process(spots[years > 1920], learn=False)[:-1]]
    errors = (forecasts - spots[years > 1920]) ** 2 / spots.var()
    left.plot(
        years[years > 1920],
        forecasts,
        label=f"{label}: {errors[:35].mean():.3f} to 1955, {errors[35:].mean():.3f} after",
    )
left.set(title=f"{name}, a year ahead; squared error over the variance", xlabel="year")
left.margins(y=0.15)
left.legend(loc="upper left")

network = models["pruned network"].network
inner, _, _, bypass, _ = network.shape.split(np.where(network.free, network.weights, np.nan))
reach = np.nanmax(np.abs([*inner, *bypass]))
right.imshow([*inner, *bypass], cmap="coolwarm", vmin=-reach, vmax=reach, aspect="auto")
right.set(title=f"{network.free.sum()} of {network.free.size} weights survive", xlabel="lag, years")
right.set_yticks(range(4), ["unit 1", "unit 2", "unit 3", "bypass"])
figures.save()

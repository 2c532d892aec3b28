"""Tomorrow's electric load from load, temperature, weekday and holiday. Reads electric-load.csv."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Predictor

DAY, WEEK = 48, 336  # in half hours

if (table := figures.table("electric-load.csv")) is not None:
    load, temperature, holiday = table["load"], table["temperature"], table["holiday"]
else:
    random, days = np.random.default_rng(0), np.arange(30 * WEEK) / DAY
    daylight, holiday = np.sin(np.pi * days) ** 2, np.repeat(random.random(210) < 0.05, DAY)
    temperature = 15 + 6 * daylight + np.interp(days, np.arange(0, 212, 3), 5 * random.standard_normal(71))
    working = (days % 7 < 5) & ~holiday
    load = (
        3500 + daylight * (600 + 900 * working) + 5 * (temperature - 18) ** 2 + 40 * random.standard_normal(days.size)
    )

known = np.column_stack([temperature, holiday])[DAY:]  # for the time that is forecast
today, tomorrow, split = load[:-DAY], load[DAY:], 2 * len(load) // 3
model = Predictor(taps=2, horizon=DAY, season=(DAY, WEEK)).fit(today[:split], known[:split], effort=0.3)
guesses = {
    "network": model.process(today[split:], known[split:], learn=False),
    "same time last week": load[split + DAY - WEEK : -WEEK],
}

axes, truth, shown = plt.subplots(figsize=(10, 3.4))[1], tomorrow[split:], slice(WEEK, 3 * WEEK)
days = np.arange(2 * WEEK) / DAY
axes.plot(days, truth[shown], color=figures.TRUTH, linewidth=3, alpha=0.6, label="load")
for label, guess in guesses.items():
    axes.plot(days, guess[shown], linewidth=1, label=f"{label}: {np.mean(np.abs(guess / truth - 1)):.1%}")
axes.set(title="Two weeks of forecasts a day ahead; mean absolute error on the last third", xlabel="day", ylabel="MW")
axes.legend(ncols=3, loc="upper left")
axes.margins(x=0, y=0.15)
figures.save()

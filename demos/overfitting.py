"""Learning against memorising: the training error keeps falling after the validation error has turned."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Network

random = np.random.default_rng(1)
x = random.uniform(-3, 3, 60)
y = np.sin(x) + 0.25 * random.standard_normal(x.size)
options = {"method": "conjugate-gradient", "decay": 0, "iterations": 1500}
stopped = Network(1, 15).fit(x, y, validation=0.5, **options)
memorised = Network(1, 15).fit(x[:30], y[:30], validation=0, **options)

left, right = plt.subplots(1, 2, figsize=(9, 3.4))[1]
for name in "training", "validation":
    left.loglog(1 + np.arange(len(stopped.history[name])), stopped.history[name], label=name)
left.set(title="Mean squared error, scaled", xlabel="iteration")
left.legend()

grid = np.linspace(-3, 3, 500)
right.plot(x[:30], y[:30], "k.", label="training points")
right.plot(grid, stopped(grid), color=figures.FOURTH, label="stopped early")
right.plot(grid, memorised(grid), color=figures.ERROR, label="trained to the end")
right.set(title="A sine with noise", xlabel="x", ylim=(-2.2, 2.2))
right.legend()
figures.save()

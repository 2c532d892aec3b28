"""Gradient descent in a two-weight quadratic bowl: a step too small, too large, right, and by bisection."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Network

rows = np.random.default_rng(0).standard_normal((100, 2)) @ [[1, 0.5], [0, 0.7]]
best = np.array([1.0, 1.0])
hessian = rows.T @ rows
flattest, steepest = np.linalg.eigvalsh(hessian)  # descent is stable for rates below 2 / steepest


def path(**method):
    for steps in range(16):
        network = Network(2, 0, scale=False, bias=False)
        network.weights = [-1.5, 2, 0]
        if steps:
            network.fit(rows, rows @ best, resume=True, iterations=steps, **method)
        yield network.linear


methods = {
    "Too small": {"method": "gradient", "rate": 0.15 / steepest},
    "Too large": {"method": "gradient", "rate": 2.05 / steepest},
    "Right": {"method": "gradient", "rate": 2 / (steepest + flattest)},
    "By bisection": {"method": "bisection"},
}
grid = np.stack(np.meshgrid(*[np.linspace(-3, 5, 100)] * 2), axis=-1)
cost = np.einsum("...i,ij,...j", grid - best, hessian, grid - best)
for axes, (title, method) in zip(plt.subplots(1, 4, figsize=(10, 2.9))[1], methods.items(), strict=True):
    axes.contour(grid[..., 0], grid[..., 1], np.sqrt(cost), 12, colors=figures.TRUTH, linewidths=0.5)
    axes.plot(*np.array(list(path(**method))).T, ".-")
    axes.set(title=title, xlabel="first weight", xlim=(-3, 5), ylim=(-3, 5), aspect=1)
figures.save()

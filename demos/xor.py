"""XOR on a 2-2-1 network: one unit draws one line and cannot; two can, set by hand or learnt."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Network

corners, odd = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1, 1, 1, -1])

by_hand = Network(2, 2, activation="sign", bypass=False)
# W, b, V, the bypass and c: "at least one" less "both", less 1.
by_hand.weights = [*(1, 1, 1, 1), *(1, -1), *(1, -1), *(0, 0), -1]
networks = {
    "One tanh unit, learnt": Network(2, 1, bypass=False).fit(corners, odd, decay=1e-3),
    "Two sign units, set by hand": by_hand,
    "Two tanh units, learnt": Network(2, 2, bypass=False).fit(corners, odd, decay=1e-3),
}

grid = np.stack(np.meshgrid(*[np.linspace(-1.6, 1.6, 200)] * 2), axis=-1)
for axes, (title, network) in zip(plt.subplots(1, 3, figsize=(9, 3.2))[1], networks.items(), strict=True):
    outputs = network(grid.reshape(-1, 2)).reshape(200, 200)
    axes.pcolormesh(grid[..., 0], grid[..., 1], outputs, cmap="RdBu", vmin=-2, vmax=2)
    axes.scatter(*corners.T, c=odd, cmap="RdBu", edgecolors="white", s=90)
    axes.set(title=f"{title}: {np.sum(network(corners) * odd > 0)} of 4", aspect=1)
figures.save()

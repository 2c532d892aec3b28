"""Universal approximation: a curve built from a few tanh units, each drawn."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Network

x = np.linspace(-3, 3, 200)
curve = np.sin(2 * x) * np.exp(-(x**2) / 6)

for column, units in zip(plt.subplots(2, 3, figsize=(9, 4.6), sharex=True)[1].T, (1, 3, 5), strict=True):
    network = Network(1, units, bypass=False).fit(x, curve, decay=1e-3)
    column[0].plot(x, curve, color=figures.TRUTH, linewidth=3, alpha=0.6)
    column[0].plot(x, network(x))
    column[0].set(title=f"{units} unit(s): RMS error {np.std(network(x) - curve):.3f}")

    inner, biases, outer, _, _ = network.shape.split(network.weights)
    z = (x[:, None] - network.units.input_centre) * network.units.input_gain
    column[1].plot(x, network.units.output_scale * outer * np.tanh(z @ inner.T + biases))
    column[1].set(title="What each unit adds", xlabel="x")
figures.save()

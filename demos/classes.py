"""Three overlapping classes in the plane: the probabilities learnt, against those of Bayes' rule."""

import figures
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from scipy.stats import multivariate_normal

from adaptive import Classifier

classes = [
    multivariate_normal(*shape, seed=n) for n, shape in enumerate([([0, 1], 0.3), ([-1, 0], 0.7), ([1, 0], 1.5)])
]
colours = np.array([to_rgb(colour) for colour in (figures.MODEL, figures.OTHER, figures.FOURTH)])


def draw(count):
    return np.concatenate([one.rvs(count) for one in classes]), np.repeat(range(3), count)


def bayes(points):
    densities = np.column_stack([one.pdf(points) for one in classes])
    return densities / densities.sum(axis=1, keepdims=True)


(points, labels), (fresh, truth) = draw(300), draw(10_000)
rules = {"Learnt from 900 points": Classifier().fit(points, labels).predict_proba, "Bayes' rule": bayes}

grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 150)] * 2), axis=-1).reshape(-1, 2)
for axes, (title, rule) in zip(plt.subplots(1, 2, figsize=(8, 4.1))[1], rules.items(), strict=True):
    axes.imshow(
        (rule(grid) @ colours).reshape(150, 150, 3).clip(0, 1), extent=(-3, 3, -3, 3), origin="lower", alpha=0.55
    )
    axes.scatter(*points.T, c=colours[labels], s=7, edgecolors="white", linewidths=0.2)
    axes.set(title=f"{title}: {np.mean(rule(fresh).argmax(axis=1) != truth):.1%} wrong", xlim=(-3, 3), ylim=(-3, 3))
figures.save()

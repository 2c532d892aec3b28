"""The curse of dimensionality: a circle in a square, a sphere in a cube, and upward, each from 500 points."""

import figures
import matplotlib.pyplot as plt
import numpy as np

from adaptive import Classifier

DIMENSIONS = [2, 3, 4, 6, 8, 12, 16]
left, right = plt.subplots(1, 2, figsize=(8.5, 3.6), width_ratios=(1, 1.3))[1]
accuracies = []
for dimensions in DIMENSIONS:
    points = np.random.default_rng(0).uniform(-1, 1, (5500, dimensions))
    radii = np.linalg.norm(points, axis=1)
    inside = radii < np.median(radii)  # half of the points, in any dimension
    model = Classifier(hidden=2 * dimensions + 4).fit(points[:500], inside[:500])
    accuracies.append(100 * model.score(points[500:], inside[500:]))
    if dimensions == 2:
        left.scatter(*points[:500].T, c=np.where(inside[:500], figures.MODEL, figures.OTHER), s=6)
        left.tricontour(*points.T, model.predict_proba(points)[:, 1], [0.5], colors="black")
        left.set(title=f"The boundary learnt: {accuracies[0]:.1f} % right", aspect=1)

right.plot(DIMENSIONS, accuracies, "o-")
right.set(title="Right on new points, %", xlabel="dimensions", ylim=(50, 100))
figures.save()

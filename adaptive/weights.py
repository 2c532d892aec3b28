"""Where a network's weights start."""

import numpy as np

from streams.checks import Floats

from .kernels.network.shape import Shape


def random_weights(shape: Shape, generator: np.random.Generator, rows: Floats | None = None) -> Floats:
    """Hidden units that span their inputs, outputs near zero, and no bypass.

    Radial units are centred on some of `rows`, which are scaled, or else anywhere in their usual range.
    """
    weights = np.zeros(shape.size)
    *layers, outer, _, _ = shape.split(weights)
    for matrix, biases in zip(layers[::2], layers[1::2], strict=True):
        matrix[:] = generator.standard_normal(matrix.shape) / np.sqrt(matrix.shape[1])
        biases[:] = 0.5 * generator.standard_normal(biases.shape)
    if shape.context:
        layers[0][:, shape.given :] /= 2  # so that the loops start stable
    if shape.radial:
        inputs, units = shape.inputs, shape.hidden[0]
        layers[1][:] = units ** (1 / max(2, inputs)) / (2 * np.sqrt(inputs))  # neighbours overlap
        centres = np.sqrt(inputs) * layers[0] if rows is None else _scattered(rows, units, generator)
        layers[0][:] = layers[1][:, None] * centres
    outer[:] = 0.1 * generator.standard_normal(outer.shape) / np.sqrt(max(1, outer.shape[1]))
    return weights


def let_units_lead(shape: Shape, weights: Floats) -> None:
    """Make the inner weights small and the outer ones large, for a first-order rule.

    Otherwise the bypass takes the linear part of the target before the hidden units have turned towards it, and
    they then learn next to nothing.
    """
    if shape.hidden and not shape.radial:
        first, *_, outer, _, _ = shape.split(weights)
        first *= 0.25
        outer *= 20


def _scattered(rows: Floats, count: int, generator: np.random.Generator) -> Floats:
    """Some of the rows, each the likelier the further it is from those before it (k-means++)."""
    chosen, distances = [], np.full(len(rows), 1e100)
    for _ in range(count):
        chosen.append(generator.choice(rows, p=distances / distances.sum()))
        distances = np.minimum(distances, np.sum((rows - chosen[-1]) ** 2, axis=1) + 1e-100)
    return np.array(chosen)

"""The parts of the default rule, against slow and obvious versions."""

import numpy as np
import pytest
from numba.core import types

from adaptive import Identifier, Kalman
from adaptive.kernels.rules.kalman.covariance import Covariance


def observe(covariance, growth):
    covariance.multiply(growth)
    for which in range(1 + covariance.paired):
        covariance.observe(which, 3 + 2 * covariance.product(which, which))


def rescale(covariance, ratio, shift):
    covariance.rescale(2, 5, ratio, shift)


@pytest.mark.parametrize(("size", "widest"), [(1, 99), (7, 99), (21, 99), (45, 16), (64, 32)])
@pytest.mark.parametrize("paired", [False, True])
def test_the_covariance_is_the_textbook_one_within_its_blocks(size, widest, paired):
    covariance, growth = Covariance.build(size, 2.0, widest, paired), 1.0 if paired else 1.02
    blocks = np.arange(size) // covariance.block
    generator, plain, pending = np.random.default_rng(0), 2 * np.eye(size), np.zeros((1, size))
    for _ in range(20):
        slopes = generator.standard_normal((1 + paired, size))
        covariance.slopes.reshape(2, -1)[: 1 + paired, :size] = slopes
        covariance.bind(observe, types.float64)(growth)
        plain = growth * (plain - pending.T @ pending * (blocks == blocks[:, None]))
        gains = slopes @ plain
        pending = gains / np.sqrt(3 + 2 * np.sum(gains * slopes, axis=1, keepdims=True))
        np.testing.assert_allclose(covariance.gains.reshape(2, -1)[: 1 + paired, :size], gains, atol=1e-12)


def test_new_units_transform_the_covariance_as_they_do_the_weights():
    covariance, generator = Covariance.build(11, 2.0, 99), np.random.default_rng(0)

    def matrix():
        columns = []
        for unit in np.eye(11):
            covariance.slopes[:11] = unit
            covariance.bind(Covariance.multiply, types.float64)(1.0)
            columns.append(covariance.gains[:11].copy())
        return np.array(columns)

    for _ in range(8):
        covariance.slopes[:11] = generator.standard_normal(11)
        covariance.bind(observe, types.float64)(1.0)
    before, change = matrix(), np.eye(11)
    change[2:5] *= 3.0
    change[-1, 2:5] = -0.7
    covariance.bind(rescale, types.float64, types.float64)(3.0, -0.7)
    np.testing.assert_allclose(matrix(), change @ before @ change.T, atol=1e-12)


def test_with_no_hidden_units_it_finds_the_least_squares_filter():
    x, noise = np.random.default_rng(0).standard_normal((2, 3000))
    rows = np.column_stack([np.roll(x, lag) for lag in range(4)])
    y = rows @ [0.5, -0.3, 0.2, 0.1] + 4 + 0.1 * noise
    model = Identifier(4, hidden=0)
    model.process(x, y)
    extended = np.column_stack([rows, np.ones(3000)])[10:]
    np.testing.assert_allclose(model.network(rows[10:]), extended @ np.linalg.lstsq(extended, y[10:])[0], atol=2e-3)


@pytest.mark.parametrize("setting", [{"drift": -1}, {"memory": 1.5}, {"averaging": 0}, {"tracking": "yes"}])
def test_bad_settings_are_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"Kalman's {next(iter(setting))}"):
        Kalman(**setting)

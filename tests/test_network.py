"""The network against NumPy and finite differences."""

import copy

import numpy as np
import pytest

from adaptive import LMS, Network, load
from adaptive.network import Units
from streams import TappedDelayLine

UNITS = {
    "tanh": np.tanh,
    "sigmoid": lambda u: 1 / (1 + np.exp(-u)),
    "sign": np.sign,
    "relu": lambda u: np.maximum(u, 0),
}
SHAPES = [(3, 0, 2), (1, 1, 1), (5, 4, 1), (17, 9, 3), (6, (11, 3), 2), (2, (3, 17, 2), 1)]


def random_network(inputs, hidden, outputs, **options):
    network = Network(inputs, hidden, outputs, **options)
    network.weights = 0.5 * np.random.default_rng(0).standard_normal(network.weights.size)
    return network, np.random.default_rng(1).standard_normal((7, inputs))


def obvious(network, weights, rows):
    *layers, outer, bypass, offsets = network.shape.split(weights)
    activity = rows if layers else rows[:, :0]
    for matrix, biases in zip(layers[::2], layers[1::2], strict=True):
        activity = UNITS[network.shape.activation](activity @ matrix.T + biases)
    return activity @ outer.T + rows @ bypass.T + offsets


def finite_differences(network, rows):
    nudges = 1e-6 * np.eye(network.weights.size)
    rises = [obvious(network, network.weights + d, rows) - obvious(network, network.weights - d, rows) for d in nudges]
    return np.stack(rises, axis=-1) / 2e-6


@pytest.mark.parametrize("activation", UNITS)
@pytest.mark.parametrize("shape", SHAPES)
def test_outputs_match_numpy(shape, activation):
    network, rows = random_network(*shape, activation=activation)
    assert network(rows) == pytest.approx(obvious(network, network.weights, rows).squeeze(), abs=1e-13)
    assert np.array_equal(network(rows[2]), network(rows)[2])


def test_tanh_has_full_precision():
    network = Network(1, 1)
    network.weights = [1, 0, 1, 0, 0]
    u = np.r_[np.linspace(-25, 25, 20_001), np.geomspace(1e-100, 1e100, 1000)]
    np.testing.assert_allclose(network(u), np.tanh(u), rtol=1e-15)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu"])
@pytest.mark.parametrize("shape", SHAPES)
def test_backpropagation_matches_finite_differences(shape, activation):
    network, rows = random_network(*shape, activation=activation)
    assert network.jacobian(rows)[1] == pytest.approx(finite_differences(network, rows), abs=1e-7)


def test_sign_units_learn_with_the_slope_of_tanh():
    (sign, rows), (smooth, _) = random_network(4, 3, 1, activation="sign"), random_network(4, 3, 1)
    inner = 4 * 3 + 3
    assert sign.jacobian(rows)[1][..., :inner] == pytest.approx(finite_differences(smooth, rows)[..., :inner], abs=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_lms_steps_down_the_gradient_with_momentum_and_decay(shape):
    network, rows = random_network(*shape, rule=LMS(rate=0.01, momentum=0.6, decay=0.1), scale=False)
    move, target = 0, np.linspace(1, 2, shape[2])
    for row in rows[:3]:
        weights, slopes = network.weights, finite_differences(network, row[None])[0]
        error = target - obvious(network, weights, row[None])[0]
        move = 0.6 * move + 0.01 * (error @ slopes - 0.1 * weights)
        assert network.learn(row, target) == pytest.approx((target - error).squeeze())
        assert network.weights == pytest.approx(weights + move, abs=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_nlms_divides_by_the_power_of_the_gradient(shape):
    network, rows = random_network(*shape, rule="nlms", scale=False)
    weights, error = network.weights, 1 - obvious(network, network.weights, rows[:1])[0]
    gradient = error @ finite_differences(network, rows[:1])[0]
    step = network.rule.rate * (error @ error) / (network.rule.floor * error @ error + gradient @ gradient)
    network.learn(rows[0], np.ones(shape[2]))
    assert network.weights == pytest.approx(weights + step * gradient, abs=1e-8)


def test_a_network_wired_to_a_line_by_hand_learns_a_plant():
    x = 100 + 20 * np.random.default_rng(0).standard_normal(3000)
    y = 5 * np.tanh((x - np.r_[x[0], x[:-1]]) / 30)
    line, network = TappedDelayLine(taps=3), Network(inputs=3, hidden=6, outputs=1)
    estimates = np.array([network.learn(line.push(x_k), y_k) for x_k, y_k in zip(x, y, strict=True)])
    assert np.mean((estimates - y)[-500:] ** 2) < 1e-3 * y.var()


def test_a_learning_network_resumes_exactly(tmp_path):
    network, rows = Network(3, 4), np.random.default_rng(0).standard_normal((200, 3))
    for row in rows[:100]:
        network.learn(row, row.prod())
    network.save(tmp_path / "network.npz")
    clones = [load(tmp_path / "network.npz"), copy.deepcopy(network), network]
    outputs = [[clone.learn(row, row.prod()) for row in rows[100:]] for clone in clones]
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("rule", ["kalman", "lms", "rls"])
def test_weights_that_are_switched_off_stay_at_zero(rule):
    network, rows = Network(3, 4, rule=rule, bypass=False, bias=False), np.random.default_rng(0).random((200, 3))
    network.free = np.arange(network.free.size) != 5
    for row in rows:
        network.learn(row, row.sum())
    assert network.free.sum() == 3 * 4 + 4 - 1
    assert np.array_equal(network.weights != 0, network.free)


def test_units_are_applied_around_the_layers():
    network, rows = random_network(2, 3, 1)
    network.units = Units(np.array([10.0, 20.0]), np.array([0.5, 4.0]), np.array([7.0]), np.array([3.0]))
    assert network(rows / [0.5, 4] + [10, 20]) == pytest.approx(7 + 3 * obvious(network, network.weights, rows)[:, 0])

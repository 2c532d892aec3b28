import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

from streams import plants, signals


@pytest.mark.parametrize("name", signals.SIGNALS)
def test_a_longer_series_continues_a_shorter_one_and_the_seed_changes_it(name):
    generate = signals.SIGNALS[name]
    assert len(generate(37)) == 37
    np.testing.assert_array_equal(generate(100)[:37], generate(37))
    assert not np.allclose(generate(37, seed=1), generate(37))


def test_mackey_glass_obeys_its_equation():
    x = signals.mackey_glass(1000)
    k = np.arange(20, 990)
    slope = (8 * (x[k + 1] - x[k - 1]) - (x[k + 2] - x[k - 2])) / 12
    np.testing.assert_allclose(slope, 0.2 * x[k - 17] / (1 + x[k - 17] ** 10) - 0.1 * x[k], atol=2e-4)
    assert x.std() > 0.2


def test_lorenz_agrees_with_an_adaptive_integrator():
    def slope(_, s):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    states = signals.lorenz(21, step=0.05)
    exact = solve_ivp(slope, (0, 1), states[0], t_eval=np.linspace(0, 1, 21), rtol=1e-10, atol=1e-10)
    np.testing.assert_allclose(states, exact.y.T, atol=1e-3)


def test_the_maps_obey_their_equations():
    x = signals.henon(200)
    np.testing.assert_allclose(x[2:], 1 - 1.4 * x[1:-1] ** 2 + 0.3 * x[:-2], atol=1e-12)
    x = signals.logistic(200)
    np.testing.assert_allclose(x[1:], 3.9 * x[:-1] * (1 - x[:-1]))


def test_the_plants_obey_their_equations():
    x = np.random.default_rng(0).normal(size=100)
    np.testing.assert_allclose(plants.wiener(x), np.tanh(lfilter(plants.RESPONSE, 1, x)))
    np.testing.assert_allclose(plants.hammerstein(x), lfilter(plants.RESPONSE, 1, np.tanh(2 * x)))
    np.testing.assert_allclose(plants.narendra([1, 2, 0, 0]), [0, 1, 8.5, 8.5 / 73.25])

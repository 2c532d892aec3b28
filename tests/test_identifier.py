"""Identification of planted systems."""

import copy

import numpy as np
import pytest
from scipy.signal import lfilter

from adaptive import LMS, RLS, Identifier, Network, Predictor
from streams import TappedDelayLine, plants

X = np.random.default_rng(0).standard_normal(6000)


def error_db(estimate, target):
    return 10 * np.log10(np.mean((estimate - target) ** 2) / np.var(target))


@pytest.mark.parametrize(("rule", "margin"), [("kalman", 10), ("rls", 6), ("lms", 3), ("nlms", 3)])
def test_hidden_units_beat_the_best_linear_filter_on_a_nonlinear_plant(rule, margin):
    x = np.random.default_rng(0).standard_normal(30_000)
    y = np.tanh(lfilter([1.6, -1.0, 0.6], 1, x))
    rows = TappedDelayLine(4).process(x)
    best_linear = error_db(rows @ np.linalg.lstsq(rows, y)[0], y)
    assert error_db(Identifier(4, rule=rule).process(x, y)[-3000:], y[-3000:]) < best_linear - margin


@pytest.mark.parametrize("hidden", [0, 4])
@pytest.mark.parametrize("rule", ["kalman", "rls", "nlms"])
def test_several_inputs_and_outputs(rule, hidden):
    x = X.reshape(-1, 2) * [1, 1000] + [0, 5]
    y = np.c_[lfilter([1, 0.5], 1, x[:, 0]), x[:, 0] - lfilter([0, 0.002], 1, x[:, 1]), 300 * x[:, 1]]
    model = Identifier(2, hidden, rule=rule)
    estimates = model.process(x, y)
    assert max(error_db(estimates[-500:, output], y[-500:, output]) for output in range(3)) < -25
    assert model.step(x[0], y[0]).shape == (3,)
    assert model.process(x[:5]).shape == (5, 3)


def test_chosen_lags_and_a_delay_reach_far_taps():
    y = np.r_[np.zeros(340), X[:-340]] - 0.5 * np.r_[np.zeros(5), X[:-5]]
    model = Identifier([0, 1, 335], hidden=0, delay=5, rule="rls")
    model.process(X, y)
    assert model.network.linear == pytest.approx([-0.5, 0, 1], abs=1e-4)


def test_a_free_run_feeds_back_its_own_estimates():
    y = lfilter([1, 0.5], [1, -1.2, 0.6], X) + 40
    model = Identifier(2, hidden=0, feedback=2, rule="rls")
    model.process(X[:4000], y[:4000])
    assert model.process(X[4000:]) == pytest.approx(y[4000:], abs=1e-3)


@pytest.mark.parametrize(("rule", "tolerance"), [("kalman", 1e-9), ("rls", 1e-9), ("lms", 1e-4)])
def test_frozen_use_computes_the_snapshot(rule, tolerance):
    x, y = 3 * X + 50, plants.wiener(X) - 8
    model = Identifier(3, hidden=(3, 2), feedback=2, rule=rule)
    model.process(x[:3000], y[:3000])
    rows = np.c_[TappedDelayLine(3).process(x), TappedDelayLine(2, delay=1).process(y)]
    assert model.process(x[3000:], y[3000:], learn=False) == pytest.approx(model.network(rows[3000:]), abs=tolerance)


def test_an_unstable_free_run_raises_and_keeps_the_weights():
    y = np.random.default_rng(1).standard_normal(X.size)
    x = np.r_[0, y[1:] - 1.5 * y[:-1]]  # so that y(k) = x(k) + 1.5 y(k-1)
    model = Identifier(1, hidden=0, feedback=1, rule="rls")
    model.process(x, y)
    with pytest.raises(ArithmeticError, match="free run diverged"):
        model.process(X)
    assert model.network.linear == pytest.approx([1, 1.5], abs=1e-4)


def test_reset_forgets_the_recording_and_keeps_the_weights():
    model = Identifier(4, rule="rls")
    model.process(X, plants.wiener(X))
    weights = model.network.weights
    model.reset()
    first = model.process(X[:50])
    model.reset()
    assert np.array_equal(model.process(X[:50]), first)
    assert np.array_equal(model.network.weights, weights)


def test_results_are_shaped_like_the_target():
    model = Identifier(rule="rls")
    assert model.process(X[:9], X[:9]).shape == (9,)
    assert model.process(X[:9, None], X[:9, None]).shape == (9, 1)
    assert model.process([], []).shape == (0,)
    assert {type(model.step(*pair)) for pair in [(1, 2), (1.0, 2.0), (np.float32(1), np.int16(2)), (1.0,)]} == {float}


def test_lists_integers_and_strided_arrays_give_the_same_result():
    counts = (1000 * X).astype(np.int16)
    forms = [counts.astype(float), counts, counts.tolist(), np.repeat(counts, 2).astype(np.float32)[::2]]
    results = [Identifier(rule="rls").process(form, counts[::-1]) for form in forms]
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Identifier(taps=0), "taps must be a whole number from 1 to 65,536; got 0"),
        (lambda: Identifier(taps=10**12), "got 1000000000000"),
        (lambda: Identifier(taps=2.5), "got 2.5"),
        (lambda: Identifier(taps=[1, 1]), r"different lags; got \[1, 1\]"),
        (lambda: Identifier(taps=[-1]), "got -1"),
        (lambda: Identifier(hidden=-3), "hidden must be .* got -3"),
        (lambda: Identifier(hidden=(4, 0)), "each layer in hidden .* got 0"),
        (lambda: Identifier(taps=60_000, hidden=10_000), "may have 4,194,304 weights"),
        (lambda: Identifier(taps=5000, rule="rls").process(X, X), "at most 4,200 weights"),
        (lambda: Identifier(rule="adam"), "one of 'kalman', 'lms', 'nlms', 'rls'; got 'adam'"),
        (lambda: Identifier(activation="swish"), "one of 'tanh'.* got 'swish'"),
        (lambda: Predictor(horizon=0), "horizon must be .* got 0"),
        (lambda: LMS(rate=-1), "rate must be .* got -1"),
        (lambda: RLS(forgetting=1.5), r"\(0, 1\]; got 1.5"),
        (lambda: Identifier().process(X[:5], X[:6]), r"same length; got shapes \(5,\) and \(6,\)"),
        (lambda: Identifier().process(X.reshape(2, -1)), r"\(samples, channels\).* got \(2, 3000\); transpose it"),
        (lambda: Identifier().process(X + 1j), "must hold real numbers"),
        (lambda: Identifier().process(["a"]), r"must hold real numbers; got \['a'\]"),
        (lambda: Identifier().process(1.0), r"must have shape .* got \(\)"),
        (lambda: Network(3)(X[:4]), r"shape \(3,\) or \(rows, 3\); got \(4,\)"),
    ],
)
def test_bad_arguments_get_an_error_that_shows_the_value_and_what_is_wanted(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_frozen_and_free_steps_match_blocks():
    y, model = plants.wiener(X), Identifier(3, 3, feedback=2, rule="rls")
    model.process(X[:500], y[:500])
    twin = copy.deepcopy(model)
    frozen = [model.step(*pair, learn=False) for pair in zip(X[:50], y, strict=False)]
    assert np.array_equal(frozen, twin.process(X[:50], y[:50], learn=False))
    assert np.array_equal([model.step(x) for x in X[:50]], twin.process(X[:50]))


def test_a_failed_reading_stands_for_all_its_channels():
    model = Identifier(2, rule="rls")
    model.step([1.0, 2.0], [3.0, 4.0, 5.0])
    assert np.isfinite(model.step(None, np.nan)).sum() == 3
    assert (model.samples, model.missing) == (2, 5)


def test_the_channel_count_is_fixed_by_the_first_data():
    model = Identifier(rule="rls")
    model.step(1.0, 2.0)
    with pytest.raises(ValueError, match=r"x must have shape \(samples,\) or \(samples, 1\); got \(3, 2\)"):
        model.process(np.ones((3, 2)), np.ones(3))
    with pytest.raises(ValueError, match=r"x must be one sample: 1 number.* got shape \(2,\)"):
        model.step([1.0, 2.0], 2.0)
    assert model.samples == 1

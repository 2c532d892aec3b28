"""Forecasts, the twin, seasons and intervals."""

import pickle

import numpy as np
import pytest

from adaptive import Predictor
from streams import TappedDelayLine, signals

NOISE = np.random.default_rng(0).standard_normal(8000)
SINE = np.sin(2 * np.pi * np.arange(3000) / 20)


@pytest.mark.parametrize("horizon", [1, 2, 5])
def test_a_result_is_the_forecast_for_horizon_samples_later(horizon):
    forecasts = Predictor(4, horizon).process(SINE)
    errors = [np.std(forecasts[2000:2900] - SINE[2000 + shift : 2900 + shift]) for shift in range(8)]
    assert np.argmin(errors) == horizon and errors[horizon] < 1e-2


def test_white_noise_cannot_be_forecast():
    assert np.var(Predictor(horizon=5).process(NOISE)[:-5] - NOISE[5:]) > 0.999 * NOISE[5:].var()


@pytest.mark.parametrize("rule", ["kalman", "lms", "rls"])
def test_until_it_has_learnt_the_forecast_is_the_last_value(rule):
    x = 50 + NOISE[:12]
    assert np.array_equal(Predictor(10, 3, rule=rule).process(x), x)


def test_the_twin_makes_the_forecasts():
    x, model = signals.mackey_glass(1500), Predictor(6, 4)
    assert model.process(x)[-1] == pytest.approx(model.twin(x[:-7:-1]), abs=1e-9)


def test_the_twin_holds_still_between_copies():
    x, model = signals.mackey_glass(400) * np.geomspace(1, 50, 400), Predictor(4, copy_every=100, rule="rls")
    rows = TappedDelayLine(4).process(x)
    model.process(x[:200])
    twin = model.twin
    assert np.array_equal(twin(rows), model.network(rows))
    assert model.process(x[200:299]) == pytest.approx(twin(rows[200:299]))
    assert np.array_equal(model.twin(rows), twin(rows))
    assert not np.allclose(model.network(rows), twin(rows))
    model.step(x[299])
    assert np.array_equal(model.twin(rows), model.network(rows))


@pytest.mark.parametrize("horizon", [1, 3, 40])
def test_forecast_continues_a_sine_and_changes_nothing(horizon):
    model = Predictor(4, horizon, hidden=0, rule="rls")
    latest = model.process(SINE[:2900] + 9)[-1]
    before = pickle.dumps(model)
    assert model.forecast(100) == pytest.approx(SINE[2900:] + 9, abs=1e-3)
    assert model.forecast(horizon)[-1] == latest
    assert model.forecast(0).shape == (0,)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("horizon", "rule"), [(2, "kalman"), (6, "kalman"), (12, "kalman"), (6, "rls")])
def test_a_long_forecast_of_a_smooth_series_follows_it_at_any_horizon(horizon, rule):
    x, model = 1e6 + 50 * signals.mackey_glass(4100, seed=3), Predictor(horizon=horizon, rule=rule)
    latest = model.process(x[:4000])[-1]
    before, future = pickle.dumps(model), model.forecast(100)
    assert np.std(future - x[4000:]) < 0.25 * x.std()
    assert future[horizon - 1] == latest and np.array_equal(model.forecast(20), future[:20])
    assert pickle.dumps(model) == before and np.array_equal(pickle.loads(before).forecast(100), future)


def test_a_long_forecast_of_several_smooth_series_with_a_known_input_follows_them():
    known = np.sin(np.arange(3104) / 9)
    x, model = np.c_[signals.mackey_glass(3100), 5 * known[:3100]], Predictor([*range(3, 16), 0, 1, 2], horizon=4)
    model.process(x[:3000], known[4:3004])
    assert (np.std(model.forecast(100, known[3004:3100]) - x[3000:], axis=0) < 0.5 * x.std(axis=0)).all()


@pytest.mark.parametrize("horizon", [1, 2, 6])
def test_a_forecast_follows_a_trend_out_of_the_range_seen(horizon):
    x, model = np.arange(3000.0) + 20 * SINE, Predictor(horizon=horizon)
    model.process(x[:600])
    assert model.forecast(2400) == pytest.approx(x[600:], rel=0.01)


@pytest.mark.parametrize("rule", ["kalman", "lms"])
def test_at_a_horizon_of_one_a_change_of_units_is_not_learnt_from_a_stale_estimate(rule):
    x = (SINE + 0.05 * NOISE[:3000]) * np.repeat([1, 40, 0.2], 1000)
    model, recomputing, expected = Predictor(5, 1, 4, rule), Predictor(5, 1, 4, rule), []
    for sample in x:
        expected.append(recomputing.step(sample))
        recomputing._loop.estimated = 0
    assert np.array_equal(model.process(x), expected)


def test_a_forecast_that_runs_away_raises():
    model = Predictor(1, hidden=0, rule="rls", scale=False, bias=False)
    model.process(1.1 ** np.arange(60))
    with pytest.raises(ArithmeticError, match="diverged"):
        model.forecast(5000)


def test_one_series_helps_to_forecast_another():
    x = np.c_[NOISE[2:], 10 * NOISE[:-2]]
    model = Predictor(3, horizon=2, hidden=0, rule="rls")
    assert model.process(x)[-100:-2, 1] == pytest.approx(x[-98:, 1], abs=1e-3)
    assert model.step(x[0]).shape == (2,)
    assert model.forecast(5).shape == (5, 2)


def test_known_inputs_belong_to_the_forecast_time():
    x, model = 3 * NOISE + 1, Predictor(2, horizon=4, hidden=0, rule="rls")
    assert model.process(x[:3000], known=NOISE[4:3004])[-50:] == pytest.approx(x[2954:3004], abs=1e-3)
    assert model.step(x[3000], known=NOISE[3004]) == pytest.approx(x[3004], abs=1e-3)
    assert model.forecast(10, known=NOISE[3005:3011]) == pytest.approx(x[3001:3011], abs=1e-3)
    with pytest.raises(ValueError, match=r"known must have shape \(1, 1\); got None"):
        model.step(1.0)


@pytest.mark.parametrize(("horizon", "lags"), [(1, [49, 99]), (50, [50]), (60, [40, 90])])
def test_a_season_adds_the_taps_one_and_two_seasons_before_the_forecast_time(horizon, lags):
    x, model = np.tile(NOISE[:50], 60), Predictor(2, horizon, season=50, hidden=0, rule="rls")
    assert model.lags == [0, 1, *lags]
    model.process(x[:2900])
    assert model.forecast(100) == pytest.approx(x[2900:], abs=1e-3)


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("shape", ["normal", "heavy tails", "changing level"])
def test_intervals_cover_as_often_as_they_claim(shape, coverage):
    x = {
        "normal": NOISE,
        "heavy tails": np.random.default_rng(0).standard_t(3, 8000),
        "changing level": NOISE * np.exp(np.sin(np.arange(8000) / 200)),
    }[shape]
    model = Predictor(2, horizon=3, hidden=0, rule="rls")
    forecasts, low, high = model.process_with_interval(x, coverage)
    assert np.mean((low[1000:-3] < x[1003:]) & (x[1003:] < high[1000:-3])) == pytest.approx(coverage, abs=0.012)
    assert model.interval(coverage) == (low[-1], high[-1])
    assert np.array_equal(forecasts, Predictor(2, horizon=3, hidden=0, rule="rls").process(x))

"""The path from the newest sample: never much worse than the simple answer, bounded, and with honest intervals."""

import copy
import pickle

import numpy as np
import pytest
import series
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from adaptive import Bank, Predictor, choose
from streams import signals

NOISE = np.random.default_rng(0).standard_normal(6000)
TIME = np.arange(6000)
START = 1000  # samples that are not scored

each_kind = pytest.mark.parametrize("kind", series.KINDS, ids=lambda kind: kind.__name__)


def generated(kind, season=24, count=5000, seed=0):
    return kind(np.random.default_rng(seed), count, season)


def decibels(errors):
    return 10 * np.log10(np.mean(np.square(errors)) + 1e-300)


def overshoot(forecasts, seen):
    """How far the forecasts leave the range seen, in widths of that range."""
    return max(forecasts.max() - seen.max(), seen.min() - forecasts.min()) / np.ptp(seen)


def trained(x, **settings):
    model = Predictor(**settings)
    model.process(x)
    return model


def paths(model, x, count, every=1):
    """From each origin: the forecasts, the low and the high ends, and the truth. Each is (origins, count)."""
    results = []
    for origin in range(START, len(x) - count, every):
        model.process(x[model.samples : origin])
        results.append([*model.forecast_with_interval(count, 0.9), x[origin : origin + count]])
    return np.swapaxes(results, 0, 1)


# The guarantee.


@each_kind
@pytest.mark.parametrize(("horizon", "season"), [(1, None), (1, 48), (6, None), (24, 24), (48, 48)])
def test_it_is_never_much_worse_than_the_simple_answers_and_keeps_to_the_range(kind, horizon, season):
    x = generated(kind, season or 24, seed=horizon)
    forecasts, truth = Predictor(horizon=horizon, season=season).process(x), x[START + horizon :]
    simple = [x, Predictor(horizon=horizon, season=season, hidden=0, rule="rls").process(x)]
    simple += [np.roll(x, -horizon % season)] if season else []
    ours, *others = (decibels(own[START:-horizon] - truth) for own in (forecasts, *simple))
    assert ours < min(others) + 0.5
    least, most = np.minimum.accumulate(x), np.maximum.accumulate(x)
    assert np.all((np.maximum(least - forecasts, forecasts - most) <= (most - least) / 2)[START:])


@each_kind
def test_each_step_beats_the_last_value_and_season_and_its_interval_covers_as_it_claims(kind):
    x = generated(kind, count=6000)
    forecasts, low, high, truth = paths(Predictor(horizon=12, season=24), x, 12)
    times = np.arange(START, len(x) - 12)[:, None]
    simple = np.minimum(*(np.mean((x[own] - truth) ** 2, axis=0) for own in (times - 1, times + np.arange(12) - 24)))
    assert np.all(np.mean((forecasts - truth) ** 2, axis=0) < 10**0.05 * simple)
    coverage, repeats = np.mean((low <= truth) & (truth <= high), axis=0), np.any(np.diff(x) == 0)
    assert coverage.min() > 0.87 and (coverage.max() < 0.93 or repeats)


@each_kind
@pytest.mark.parametrize("horizon", [1, 12])
def test_frozen_it_is_not_much_worse_than_the_last_value(kind, horizon):
    x = generated(kind, count=6000)
    errors = trained(x[:3000], horizon=horizon).process(x[3000:], learn=False)[:-horizon] - x[3000 + horizon :]
    assert decibels(errors) < decibels(x[3000:-horizon] - x[3000 + horizon :]) + 0.5


@pytest.mark.parametrize("kind", [series.walk, series.daily, series.growth, series.heavy_tails, series.steps])
def test_past_the_horizon_too(kind):
    x = generated(kind, count=7000)
    forecasts, low, high, truth = paths(Predictor(), x, 12, every=29)
    assert decibels(forecasts - truth) < decibels(x[START - 1 : -13 : 29, None] - truth) + 0.5
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(0.9, abs=0.03)


@each_kind
@pytest.mark.parametrize("seen", [40, 120, 1500])
def test_no_long_path_is_wild(kind, seen):
    x = generated(kind, count=seen)
    path = trained(x).forecast(min(seen, 300) // 3)
    assert np.isfinite(path).all() and (np.ptp(x) == 0 or overshoot(path, x) < 0.5)


@pytest.mark.parametrize("horizon", [1, 7, 24])
def test_neither_a_forecast_nor_its_interval_passes_a_floor_and_each_hour_is_covered(horizon):
    x, model = generated(series.clouds, count=24 * 250), Predictor(horizon=horizon, season=24)
    forecasts, low, high = model.process_with_interval(x)
    covered = (np.roll(low, horizon) <= x) & (x <= np.roll(high, horizon))
    assert forecasts[START:].min() == low[START:].min() == 0 and covered.reshape(-1, 24)[50:].mean(axis=0).min() > 0.8
    assert np.min(model.forecast_with_interval(100)) == np.min(model.process_with_interval(x, learn=False)) == 0


def test_a_ceiling_is_kept_to_as_well():
    x, model = generated(series.saturating), Predictor(horizon=6)
    assert (
        np.max(np.array(model.process_with_interval(x))[:, START:]) == np.max(model.forecast_with_interval(99)) == 100
    )


def test_a_counter_at_rest_has_no_ceiling():
    x = TIME[:3010] // 20
    assert trained(x, horizon=60).forecast(60)[-1] == pytest.approx(x[-1] + 3, abs=0.6)


@pytest.mark.parametrize(("pole", "gap"), [(0, 50), (0.95, 3), (0.95, 100), (1, 100)])
def test_an_interval_widens_across_a_gap_as_the_error_does(pole, gap):
    model = trained(lfilter([1], [1, -pole], NOISE), horizon=2)
    before = np.diff(model.forecast_with_interval(2)[1:], axis=0)[0]
    model.process(np.full(gap, np.nan))
    deviations = np.sqrt(np.cumsum(float(pole) ** (2 * np.arange(gap + 2))))
    after = np.diff(model.forecast_with_interval(2)[1:], axis=0)[0]
    assert np.abs(np.log(after / before * deviations[:2] / deviations[-2:])).max() < np.log(2)


# The path.


@pytest.mark.parametrize("rule", ["kalman", "rls", "nlms"])
@pytest.mark.parametrize("learn", [True, False])
def test_the_path_starts_from_the_newest_sample_and_meets_the_step_at_the_horizon(rule, learn):
    x = NOISE[:2000].cumsum()
    x, model = np.r_[x, x[-1] + 2.0 * np.arange(1, 13)], trained(x[:1500], horizon=24, rule=rule)
    latest, before = model.process(x[1500:], learn=learn)[-1], pickle.dumps(model)
    path, low, high = model.forecast_with_interval(48)
    assert abs(path[0] - x[-1]) < 4 and path[23] == latest and (low[23], high[23]) == model.interval()
    assert (high - low)[40] > 2 * (high - low)[0] > 0
    assert_array_equal(model.forecast(30), path[:30])
    assert pickle.dumps(model) == before
    assert_array_equal(pickle.loads(before).forecast_with_interval(48), [path, low, high])


def test_the_band_of_a_random_walk_fans_out_as_the_root_of_the_steps():
    _, low, high, _ = paths(Predictor(horizon=16), NOISE.cumsum(), 32, every=97)
    assert_allclose(np.median(high - low, axis=0), 2 * 1.645 * np.sqrt(np.arange(1, 33)), rtol=0.25)


@pytest.mark.parametrize("horizon", [1, 10])
def test_a_line_goes_on_straight(horizon):
    assert_allclose(trained(TIME[:50], horizon=horizon).forecast(500), TIME[50:550], rtol=0.01)


def test_a_textbook_rule_is_simply_fed_back():
    model = trained(lfilter([1], [1, -1.2, 0.5], NOISE), taps=2, hidden=0, rule="rls")
    other, expected = copy.deepcopy(model), [model.forecast(1)[0]]
    for _ in range(19):
        expected.append(other.step(expected[-1], learn=False))
    assert_allclose(model.forecast(20), expected, atol=1e-9)


def test_chaos_is_followed_after_one_pass():
    x = signals.mackey_glass(1200)
    assert decibels(trained(x[:1000]).forecast(200) - x[1000:]) < decibels(x - x.mean()) - 10


@pytest.mark.parametrize("count", [1, 2, 3, 20])
@pytest.mark.parametrize("rule", ["kalman", "lms"])
def test_a_path_can_be_had_from_the_first_sample_on_and_after_a_reset(count, rule):
    model = trained(np.full(count, 5.0), horizon=3, season=4, rule=rule)
    assert_allclose(model.forecast_with_interval(9)[0], 5)
    model.reset()
    assert_allclose(model.forecast(9), 5)


def test_a_bank_gives_the_paths_of_its_members():
    x, bank = np.c_[generated(series.clouds), generated(series.walk)][:1200], Bank(Predictor(4, 5, 2, season=24), 2)
    issued = np.array(bank.process_with_interval(x))
    for member in range(2):
        model = Predictor(4, 5, 2, season=24)
        assert_array_equal(issued[..., member], model.process_with_interval(x[:, member]))
        assert_array_equal(np.array(bank.forecast_with_interval(9))[..., member], model.forecast_with_interval(9))
        assert_array_equal(bank.issued[:, member], issued[0, -5:, member])


def test_the_combination_can_be_had_with_any_rule_or_left_out():
    x = generated(series.trend, count=3000)
    alone, combined = (Predictor(horizon=12, rule="nlms", combine=combine).process(x) for combine in (None, True))
    assert decibels(combined[START:-12] - x[START + 12 :]) < decibels(alone[START:-12] - x[START + 12 :]) - 1
    model = Predictor(4, 3, combine=False)
    assert model.process(x)[-1] == pytest.approx(model.twin(x[:-5:-1]))
    assert pickle.loads(pickle.dumps(model)).settings["combine"] is False


def test_a_horizon_too_far_to_combine_is_refused():
    with pytest.raises(ValueError, match="16,384; got 20,000"):
        Predictor(horizon=20_000)
    assert Predictor(horizon=20_000, combine=False).step(1.0) == 1


# Disturbances.


@pytest.mark.parametrize("size", [2, 50, 5000])
def test_a_step_of_any_size_is_followed_at_its_second_sample(size):
    x = 20 + 0.1 * NOISE[:3000] + size * (TIME[:3000] >= 2000)
    assert np.abs(Predictor().process(x)[2001:] - 20 - size).max() < 0.5


@pytest.mark.parametrize("length", [1, 3, 30])
@pytest.mark.parametrize(("horizon", "season"), [(1, None), (12, 63), (63, 63)])
def test_an_error_code_leaves_no_phantom(length, horizon, season):
    x = 20 + np.sin(TIME / 10) + 0.1 * NOISE
    model = trained(np.r_[x[:3000], [65535] * length], horizon=horizon, season=season)
    assert np.abs(model.process(x[3000 + length : 3400]) - 20).max() < 2.5
    assert np.abs(model.forecast(200) - 20).max() < 2.5
    assert decibels(model.process(x[3400:])[:-horizon] - x[3400 + horizon :]) < -15


@pytest.mark.parametrize("first", [1e30, -9999, np.nan])
def test_a_wild_first_sample_does_not_stop_it_learning(first):
    x = generated(series.daily)
    errors = Predictor(horizon=6).process(np.r_[first, x[1:]])[START:-6] - x[START + 6 :]
    assert decibels(errors) < decibels(x[START:-6] - x[START + 6 :]) - 10


def test_a_spike_that_comes_each_season_is_forecast():
    x = 0.1 * NOISE + 100 * (TIME % 200 == 50)
    assert np.abs(Predictor(horizon=5, season=200).process(x)[START:-5] - x[START + 5 :]).max() < 1


@pytest.mark.parametrize("horizon", [1, 6])
def test_a_gap_at_the_same_hours_each_day_is_forecast_across(horizon):
    x = np.where(TIME % 24 < 8, np.nan, generated(series.daily, count=6000))
    ours, linear = (
        Predictor(horizon=horizon, season=24, **own).process(x) for own in ({}, {"hidden": 0, "rule": "rls"})
    )
    errors = np.array([ours, linear])[:, START:-horizon] - x[START + horizon :]
    assert np.divide(*np.nanmean(errors**2, axis=1)) < 10**0.05


@pytest.mark.parametrize("missing", [TIME % 2 == 1, np.roll(NOISE, 999) > 0.5], ids=["every second", "at random"])
def test_intervals_hold_among_frequent_gaps(missing):
    x = np.where(missing, np.nan, NOISE.cumsum())
    _, low, high, truth = paths(Predictor(), x, 8, every=13)
    assert np.mean(((low <= truth) & (truth <= high))[~np.isnan(truth)]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("seen", "season"), [(5, None), (40, 24), (48, 24), (60, 24)])
def test_a_short_record_gives_no_wild_path(seen, season):
    for seed in range(4):
        x = generated(series.daily, count=seen, seed=seed)
        assert overshoot(trained(x, season=season).forecast(48), x) < 0.5


def test_a_season_too_long_to_have_been_seen_does_not_spoil_the_path():
    x = generated(series.daily, count=3048)
    path, low, high = trained(x[:3000], horizon=6, season=(24, 8760)).forecast_with_interval(48)
    assert decibels(path - x[3000:]) < decibels(x - x.mean()) - 6 and np.isfinite(high - low).all()


def test_a_new_recording_is_forecast_before_it_has_filled_the_seasonal_taps():
    x = generated(series.daily, 168, 168 * 22)
    model = trained(x[: 168 * 20], horizon=24, season=168)
    model.reset()
    assert decibels(model.process(x[168 * 20 :], learn=False)[:-24] - x[168 * 20 + 24 :]) < decibels(x - x.mean()) - 7


def test_a_constant_has_an_interval_at_every_step():
    assert_array_equal(trained(np.full(99, 4.0), horizon=3).forecast_with_interval(5), np.full((3, 5), 4))


# After a fit.


@pytest.mark.parametrize("kind", [series.counter, series.growth, series.trend, series.walk, series.daily, series.steps])
@pytest.mark.parametrize("learn", [True, False])
def test_a_fitted_predictor_is_no_worse_on_later_data_than_one_pass(kind, learn):
    x = generated(kind, count=2000)
    fitted, streamed = Predictor(horizon=3).fit(x[:1000], effort=0.3), trained(x[:1000], horizon=3)
    assert abs(fitted.forecast(3)[0] - x[999]) < 6 * np.diff(x).std()
    ours, theirs = (decibels(model.process(x[1000:], learn=learn)[:-3] - x[1003:]) for model in (fitted, streamed))
    assert ours < theirs + 0.5


def test_choose_finds_taps_that_span_a_slow_cycle():
    x, shares = signals.mackey_glass(1200), []
    model = choose(Predictor(), x[:1000] + 0.02 * NOISE[:1000], progress=shares.append)
    assert max(model.lags) > 17 and len(model.history["candidates"]) > 5  # the equation's delay
    assert decibels(model.forecast(100) - x[1000:1100]) < decibels(x - x.mean()) - 10
    assert shares == sorted(shares) and shares[-1] == 1


def test_choose_keeps_the_sizes_that_it_is_given():
    x = generated(series.daily, count=300)
    assert choose(Predictor(taps=3), x, effort=0.1).lags == [0, 1, 2]
    assert choose(Predictor(hidden=2), x, effort=0.1).settings["hidden"] == [2]

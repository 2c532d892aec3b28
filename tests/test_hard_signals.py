"""The default rule on signals that break adaptive filters, against an undisturbed run with noise 35 dB down."""

import functools

import numpy as np
import pytest
from scipy.signal import lfilter, sawtooth, square

from adaptive import RLS, Identifier, Predictor
from streams.plants import RESPONSE, hammerstein, wiener

TAPS = 6
NOISE = 10 ** (-35 / 20)
GAP = 80_000
OTHER_RESPONSE = (-0.2, 0.4, 0.8, -0.4, 0.1)


def fir(x, response=RESPONSE):
    return lfilter(response, 1, x)


def white(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


def decibels(error):
    return 10 * np.log10(np.mean(np.square(error)))


def noisy(clean, level=1.0):
    return clean + level * NOISE * white(len(clean), 99)


def errors(x, y, clean=None):
    """Of a new model that is given `y`, against what the target should have been."""
    return Identifier(TAPS, hidden=6).process(x, y) - (y if clean is None else clean)


@functools.cache
def undisturbed(plant):
    x = white(16_000)
    return errors(x, noisy(plant(x)))


def usual(plant):
    return decibels(undisturbed(plant)[-4000:])


plants = pytest.mark.parametrize("plant", [fir, wiener])
gaps = pytest.mark.parametrize(
    "gap", [np.zeros(GAP), 1e-4 * white(GAP, 1), np.sin(0.3 * np.arange(GAP))], ids=["zeros", "hiss", "tone"]
)


@plants
@gaps
def test_a_long_gap_erases_nothing(plant, gap):
    x = np.concatenate([white(6000), gap, white(3000, 2)])
    after = errors(x, noisy(plant(x)))[-3000:]
    assert decibels(after[:200]) < usual(plant) + 6
    assert decibels(after[1000:]) < usual(plant) + 3


@plants
@gaps
def test_a_long_gap_at_the_start_does_not_slow_learning(plant, gap):
    x = np.concatenate([gap, white(5000)])
    after = errors(x, noisy(plant(x)))[GAP:]
    assert decibels(after[50:500]) < decibels(undisturbed(plant)[50:500]) + 6
    assert decibels(after[3000:]) < usual(plant) + 3


def test_a_model_saved_during_a_pause_is_still_the_plant():
    x, test = np.concatenate([white(6000), 0.003 * white(20_000, 1)]), white(2000, 2)
    model = Identifier(TAPS, hidden=6)
    model.process(x, noisy(wiener(x)))
    assert decibels((model.process(test) - noisy(wiener(test)))[TAPS:]) < usual(wiener) + 3


@plants
@pytest.mark.parametrize("bad", [1e7, np.nan, np.inf, 8.0])
@pytest.mark.parametrize("channel", [0, 1], ids=["input", "target"])
def test_one_bad_sample_is_forgotten_a_hundred_later(plant, bad, channel):
    x = white(4000)
    y = noisy(plant(x))
    given = np.array([x, y])
    given[channel, 3000] = bad
    error = errors(*given, y)
    assert decibels(error[3100:3400]) < usual(plant) + 3
    assert np.abs(error).max() < 2 * np.ptp(y)


@plants
@pytest.mark.parametrize("channels", [[0], [1], [0, 1]], ids=["input", "target", "both"])
@pytest.mark.parametrize(
    ("start", "stop", "value"), [(0, 1, 1e4), (3, 4, 1e4), (40, 41, 1e4), (5000, 5100, -9999.0)], ids=str
)
def test_it_recovers_from_an_early_glitch_or_a_burst(plant, channels, start, stop, value):
    x = white(stop + 11_000)
    given = np.array([x, noisy(plant(x))])
    given[channels, start:stop] = value
    assert decibels(errors(*given)[-1000:]) < usual(plant) + 3


@plants
@pytest.mark.parametrize("level", [0.01, 100.0])
def test_it_recovers_from_a_lasting_change_of_level(plant, level):
    x = white(31_000)
    gain = np.where(np.arange(x.size) < 20_000, 1.0, level)
    assert decibels(errors(gain * x, gain * noisy(plant(x)))[-1000:] / level) < usual(plant) + 3


@plants
def test_a_stuck_channel_that_starts_to_move_is_learnt(plant):
    x = white(2 * 16_000).reshape(-1, 2)
    moving = errors(x, noisy(plant(x.sum(axis=1) / 1.4)))
    x[:5000, 1] = 0.7
    assert decibels(errors(x, noisy(plant(x.sum(axis=1) / 1.4)))[-1000:]) < decibels(moving[-1000:]) + 3


@pytest.mark.parametrize("wave", [np.sin, square, sawtooth, np.positive], ids=["sine", "square", "sawtooth", "ramp"])
def test_a_noise_free_wave_stays_learnt_and_spoils_nothing(wave):
    x = wave(2 * np.pi / 5 * np.arange(100_000) + 0.1)
    ahead = Predictor(TAPS, hidden=2)
    assert decibels((ahead.process(x)[:-1] - x[1:])[5000:]) < decibels(np.diff(x)) - 40
    innovation = white(12_000)
    error = ahead.process(lfilter([1], [1, -1.5, 0.8], innovation))[:-1] - lfilter([1], [1, -1.5, 0.8], innovation)[1:]
    assert decibels(error[-2000:]) < decibels(innovation[-2000:]) + 0.5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("horizon", [1, 5])
def test_no_forecast_is_wild_at_the_start_or_after_a_spike(seed, horizon):
    x = 50 + lfilter([1], [1, -1.8, 0.9], white(600, seed))
    given = np.where(np.arange(x.size) == 400, 1e7, x)
    forecasts = Predictor(TAPS, horizon, hidden=6, seed=seed).process(given)
    least, most = np.minimum.accumulate(x), np.maximum.accumulate(x)
    assert np.array_equal(forecasts[:TAPS], x[:TAPS])
    assert np.all((2 * least - most - 1e-9 <= forecasts) & (forecasts <= 2 * most - least + 1e-9))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("regular", [True, False])
@pytest.mark.parametrize("noise", [1.0, 0.02])
def test_rare_impulses_are_the_signal(seed, regular, noise):
    generator, x = np.random.default_rng(seed), np.zeros(60_000)
    places = np.arange(700, x.size, 2000) if regular else generator.choice(x.size, 30, replace=False)
    x[places] = generator.standard_normal(30)
    y = noisy(fir(x), noise)
    textbook = Identifier(TAPS, hidden=0, rule=RLS(1.0), scale=False, bias=False).process(x, y) - y
    assert decibels(errors(x, y)[30_000:]) < decibels(textbook[30_000:]) + 3


@pytest.mark.parametrize("plant", [fir, wiener, hammerstein])
@pytest.mark.parametrize("taps", [TAPS, 16])
def test_an_abrupt_change_is_followed_and_the_old_plant_forgotten(plant, taps):
    x = white(15_000)
    new = noisy(plant(x, OTHER_RESPONSE))
    settled = decibels((Identifier(taps).process(x, new) - new)[-2000:])
    y = np.where(np.arange(x.size) < 8000, noisy(plant(x)), new)
    model = Identifier(taps)
    error = model.process(x[:13_000], y[:13_000]) - y[:13_000]
    assert decibels(error[8500:8700]) < settled + 8
    assert decibels(model.process(x[13_000:]) - y[13_000:]) < settled + 3


def test_a_change_that_no_linear_filter_sees_is_followed():
    x = white(12_000)
    y = noisy(x + np.where(np.arange(x.size) < 6000, 0.5, -0.5) * np.cos(1.5 * x))
    error = errors(x, y)
    assert decibels(error[-1000:]) < decibels(error[5000:6000]) + 3


@pytest.mark.parametrize("shape", [np.positive, np.tanh])
def test_a_slowly_turning_plant_is_tracked(shape):
    x = white(20_000)
    angle = np.pi / 2 * np.arange(x.size) / x.size
    y = noisy(shape(np.cos(angle) * fir(x) + np.sin(angle) * fir(x, OTHER_RESPONSE)))
    assert decibels(errors(x, y)[10_000:]) < -28


def voice(count, seed):
    """Syllables of a buzz through two resonances, with pauses between."""
    time = np.arange(count)
    pitch = np.cumsum(1 / (110 + 25 * np.sin(time / 900 + seed)))
    sound = lfilter([1], np.convolve([1, -1.9, 0.95], [1, -1.5, 0.9]), np.diff(np.floor(pitch), prepend=0))
    sound = (sound - sound.mean()) * np.maximum(0, np.sin(time / 500 + seed))
    return sound / sound.std()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("wanted", [100, 2000, "voice"])
@pytest.mark.parametrize("pole", [0.7, 0.95])
def test_cancelling_noise_leaves_the_wanted_signal(seed, wanted, pole):
    reference = lfilter([np.sqrt(1 - pole**2)], [1, -pole], white(20_000, seed))
    signal = voice(20_000, seed) if wanted == "voice" else np.sin(2 * np.pi / wanted * np.arange(20_000))
    target = fir(reference) + signal
    cleaned = target - Identifier(seed=seed).process(reference, target)
    assert decibels((cleaned - signal)[10_000:]) < decibels(signal) - 15


def test_cancelling_hum_leaves_the_voice():
    angles = 2 * np.pi * 50 / 16_000 * np.outer(np.arange(40_000), [1, 2, 3])
    reference, signal = np.hstack([np.sin(angles), np.cos(angles)]), voice(40_000, 0)
    target = signal + reference @ [0.8, 0.3, 0.5, -0.6, 0.4, 0.2]
    cleaned = target - Identifier(taps=1).process(reference, target)
    assert decibels((cleaned - signal)[20_000:]) < -20


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("horizon", [1, 5])
def test_what_cannot_be_forecast_costs_almost_nothing(seed, horizon):
    noise = white(5000, seed)
    for x, plain in ((noise, 0 * noise), (noise.cumsum(), noise.cumsum())):
        error, least = (
            (forecasts[:-horizon] - x[horizon:])[2500:]
            for forecasts in (Predictor(horizon=horizon, seed=seed).process(x), plain)
        )
        assert decibels(error) < decibels(least) + 0.2


@pytest.mark.parametrize("shape", [np.positive, np.tanh])
def test_a_long_filter_is_no_worse_than_rls(shape):
    x = lfilter([0.6], [1, -0.8], white(20_000))
    response = white(256, 1) * np.exp(-np.arange(256) / 60) / 5
    y = noisy(shape(fir(x, response)))
    ours, theirs = (
        decibels((model.process(x, y) - y)[-4000:]) for model in (Identifier(256), Identifier(256, 0, rule=RLS(1.0)))
    )
    assert ours < theirs + (0.3 if shape is np.positive else -2)


@pytest.mark.parametrize("outputs", [3, 12])
def test_several_outputs_are_all_learnt(outputs):
    x = white(8000)
    y = np.column_stack([noisy(wiener(x) * np.cos(k) + fir(x, OTHER_RESPONSE) * np.sin(k)) for k in range(outputs)])
    assert max(map(decibels, (Identifier().process(x, y) - y)[-1000:].T)) < -30

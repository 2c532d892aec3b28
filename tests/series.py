"""Generated series of the kinds that logs hold. Each takes a random generator, a length and a season."""

import numpy as np
from scipy.signal import lfilter


def cycle(count, season):
    angles = 2 * np.pi * np.arange(count) / season
    return np.sin(angles) + 0.4 * np.sin(2 * angles + 1)


def coloured(random, count, pole):
    return lfilter([np.sqrt(1 - pole**2)], [1, -pole], random.standard_normal(count))


def spells(random, count, every, length):
    """True for about `length` samples, about once in `every`."""
    inside = np.zeros(count, bool)
    for start in np.flatnonzero(random.random(count) < 1 / every):
        inside[start : start + random.integers((length + 1) // 2, length * 3 // 2 + 1)] = True
    return inside


def held(x, where):
    return x[np.maximum.accumulate(np.where(where, 0, np.arange(x.size)))]


def noise(random, count, season):
    return random.standard_normal(count)


def walk(random, count, season):
    return random.standard_normal(count).cumsum()


def daily(random, count, season):
    return 20 + 5 * cycle(count, season) + coloured(random, count, 0.95) + 0.3 * random.standard_normal(count)


def steps(random, count, season):
    return held(10 * random.standard_normal(count), random.random(count) > 1 / 200) + 0.1 * noise(random, count, season)


def flags(random, count, season):
    return (random.random(count) < 1 / 60).cumsum() % 2.0


def timetable(random, count, season):
    days, phases = np.divmod(np.arange(count), season)
    return ((abs(phases / season - 0.5) < 0.2) & (days % 7 < 5)) + 0.01 * noise(random, count, season)


def counter(random, count, season):
    return random.poisson(0.3 * (1.5 + cycle(count, season))).cumsum().astype(float)


def wrapping(random, count, season):
    return random.poisson(3, count).cumsum() % 1000.0


def growth(random, count, season):
    return np.exp(np.arange(count) / 900) * (1 + 0.1 * cycle(count, season) + 0.01 * noise(random, count, season))


def trend(random, count, season):
    return 0.05 * np.arange(count) + cycle(count, season) + 0.3 * noise(random, count, season)


def heavy_tails(random, count, season):
    return lfilter([1], [1, -0.8], random.standard_t(2.5, count))


def wild_walk(random, count, season):
    return random.standard_t(2, count).cumsum()


def spikes(random, count, season):
    return daily(random, count, season) + 50 * random.exponential(size=count) * (random.random(count) < 0.01)


def rounding(random, count, season):
    return np.round(20 + 0.1 * walk(random, count, season))


def stuck(random, count, season):
    return held(daily(random, count, season), spells(random, count, 600, 150))


def error_codes(random, count, season):
    return np.where(spells(random, count, 400, 8), -9999, daily(random, count, season))


def clouds(random, count, season):
    sun = np.maximum(0, -np.cos(2 * np.pi * np.arange(count) / season)) ** 1.5
    return np.round(2500 * sun * np.clip(0.7 + 0.3 * coloured(random, count, 1 - 2 / season), 0.05, 1))


def rain(random, count, season):
    return np.round(np.maximum(0, coloured(random, count, 0.9) - 1.2) * 10, 1)


def saturating(random, count, season):
    return np.minimum(100, 85 + 15 * cycle(count, season) + 8 * coloured(random, count, 0.9))


def volatile(random, count, season):
    return lfilter([1], [1, -0.5], np.exp(coloured(random, count, 0.99)) * noise(random, count, season))


KINDS = [noise, walk, daily, steps, flags, timetable, counter, wrapping, growth, trend, heavy_tails, wild_walk]
KINDS += [spikes, rounding, stuck, error_codes, clouds, rain, saturating, volatile]

"""Forecasts of the whole path, on default settings, against the recorded scores of peers.

A score is the path's squared error over that of holding the last value, in dB. `--chaos` forecasts 200 samples of each
chaotic series from its first 1,000. Without a data folder, both run on generated signals.
"""

import argparse
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import tasks
from scoreboard import show

from adaptive import Predictor, choose
from streams import signals

MOST = 3.0  # dB of lead that one task may count for
LEARNT, FORECAST, NOISE = 1000, 200, 0.2  # of a chaotic series; the noise is in standard deviations


@dataclass(frozen=True)
class Task:
    name: str
    series: list
    horizon: int
    season: list
    origins: range  # the counts of samples at which a path is asked for
    peers: dict = field(default_factory=dict)

    def score(self, horizon):
        """That of a predictor with this horizon, which may be less than the path's length."""
        ratios = []
        for x in self.series:
            model, errors = Predictor(horizon=horizon, season=self.season), np.zeros(2)
            for origin in self.origins:
                model.process(x[model.samples : origin])
                truth = x[origin : origin + self.horizon]
                errors += [np.sum((path - truth) ** 2) for path in (model.forecast(self.horizon), x[origin - 1])]
            ratios.append(errors[0] / errors[1])
        return np.mean(10 * np.log10(ratios))


def recorded(data):
    """Chronos-Bolt-small is its median from the last 1,024 samples, and ETS is statsforecast's AutoETS."""

    def read(file, names):
        columns = tasks.columns(data / file, *names.split())
        return [x[np.maximum.accumulate(np.isfinite(x) * np.arange(len(x)))] for x in columns]

    loads, hours, rows = "HUFL HULL MUFL MULL LUFL LULL OT", range(3600, 14376, 53), range(2000, 10270, 29)
    (taxi,), week = read("anomalies/nyc_taxi.csv.gz", "value"), [48, 336]
    rates, passengers = read("series/exchange.csv", "c0 c1 c2 c3 c5 c6 c7"), read("series/airline.csv", "passengers")
    load, park = read("electric-load.csv", "load"), read("series/yosemite.csv", "y")
    gas = read("series/co2-monthly.csv", "co2")
    return [
        Task("etth1", read("series/ETTh1.csv", loads), 24, [24], hours, {"season": -2.51, "chronos": -4.3}),
        Task("etth2", read("series/ETTh2.csv", loads), 24, [24], hours, {"season": 0.61, "chronos": -1.54}),
        Task("exchange", rates, 24, [], range(1900, 7560, 29), {"chronos": 0.21}),
        Task("load", load, 48, week, range(4000, 26000, 53), {"season": -5.61, "chronos": -9.05}),
        Task("yosemite", park, 288, [288], range(4000, 18400, 61), {"season": -11.11, "chronos": -11.84}),
        Task("taxi", [taxi], 48, week, rows, {"season": -10.27, "chronos": -12.29}),
        Task("taxi-total", [taxi.cumsum()], 48, week, rows, {"season": 21.4, "chronos": -9.13}),
        Task("airline", passengers, 12, [12], range(72, 133), {"season": -5.7, "chronos": -9.51, "ets": -7.07}),
        Task("co2", gas, 24, [12], range(200, 500, 5), {"season": -3.05, "chronos": -13.16, "ets": -13.01}),
    ]


def generated():
    noise, origins = np.random.default_rng(0).standard_normal(4000), range(1000, 3950, 29)
    cycle = 10 * np.sin(2 * np.pi * np.arange(4000) / 24) + noise.cumsum()
    return [Task("walk", [noise.cumsum()], 24, [], origins), Task("cycle", [cycle], 24, [24], origins)]


def compare(chosen):
    leads, names = [], ("season", "ets", "chronos")
    show("task", *names, "ours", "at horizon 1")
    for task in chosen:
        scores = [*(task.peers.get(name) for name in names), task.score(task.horizon), task.score(1)]
        show(task.name, *("" if score is None else f"{score:.2f}" for score in scores))
        leads.append((task.peers.get("chronos", 0) - scores[-2], min([0, *task.peers.values()]) - scores[-2]))
    mean, least = np.minimum(leads, MOST).mean(axis=0)[0], np.min(leads, axis=0)[1]
    print(f"mean lead {mean:.2f} dB; least lead over the best peer or the last value {least:.2f} dB")


def streamed(x, **settings):
    model = Predictor(**settings)
    model.process(x)
    return model


def chaos(series):
    show("model", "noise", "median sMAPE", "seconds a series")
    for name, learn in ("one pass", streamed), ("choose", lambda x: choose(Predictor(), x, progress=False)):
        for noise in 0, NOISE:
            errors, start = [], time.perf_counter()
            for seed, x in enumerate(series):
                past, truth = x[:LEARNT], x[LEARNT : LEARNT + FORECAST]
                path = learn(past + noise * past.std() * np.random.default_rng(seed).normal(size=LEARNT)).forecast(
                    FORECAST
                )
                errors.append(200 * np.mean(np.abs(path - truth) / (np.abs(path) + np.abs(truth))))
            show(name, str(noise), np.median(errors), f"{(time.perf_counter() - start) / len(series):.2f}")


def costs():
    """Against the network alone, in the same run."""
    x = generated()[1].series[0]
    show("horizon", "µs a sample", "over the network alone", "kB", "µs for `forecast(horizon)`", "ms for 24 steps more")
    for horizon in 1, 24, 288, 2016:
        model, alone = (streamed(np.tile(x, 2), horizon=horizon, combine=combine) for combine in (True, False))
        jobs = [partial(own.process, x) for own in (model, alone)]
        jobs += [partial(model.forecast, count) for count in (horizon, horizon + 24)]
        sample, plain, within, past = np.min([[timeit(job, number=1) for job in jobs] for _ in range(9)], axis=0)
        size = f"{model._loop.memory.size / 1e3:,.0f}"
        show(str(horizon), 1e6 * sample / len(x), f"{sample / plain:.2f}", size, f"{1e6 * within:.0f}", 1e3 * past)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of recordings")
    parser.add_argument("--chaos", action="store_true", help="the chaotic series, in place of the nine tasks")
    parser.add_argument("--costs", action="store_true", help="the time and memory at each horizon")
    options = parser.parse_args()
    if options.costs:
        costs()
    elif options.chaos and options.data:
        chaos(np.genfromtxt(options.data / "series/chaos.csv", delimiter=",", skip_header=1).T)
    elif options.chaos:
        chaos([signals.mackey_glass(1200), *signals.lorenz(1200).T])
    else:
        compare(recorded(options.data) if options.data else generated())


if __name__ == "__main__":
    main()

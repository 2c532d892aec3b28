"""The online tasks, and how each is scored: error power over the target's variance, in dB, on the second half.

With a horizon, the forecasts count as they were issued. With feedback, each estimate is made before its
target is learnt. With neither, the model learns on the first half and is frozen for the second.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from adaptive import Identifier, Predictor
from streams import plants, signals


@dataclass(frozen=True)
class Task:
    name: str
    x: np.ndarray
    y: np.ndarray
    taps: int
    horizon: int = 0
    feedback: int = 0
    recorded: dict | None = None  # the peers' scores, KRLS-T's among them, which pip cannot install

    @property
    def half(self):
        return len(self.y) // 2

    @property
    def frozen(self):
        return not self.horizon and not self.feedback

    def decibels(self, estimates):
        """The score of these estimates of the second half."""
        target = self.y[self.half :]
        return 10 * np.log10(np.mean((estimates - target) ** 2) / target.var())

    def score(self, **settings):
        """That of a new model, given the raw values."""
        if self.horizon:
            forecasts = Predictor(self.taps, self.horizon, **settings).process(self.x)
            return self.decibels(forecasts[self.half - self.horizon : -self.horizon])
        model = Identifier(self.taps, feedback=self.feedback, **settings)
        model.process(self.x[: self.half], self.y[: self.half])
        return self.decibels(model.process(self.x[self.half :], self.y[self.half :], learn=not self.frozen))

    def coverage(self, wanted=0.9):
        """The share of the second half that fell within its forecast's interval."""
        _, *ends = Predictor(self.taps, self.horizon).process_with_interval(self.x, wanted)
        low, high = (end[self.half - self.horizon : -self.horizon] for end in ends)
        return np.mean((low <= self.y[self.half :]) & (self.y[self.half :] <= high))


def columns(path, *names, start=0, stop=None):
    table = np.genfromtxt(path, delimiter=",", names=True, usecols=names)
    return [table[name][start:stop] for name in names]


def series(path, name, stop=None):
    return columns(path, name, stop=stop) * 2


def amplifier(data, clip):
    return [soundfile.read(data / f"amp/clip{clip}-{end}.wav", frames=100_000)[0] for end in ("in", "out")]


def peers(*scores):
    return dict(zip(("rls", "mlp", "esn", "krlst"), scores, strict=True))


def scoreboard(data):
    """The eleven tasks of the scoreboard, from the recordings in the folder `data`."""
    data = Path(data)
    laser, chaos = series(data / "laser.csv", "intensity"), series(data / "mackey-glass.csv", "mg30")
    load, breathing = series(data / "electric-load.csv", "load", 17_520), series(data / "breathing.csv", "lac_z")
    silverbox = columns(data / "silverbox.csv", "u", "y", start=40_650, stop=60_650)
    diode = columns(data / "wiener-hammerstein.csv", "u", "y", start=5200, stop=25_200)
    heat, tanks = (columns(data / f"{name}.csv", "u", "y") for name in ("heat-exchanger", "cascaded-tanks-train"))
    return [
        Task("laser", *laser, 12, horizon=1, recorded=peers(-7.0, -14.3, -17.0, -21.8)),
        Task("laser-8", *laser, 16, horizon=8, recorded=peers(-5.4, -8.0, -11.7, -12.0)),
        Task("mackey-glass", *chaos, 10, horizon=1, recorded=peers(-8.8, -21.3, -27.3, -27.9)),
        Task("mackey-glass-14", *chaos, 16, horizon=14, recorded=peers(-1.4, -1.2, -7.0, -5.0)),
        Task("load", *load, 50, horizon=4, recorded=peers(-13.3, -10.2, -14.2, -13.1)),
        Task("breathing", *breathing, 24, horizon=5, recorded=peers(-11.5, -7.8, -13.0, -13.0)),
        Task("silverbox", *silverbox, 8, feedback=8, recorded=peers(-43.5, -24.8, -35.0, -41.8)),
        Task("wiener-hammerstein", *diode, 48, recorded=peers(-14.9, -14.2, -20.6, -20.0)),
        Task("heat-exchanger", *heat, 16, recorded=peers(-5.7, -4.5, -9.9, -9.9)),
        Task("tanks", *tanks, 4, feedback=4, recorded=peers(-34.9, -21.6, -34.4, -34.8)),
        Task("amp", *amplifier(data, 1), 32, recorded=peers(-0.7, -0.6, -2.1, 7.8)),
    ]


def further(data):
    """Other recordings, to show that the defaults are not fitted to the scoreboard."""
    data = Path(data)
    speech = soundfile.read(data / "echo/speech.wav", frames=20_000)[0]
    return [
        Task("chest", *series(data / "breathing.csv", "ucc_z"), 16, horizon=3),
        Task("temperature", *series(data / "electric-load.csv", "temperature", 8000), 24, horizon=2),
        Task("speech", speech, speech, 16, horizon=1),
        Task("sunspots", *series(data / "sunspots.csv", "sunspots"), 9, horizon=1),
        Task("ecg", *series(data / "foetal-ecg.csv", "u1"), 16, horizon=1),
        Task("ecg-leads", *columns(data / "foetal-ecg.csv", "u1", "y1"), 8),
        Task("furnace", *columns(data / "gas-furnace.csv", "u", "y"), 6, feedback=3),
        Task("tanks-test", *columns(data / "cascaded-tanks-test.csv", "u", "y"), 4, feedback=4),
        Task("amp-3", *amplifier(data, 3), 32),
    ]


def generated(count=6000):
    """Tasks that need no recordings. Each has noise 40 dB down."""
    x, noise = np.random.default_rng(0).standard_normal((2, count))

    def measured(clean):
        return clean + 0.01 * clean.std() * noise

    chaos, lorenz = measured(signals.mackey_glass(count)), measured(signals.lorenz(count)[:, 0])
    return [
        Task("mackey-glass-17", chaos, chaos, 16, horizon=6),
        Task("lorenz", lorenz, lorenz, 8, horizon=4),
        Task("wiener", x, measured(plants.wiener(x)), 8),
        Task("hammerstein", x, measured(plants.hammerstein(x)), 8),
        Task("narendra", x / 2, measured(plants.narendra(x / 2)), 2, feedback=2),
    ]

"""Chaotic series to predict. Each starts on its attractor, from a point that `seed` chooses."""

from collections.abc import Callable
from math import ceil

import numpy as np


def mackey_glass(samples: int, *, delay: int = 17, step: int = 1, seed: int = 0) -> np.ndarray:
    """dx/dt = 0.2 x(t-delay) / (1 + x(t-delay)^10) - 0.1 x, every `step` time units (Mackey, Glass 1977)."""
    fine, settling = 20, 1000  # grid points a time unit; time units thrown away
    time = np.arange(delay * fine + 1) / fine
    growth = np.exp(0.1 * time)
    span = np.full(time.size, np.random.default_rng(seed).uniform(1.1, 1.3))
    spans = []
    # Given the last `delay` time units the equation is linear, so each next span is one integral.
    for _ in range(ceil((settling + samples * step) / delay)):
        drive = growth * 0.2 * span / (1 + span**10)
        integral = (np.cumsum(drive) - (drive + drive[0]) / 2) / fine
        span = (span[-1] + integral) / growth
        spans.append(span[fine::fine].copy())
    return np.concatenate(spans)[settling::step][:samples]


def lorenz(samples: int, *, step: float = 0.025, seed: int = 0) -> np.ndarray:
    """x, y and z of the Lorenz (1963) system every `step` time units, as (samples, 3).

    Its largest Lyapunov exponent is 0.906, so one Lyapunov time is 1 / (0.906 * step) samples.
    """
    substeps = ceil(step / 0.005)
    h = step / substeps

    def slope(x: float, y: float, z: float) -> tuple[float, float, float]:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    def runge_kutta(x: float, y: float, z: float) -> tuple[float, ...]:
        for _ in range(substeps):
            ax, ay, az = slope(x, y, z)
            bx, by, bz = slope(x + h / 2 * ax, y + h / 2 * ay, z + h / 2 * az)
            cx, cy, cz = slope(x + h / 2 * bx, y + h / 2 * by, z + h / 2 * bz)
            dx, dy, dz = slope(x + h * cx, y + h * cy, z + h * cz)
            x += h / 6 * (ax + 2 * bx + 2 * cx + dx)
            y += h / 6 * (ay + 2 * by + 2 * cy + dy)
            z += h / 6 * (az + 2 * bz + 2 * cz + dz)
        return x, y, z

    start = np.random.default_rng(seed).normal((5, 5, 20))
    return _orbit(runge_kutta, start, samples, settling=ceil(30 / step))


def henon(samples: int, *, seed: int = 0) -> np.ndarray:
    """x(k+1) = 1 - 1.4 x(k)^2 + 0.3 x(k-1) (Hénon 1976)."""
    start = np.random.default_rng(seed).uniform(-0.1, 0.1, 2)
    return _orbit(lambda x, older: (1 - 1.4 * x * x + 0.3 * older, x), start, samples)[:, 0].copy()


def logistic(samples: int, *, growth: float = 3.9, seed: int = 0) -> np.ndarray:
    """x(k+1) = growth x(k) (1 - x(k)) (May 1976)."""
    start = np.random.default_rng(seed).uniform(0.1, 0.9, 1)
    return _orbit(lambda x: (growth * x * (1 - x),), start, samples)[:, 0]


def _orbit(
    advance: Callable[..., tuple[float, ...]], start: np.ndarray, samples: int, settling: int = 200
) -> np.ndarray:
    states = np.empty((settling + samples, start.size))
    state = tuple(start.tolist())
    for k in range(len(states)):
        states[k] = state = advance(*state)
    return states[settling:]


SIGNALS: dict[str, Callable[..., np.ndarray]] = {
    "mackey-glass": mackey_glass,
    "lorenz": lorenz,
    "henon": henon,
    "logistic": logistic,
}

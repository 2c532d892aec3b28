"""Prediction d samples ahead: identification from a delayed input, and a twin that copies the weights.

x(k) ─┬─► z^-d ─► delay line ─► network ─► x^(k)
      │                            ▲ │   e = x(k) - x^(k)
      │                     adapt ─┘ │ copy weights
      │                              ▼
      └─────────► delay line ─►    twin  ─► x^(k+d)
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numba.core import types
from numpy.typing import ArrayLike

from streams import checks
from streams.checks import Floats, Taps

from .kernels.loop import FREE, FROZEN, LEARN, Loop
from .kernels.pointers import FLOATS
from .kernels.prediction import Prediction
from .model import Model, runaway, several
from .network import Hidden, Network
from .rules import Rule

MAX_HORIZON = 2**20
MAX_FORECAST = 10**8


class Predictor(Model):
    """Forecasts x(k+horizon) from x(k), ..., x(k-taps+1), for one series or several at once.

    `taps` may list single lags. `season`, a period in samples or several, adds the taps one and two seasons
    before the forecast time, and the season's phase. The twin takes the network's weights at every
    `copy_every` samples. The other arguments are those of `Network`.
    """

    _loop: Prediction | None

    def __init__(
        self,
        taps: Taps = 16,
        horizon: int = 1,
        hidden: Hidden = None,
        rule: Rule | str = "kalman",
        seed: int = 0,
        *,
        season: int | Iterable[int] | None = None,
        copy_every: int = 1,
        activation: str = "tanh",
        recurrent: bool = False,
        scale: bool = True,
        bias: bool = True,
        bypass: bool = True,
    ) -> None:
        self.horizon = checks.whole("horizon", horizon, 1, MAX_HORIZON)
        self.copy_every = checks.whole("copy_every", copy_every, 1, 2**31 - 1)
        periods = () if season is None else season if isinstance(season, Iterable) else (season,)
        self.seasons = [checks.whole("season", period, 2, MAX_HORIZON) for period in periods]
        plain = checks.lags(taps)
        seasonal = [-horizon % period + back for period in self.seasons for back in (0, period)]
        self.lags = list(dict.fromkeys(plain + seasonal))
        wiring = {"taps": checks.as_taps(plain), "horizon": self.horizon, "season": self.seasons or None}
        wiring["copy_every"] = self.copy_every
        switches = {"recurrent": recurrent, "scale": scale, "bias": bias, "bypass": bypass}
        super().__init__(wiring, hidden, activation=activation, rule=rule, seed=seed, **switches)

    def step(self, x: ArrayLike, known: ArrayLike | None = None, learn: bool = True) -> Any:
        """Learn x(k), copy the weights, and return the twin's forecast of x(k+horizon).

        `known` holds side inputs that are already known for time k+horizon.
        """
        if self._sample and learn and known is None:
            try:
                forecast = self._sample(0.0, x)
            except (TypeError, ValueError):
                pass  # not a plain number
            else:
                if forecast != forecast:
                    raise self._diverged(LEARN)
                return forecast
        x = checks.frame("x", x, self._channels and self._channels[1])
        known = None if known is None else checks.frame("known", known)
        forecasts = self._predict(x, known, learn)[0]
        if self._runner and self._channels == (0, 1):
            self._sample = self._runner.sample
        return forecasts.item() if forecasts.ndim == 1 else forecasts[0]

    def process(self, x: ArrayLike, known: ArrayLike | None = None, learn: bool = True) -> Floats:
        """`step` through a block, (samples,) or (samples, series): result[k] is the forecast of x[k+horizon]."""
        return self._predict(checks.frames("x", x, self._channels and self._channels[1]), known, learn)[0]

    def process_with_interval(
        self, x: ArrayLike, coverage: float = 0.9, known: ArrayLike | None = None, learn: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        """`process`, and the low and high ends of each forecast's `interval`."""
        x = checks.frames("x", x, self._channels and self._channels[1])
        forecasts, widths = self._predict(x, known, learn, checks.real("coverage", coverage, 0, 1, "()"))
        return forecasts, forecasts - widths, forecasts + widths

    def interval(self, coverage: float = 0.9) -> tuple[Any, Any]:
        """(low, high) around the latest forecast, meant to hold the true value this share of the time.

        It comes from the errors of the forecasts issued so far, and is unbounded until one has fallen due.
        """
        coverage = checks.real("coverage", coverage, 0, 1, "()")
        if self._loop is None:
            return -np.inf, np.inf
        forecast, widths = self._loop.issued[self._loop.due - 1], np.empty(self._loop.outputs)
        self._loop.bind(Prediction.half_widths, types.float64, FLOATS)(coverage, widths)
        low, high = forecast - widths, forecast + widths
        return (low.item(), high.item()) if low.size == 1 else (low, high)

    def forecast(self, count: int, known: ArrayLike | None = None) -> Floats:
        """x(k+1), ..., x(k+count), by feeding forecasts back. It changes no state.

        The first `horizon` have been issued already. A model with side inputs needs `known` for the rest:
        a row for each time from k+horizon+1 to k+count.
        """
        count = checks.whole("count", count, 0, MAX_FORECAST)
        if self._loop is None:
            raise ValueError("there is nothing to forecast from: give it samples with step, process or fit first")
        further, outputs = max(0, count - self.horizon), self._loop.outputs
        out = np.empty((self.horizon + further, outputs))
        out[: self.horizon] = self._loop.pending_forecasts()
        if further:
            inputs = self._side_inputs(known, further)
            runner = self._running(self._loop.inputs, outputs).on(self._loop.copy())
            if runner.block(inputs, out, out[self.horizon :], further, FREE) < further:
                raise runaway(FREE)
        return out[:count, 0] if outputs == 1 else out[:count]

    def fit(self, x: Any, known: Any = None, **options: Any) -> Self:
        """Train on a whole recording, or on a list of arrays, and return the model, ready to stream on from the end.

        `known` is as for `process`. Each recording starts at the same phase of the season. The options are those
        of `adaptive.batch.Options`.
        """
        return self._fit(*self._recordings(x, known), False, options)

    @property
    def twin(self) -> Network:
        """The network that makes the forecasts, as it stands: `network` as it was at the last copy."""
        if self._loop is None or self.copy_every == 1:
            return self.network
        return self._start._holding(self._loop.twin.function.copy())

    def _predict(self, x: Floats, known: ArrayLike | None, learn: bool, coverage: float = 0.0) -> Floats:
        """The forecasts, and with a `coverage` their half-widths, along a new first axis."""
        out = np.empty((2 if coverage else 1, *x.shape))
        if len(x):
            inputs = self._side_inputs(known, len(x))
            runner = self._running(inputs.shape[1], checks.width(x))
            if coverage:
                runner.loop.coverage = coverage
            try:
                self._run(runner, inputs, x, out, len(x), LEARN if learn else FROZEN)
            finally:
                if coverage:
                    runner.loop.coverage = 0.0
        return out

    def _recordings(self, x: Any, known: Any = None) -> tuple[list[tuple[Floats, Floats]], list[list[int]]]:
        """The side inputs and series of each recording, and the lags of their channels from the forecast's time."""
        series = several("x", x, self._channels and self._channels[1])
        sides = [None] * len(series) if known is None else several("known", known, None)
        if len(sides) != len(series):
            raise ValueError(f"known must have an array for each of the {len(series)} in x; got {len(sides)}")
        inputs = [self._side_inputs(side, len(block), 0) for side, block in zip(sides, series, strict=True)]
        lags = [[lag + self.horizon for lag in own] for own in self._lags(inputs[0].shape[1], series[0].shape[1])]
        return list(zip(inputs, series, strict=True)), lags

    def _side_inputs(self, known: ArrayLike | None, count: int, position: int | None = None) -> Floats:
        """The loop's inputs for `count` samples from `position` on: `known`, and then each season's phase."""
        wanted = self._channels and self._channels[0] - 2 * len(self.seasons)
        inputs = np.empty((count, 0)) if known is None else checks.frames("known", known)
        if len(inputs) != count or wanted not in (None, checks.width(inputs)):
            shape = f"shape ({count}, {wanted or 'inputs'})" if wanted != 0 else "been given from the first sample on"
            raise ValueError(f"known must have {shape}; got {None if known is None else inputs.shape}")
        inputs = inputs.reshape(count, checks.width(inputs))
        if not self.seasons:
            return inputs
        if position is None:
            position = self._loop.position if self._loop else 0
        times = position + self.horizon + np.arange(count)
        angles = [2 * np.pi / period * (times % period) for period in self.seasons]
        return np.column_stack([inputs, *(wave(angle) for angle in angles for wave in (np.sin, np.cos))])

    @property
    def _plain_channels(self) -> tuple[int, int]:
        return 2 * len(self.seasons), 1

    def _lags(self, inputs: int, outputs: int) -> list[list[int]]:
        return [[0]] * inputs + [self.lags] * outputs

    def _new_network(self, inputs: int, outputs: int) -> Network:
        """It starts as the forecast that is hardest to beat without data: the last value."""
        network = super()._new_network(inputs, outputs)
        if network.scale:
            weights = network.weights.copy()
            series = np.arange(outputs)
            network.shape.split(weights)[-2][series, inputs + series * len(self.lags) + np.argmin(self.lags)] = 1
            network.weights, network.fitted = weights, False
        return network

    def _wire(self, network: Network, inputs: int, outputs: int) -> Loop:
        fields = Prediction.fields(self.horizon, self.copy_every, network._function, network.fitted)
        return network._wire(
            Prediction, self._lags(inputs, outputs), {"horizon": self.horizon, "feedback": True}, **fields
        )

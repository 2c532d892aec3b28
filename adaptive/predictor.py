"""Prediction d samples ahead: identification from a delayed input, and a twin that copies the weights.

x(k) ─┬─► z^-d ─► delay line ─► network ─► x^(k)
      │                            ▲ │   e = x(k) - x^(k)
      │                     adapt ─┘ │ copy weights
      │                              ▼
      └─────────► delay line ─►    twin  ─► x^(k+d)
"""

import copy
import itertools
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streams import checks
from streams.checks import Floats, Taps

from . import backtest
from .backtest.twin import Twin
from .batch.record import Recording
from .kernels.language.calls import UNUSUAL
from .kernels.language.lock import locked
from .kernels.language.pointers import FLOATS, INT, REAL
from .kernels.loops.loop import FROZEN, LEARN, MAX_POSITION, Loop
from .kernels.loops.prediction import Prediction
from .kernels.network.function import Function
from .kernels.paths.forecasters import PAST
from .kernels.paths.path import NoPath, Path
from .model import REHEARSAL, Model, several
from .network import Hidden, Network
from .rules import Kalman, Rule

MAX_HORIZON = 2**20
MAX_COMBINED = 2**14  # the horizon of a combination, whose cost and memory grow with it
MAX_FORECAST = 10**7
HELD_OUT = 0.2  # of a record that is fitted, to score the combination on
SHORT_PAST = 128  # samples that are kept for the backtest, if more would outweigh the model


class Predictor(Model):
    """Forecasts x(k+horizon) from x(k), ..., x(k-taps+1), for one series or several at once.

    `taps` may list single lags. `season`, a period in samples or several, adds the taps one and two seasons
    before the forecast time, and the season's phase. The twin takes the network's weights at every
    `copy_every` samples. `combine` mixes its forecast with simple ones, as the default rule does unless told.
    The other arguments are those of `Network`.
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
        combine: bool | None = None,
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
        wiring["copy_every"], self._taps = self.copy_every, len(plain)
        self._combine = checks.one_of("combine", combine, (None, True, False))
        switches = {"recurrent": recurrent, "scale": scale, "bias": bias, "bypass": bypass}
        super().__init__(wiring, hidden, activation=activation, rule=rule, seed=seed, **switches)
        if self.combine and self.horizon > MAX_COMBINED:
            raise ValueError(
                f"the default rule forecasts every step up to the horizon, which may be {MAX_COMBINED:,}; got "
                f"{self.horizon:,}. Average the series over longer steps, or use another rule or combine=False"
            )

    @property
    def combine(self) -> bool:
        """Whether the twin's forecasts are combined with simple ones. A change of rule keeps a combination."""
        if self._combine is not None:
            return bool(self._combine)
        return isinstance(self._options["rule"], Kalman) or bool(self._loop and self._loop.own_paths())

    @property
    def settings(self) -> dict[str, Any]:
        usual = self.combine == isinstance(self._options["rule"], Kalman)
        return super().settings | ({} if usual else {"combine": self.combine})

    def step(self, x: ArrayLike, known: ArrayLike | None = None, learn: bool = True) -> Any:
        """Learn x(k), copy the weights, and return the forecast of x(k+horizon).

        `known` holds side inputs that are already known for time k+horizon.
        """
        mode = LEARN if learn else FROZEN
        if self._sample:
            try:
                if not self.seasons:
                    return self._sample(self._omitted if known is None else self._side_frame(known), x, mode)
                with self._lock.mutex:  # no other thread may move the season's phase on
                    return self._sample(self._side_frame(known), x, mode)
            except FloatingPointError:
                raise self._diverged(mode) from None
            except UNUSUAL:
                pass
        return self._checked_step(x, known, mode)

    @locked
    def process(self, x: ArrayLike, known: ArrayLike | None = None, learn: bool = True) -> Floats:
        """`step` through a block, (samples,) or (samples, series): result[k] is the forecast of x[k+horizon]."""
        x = checks.frames("x", x, self._channels and self._channels[1])
        out, count = np.empty(x.shape), len(x)
        if count:
            self._run(self._side_inputs(known, count), x, out, count, LEARN if learn else FROZEN)
        return out

    @locked
    def process_with_interval(
        self, x: ArrayLike, coverage: float = 0.9, known: ArrayLike | None = None, learn: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        """`process`, and the low and high ends of each forecast's `interval`."""
        x = checks.frames("x", x, self._channels and self._channels[1])
        coverage = checks.real("coverage", coverage, 0, 1, "()")
        out = np.empty((len(x), 3, *x.shape[1:]))
        if len(x):
            inputs = self._side_inputs(known, len(x))
            loop = self._running(inputs.shape[1], checks.width(x)).loop
            try:
                loop.coverage = coverage
                self._run(inputs, x, out, len(x), LEARN if learn else FROZEN)
            finally:
                loop.coverage = 0.0
        forecasts, low, high = np.ascontiguousarray(out.swapaxes(0, 1))
        return forecasts, low, high

    @locked
    def interval(self, coverage: float = 0.9) -> tuple[Any, Any]:
        """(low, high) around the latest forecast, meant to hold the true value this share of the time.

        It comes from the errors of the forecasts issued so far, and is unbounded until one has fallen due.
        """
        coverage = checks.real("coverage", coverage, 0, 1, "()")
        if self._loop is None:
            return -np.inf, np.inf
        low, high = np.empty(self._loop.last.size), np.empty(self._loop.last.size)
        self._loop.bind(Prediction.interval, REAL, FLOATS, FLOATS)(coverage, low, high)
        return (low.item(), high.item()) if low.size == 1 else (low, high)

    @locked
    def forecast(self, count: int, known: ArrayLike | None = None) -> Floats:
        """x(k+1), ..., x(k+count), from the newest sample. That at the horizon is what `step` returned.

        It changes no state. A model with side inputs needs `known` for the steps past the horizon: a row for each
        time from k+horizon+1 to k+count.
        """
        return self._path(count, known, 0.0)[0]

    @locked
    def forecast_with_interval(
        self, count: int, coverage: float = 0.9, known: ArrayLike | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """`forecast`, and the low and high ends of an interval for each step."""
        path, low, high = self._path(count, known, checks.real("coverage", coverage, 0, 1, "()"))
        return path, low, high

    @locked
    def fit(self, x: Any, known: Any = None, **options: Any) -> Self:
        """Train on a whole recording, or on a list of arrays, and return the model, ready to stream on from the end.

        `known` is as for `process`. Each recording starts at the same phase of the season. The options are those
        of `adaptive.batch.Options`.
        """
        recordings, lags = self._recordings(x, known)
        before = copy.deepcopy(self) if self.combine else None
        self._fit(recordings, lags, False, options)
        if before and (scored := before._held_out(recordings, lags, options)):
            assert self._loop
            self._loop.take_scores(scored)
        return self

    @locked
    def reset(self, position: int = 0) -> None:
        """Start a new recording: empty the delay lines, and keep what was learnt. It begins at this `position`."""
        position = checks.whole("position", position, 0, MAX_POSITION)
        if position and not self._loop:
            raise ValueError("a predictor counts its seasons from the first sample that it is given; give it one first")
        super().reset()
        if self._loop:
            self._loop.started -= position

    @property
    @locked
    def issued(self) -> Floats:
        """What `step` returned for each of the next `horizon` samples. Where it has not, the last value stands in."""
        if self._loop is None:
            return np.full(self.horizon, np.nan)
        forecasts = np.roll(self._loop.issued, -self._loop.due, axis=0)
        forecasts[: self.horizon - self._loop.pending] = self._loop.last
        return forecasts[:, 0] if self._loop.outputs == 1 else forecasts

    @property
    def position(self) -> int:
        """That of the next sample in its recording, from 0: it sets the phase of the seasons."""
        return self._loop.position if self._loop else 0

    @property
    @locked
    def twin(self) -> Network:
        """The network that forecasts, as it stands: `network` as it was at the last copy."""
        return self._start._holding(self._twin_function(self._loop)) if self._loop else self.network

    def _twin_function(self, loop: Prediction) -> Function:
        return loop.twin.function.copy() if self.copy_every > 1 else self._learnt_function()

    @property
    def _answering(self) -> Network:
        return self.twin

    @locked
    def _checked_step(self, x: ArrayLike, known: ArrayLike | None, mode: int) -> Any:
        x = checks.frame("x", x, self._channels and self._channels[1])
        (inputs,) = self._side_inputs(None if known is None else checks.frame("known", known)[None], 1)
        plain = not inputs.size and not x.ndim
        self._omitted = 0.0 if plain else ()
        return self._first_step(self._running(inputs.size, x.size), np.zeros(()) if plain else inputs, x, mode)

    def _held_out(self, recordings: list[Recording], lags: list[list[int]], options: dict[str, Any]) -> Loop | None:
        """A loop that has streamed the recordings with a twin that was fitted without their end. None if too short.

        A twin's errors on its own training data would earn it the whole combination, and too narrow an interval.
        """
        *earlier, (x, y) = recordings
        cut = len(x) - min(round(HELD_OUT * sum(len(own) for own, _ in recordings)), len(x) // 2, REHEARSAL // 2)
        brief = options | {"effort": options.get("effort", 1) / 4, "prune": False, "progress": False}
        try:
            network = self._unfitted(x, y)._fit([*earlier, (x[:cut], y[:cut])], lags, False, brief)
        except ValueError:
            return None
        loop = self._connect(x.shape[1], y.shape[1], network)
        later = np.cumsum([0, *(len(own) for own, _ in recordings[:0:-1])])[::-1]
        for recording in itertools.compress(recordings, later < REHEARSAL):
            loop.empty()
            self._rehearse(loop, *recording)
        return loop

    def _path(self, count: int, known: ArrayLike | None, coverage: float) -> Floats:
        """The forecasts and, with a `coverage`, the low and the high ends: (3, count) or (3, count, series)."""
        count, loop, horizon = checks.whole("count", count, 0, MAX_FORECAST), self._loop, self.horizon
        if loop is None:
            raise ValueError("there is nothing to forecast from: give it samples with step, process or fit first")
        out, traced = np.empty((loop.outputs, count, 3)), min(count, horizon) if loop.begun_paths() else 0
        for path, own in zip(loop.begun_paths(), out, strict=False):
            path.bind(Path.trace, REAL, INT, FLOATS)(coverage, traced, own)
        if count > traced and not (count == horizon == loop.pending == 1):
            out[:, traced:] = self._backtested(loop, count, known, coverage)[:, traced:]
        if loop.pending:
            latest = loop.issued[loop.due - 1][:, None, None]
            if coverage:  # a step that has no errors of its own yet takes the horizon's
                latest = np.column_stack([latest[:, 0], *self.interval(coverage)])[:, None]
                out = np.where(np.isinf(out), out[..., :1] + latest - latest[..., :1], out)
            out[:, horizon - 1 : horizon] = latest
        return np.ascontiguousarray(out[0].T if loop.outputs == 1 else out.T)

    def _backtested(self, loop: Prediction, count: int, known: ArrayLike | None, coverage: float) -> Floats:
        """The twin is wired to the latest frames, and to side inputs for twice as far as they are needed."""
        frames, known_inputs = loop.latest_frames(), loop.known
        past, rows = frames[:, known_inputs:], np.arange(len(frames) + 2 * count)
        later = self._side_inputs(known, count - self.horizon) if count > self.horizon else np.empty((0, loop.inputs))
        known = np.vstack([frames[:, :known_inputs], later[:, :known_inputs]]).take(rows, 0, mode="clip")
        inputs = self._side_inputs(known if known_inputs else None, len(rows), loop.position - len(past))
        frames = np.hstack([inputs, past.take(rows, 0, mode="clip")])
        twin = Twin(self._twin_function(loop), self._target_lags(loop.inputs, loop.outputs), frames)
        return backtest.path(loop, twin, past, self.seasons, count, coverage)

    def _recordings(self, x: Any, known: Any = None) -> tuple[list[Recording], list[list[int]]]:
        """The side inputs and series of each recording, and the lags of their channels."""
        series = several("x", x, self._channels and self._channels[1])
        sides = [None] * len(series) if known is None else several("known", known, None)
        if len(sides) != len(series):
            raise ValueError(f"known must have an array for each of the {len(series)} in x; got {len(sides)}")
        inputs = [self._side_inputs(side, len(block), 0) for side, block in zip(sides, series, strict=True)]
        return list(zip(inputs, series, strict=True)), self._target_lags(inputs[0].shape[1], series[0].shape[1])

    def _target_lags(self, inputs: int, outputs: int) -> list[list[int]]:
        """Those of each channel, counted from the time that is forecast."""
        return [[lag + self.horizon for lag in own] for own in self._lags(inputs, outputs)]

    def _side_inputs(self, known: ArrayLike | None, count: int, position: int | None = None) -> Floats:
        """The loop's inputs for `count` samples from `position` on: `known`, and then each season's phase."""
        wanted = self._channels and self._channels[0] - 2 * len(self.seasons)
        inputs = np.empty((count, 0)) if known is None else checks.frames("known", known)
        if len(inputs) != count or wanted not in (None, checks.width(inputs)):
            shape = f"shape ({count}, {wanted or 'inputs'})" if wanted != 0 else "been given from the first sample on"
            raise ValueError(f"known must have {shape}; got {None if known is None else inputs.shape}")
        inputs = inputs if inputs.ndim == 2 else inputs[:, None]
        if not self.seasons:
            return inputs
        position = self.position if position is None else position
        times = np.arange(position + self.horizon, position + self.horizon + count)
        return np.concatenate([inputs, *(_phases(period).take(times % period, axis=0) for period in self.seasons)], 1)

    def _side_frame(self, known: Any) -> list[Any]:
        """`_side_inputs` for the next sample alone, unchecked."""
        known = known.tolist() if type(known) is np.ndarray else known
        frame = [] if known is None else [*known] if type(known) in (list, tuple) else [known]
        for period in self.seasons:
            assert self._loop
            frame += _phases(period)[(self._loop.position + self.horizon) % period].tolist()
        return frame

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
        costly = network.shape.hidden and (network.fitted or not network.rule.first_order)
        kept = max(PAST if costly or self.combine else SHORT_PAST, 4 * (self.horizon + max(self.lags)))
        past = np.full((1 << (kept - 1).bit_length(), inputs - 2 * len(self.seasons) + outputs), np.nan)
        path = Path.build(self.lags[: self._taps], self.horizon, self.seasons) if self.combine else NoPath()
        fields = Prediction.fields(self.horizon, self.seasons, self.copy_every, network._function, past, path)
        return network._wire(Prediction, self._lags(inputs, outputs), twin_ready=network.fitted, **fields)


@lru_cache(16)
def _phases(period: int) -> Floats:
    """The sine and cosine at each sample of a season."""
    angles = 2 * np.pi / period * np.arange(period)
    return np.column_stack([np.sin(angles), np.cos(angles)])

"""What `Identifier` and `Predictor` share: a network, wired to delay lines once the channels are known."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np

from streams import checks
from streams.checks import Floats

from . import pieces
from .contents import Arrays, Header, part, prefixed
from .description import Description, hidden_sizes
from .kernels.language import state
from .kernels.language.calls import Runner, Sampler
from .kernels.language.lock import Lock, locked, reading
from .kernels.language.pointers import Pointer
from .kernels.language.state import Fields
from .kernels.loops.loop import FREE, FROZEN, MODES, REHEARSE, Loop
from .kernels.network.function import Function
from .network import MAX_WEIGHTS, Hidden, Network, layer_sizes
from .rules import Rule, as_rule
from .storage import Stored, kind_of

REHEARSAL = 8192  # samples at the end of a fitted record, from which the rule picks up the stream


class Model(Stored):
    """In the loop's terms, `x` holds the inputs and `y` the targets, whichever the block diagram."""

    def __init__(self, wiring: dict[str, Any], hidden: Hidden, **options: Any) -> None:
        super().__init__()
        self._wiring = wiring
        self._hidden = hidden if hidden is None else list(layer_sizes(hidden))
        self._options = options
        self._channels: tuple[int, int] | None = None  # of x and of y, from the first data on
        self._start = self._new_network(*self._plain_channels)  # this checks the options now, not at first use
        self._options = {name: self._start.settings[name] for name in options} | {"rule": self._start.rule}
        self._loop: Loop | None = None
        self._runner: Runner | None = None
        self._sample: Sampler | None = None  # the short cut for `step` on plain numbers
        self._omitted: Any = None  # what it takes in place of an argument that was left out

    @property
    def _plain_channels(self) -> tuple[int, int]:
        """The channels to assume before any data has come."""
        raise NotImplementedError

    def _lags(self, inputs: int, outputs: int) -> list[list[int]]:
        """The taps of each input channel and then of each target, in the order of the network's row."""
        raise NotImplementedError

    def _wire(self, network: Network, inputs: int, outputs: int) -> Loop:
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build a model like this one."""
        return {**self._wiring, "hidden": self._hidden, **self._options, "rule": self._start.rule.describe()}

    @property
    def samples(self) -> int:
        """How many samples it has been given."""
        return self._loop.count if self._loop else 0

    @property
    def missing(self) -> int:
        """How many of the values in them were NaN or infinite."""
        return self._loop.missing if self._loop else 0

    @property
    @locked
    def network(self) -> Network:
        """A snapshot in the user's own units: the function that frozen use computes."""
        return self._start._holding(self._learnt_function())

    def _learnt_function(self) -> Function:
        function = self._start._function.copy()
        if self._loop:
            self._loop.copy_out(function)
        return function

    @property
    def channels(self) -> tuple[int, int] | None:
        """How many inputs and targets it has; None until the first data has shown that."""
        return self._channels

    @property
    @locked
    def description(self) -> Description:
        """The function that frozen use computes, and its delay lines, in plain NumPy."""
        inputs, outputs = self._channels or self._plain_channels
        lags, delay = self._lags(inputs, outputs), self._wiring.get("delay", 0)
        facts = {
            "kind": kind_of(type(self)),
            "input_lags": [[lag - max(delay, 0) for lag in channel] for channel in lags[:inputs]],
            "target_lags": [list(channel) for channel in lags[inputs:]],
            "rest": self.network.units.input_centre,  # a twin's centres may be older than the delay lines'
            "trained": False,
            "delay": delay,
            "horizon": self._wiring.get("horizon", 0),
            "seasons": list(self._wiring.get("season") or ()),
            **self.provenance.described,
        }
        return dataclasses.replace(self._answering.description, **facts | (self._loop.facts() if self._loop else {}))

    @property
    def _answering(self) -> Network:
        """The network whose outputs the user gets."""
        return self.network

    @property
    def history(self) -> dict[str, Any]:
        """The costs and findings of the last `fit`."""
        return self._start.history

    @property
    @locked
    def surviving_taps(self) -> tuple[list[list[int]], list[list[int]]]:
        """The lags that still reach the output after pruning: those of each input channel, and of each target."""
        inputs, outputs = self._channels or self._plain_channels
        used = iter(self._start.shape.used_inputs(self._start.free))
        lags = [[lag for lag in own if next(used)] for own in self._lags(inputs, outputs)]
        return lags[:inputs], lags[inputs:]

    @locked
    def with_rule(self, rule: Rule | str) -> Self:
        """A copy that computes the same function from the same place in the stream, and learns by another rule."""
        return self._with_rule(rule, bool(self._loop and self._loop.learnt))

    def _with_rule(self, rule: Rule | str, fitted: bool) -> Self:
        other = copy.deepcopy(self)
        other._options["rule"] = as_rule(rule)
        if not (self._loop and self._channels):
            other._start = other._new_network(*self._plain_channels)
            return other
        network = self.network.with_rule(rule)
        network.fitted, other._hidden = fitted, list(network.shape.hidden)
        loop = Fields(other._connect(*self._channels, network))
        old, new = state.dump(Fields(self._loop)), state.dump(loop)
        if self._loop.learnt and network.scale and not getattr(network.rule, "prior", None):
            # As sure of each weight as a line of samples makes it.
            for name in new.keys() & {"rule.P", "rule.linear.P"}:
                new[name] = new[name].clip(max=1 / len(new[name]))
        state.fill(loop, new | {name: array for name, array in old.items() if not name.startswith("rule.")})
        return other

    @locked
    def reset(self) -> None:
        """Start a new recording: empty the delay lines, and keep what was learnt."""
        if self._loop:
            self._loop.empty()

    def __repr__(self) -> str:
        used = {name: value for name, value in self._wiring.items() if value and (name, value) != ("copy_every", 1)}
        used |= {name: value for name, value in self.settings.items() if name == "combine"}
        wiring = ", ".join(f"{name}={value}" for name, value in used.items())
        wiring += ", recurrent=True" if self._start.shape.context else ""
        hidden, rule = self._start.shape.hidden, self._start.rule
        named = rule.describe()["name"] if rule == as_rule(rule.describe()["name"]) else rule
        return f"{type(self).__name__}({wiring}, hidden={hidden if hidden[1:] else sum(hidden)}, rule={named!r})"

    def _new_network(self, inputs: int, outputs: int) -> Network:
        return Network(sum(map(len, self._lags(inputs, outputs))), self._hidden, outputs, **self._options)

    def _connect(self, inputs: int, outputs: int, network: Network | None = None) -> Loop:
        """Fix the channel counts, and start from `network` or from a new one."""
        network = network or self._new_network(inputs, outputs)
        loop = self._wire(network, inputs, outputs)
        self._start, self._channels, self._loop = network, (inputs, outputs), loop
        self._runner = self._sample = None
        passes = 1 if network.rule.first_order and not network.shape.context else 4  # the others do more with a byte
        self._work = [passes * loop.work(mode) for mode in MODES]
        return loop

    def _running(self, inputs: int, outputs: int) -> Runner:
        if self._runner is None:
            loop, cheap = self._loop or self._connect(inputs, outputs), self._start.rule.first_order
            self._runner = Runner(loop, constant_switches=cheap, light=not cheap)
        return self._runner

    def _run(self, x: Floats, y: Floats, out: Floats, count: int, mode: int) -> None:
        runner = self._runner or self._running(x.size // count, y.size // count)
        if pieces.run(runner.block, self._work[mode], x, y, out, count, mode) < count:
            raise self._diverged(mode)

    def _first_step(self, runner: Runner, x: Floats, y: Floats, mode: int) -> Any:
        """Take a checked frame, and open the short cut for others like it."""
        self._sample, out = runner.sampler(x, y, self._lock), np.empty(y.shape)
        self._run(x, y, out, 1, mode)
        return out if out.ndim else out.item()

    @locked
    def _diverged(self, mode: int) -> ArithmeticError:
        assert self._loop
        if mode < FROZEN:
            self._loop.recover()
            return self._start.rule.diverged()
        self._loop.empty()
        return runaway(mode)

    def _fit(
        self, recordings: list[tuple[Floats, Floats]], lags: list[list[int]], simulator: bool, options: dict[str, Any]
    ) -> Self:
        self._adopt(self._unfitted(*recordings[-1])._fit(recordings, lags, simulator, options), recordings)
        return self

    def _unfitted(self, x: Floats, y: Floats) -> Network:
        """The network that a fit to these channels starts from."""
        return self.network if self._loop else self._new_network(x.shape[1], y.shape[1])

    def _adopt(self, network: Network, recordings: list[tuple[Floats, Floats]]) -> None:
        """Take on a fitted network, ready to stream on from the end of the last recording.

        In `network.units`, all the taps of a channel share one centre and scale, as does a target with its taps.
        """
        if network.history.get("method") == "cascade":
            self._hidden = list(network.shape.hidden)
        x, y = recordings[-1]
        loop = self._connect(x.shape[1], y.shape[1], network)
        for inputs, targets in recordings:
            loop.widen_ranges([*inputs.T, *targets.T])
        self._rehearse(loop, x, y)

    def _rehearse(self, loop: Loop, x: Floats, y: Floats) -> None:
        """Stream the end of a recording with the weights held, as if all of it had come."""
        start = max(0, len(x) - REHEARSAL - 8 * loop.history.span)
        loop.count, loop.started = start, 0
        loop.missing = sum(int(np.count_nonzero(~np.isfinite(block[:start]))) for block in (x, y))
        x, y = np.ascontiguousarray(x[start:]), np.ascontiguousarray(y[start:])
        if len(y):
            self._run(x, y, np.empty_like(y), len(y), REHEARSE)

    @reading
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy of the loop's bytes is quicker than the way through its saved state."""
        clone = object.__new__(type(self))
        own = {"_lock": Lock(), "_runner": None, "_sample": None, "_loop": self._loop and self._loop.copy()}
        others = {name: value for name, value in vars(self).items() if name not in own}
        vars(clone).update(copy.deepcopy(others, memo), **own)
        return clone

    def _dump(self, states: Pointer | None = None) -> tuple[Header, Arrays]:
        """`states` are the memories of a bank's loops, of which this model's is the first."""
        header: Header = {"settings": self.settings, "channels": self._channels}
        if not (self._loop and self._channels):
            return header, {}
        states, lags = self._loop.memory if states is None else states, self._lags(*self._channels)
        header["lags"] = {"inputs": lags[0] if self._channels[0] else [], "targets": lags[-1]}
        fit, arrays = self._start._described(self._loop.functions(self._start._function, states))
        return header | fit, {**arrays, **prefixed("state", state.dump(Fields(self._loop, states)))}

    @classmethod
    def _restore(cls, header: Header, arrays: Arrays) -> Self:
        model = cls._wired(header, arrays)
        if model._loop:
            fill_state(Fields(model._loop), header, arrays)
        return model

    @classmethod
    def _wired(cls, header: Header, arrays: Arrays) -> Self:
        """The model with a fresh loop. Its hidden layers are the file's, whatever the default is now."""
        model = cls._built(header["settings"])
        if header["channels"] is not None or arrays:
            counts = zip(header["channels"], model._plain_channels, strict=True)
            inputs, outputs = (checks.whole("channels", count, least, MAX_WEIGHTS) for count, least in counts)
            hidden = hidden_sizes(part("weights", arrays))
            network = Network(sum(map(len, model._lags(inputs, outputs))), hidden, outputs, **model._options)
            network._take(header, arrays)
            model._connect(inputs, outputs, network)
        return model


def fill_state(loops: Fields, header: Header, arrays: Arrays) -> None:
    """The parts that a migration lists as `unsaved` are newer than the file, and stay as they were built."""
    unsaved = tuple(header.get("unsaved", ()))
    built = {name: array for name, array in state.dump(loops).items() if name.startswith(unsaved)} if unsaved else {}
    state.fill(loops, built | part("state", arrays))


def several(name: str, values: Any, channels: int | None) -> list[Floats]:
    """One recording, or a list of arrays that are one each, as blocks (samples, channels)."""
    listed = isinstance(values, list | tuple) and len(values) > 0 and all(getattr(one, "ndim", 0) for one in values)
    blocks = []
    for one in values if listed else [values]:
        block = checks.frames(name, one, channels)
        channels = checks.width(block)
        blocks.append(block.reshape(len(block), channels))
    return blocks


def runaway(mode: int) -> ArithmeticError:
    if mode != FREE:
        return ArithmeticError("the frozen model diverged: its output overflowed. Check the size of the input.")
    return ArithmeticError(
        "the free run diverged: the model is unstable when fed its own outputs. The weights are kept. "
        "Train it on a longer or more varied record, or with fit."
    )

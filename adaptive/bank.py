"""A bank: many independent copies of one model, run in one call."""

import copy
import operator
import reprlib
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streams import checks
from streams.checks import Floats

from .contents import Arrays, Header
from .description import Description
from .identifier import Identifier, looking_ahead
from .kernels.bank.members import Members, check_room
from .kernels.language.lock import locked
from .kernels.loops.loop import FREE, FROZEN, LEARN
from .model import fill_state
from .pieces import pieces
from .predictor import MAX_FORECAST, Predictor
from .rules import Rule
from .storage import Stored, kind_of

MAX_MEMBERS = 10**9
MAX_FORECASTS = 10**8  # of all the members, in one call
SHARED = (
    "lags",
    "feedback",
    "delay",
    "horizon",
    "seasons",
    "combine",
    "position",
    "channels",
)  # attributes that all members agree on
KINDS: dict[str, Any] = {"Identifier": Identifier, "Predictor": Predictor}


class MembersDiverged(ArithmeticError):
    """Some members diverged. The others finished the call unharmed."""

    members: list[int]
    result: Any  # what the call would have returned, with NaN from where each of `members` diverged


class Bank(Stored):
    """`count` independent copies of an `Identifier` or a `Predictor`, fresh or trained.

    It has the model's methods, with an axis for the members: a tick is (members,), a block is (samples, members),
    and members with several channels add a last axis. Each member gives just what a lone model would.
    """

    def __init__(self, model: Identifier | Predictor, count: int) -> None:
        if not isinstance(model, Identifier | Predictor):
            raise ValueError(f"a bank holds copies of an Identifier or a Predictor; got {reprlib.repr(model)}")
        super().__init__()
        self._count = checks.whole("the number of members", count, 1, MAX_MEMBERS)
        self.notes, self.provenance = copy.deepcopy((model.notes, model.provenance))
        self._model: Any = copy.deepcopy(model)  # once the channels are known, its loop is the first member's
        self._members: Members | None = None
        if self._model._channels:
            self._populate(*self._model._channels)
        else:
            check_room(self._model._wire(self._model._start, *model._plain_channels), self._count)

    def step(self, x: ArrayLike, y: ArrayLike | None = None, learn: bool = True, *, known: Any = None) -> Floats:
        """One tick: the model's `step`, with a reading for each member. A predictor's second argument is `known`."""
        return self._answer(x, y, known, learn, tick=True)

    def process(
        self, x: ArrayLike, y: ArrayLike | None = None, learn: bool = True, *, known: Any = None, advanced: bool = False
    ) -> Floats:
        """`step` through a block. `known` may lack the members' axis, or have one of length 1, if they share it."""
        return self._answer(x, y, known, learn, advanced=advanced)

    def process_with_interval(
        self, x: ArrayLike, coverage: float = 0.9, known: ArrayLike | None = None, learn: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        """`process`, and the low and high ends of each forecast's `interval`."""
        self._need_predictors("intervals")
        return self._answer(x, None, known, learn, coverage=checks.real("coverage", coverage, 0, 1, "()"))

    @locked
    def interval(self, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """(low, high) around each member's latest forecast."""
        self._need_predictors("intervals")
        coverage = checks.real("coverage", coverage, 0, 1, "()")
        if self._members is None:
            return np.full(self._count, -np.inf), np.full(self._count, np.inf)
        low, high = _plain(self._members.intervals(coverage))
        return low, high

    def forecast(self, count: int, known: ArrayLike | None = None) -> Floats:
        """Each member's next `count` samples, as (count, members). It changes no state."""
        return self._paths(count, known, 0.0)

    def forecast_with_interval(
        self, count: int, coverage: float = 0.9, known: ArrayLike | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """`forecast`, and the low and high ends of an interval for each step."""
        return self._paths(count, known, checks.real("coverage", coverage, 0, 1, "()"))

    @locked
    def with_rule(self, rule: Rule | str) -> Self:
        """A copy whose members compute the same functions, and learn by another rule."""
        fitted = bool(self._members and self._members.fields.learnt.any())  # all members have one layout
        other = type(self)(self._model._with_rule(rule, fitted), self._count)
        other.notes, other.provenance = copy.deepcopy((self.notes, self.provenance))
        for member, memory in enumerate(other._members.states if other._members else ()):
            memory[:] = self._view(member)._with_rule(rule, fitted)._loop.memory
        return other

    @locked
    def reset(self, *place: int, **named: int) -> None:
        """Start a new recording in every member. Predictors take its `position`."""
        for member in range(self._count if self._members else 1):
            self._view(member).reset(*place, **named)

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that build a model like the members."""
        return self._model.settings

    @property
    @locked
    def description(self) -> Description:
        """That of the first member."""
        return replace(self._view(0).description, **self.provenance.of_member(0).described)

    @property
    def samples(self) -> int:
        """How many samples each member has been given."""
        return self._model.samples

    @property
    @locked
    def issued(self) -> Floats:
        """Each predictor's forecasts in flight, as (horizon, members)."""
        self._need_predictors("forecasts")
        return np.stack([self._view(member).issued for member in range(self._count)], axis=1)

    @property
    def missing(self) -> int:
        """How many values were NaN or infinite, over all the members."""
        return int(self._members.fields.missing.sum()) if self._members else 0

    @property
    def nbytes(self) -> int:
        """The memory that the members take: none until the first data has told their channels."""
        return self._members.states.nbytes if self._members else 0

    def __getattr__(self, name: str) -> Any:
        if name not in SHARED:
            raise AttributeError(f"a Bank has no attribute {name!r}; each of its members, bank[i], may have")
        return getattr(self._model, name)

    def __len__(self) -> int:
        return self._count

    @locked
    def __getitem__(self, member: int) -> Any:
        """A lone model that goes on from where this member stands. It is a copy: the bank is not affected."""
        if not -self._count <= operator.index(member) < self._count:
            raise IndexError(f"this bank has {self._count:,} members; there is no member {member}")
        view = self._view(member)
        view.notes, view.provenance = self.notes, self.provenance.of_member(member)
        return copy.deepcopy(view)

    def __repr__(self) -> str:
        return f"Bank({self._model!r}, {self._count})"

    @locked
    def _answer(
        self, x: Any, y: Any, known: Any, learn: bool, tick: bool = False, coverage: float = 0.0, advanced: bool = False
    ) -> Any:
        inputs, targets, mode = self._arrange(x, y, known, learn, tick)
        looks_ahead = getattr(self._model, "delay", 0) < 0 and targets.size and not advanced
        run = self._run_ahead if looks_ahead else self._run if tick else self._run_in_pieces
        try:
            out = run(inputs, targets, mode, coverage)
        finally:
            failures = self._recover(mode)
        if looks_ahead:
            self.reset()
        return _unless_diverged(out[:, 0] if tick else tuple(out) if coverage else out[0], failures)

    @locked
    def _paths(self, count: int, known: ArrayLike | None, coverage: float) -> Any:
        self._need_predictors("forecasts")
        count = checks.whole("count", count, 0, min(MAX_FORECAST, max(1, MAX_FORECASTS // self._count)))
        sides: Any = [None] * self._count
        if known is not None:
            rows = self._by_member("known", known, shared=True)
            sides = np.broadcast_to(rows, (self._count, *rows.shape[1:]))
        out = _plain(np.full((3 if coverage else 1, count, self._count, self._outputs), np.nan))
        failures = {}
        for member, side in enumerate(sides):
            try:
                out[:, :, member] = self._view(member)._path(count, side, coverage)[: len(out)]
            except ArithmeticError as error:
                failures[member] = error
        return _unless_diverged(tuple(out) if coverage else out[0], failures)

    def _arrange(self, x: Any, y: Any, known: Any, learn: bool, tick: bool) -> tuple[Floats, Floats, int]:
        """The loop's inputs and targets, with the members' axis first, and its mode."""
        inputs, outputs = self._model._channels or (None, None)
        mode = LEARN if learn else FROZEN
        if isinstance(self._model, Predictor):
            if y is not None and known is not None:
                raise ValueError("a bank of predictors takes x and known; got y as well")
            x = self._by_member("x", x, outputs, tick)
            return self._side_inputs(y if known is None else known, x.shape[1], tick), x, mode
        if known is not None:
            self._need_predictors("known inputs")
        x = self._by_member("x", x, inputs, tick)
        if y is None:
            return x, _plain(np.empty((*x.shape[:2], self._outputs))), FREE
        y = self._by_member("y", y, outputs, tick)
        if x.shape[1] != y.shape[1]:
            raise ValueError(f"x and y must have the same length; got {x.shape[1]} and {y.shape[1]} samples")
        return x, y, mode

    def _by_member(
        self, name: str, values: ArrayLike, channels: int | None = None, tick: bool = False, shared: bool = False
    ) -> Floats:
        """Check a tick or a block, and turn it into (members, samples) or (members, samples, channels)."""
        if tick and channels == 1 and (given := checks.floats(name, values)).shape == (self._count,):
            return given[:, None]  # the usual tick
        given = checks.floats(name, _with_gaps(values, self._count, channels) if tick else values)
        block = given[None] if tick else given
        if block.ndim == 1 and shared:
            block = block[:, None]
        elif block.shape == (0,):
            block = _plain(np.empty((0, self._count, channels or 1)))
        if block.ndim in (2, 3) and (block.shape[1] == self._count or (shared and block.shape[1] == 1)):
            found = _width(block)
            if found == channels or (channels is None and 0 < found <= checks.MAX_CHANNELS):
                return block.swapaxes(0, 1)
        time = "" if tick else "samples, "
        plain, wide = f"({time}{self._count}{',' * tick})", f"({time}{self._count}, {channels or 'channels'})"
        wanted = f"{plain} or {wide}" if channels is None else plain if channels == 1 else wide
        hint = "; transpose it" if not tick and given.ndim == 2 and len(given) == self._count else ""
        hint += f"; inputs that all the members share are ({time}1, inputs)" * shared
        raise ValueError(f"{name} must have shape {wanted} in a bank of {self._count}; got {given.shape}{hint}")

    def _side_inputs(self, known: ArrayLike | None, count: int, tick: bool) -> Floats:
        if known is None:
            return self._model._side_inputs(None, count)[None]
        known = self._by_member("known", known, None, tick, shared=True)
        inputs = np.repeat(self._model._side_inputs(known[0], count)[None], len(known), axis=0)
        inputs[..., : _width(known)] = np.atleast_3d(known)
        return inputs

    def _run(self, x: Floats, y: Floats, mode: int, coverage: float) -> Floats:
        """The results, shaped like `y`. With `coverage`, the low and the high ends follow each sample's."""
        members, shape = self._members or self._populate(_width(x), _width(y)), y.shape
        out = np.empty((shape[0], 3 * shape[1], *shape[2:]) if coverage else shape)
        members.run(self._code, np.ascontiguousarray(x), np.ascontiguousarray(y), out, shape[1], mode, coverage)
        return out

    def _run_in_pieces(self, x: Floats, y: Floats, mode: int, coverage: float) -> Floats:
        """(1 or 3, samples, members). Each piece takes all the members on, so Ctrl-C leaves them in step."""
        count, kinds = y.shape[1], 3 if coverage else 1
        out = np.empty((kinds, count, self._count, *y.shape[2:]))
        if count:
            members = self._members or self._populate(_width(x), _width(y))
            for piece in pieces(count, len(members.states) * self._model._work[mode]):
                results = self._run(x[:, piece], y[:, piece], mode, coverage)
                out[:, piece] = results.reshape(self._count, -1, kinds, *y.shape[2:]).swapaxes(0, 2)
        return out

    def _run_ahead(self, x: Floats, y: Floats, mode: int, coverage: float) -> Floats:
        """`_run_in_pieces` through a whole recording, for identifiers with a negative delay."""
        spans = looking_ahead(np.atleast_3d(x).swapaxes(0, 1), self.delay, mode)
        parts = [self._run_in_pieces(own.swapaxes(0, 1), y[:, span], how, coverage) for span, own, how in spans]
        return np.concatenate(parts, axis=1)

    def _recover(self, mode: int) -> dict[int, ArithmeticError]:
        """Bring back the members that diverged."""
        failures: dict[int, ArithmeticError] = {}
        if self._members is None:
            return failures
        missed = self._members.missed
        for member in missed.nonzero()[0].tolist():
            view = self._view(member)
            clock = view.samples + missed[member], view._loop.started
            failures[member] = view._diverged(mode)
            view._loop.count, view._loop.started = clock  # it keeps time with the others
            missed[member] = 0
        return failures

    def _populate(self, inputs: int, outputs: int) -> Members:
        model = copy.deepcopy(self._model)  # so that a refusal changes nothing
        loop = model._loop or model._connect(inputs, outputs)
        self._model, self._members = model, Members(loop, self._count)
        model._loop = self._members.first
        return self._members

    @cached_property
    def _code(self) -> int:
        return self._model._running(*self._model._channels).code

    @property
    def _outputs(self) -> int:
        return self._model._channels[1] if self._members else 1

    def _view(self, member: int) -> Any:
        """A lone model whose state is this member's own."""
        view = object.__new__(type(self._model))
        vars(view).update(vars(self._model), _loop=self._members[member] if self._members else None)
        return view

    def _need_predictors(self, what: str) -> None:
        if not isinstance(self._model, Predictor):
            raise ValueError(f"{what} are for a bank of predictors, and this one holds identifiers")

    def _dump(self) -> tuple[Header, Arrays]:
        """That of a lone model, with an axis for the members on every array but the pruning mask."""
        model, arrays = self._model._dump(self._members and self._members.states)
        return {"kind": kind_of(type(self._model)), "count": self._count, "model": model}, arrays

    @classmethod
    def _restore(cls, header: Header, arrays: Arrays) -> Self:
        described = {name: array for name, array in arrays.items() if not name.startswith(("free.", "state."))}
        if any(array.shape[:1] != (header["count"],) for array in described.values()):
            raise ValueError(f"it does not have the weights of {header['count']} members")
        first = {**arrays, **{name: array[0] for name, array in described.items()}}
        bank = cls(KINDS[header["kind"]]._wired(header["model"], first), header["count"])
        if bank._members:
            fill_state(bank._members.fields, header["model"], arrays)
        return bank


def _width(block: Floats) -> int:
    return block.shape[2] if block.ndim == 3 else 1


def _plain(block: Floats) -> Floats:
    """Without its last axis, if that holds a single channel."""
    return block[..., 0] if block.shape[-1] == 1 else block


def _with_gaps(tick: Any, members: int, channels: int | None) -> Any:
    """A read that failed is None: that of the whole tick, or of all the channels of one member."""
    if tick is None:
        return _plain(np.full((members, channels or 1), np.nan))
    if channels == 1 or not isinstance(tick, list | tuple):
        return tick
    shape = channels or next((np.shape(reading) for reading in tick if reading is not None), ())
    gap = np.full(shape, np.nan)
    return [gap if reading is None else reading for reading in tick]


def _unless_diverged(result: Any, failures: dict[int, ArithmeticError]) -> Any:
    if not failures:
        return result
    members = sorted(failures)
    error = MembersDiverged(f"in member(s) {reprlib.repr(members)} of the bank, {failures[members[0]]}")
    error.members, error.result = members, result
    raise error

"""Which columns a command works on: those named, those a saved model used, or the only ones that make sense."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from adaptive.cli.banks import is_bank, is_paired
from adaptive.cli.options import ReadOptions
from streams.pipes import STANDARD
from streams.recording import Recording
from streams.source import Source

_INPUT_NAMES, _TARGET_NAMES = {"u", "x", "in", "input"}, {"y", "d", "out", "output", "target", "desired"}


def open_sources(stack: ExitStack, reading: ReadOptions, *paths: str | None) -> list[Source]:
    """A source for each path that is given, open until the stack closes."""
    if paths.count(STANDARD) > 1:
        raise ValueError("only one input can be standard input; send both signals as columns or channels of it")
    return [stack.enter_context(reading.open(path)) for path in paths if path is not None]


def named(source: Source, wanted: Sequence[str], remembered: Sequence[str] | None = None) -> list[int]:
    """The columns that the user names; or else those that a saved model knew, if the source has them all."""
    if wanted:
        return source.find(wanted)
    present = {source.names[column].casefold(): column for column in source.signals}
    known = [name.casefold() for name in remembered or ()]
    return [present[name] for name in known] if all(name in present for name in known) else []


def obvious(source: Source, option: str, taken: Sequence[int] = (), count: int = 1) -> list[int]:
    """The signals that are left, if there is no choice to make: all of an audio file, or `count` of a table."""
    left = [column for column in source.signals if column not in taken]
    if not left:
        raise ValueError(f"{source.name} has no column of numbers left for {option}; it has: {_every(source)}")
    if len(left) > count and not source.rate:
        doubt = " (or if a comma marks its decimals, say --decimal ,)" if source.names == ["1", "2"] else ""
        raise ValueError(
            f"{source.name} has several numeric columns: {source.listing(left)}; choose with {option} NAME{doubt}"
        )
    return left


def input_and_target(source: Source, inputs: list[int], targets: list[int]) -> tuple[list[int], list[int]]:
    """Fill in what the user left out, when one source holds both a system's input and its output."""
    if not inputs and not targets:
        both = source.signals if len(source.names) > 2 else list(range(len(source.names)))
        unnamed = all(source.names[column] == str(column + 1) for column in both)
        if unnamed and len(both) == 2:
            return both[:1], both[1:]
        inputs, targets = conventional(source)
        if not inputs or not targets:
            raise ValueError(
                f"{source.name} has: {_every(source)}. Say which is which with --input NAME --target NAME, "
                "or give the target as a second file"
            )
    inputs = inputs or obvious(source, "--input", targets)
    return inputs, targets or obvious(source, "--target", inputs)


def conventional(source: Source) -> tuple[list[int], list[int]]:
    """The signals that are called as inputs usually are (u, x1, input), and those called as outputs are."""
    stems = {column: source.names[column].lower().rstrip("0123456789_ ") for column in source.signals}
    inputs = [column for column, stem in stems.items() if stem in _INPUT_NAMES]
    targets = [column for column, stem in stems.items() if stem in _TARGET_NAMES]
    return (inputs, targets) if len(inputs) + len(targets) == len(stems) else ([], [])


def memory_of(recording: Recording) -> dict[str, Any]:
    """What a saved model should remember of its data. A whole audio file has no names worth keeping."""
    notes: dict[str, Any] = {"rate": recording.rate} if recording.rate else {}
    for role, source, names in (
        ("inputs", recording.sources[0], recording.input_names),
        ("targets", recording.source, recording.target_names),
    ):
        if names and not (source.rate and len(names) == len(source.names)):
            notes[role] = names
    return notes


def channels_of(model: Any) -> tuple[int, int]:
    """How many input (or known) channels and how many targets a model has been using; zeros for a new one."""
    channels = getattr(model, "_channels", None)
    inputs, targets = channels if isinstance(channels, tuple) else (0, 0)  # a canceller checks its own
    if targets and is_bank(model):
        inputs, targets = len(model) if is_paired(model) else inputs, len(model)
    return max(inputs - 2 * len(getattr(model, "seasons", ())), 0), targets


def check_fit(model: Any, recording: Recording) -> None:
    """Refuse data that is not of the kind that a saved model learnt from."""
    rate = model.notes.get("rate") or model.settings.get("rate")
    if rate and recording.rate and rate != recording.rate:
        raise ValueError(
            f"the model was made at {rate} Hz but {recording.source.name} is at {recording.rate} Hz; "
            f"resample it to {rate} Hz"
        )
    inputs, targets = channels_of(model)
    for role, had, given in (("inputs", inputs, recording.inputs), ("targets", targets, recording.targets)):
        if targets and len(given) != had and (given or role == "inputs"):
            names = f" ({', '.join(model.notes[role])})" if role in model.notes else ""
            raise ValueError(f"the model was made for {had} {role}{names}, but is given {len(given)} here")


def _every(source: Source) -> str:
    return source.listing(range(len(source.names)))

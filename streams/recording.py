"""Inputs and targets in step, whether they are columns of one source or come from two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import tee
from typing import TYPE_CHECKING

import numpy as np

from streams.source import Block, Source, block_length

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Pair:
    """Inputs `x` and targets `y` for the same samples, each (samples, channels); either may have no channels."""

    x: np.ndarray
    y: np.ndarray
    times: pa.Table | None = None
    padded: bool = False  # an advanced input has run out, and its mean stands in

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> Pair:
        return Pair(self.x[rows], self.y[rows], None if self.times is None else self.times[rows], self.padded)


@dataclass(frozen=True)
class Recording:
    """Columns `targets` of `source`, with columns `inputs` of `input_source` (by default the same one)."""

    source: Source
    targets: Sequence[int]
    inputs: Sequence[int] = field(default=())
    input_source: Source | None = None
    trim: bool = False  # stop at the end of the shorter source, where otherwise it is an error
    advance: int = 0  # pair each target with the input this many samples later

    def __post_init__(self) -> None:
        one, other = self.sources[0], self.sources[-1]
        for source in self.sources:
            if source.backwards:
                raise ValueError(f"time runs backwards in {source.name}; sort it with the oldest row first")
        if one is other and (both := set(self.inputs) & set(self.targets)):
            raise ValueError(f"column {one.listing(both)} of {one.name} cannot be both an input and the target")
        if one.rate and other.rate and one.rate != other.rate:
            raise ValueError(
                f"{one.name} is at {one.rate} Hz but {other.name} is at {other.rate} Hz; resample one of them"
            )
        if not self.live and one is not other:
            self._check_lengths(one.frames, other.frames)

    @property
    def sources(self) -> list[Source]:
        """The input's source, then the target's if it is another."""
        return list(dict.fromkeys([self.input_source or self.source, self.source]))

    @property
    def input_names(self) -> list[str]:
        return [self.sources[0].names[column] for column in self.inputs]

    @property
    def target_names(self) -> list[str]:
        return [self.source.names[column] for column in self.targets]

    @property
    def rate(self) -> int | None:
        return self.source.rate or self.sources[0].rate

    @property
    def live(self) -> bool:
        return any(source.live for source in self.sources)

    @property
    def frames(self) -> int | None:
        return None if self.live else min(source.frames or 0 for source in self.sources)

    def advanced(self, samples: int) -> Recording:
        return replace(self, advance=samples)

    def pairs(self, *, times: bool = False) -> Iterator[Pair]:
        """The record from its start, a block at a time, with its time columns if they are asked for."""
        pairs = self._side_by_side(times)
        if self.advance:
            early, late = tee(pairs)
            inputs = _advanced((Block(pair.x) for pair in early), self.advance)
            pairs = _zipped(inputs, (Block(pair.y, pair.times) for pair in late), pad=len(self.inputs))
        return pairs

    def opening(self, samples: int) -> Iterator[Pair]:
        """About the first `samples` samples, counted from where the inputs begin to move."""
        started = False
        for pair in self.pairs():
            watched = pair.x if pair.x.size else pair.y
            started = started or bool(np.any(watched[1:] > watched[:-1]))
            if started and not pair.padded:
                yield pair[:samples]
                if (samples := samples - len(pair)) <= 0:
                    return

    def _side_by_side(self, times: bool) -> Iterator[Pair]:
        one, other = self.sources[0], self.sources[-1]
        if one is other:
            columns, split = [*self.inputs, *self.targets], len(self.inputs)
            for block in one.blocks(columns, _times(one, columns) if times else ()):
                yield Pair(block.values[:, :split], block.values[:, split:], block.text)
            return
        inputs = _Counted(one.blocks(self.inputs, _times(one, self.inputs) if times else ()))
        targets = _Counted(other.blocks(self.targets, _times(other, self.targets) if times else ()))
        yield from _zipped(inputs, targets)
        if self.live and not self.trim:  # a pipe's length shows only now
            next(inputs, None)
            self._check_lengths(one.frames or inputs.samples, other.frames or targets.samples)

    def _check_lengths(self, inputs: int | None, targets: int | None) -> None:
        if inputs != targets and not self.trim:
            raise ValueError(
                f"{self.sources[0].name} has {inputs} samples but {self.source.name} has {targets}; "
                "if they start together, --trim stops at the end of the shorter"
            )


def _times(source: Source, taken: Sequence[int]) -> list[int]:
    return [column for column in source.times if column not in taken]


class _Counted(Iterator[Block]):
    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks, self.samples = blocks, 0

    def __next__(self) -> Block:
        block = next(self._blocks)
        self.samples += len(block)
        return block


def _advanced(blocks: Iterator[Block], samples: int) -> Iterator[Block]:
    for block in blocks:
        if samples < len(block):
            yield block[samples:]
        samples = max(samples - len(block), 0)


def _zipped(inputs: Iterator[Block], targets: Iterator[Block], pad: int = 0) -> Iterator[Pair]:
    """Cut two streams at each other's block edges. When the inputs end, stop, or make up `pad` channels."""
    x: Block | None = None
    recent = np.zeros((1, pad))
    for y in targets:
        while y:
            if x := x or next(inputs, None):
                length = min(len(x), len(y))
                times = (x if y.text is None else y)[:length].text
                yield Pair(x.values[:length], y.values[:length], times)
                if pad:
                    recent = np.concatenate([recent, x.values[:length]])[-block_length(pad) // 8 :]
                x, y = x[length:], y[length:]
            elif pad:
                level = np.ma.masked_invalid(recent).mean(axis=0).filled(0.0)
                yield Pair(np.tile(level, (len(y), 1)), y.values, y.text, padded=True)
                break
            else:
                return

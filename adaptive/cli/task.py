"""What a command does with each block of samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from adaptive.cli.banks import is_paired
from adaptive.cli.baselines import Lag, LinearBaseline
from adaptive.cli.columns import check_fit, memory_of
from adaptive.cli.report import Report
from streams.recording import Pair, Recording

MODEL, LINEAR, LAST_VALUE, LAST_SEASON = "model", "linear", "last_value", "last_season"


@dataclass(frozen=True)
class Outcome:
    """The results for one block. Every array is (samples, channels)."""

    signal: np.ndarray  # what audio and a bare pipe carry
    columns: list[np.ndarray]  # what a table carries, under the task's `headings`
    estimates: dict[str, np.ndarray | None] = field(default_factory=dict)  # of the block's targets, to be scored


class Task:
    """A model at work on a recording."""

    command: str
    headings: tuple[str, ...]
    delivers = False  # the result is the whole point, so audio too goes to a redirected standard output

    def __init__(self, model: Any, recording: Recording) -> None:
        check_fit(model, recording)
        self.model, self.recording = model, recording
        self.names = recording.target_names  # of the result's channels
        self.remarks: list[str] = []
        self.details: dict[str, Any] = {}  # for the JSON report
        self.linear: LinearBaseline | None = None
        self.repeats: dict[str, Lag] = {}

    @property
    def title(self) -> str:
        raise NotImplementedError

    def process(self, pair: Pair, tabulated: bool) -> Outcome:
        """Work through one block. Unless it is to be `tabulated`, the columns may be left out."""
        raise NotImplementedError

    def finish(self, tabulated: bool) -> list[np.ndarray]:
        """Leave the model ready to be saved, and give the columns of any rows that follow the data."""
        for stale in ("inputs", "targets"):
            self.model.notes.pop(stale, None)
        self.model.notes |= {"command": self.command, **memory_of(self.recording)}
        return []

    def complete(self, report: Report) -> None:
        """Add what only this task knows to the report."""
        report.remarks += self.remarks
        report.details |= self.details
        if is_paired(self.model):
            report.remarks.append("Each target has a model that sees only its own input; --series changes that.")
        if self.linear and self.linear.too_large:
            report.remarks.append("There are too many taps for a linear (RLS) baseline.")
        elif self.linear and self.linear.on_spans:
            report.remarks.append("The linear baseline was scored on evenly spaced spans, to save time.")

    def strides(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """The same samples, in blocks short enough for a slow rule to show progress and to heed Ctrl-C."""
        slow = self.model.settings.get("rule", {}).get("name") == "kalman"
        for pair in pairs:
            stride = max(4096 // len(self.names), 64) if slow else len(pair)
            yield from (pair[start : start + stride] for start in range(0, len(pair), stride))

    def compare_with_linear(self) -> None:
        channels = len(self.recording.inputs), len(self.recording.targets)
        self.linear = LinearBaseline(self.model, channels, self.recording.frames)
        if self.model.samples:
            self.remarks.append("The model carries on from earlier data; the baselines start afresh.")

    def repeated(self, pair: Pair) -> dict[str, np.ndarray | None]:
        return {name: lag(pair.y) for name, lag in self.repeats.items()}

    def subject(self, inputs: bool = False) -> str:
        """The targets (or inputs) in words: "load in demand.csv", or just "mic.wav"."""
        source = self.recording.sources[0 if inputs else -1]
        columns = self.recording.inputs if inputs else self.recording.targets
        name = Path(source.name).name
        if len(columns) == len(source.names) and (source.rate or len(columns) == 1):
            return name
        numbered = "channel " if source.rate else "column " if source.names[columns[0]].isdecimal() else ""
        shared = inputs and self.recording.targets and source is self.recording.source
        return numbered + source.listing(columns) + ("" if shared else f" in {name}")

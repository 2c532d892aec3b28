"""What a command does with each block of samples."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from adaptive.cli.banks import is_paired
from adaptive.cli.columns import check_fit, remember
from adaptive.cli.console import Watch
from adaptive.cli.report import LINEAR, Report
from adaptive.cli.tasks.baselines import Fifo, LinearBaseline
from streams.recording import Pair, Recording


@dataclass(frozen=True)
class Outcome:
    """The results for one block. Every array is (samples, channels)."""

    signal: np.ndarray  # what audio and a bare pipe carry
    estimate: np.ndarray  # of the block's targets, to be scored
    columns: list[np.ndarray]  # what a table carries, under the task's `headings`
    begun: np.ndarray | None = None  # for rows past the data: the same columns side by side, of empty rows before them


class Task:
    """A model at work on a recording."""

    command: str
    headings: tuple[str, ...]
    delivers = False  # the result is the whole point, so audio too goes to a redirected standard output
    cleans = False  # the error is the result, and an offset in it is no fault
    waits = False  # a sample's result needs later rows, so only a table can carry it
    tabulated = False  # unless they are wanted, an outcome's columns may be left out
    segment = 1024  # samples, for the figure's spectra

    def __init__(self, model: Any, recording: Recording, learn: bool = True) -> None:
        check_fit(model, recording)
        self.model, self.recording, self.learns = model, recording, learn
        self.names = recording.target_names  # of the result's channels
        self.remarks: list[str] = []
        self.details: dict[str, Any] = {}  # for the JSON report
        self.linear: LinearBaseline | None = None
        self.repeats: dict[str, Fifo] = {}  # the baselines that repeat an earlier value

    @property
    def title(self) -> str:
        raise NotImplementedError

    def rehearse(self, watch: Watch) -> None:
        """Let a new model learn from a file's opening, if the start of the result calls for that."""

    def process(self, pair: Pair) -> Outcome:
        raise NotImplementedError

    def update_provenance(self) -> None:
        """Leave the model ready to be saved. It may be called between any two blocks, and changes no result."""
        self.model.provenance.command = self.command
        remember(self.model, self.recording)

    def finish(self) -> tuple[Pair, Outcome] | None:
        """Leave the model ready to be saved, and give any rows of the table that follow the data."""
        self.update_provenance()
        return None

    def complete(self, report: Report) -> None:
        """Add what only this task knows to the report."""
        report.remarks += self.remarks
        report.details |= self.details
        if is_paired(self.model):
            report.remarks.append("Each target has a model that sees only its own input; --series changes that.")
        if self.linear and report.samples:
            report.remarks += self.linear.remarks()

    def short_blocks(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """The same samples, in blocks short enough for a slow rule to show progress and to heed Ctrl-C."""
        slow = self.model.settings.get("rule", {}).get("name") == "kalman"
        stride = max(4096 // len(self.names), 64)
        for pair in pairs:
            if slow and len(pair) > stride:
                yield from (pair[start : start + stride] for start in range(0, len(pair), stride))
            elif pair:
                yield pair

    def baselines(self, pair: Pair) -> dict[str, np.ndarray | None]:
        """Each baseline's estimates of the next block's targets."""
        linear = {LINEAR: self.linear.estimates(pair)} if self.linear else {}
        return linear | {name: lag(pair.y) for name, lag in self.repeats.items()}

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

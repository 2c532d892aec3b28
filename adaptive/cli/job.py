"""What commands have in common: each is a job, and some share a group of options."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from cyclopts import Parameter

import adaptive
from adaptive.cli.console import Watch, say, show
from adaptive.cli.options import Flag, ModelOptions, Names, Outputs, counts
from adaptive.cli.reading import ReadOptions
from adaptive.cli.report import Report
from adaptive.cli.run import run
from adaptive.cli.tasks import Task
from streams.pipes import STANDARD
from streams.recording import Recording
from streams.seasons import find_seasons
from streams.source import Source


@dataclass(frozen=True, kw_only=True)
class Job:
    """A command's settings with its inputs and outputs: plain data, which can be pickled and run elsewhere."""

    files: Annotated[tuple[str, ...], Parameter(parse=False)] = ()
    model: ModelOptions = field(default_factory=ModelOptions)
    reading: ReadOptions = field(default_factory=ReadOptions)
    outputs: Outputs = field(default_factory=Outputs)

    @property
    def label(self) -> str:
        """The file that its results are named after."""
        return self.files[-1]

    def task(self, sources: list[Source]) -> Task:
        """The model and the columns that the options ask for. The columns come first: a model is slow to import."""
        raise NotImplementedError

    def work(self, sources: list[Source], watch: Watch) -> Report:
        return run(self.task(sources), self.reading, self.outputs, watch)

    def run(self, watch: Watch | None = None) -> Report:
        self.outputs.check(self.files, self.model.load)
        if self.files.count(STANDARD) > 1:
            raise ValueError("only one input can be standard input; send both signals as columns or channels of it")
        with ExitStack() as stack:
            return self.work([stack.enter_context(self.reading.open(file)) for file in self.files], watch or Watch())

    def perform(self) -> int:
        """Run with a progress bar, print the report, and return the exit status."""
        with Watch() as watch:
            try:
                report = self.run(watch)
            except KeyboardInterrupt:
                say("adaptive: stopped before the work was done")
                return watch.status or 130
        show(report, self.outputs.json)
        return watch.status


@dataclass(frozen=True, kw_only=True)
class KnownInputs:
    known: Names = ()
    """Columns that are known in advance of the series, such as a holiday or a weather forecast."""


@dataclass(frozen=True, kw_only=True)
class Forecast(KnownInputs):
    column: Names = ()
    """The series to forecast, by name or number from 1; several with commas, or all."""
    horizon: int | None = None
    """How many samples ahead to forecast (1)."""
    season: str | None = None
    """A cycle's length in samples, several (48,336), or none. A dated table is tried for a day, a week and a year."""

    def predictor(self, options: ModelOptions, saved: Any, timed: list[Recording]) -> Any:
        """`timed` are the recordings whose times may give a new model its seasons."""
        if options.feedback:
            raise ValueError("a predictor sees its series' own past already; use --taps, not --feedback")
        season = None
        if self.season:
            season = [] if self.season.lower() == "none" else counts("--season", self.season)
        elif timed and saved is None:
            season = _seasons_of(timed)
        return options.make("Predictor", saved, horizon=self.horizon, season=season, feedback=None)


def _seasons_of(recordings: list[Recording]) -> list[int]:
    """Those that all of them show. The report is told."""
    first, *others = map(find_seasons, recordings)
    seasons = {name: rows for name, rows in first.items() if all(other.get(name) == rows for other in others)}
    if seasons:
        cycles, option = " and the ".join(seasons), ",".join(map(str, seasons.values()))
        remark = f"The data repeats by the {cycles}, so --season {option} was taken; --season none turns that off."
        recordings[-1].source.remark("season", remark)
    return list(seasons.values())


@dataclass(frozen=True, kw_only=True)
class Alignment:
    delay: int | None = None
    """Delay the input or reference by this many samples (if negative, advance it). Measured unless given."""
    trim: Flag = False
    """If two files differ in length, stop at the end of the shorter."""


@dataclass(frozen=True, kw_only=True)
class System(Alignment):
    input: Names = ()
    """The system's input columns or channels, by name or number from 1; several with commas."""
    target: Names = ()
    """The system's output columns or channels."""


@dataclass(frozen=True, kw_only=True)
class Noise:
    echo: Flag = False
    """The reference was played in a room: remove its echo, whatever its delay."""
    tail: float | None = None
    """With --echo: how many seconds the room rings for (0.256)."""
    hum: Annotated[float | Literal["auto"] | None, Parameter(show_choices=False, metavar="[HZ]")] = None
    """Remove mains hum and its harmonics, with no reference. Its frequency, 50 or 60, is found unless given."""

    @property
    def canceller_kind(self) -> str | None:
        return "EchoCanceller" if self.echo else None if self.hum is None else "HumCanceller"

    def check_noise(self, referenced: bool, reference: str) -> None:
        """`reference` shows how the command takes one."""
        if self.hum is not None and (referenced or self.echo):
            raise ValueError("--hum needs no reference; leave out --reference and --echo, or run them in turn")
        if self.echo and not referenced:
            raise ValueError(f"--echo needs what the loudspeaker plays, as {reference}")
        if self.tail is not None and not self.echo:
            raise ValueError("--tail is for --echo; without it, --taps sets the filter's length")

    def canceller(self, options: ModelOptions, saved: Any, rate: int, heard: Iterable[np.ndarray], **more: Any) -> Any:
        """An echo or hum canceller. `heard` is read only to find the mains; `more` are options to refuse."""
        kind = self.canceller_kind or type(saved).__name__
        for option in options.settings(**more):
            raise ValueError(f"--{option} does not apply to {kind}; leave it out")
        mains = self.hum if self.hum != "auto" else None if saved else adaptive.find_mains(heard, rate)
        return options.make(kind, saved, rate=None if saved else rate, tail=self.tail, mains=mains)

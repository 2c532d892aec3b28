"""Watches a live stream: records it, shows how it is going, and reports how it went."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from adaptive.cli.console import say
from adaptive.cli.report import MODEL, Report
from adaptive.cli.tasks.estimating import shift_of
from streams.audio import AudioWriter
from streams.meters import ErrorMeter, decibels

if TYPE_CHECKING:
    from adaptive.live import Audio, Live

FLOOR = -90.0  # dB of full scale, below which a meter is empty
BAR = 30  # characters


class Monitor:
    def __init__(self, live: "Live") -> None:
        self._live = live
        self.samples = self._lost = 0
        self._meter = ErrorMeter(live.outputs)
        self._levels: dict[str, float] = {}  # of the latest stretch, in dB of full scale
        self._logged = 0  # seconds
        self._show: Callable[[], None] = self._log

    def add(self, audio: "Audio", length: int, played: AudioWriter | None, heard: AudioWriter | None) -> None:
        """Take in the next stretch, up to `length` frames in all."""
        self._lost += audio.lost
        signal, reference, output = (part[: length - self.samples] for part in audio[:3])
        if not len(output):
            return
        self.samples += len(output)
        if played:
            played.write(output)
        if heard:
            heard.write(np.hstack([signal, reference]))
        if not self._live.plays:
            self._meter.add(signal, {MODEL: signal - output})
        parts = {"input": signal, "reference": reference, "output": output}
        self._levels = {name: _level(part) for name, part in parts.items() if part.size}
        self._show()

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Meters on a terminal; elsewhere a line a second."""
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live as Display

        console = Console(stderr=True, highlight=False)
        with Display(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as display:
            self._show = lambda: display.update(self._meters(), refresh=True)
            yield

    def report(self, title: str, written: list[str]) -> Report:
        live = self._live
        report = Report(
            command="live",
            title=title,
            model=repr(live.model),
            names=[str(channel + 1) for channel in range(live.outputs)] if live.plays else _numbers(live.channels),
            samples=self.samples,
            rate=int(live.rate),
            clipped=live.status.clipped,
            scored_from=self._meter.scored_from,
            scores=self._meter.scores(),
            written=written,
        )
        report.remarks += self._remarks(report.nmse_db)
        return report

    def _remarks(self, change: float) -> Iterator[str]:
        live, status = self._live, self._live.status
        if np.isfinite(change):
            yield f"The output is {abs(change):.1f} dB {'quieter' if change <= 0 else 'louder'} than the input."
        if shift := live.reference and shift_of(live.model):
            yield f"The {'reference' if shift > 0 else 'signal'} is delayed by {abs(shift)} samples; see --delay."
        yield (
            f"{status.dropouts:,} dropout(s); 99.9 % of the blocks took under {100 * status.peak_load:.1f} % of their "
            f"time.{' A larger --block gives more room.' * bool(status.dropouts)}"
        )
        if status.skipped:
            yield f"The learner skipped {status.skipped:,} samples ({self._skipped()}); the audio did not wait for it."
        if status.diverged:
            yield f"The rule diverged {status.diverged:,} time(s), which was kept off the output. Lower its rate."
        if self._lost:
            yield f"{self._lost:,} samples were played, but not recorded or scored: this program was held up."

    def _skipped(self) -> str:
        status = self._live.status
        return f"{100 * status.skipped / max(status.skipped + status.learnt, 1):.0f} %"

    def _state(self) -> str:
        live, status = self._live, self._live.status
        parts = [] if live.plays else [f"error {self._levels['output'] - self._levels['input']:+.1f} dB"]
        parts += [f"load {100 * status.load:.1f} %", f"dropouts {status.dropouts:,}"]
        counts = {"clipped": status.clipped, "diverged": status.diverged}
        parts += [f"{name} {count:,}" for name, count in counts.items() if count]
        return ", ".join(parts + [f"learner skipped {self._skipped()}"] * bool(status.skipped))

    def _meters(self) -> str:
        lines = []
        for name, level in self._levels.items():
            filled = min(BAR, round(BAR * (1 - level / FLOOR)))
            lines.append(f"{name:<10}[green]{'#' * filled}[/][dim]{'.' * (BAR - filled)}[/] {level:4.0f} dB")
        return "\n".join([*lines, f"{self.samples / self._live.rate:.0f} s: {self._state()}. Ctrl-C stops."])

    def _log(self) -> None:
        if (seconds := int(self.samples / self._live.rate)) > self._logged:
            self._logged = seconds
            levels = ", ".join(f"{name} {level:.0f} dB" for name, level in self._levels.items())
            say(f"{seconds} s: {levels}, {self._state()}")


def _level(samples: np.ndarray) -> float:
    return max(FLOOR, float(decibels(np.square(np.nan_to_num(samples, posinf=0, neginf=0)).mean())))


def _numbers(channels: list[int]) -> list[str]:
    return [str(channel + 1) for channel in channels]

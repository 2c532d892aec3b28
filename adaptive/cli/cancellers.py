"""The echo and hum cancellers at work on a recording: `adaptive cancel --echo` and `--hum`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adaptive.cli.estimating import Cancelling
from adaptive.cli.report import Report
from adaptive.cli.run import Watch
from streams.recording import Pair, Recording

OPENING = 9  # seconds of a file that are learnt first


class _Specialised(Cancelling):
    """A canceller that gives the clean signal itself, and knows its own way to rehearse."""

    def __init__(self, model: Any, recording: Recording) -> None:
        super().__init__(model, recording)
        self.details = {}

    def signals(self, pair: Pair) -> list[np.ndarray]:
        """The arguments of the model's `process`."""
        raise NotImplementedError

    def opening(self, samples: int) -> Iterable[Pair]:
        return self.recording.opening(samples)

    def estimate(self, model: Any, pair: Pair) -> np.ndarray:
        return pair.y - model.process(*self.signals(pair))

    def rehearse(self, watch: Watch) -> None:
        if self.recording.live or self.model.samples:
            return
        length = min(int(OPENING * self.model.settings["rate"]), self.recording.frames or 0)
        pairs = watch.follow(self.opening(length), "listening", length)
        if blocks := [[signal.copy() for signal in self.signals(pair)] for pair in pairs]:
            self.model.rehearse(*map(np.concatenate, zip(*blocks, strict=True)))


class EchoCancelling(_Specialised):
    @property
    def title(self) -> str:
        return f"Removal from {self.subject()} of the echo of {self.subject(inputs=True)}"

    def signals(self, pair: Pair) -> list[np.ndarray]:
        return [pair.x.mean(axis=1), pair.y]

    def complete(self, report: Report) -> None:
        delay, skew = self.model.delay, self.model.skew
        self.details |= {"echo_delay": delay, "clock_skew": skew}
        if delay is None:
            self.remarks.append("No echo of the reference was found. Is it the signal that the loudspeaker played?")
        else:
            self.remarks.append(f"The echo comes about {1000 * delay:.0f} ms after the reference.")
            if abs(skew) >= 2e-5:
                self.remarks.append(f"Their clocks differ by about {abs(skew) * 1e6:.0f} parts in a million.")
        if len(self.recording.inputs) > 1:
            self.remarks.append("The reference's channels were averaged; --reference-column picks one.")
        super().complete(report)


class HumCancelling(_Specialised):
    _frequency: float | None = None  # the last that was heard

    @property
    def title(self) -> str:
        return f"Removal of mains hum from {self.subject()}"

    def signals(self, pair: Pair) -> list[np.ndarray]:
        return [pair.y]

    def opening(self, samples: int) -> Iterator[Pair]:
        """From the very first sample, since the phase matters."""
        for pair in self.recording.pairs():
            yield pair[:samples]
            if (samples := samples - len(pair)) <= 0:
                return

    def estimate(self, model: Any, pair: Pair) -> np.ndarray:
        hum = super().estimate(model, pair)
        self._frequency = model.frequency or self._frequency
        return hum

    def complete(self, report: Report) -> None:
        self.details["mains"] = self._frequency
        if self._frequency:
            self.remarks.append(f"The mains was last at {self._frequency:.2f} Hz.")
        else:
            mains = self.model.settings["mains"]
            self.remarks.append(f"No hum near {mains:g} Hz was found; try --hum {60 if mains == 50 else 50}.")
        super().complete(report)

"""Keeps the place in a log, so that when the file has grown, reading goes on from there."""

import re
from collections import deque
from typing import Any

import numpy as np

from streams.clock import cells
from streams.recording import Pair, Recording

_ROWS, _CHANNELS = 32, 4  # of values by which a place is known again
_ALIKE = 0.9  # the share of them that must be the same: a row may have been cut short, or corrected since
_DATE = re.compile(r"\d[-/. ]\w+[-/. ]\d|\d{4}-\d\d|^\d{10}")  # the last is a Unix time


class Bookmark:
    """The last row that was read: its time as typed, its number, and the values that led up to it."""

    def __init__(self, note: dict[str, Any] | None = None, slack: int = 0) -> None:
        """`note` is that of an earlier reading. Up to `slack` rows may later be counted as unread."""
        self._note = note or {"time": [], "rows": 0, "values": []}
        self._keep, self._rows = _ROWS + slack, 0
        self._latest: deque[Pair] = deque()
        self.disputed = False  # a recording has the marked date, with other values

    def seek(self, recording: Recording) -> int:
        """How many rows of this recording were read before: those up to the marked one, if it holds that."""
        values = np.array(self._note["values"], float, ndmin=2)
        dated = bool(_DATE.search(" ".join(self._note["time"])))
        # A row number or a stopwatch comes round in every file, so there the values alone have to tell.
        if values.shape[1] != min(len(recording.targets), _CHANNELS) or not (dated or len(np.unique(values)) > 3):
            return 0
        start, seen = 0, values[:0]
        for pair in recording.pairs(times=True):
            seen = np.vstack([seen[-_ROWS:], pair.y[:, :_CHANNELS]])
            for row in self._candidates(pair, start):
                lead = seen[: len(seen) - len(pair) + row + 1][-len(values) :]
                known = values[-len(lead) :]
                alike = np.mean((lead == known) | ~(np.isfinite(lead) | np.isfinite(known))) >= _ALIKE
                if alike and (dated or (len(lead) == len(values) and start + row + 1 != recording.frames)):
                    self._rows = start + row + 1
                    return self._rows
                self.disputed = dated
            start += len(pair)
        return 0

    def _candidates(self, pair: Pair, start: int) -> list[int]:
        """The block's rows that have the marked time; or, where there is no time, the marked number."""
        time = self._note["time"]
        if pair.times is None or len(time) != pair.times.num_columns:
            return [row for row in [self._note["rows"] - 1 - start] if 0 <= row < len(pair)]
        from pyarrow import compute

        columns = zip(map(compute.ascii_trim_whitespace, pair.times.columns), time, strict=True)
        return np.flatnonzero(np.all([compute.equal(*both).to_numpy() for both in columns], axis=0)).tolist()

    def move(self, pair: Pair) -> None:
        """Past the next rows."""
        self._rows += len(pair)
        self._latest.append(pair)
        if len(self._latest) > 1 and sum(map(len, self._latest)) - len(self._latest[0]) >= self._keep:
            self._latest.popleft()

    def time(self, unread: int = 0) -> list[str]:
        """That of the last row, but for the `unread` ones."""
        for pair in reversed(self._latest):
            if unread < len(pair):
                return [] if pair.times is None else cells(pair.times, -1 - unread)
            unread -= len(pair)
        return self._note["time"]

    def note(self, unread: int = 0) -> dict[str, Any]:
        """Plain data, for a later `Bookmark`."""
        read = [row for pair in self._latest for row in pair.y[-self._keep :, :_CHANNELS].tolist()]
        values = self._note["values"] + read[: len(read) - unread]
        return {"time": self.time(unread), "rows": self._rows - unread, "values": values[-_ROWS:]}

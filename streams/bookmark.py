"""Keeps the place in a dated log, so that when the file has grown, reading goes on from there."""

from collections import deque
from typing import Any

import numpy as np

from streams.clock import cells, is_dated
from streams.recording import Pair, Recording

_CHANGES, _CHANNELS = 32, 4  # by which a place is known again


class Bookmark:
    """The last row that was read: its time as typed, and the latest changes of value up to it.

    Changes, and not rows, because every solar panel ends its day with the same zeros.
    """

    def __init__(self, note: dict[str, Any] | None = None, slack: int = 0) -> None:
        """`note` is that of an earlier reading. Up to `slack` rows, all empty, may later be counted as unread."""
        self._time: list[str] = note["time"] if note else []
        # Each is a row, counted from the last one read, and the values that it brought.
        self._changes = np.array(note["changes"] if note else [], float, ndmin=2)
        self._latest: deque[Pair] = deque()
        self._slack = slack
        self.disputed = False  # a recording has the marked time, with other values

    def seek(self, recording: Recording) -> int:
        """How many rows of this recording were read before: those up to the marked one, if all is as it was."""
        if not (self._changes.size and is_dated(self._time) and len(recording.time_names) == len(self._time)):
            return 0
        start, reading = 0, Bookmark()
        for pair in recording.pairs(times=True):
            done = 0
            for row in _rows_at(self._time, pair):
                reading.move(pair[done : row + 1])
                done = row + 1
                self.disputed = not self._ends_as(reading._changes, start + done)
                if not self.disputed:
                    return start + done
            reading.move(pair[done:])
            start += len(pair)
        return 0

    def _ends_as(self, changes: np.ndarray, rows: int) -> bool:
        """Whether a file with these changes in its first `rows` rows agrees with ours, as far back as both go."""
        first = max(self._changes[0, 0], 1 - rows)
        return np.array_equal(_since(first, self._changes), _since(first, changes), equal_nan=True)

    def move(self, pair: Pair) -> None:
        """Past the next rows."""
        if not pair:
            return
        self._latest.append(pair)
        if sum(map(len, self._latest)) - len(self._latest[0]) > self._slack:
            self._latest.popleft()
        y = pair.y[:, :_CHANNELS]
        rows = np.c_[1 - len(y) : 1, np.where(np.isfinite(y), y, np.nan)]
        if self._changes.shape[1] == rows.shape[1]:
            self._changes[:, 0] -= len(y)
            rows = np.r_[self._changes, rows]
        same = (rows[1:, 1:] == rows[:-1, 1:]) | (np.isnan(rows[1:, 1:]) & np.isnan(rows[:-1, 1:]))
        self._changes = rows[np.flatnonzero(np.r_[True, ~same.all(axis=1)])[-_CHANGES:]]

    def time(self, unread: int = 0) -> list[str]:
        """That of the last row, but for the `unread` ones."""
        for pair in reversed(self._latest):
            if unread < len(pair):
                return [] if pair.times is None else cells(pair.times, -1 - unread)
            unread -= len(pair)
        return self._time

    def note(self, unread: int = 0) -> dict[str, Any]:
        """Plain data, for a later `Bookmark`."""
        changes = [[row + unread, *values] for row, *values in filter(None, self._changes.tolist()) if row <= -unread]
        return {"time": self.time(unread), "changes": changes}


def _since(row: float, changes: np.ndarray) -> np.ndarray:
    """The changes from this row on, as if it were the first."""
    later = changes[max(0, np.count_nonzero(changes[:, 0] <= row) - 1) :]
    return np.c_[later[:, 0].clip(row), later[:, 1:]]


def _rows_at(time: list[str], pair: Pair) -> list[int]:
    from pyarrow import compute

    assert pair.times is not None
    columns = zip(map(compute.ascii_trim_whitespace, pair.times.columns), time, strict=True)
    return np.flatnonzero(np.all([compute.equal(*both).to_numpy() for both in columns], axis=0)).tolist()

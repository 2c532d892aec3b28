"""Settles a table's layout once, from its first lines: delimiter, header, and which columns are time."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streams.tables.cells import ONE_COLUMN, Kind, is_comment, kind_of, number, single_spaced, split

DELIMITERS = ("\t", ";", ",", "|", " ", ONE_COLUMN)  # the earlier wins a tie
MOST_COLUMNS = 100_000
HEAD_LINES, HEAD_CHARACTERS = 300, 200_000

# Another delimiter, or a time followed by a number that is neither a year nor a zone.
_UNSPLIT = re.compile(r"[,;\t]|\d[-/:.]\d\d\S{0,20} +[-+]?(\d{1,3}|\d{5,})$")
_CALENDAR = {"date", "year", "quarter", "month", "week", "day", "hour", "minute"}
_CLOCKS = {"t", "k", "n", "s", "ms", "sec", "second", "seconds", "sample", "step", "index", "frame", "tick"}
_TIME_WORDS = {"time", "timestamp", "datetime", "date", "epoch", "elapsed", "millis", "uptime", "zeit"}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    start: int  # how many lines lie above the data
    headers: list[list[str]]  # the rows of names and units, the likeliest names first
    kinds: list[Kind]
    times: list[int]
    backwards: bool

    @property
    def names(self) -> list[str]:
        header = self.headers[0] if self.headers else [""] * len(self.kinds)
        return [name or str(column + 1) for column, name in enumerate(header)]

    @property
    def signals(self) -> list[int]:
        """The numeric columns that are not time; failing those, the ones that may yet bring numbers."""
        others = [column for column in range(len(self.kinds)) if column not in self.times]
        numeric = [column for column in others if self.kinds[column] in (Kind.NUMBER, Kind.AMOUNT)]
        empty = [column for column in others if self.kinds[column] is Kind.MISSING]
        if self.headers:
            empty = [column for column in empty if self.headers[0][column]]
        return numeric or empty


@dataclass
class _Row:
    line: int
    cells: list[str]
    comment: bool

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(cell) for cell in self.cells]

    @cached_property
    def filled(self) -> int:
        return max((column + 1 for column, cell in enumerate(self.cells) if cell), default=0)

    @cached_property
    def only_words(self) -> bool:
        return Kind.WORD in self.kinds and set(self.kinds) <= {Kind.WORD, Kind.MISSING}


def find_layout(text: str, *, decimal: str | None = None, more_to_come: bool = False) -> Layout | None:
    """The layout that explains `text` best; None if it holds no data, or too little while more is to come."""
    lines = _head(text)
    heads = [_Head(lines, mark) for mark in DELIMITERS if mark != decimal and mark in text + ONE_COLUMN]
    best = max((head for head in heads if head.is_table), key=_Head.merit, default=None)
    if best is None or (more_to_come and not best.is_convincing):
        return None
    times = best.time_columns()
    backwards = any(best.runs_backwards(column) for column in times[:1])
    return Layout(best.delimiter, best.rows[best.first].line, best.headers, best.kinds, times, backwards)


def _head(text: str) -> list[tuple[int, str]]:
    """The first lines that hold anything, with their positions."""
    head, lines, characters = [], 0, 0
    for position, line in enumerate(text.split("\n", 50 * HEAD_LINES)[:-1]):
        if line.strip():
            head.append((position, line))
            if not is_comment(line):
                lines, characters = lines + 1, characters + len(line)
            if lines >= HEAD_LINES or (characters > HEAD_CHARACTERS and lines >= 8):
                break
    return head


class _Head:
    """The first lines, as one delimiter would split them."""

    def __init__(self, lines: list[tuple[int, str]], delimiter: str) -> None:
        self.delimiter = delimiter
        self.rows = [row for row in (self._row(*line) for line in lines) if row.filled or row.cells == [""]]
        self.data = [row for row in self.rows if not (row.comment or row.only_words)]
        body = self.data[len(self.data) // 2 :]  # titles and details of the export come early
        widths = Counter(len(row.cells) for row in reversed(body))
        width = widths.most_common(1)[0][0] if body else 0
        self.body = [row for row in body if len(row.cells) == width]
        self.agreement = len(self.body) / max(len(body), 1)
        self.kinds = [_commonest(kinds) for kinds in zip(*(row.kinds for row in self.body), strict=True)]
        self.is_table = width > (delimiter != ONE_COLUMN)
        if self.is_table:
            self.first = self._first_of_data()
            self.headers = self._headers()

    def _row(self, position: int, line: str) -> _Row:
        if comment := is_comment(line):
            line = line.lstrip("#%/ \t")  # NumPy and gnuplot put the names in a comment
        if line.count(self.delimiter) > MOST_COLUMNS and self.delimiter != " ":
            raise ValueError(f"line {position + 1} has over {MOST_COLUMNS:,} columns; put samples in rows")
        try:
            cells = next(split([single_spaced(line) if self.delimiter == " " else line], self.delimiter))
        except csv.Error:  # a cell too long to be a name or a number
            cells = ["?"]
        return _Row(position, [cell.strip() for cell in cells], comment)

    def _spans_the_table(self, row: _Row) -> bool:
        return len(row.cells) >= max(other.filled for other in self.body[-3:]) and (
            self.delimiter != " " or len(row.cells) == len(self.kinds)
        )

    def _is_like_the_body(self, row: _Row) -> bool:
        numbered_names = row.cells[0] == "" and row.cells[1:] == [str(k) for k in range(len(row.cells) - 1)]
        return (
            row.filled > 0
            and not (row.comment or row.only_words or numbered_names)
            and self._spans_the_table(row)
            and all(
                kind in (usual, Kind.MISSING) or usual not in (Kind.NUMBER, Kind.STAMP)
                for kind, usual in zip(row.kinds, self.kinds, strict=False)
            )
        )

    def _first_of_data(self) -> int:
        """Damaged rows at the top are data too: the reader must complain of them, not skip them."""
        like = (k for k, row in enumerate(self.rows) if self._is_like_the_body(row))
        first = next(like, self.rows.index(self.body[0]))
        names = (k for k, row in enumerate(self.rows) if row.only_words and self._spans_the_table(row))
        first_names = next((k for k in names if not self.rows[k].comment), first)
        for k in reversed(range(first)):
            row = self.rows[k]
            bare_numbers = row.kinds[0] is not Kind.MISSING and set(row.kinds) <= {Kind.NUMBER, Kind.STAMP}
            if not row.comment:
                if row.only_words or not (
                    k > first_names or not row.filled or (bare_numbers and Kind.NUMBER in row.kinds)
                ):
                    break
                first = k
        return first

    def _headers(self) -> list[list[str]]:
        rows: list[_Row] = []
        for row in reversed(self.rows[: self.first]):
            if self._spans_the_table(row) and (row.only_words or not rows):
                rows.append(row)
            elif not row.comment:
                break
        self.has_header = any(len(self.kinds) > 1 or not row.comment for row in rows)
        rows.sort(key=_merit_as_names, reverse=True)
        if rows:  # rows may leave out their last, empty cells
            self.kinds += [Kind.MISSING] * (rows[0].filled - len(self.kinds))
        width = len(self.kinds)
        return [(row.cells + [""] * width)[:width] for row in rows[:3]]

    def merit(self) -> tuple[bool, bool, bool, float]:
        """Whether it finds numbers, names for them, and no delimiter left in a cell; then how much is numeric."""
        cells = (pair for row in self.body[-5:] for pair in zip(row.cells, row.kinds, strict=True))
        unsplit = any(_UNSPLIT.search(cell) for cell, kind in cells if kind is not Kind.NUMBER)
        numeric = self.kinds.count(Kind.NUMBER) / len(self.kinds)
        return numeric > 0, self.has_header, not unsplit, numeric * self.agreement

    @property
    def is_convincing(self) -> bool:
        """A device may greet with "Rate: 100 Hz", so one row with words in it is not yet a table."""
        if Kind.WORD not in self.kinds and Kind.AMOUNT not in self.kinds:
            return set(self.kinds) != {Kind.STAMP}
        return (self.has_header and self.delimiter not in (" ", ONE_COLUMN)) or len(self.body) >= 4

    def time_columns(self) -> list[int]:
        names = self.headers[0] if self.headers else [""] * len(self.kinds)
        numeric = [column for column, kind in enumerate(self.kinds) if kind is Kind.NUMBER]
        times = [
            column
            for column, (kind, name) in enumerate(zip(self.kinds, names, strict=True))
            if kind is Kind.STAMP
            or name.lower() in _CALENDAR
            or (_names_time(name) and (kind is not Kind.NUMBER or self._ticks(column, name)))
        ]
        if not times and numeric[:1] == [0] and len(steps := self._steps(0)) >= 2:
            times = [0] if _are_even(steps) or (not names[0] and len(steps) >= 20 and steps.min() > 0) else []
        waiting = any(name and kind is Kind.MISSING for name, kind in zip(names, self.kinds, strict=True))
        if numeric and set(numeric) <= set(times) and not waiting:
            times.remove(numeric[-1])  # the only numbers there are must be the signal
        return times

    def _ticks(self, column: int, name: str) -> bool:
        """Whether numbers with a name like a clock's behave like one. "T" and "run time" may well be signals."""
        steps = self._steps(column)
        if column and _TIME_WORDS.isdisjoint(_words(name)):
            return _are_even(steps)
        # A clock may be set back now and then, and a whole table may be upside down.
        return bool((steps < 0).all() or (steps < 0).sum() <= (steps > 0).sum() // 50)

    def runs_backwards(self, column: int) -> bool:
        if self.kinds[column] is Kind.NUMBER:
            steps = self._steps(column)
            return len(steps) >= 2 and bool(steps.max() < 0)
        stamps = self._cells(column, Kind.STAMP)
        sortable = len(stamps) >= 3 and all(re.match(r"\d{4}-\d\d", stamp) for stamp in stamps)
        return sortable and stamps[0] != stamps[-1] and stamps == sorted(stamps, reverse=True)

    def _cells(self, column: int, kind: Kind) -> list[str]:
        rows = (row for row in self.rows[self.first :] if len(row.cells) > column and not row.comment)
        return [row.cells[column] for row in rows if row.kinds[column] is kind]

    def _steps(self, column: int) -> np.ndarray:
        values = [number(cell.replace(",", "."), ".") for cell in self._cells(column, Kind.NUMBER)]
        return np.diff(np.array(values, float).clip(-1e300, 1e300))


def _commonest(kinds: tuple[Kind, ...]) -> Kind:
    counts = Counter(kind for kind in kinds if kind is not Kind.MISSING)
    return max(counts, key=lambda kind: (counts[kind], kind is Kind.NUMBER), default=Kind.MISSING)


def _are_even(steps: np.ndarray) -> bool:
    return len(steps) >= 2 and bool(np.ptp(steps) < 0.05 * steps.min())


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+\d*", name.lower())


def _names_time(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[0] in _CLOCKS or not _TIME_WORDS.isdisjoint(words))


def _merit_as_names(row: _Row) -> tuple[bool, int, bool, bool]:
    """Of the rows above the data, names are the fullest and most varied; units repeat, or are in brackets."""
    names = {cell for cell in row.cells if cell and cell[0] not in "(["}
    timely = any(cell.lower() in _TIME_WORDS for cell in row.cells)
    return not row.comment, len(names), timely, any(len(name) > 3 for name in names)

"""Reads a table a block at a time. Arrow parses regular chunks; the rest go row by row."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain, islice

import numpy as np

from streams.pipes import Location, input_name, is_live
from streams.source import Block, Source, block_length, listing
from streams.tables import cells
from streams.tables.cells import Kind
from streams.tables.layout import MOST_COLUMNS, Layout, find_layout
from streams.tables.lines import LONGEST_LINE, chunks

_IRREGULAR_LINE = re.compile(r'\n[\s,;|"]*[\n#%/`]')  # blank, bare delimiters, or a comment
_FEW_ROWS = 32  # Arrow's cost for each call outweighs its speed below this

_Rows = Iterator[tuple[int, list[str]]]


class _Chunk:
    """Whole lines of a table, looked over at the speed of NumPy."""

    def __init__(self, text: str, first_line: int, delimiter: str) -> None:
        self.text, self.first_line, self._delimiter = text, first_line, delimiter
        self.data = text.encode()
        self._codes = np.frombuffer(b"\n" + self.data, np.uint8)
        self._begins = self._codes[:-1] == ord("\n")
        self.lines = int(np.count_nonzero(self._begins))

    @property
    def is_regular(self) -> bool:
        codes = self._codes[1:]
        doubtful = (codes < ord("-")) | (codes == ord("/")) | (codes == ord("`")) | (codes == ord(self._delimiter))
        return not ((self._begins & doubtful).any() and _IRREGULAR_LINE.search("\n" + self.text))


class TableReader(Source):
    """CSV and its relatives, in constant memory, from a file (gzip too), a device or "-".

    An empty cell or NA is read as NaN. Any other text in a numeric column is a ValueError that names the line.
    """

    def __init__(self, path: Location, *, encoding: str = "utf-8", decimal: str | None = None) -> None:
        name = input_name(path)
        self.live = is_live(path)
        self._path, self._encoding, self._decimal = path, encoding, decimal
        stream = chunks(path, encoding)
        self.layout, self._head = self._settle(name, stream)
        super().__init__(name, self.layout.names)
        self._stream = self._resources.enter_context(closing(stream))
        for header in self.layout.headers[1:]:
            self._learn_names(header)
        if len(self.names) == 1 and len(self.layout.headers) > 1:  # one of them may be a spoilt first sample
            above = listing([header[0] for header in self.layout.headers])
            self.remarks.append(f"The data in {name} begins on line {self.layout.start + 1}, below: {above}.")
        self.signals, self.times = self.layout.signals, self.layout.times
        self.backwards = self.layout.backwards
        numeric = [column for column, kind in enumerate(self.layout.kinds) if kind is Kind.NUMBER]
        self._least_cells = len(self.names) if self.layout.delimiter == " " else max(numeric, default=0) + 1
        self._stamps = [column for column in self.times[:1] if self.layout.kinds[column] is not Kind.WORD]

    def _settle(self, name: str, stream: Iterator[str]) -> tuple[Layout, list[str]]:
        """The layout, and the pieces of text that were read to find it."""
        pieces, head, layout = [], "", None
        for text in stream:
            pieces.append(text)
            head += text
            if not self.live and head.count("\n") < 8:
                continue
            layout = find_layout(head, decimal=self._decimal, more_to_come=self.live)
            if layout or len(head) > LONGEST_LINE or head.count("\n") > 1000:
                break
        # A last line with no end may be half written, so it has a say only if the others show nothing.
        layout = layout or find_layout(head, decimal=self._decimal) or find_layout(head + "\n", decimal=self._decimal)
        if layout is None:
            found = f"no rows of numbers; it begins {head.strip()[:60]!r}" if head.strip() else "nothing in it"
            raise ValueError(f"{name} has {found}")
        if len(layout.kinds) > MOST_COLUMNS:
            raise ValueError(f"{name} has {len(layout.kinds):,} columns; the limit is {MOST_COLUMNS:,}")
        return layout, pieces

    @cached_property
    def frames(self) -> int | None:  # type: ignore[override]
        """How many rows of data a file has, counted without parsing them."""
        if self.live:
            return None
        gaps: list[int] = []
        return sum(
            chunk.lines
            if not gaps and chunk.is_regular and ('"' not in chunk.text or self._parse_at_once(chunk, [], [0]))
            else sum(1 for _ in self._rows(chunk.first_line, chunk.text, gaps))
            for chunk in self._chunks()
        )

    def blocks(self, columns: Sequence[int] | None = None, text: Sequence[int] = ()) -> Iterator[Block]:
        columns = self.signals if columns is None else columns
        length = block_length(len(columns))
        gaps: list[int] = []
        for chunk in self._chunks():
            if self._decimal is None and chunk.lines >= _FEW_ROWS:
                self._settle_decimal(islice(self._rows(chunk.first_line, chunk.text, []), 100), columns)
            whole = None if gaps else self._parse_at_once(chunk, columns, text)
            for block in [whole] if whole else self._parse_by_row(chunk, gaps, columns, text):
                for start in range(0, len(block), length):
                    yield block[start : start + length]

    def _chunks(self) -> Iterator[_Chunk]:
        """The text below the header."""
        line, delimiter = 1, self.layout.delimiter
        for text in chain(self._head, self._stream) if self.live else chunks(self._path, self._encoding):
            text = cells.single_spaced(text) if delimiter == " " else text
            if not text.endswith("\n"):
                if line > self.layout.start + 1 and self._is_half_written(text):
                    self._remark(f"Line {line} of {self.name} has no end and looks half written, so it was left out.")
                    return
                text += "\n"
            if line <= self.layout.start:
                above = min(self.layout.start + 1 - line, text.count("\n"))
                line, text = line + above, text.split("\n", above)[-1]
            chunk = _Chunk(text, line, delimiter)
            yield chunk
            line += chunk.lines

    def _is_half_written(self, last: str) -> bool:
        """Whether a logger was caught in this line, so that it lacks cells."""
        if "\n" in last or cells.is_comment(last) or not last.strip(self.layout.delimiter + " \t"):
            return False
        try:
            (row,) = cells.split([last], self.layout.delimiter)
        except csv.Error:
            return False
        return len(row) < self._least_cells

    def _remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)

    def _settle_decimal(self, rows: _Rows, columns: Sequence[int]) -> None:
        try:
            sample = [row[column] for _, row in rows for column in columns]
        except ValueError:  # a bad row is reported in its turn, after the good ones above it
            return
        self._decimal = cells.decimal_mark(sample, self.layout.delimiter)

    def _parse_at_once(self, chunk: _Chunk, columns: Sequence[int], text: Sequence[int]) -> Block | None:
        """The chunk's rows, or None if it has anything in it that needs a closer look."""
        if chunk.lines < _FEW_ROWS or not chunk.is_regular or self._ends_oddly(chunk.text):
            return None
        import pyarrow as pa
        from pyarrow import csv as arrow

        pa.enable_signal_handlers(False)  # Arrow's own can swallow a Ctrl-C that comes as a chunk ends
        types = {str(column): pa.float64() for column in columns} | {str(column): pa.string() for column in text}
        try:
            table = arrow.read_csv(
                pa.BufferReader(chunk.data),
                arrow.ReadOptions(
                    column_names=[str(column) for column in range(len(self.names))],
                    use_threads=False,
                    block_size=len(chunk.data) + 1,
                ),
                arrow.ParseOptions(delimiter=self.layout.delimiter),
                arrow.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[*cells.MISSING, *map(str.upper, cells.MISSING)],
                    decimal_point=self._decimal or ".",
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != chunk.lines:  # a quote has swallowed some lines
            return None
        values = np.empty((chunk.lines, len(columns)))
        for place, column in enumerate(columns):
            values[:, place] = table[str(column)].to_numpy()
        kept = table.select([str(column) for column in text]).rename_columns([self.names[c] for c in text])
        return Block(values, kept if text else None)

    def _ends_oddly(self, chunk: str) -> bool:
        """Totals stand in the last row, and Arrow would read them as one more sample."""
        try:
            list(self._rows(0, chunk[chunk.rfind("\n", 0, -1) + 1 :], []))
        except ValueError:
            return True
        return False

    def _parse_by_row(
        self, chunk: _Chunk, gaps: list[int], columns: Sequence[int], text: Sequence[int]
    ) -> Iterator[Block]:
        """Yield the good rows, and only then raise for a bad one: a pipe's earlier lines deserve answers."""
        rows, values, fault = [], [], None
        if len(self.names) == 1 and "\n\n" in chunk.text.strip():
            self._remark(f"Blank lines in {self.name} were skipped; write NA where a sample is missing.")
        if self._decimal is None:
            self._settle_decimal(self._rows(chunk.first_line, chunk.text, []), columns)
        try:
            for place, row in self._rows(chunk.first_line, chunk.text, gaps):
                values.append([self._number(place, row, column) for column in columns])
                rows.append(row)
        except ValueError as error:
            fault = error
        kept = None
        if text:
            import pyarrow as pa

            arrays = [pa.array([row[column] for row in rows], pa.string()) for column in text]
            kept = pa.table(arrays, names=[self.names[column] for column in text])
        yield Block(np.array(values, float).reshape(len(rows), len(columns)), kept)
        if fault:
            raise fault

    def _rows(self, first_line: int, chunk: str, gaps: list[int]) -> _Rows:
        """Each row of data with its line number, padded to the table's width.

        `gaps` holds the rows of bare delimiters that have been met since the last row of data. They are missing
        samples if more data follows, and a spreadsheet's padding if none does.
        """
        width = len(self.names)
        lines = chunk.split("\n")[:-1]
        reader = cells.split(("\n" if cells.is_comment(line) else line + "\n" for line in lines), self.layout.delimiter)
        line = first_line
        try:
            for raw in reader:
                row = [cell.strip() for cell in raw]
                if any(row) or (width == 1 and lines[line - first_line].strip() == '""'):
                    self._check(line, row, open_quote=raw[-1].endswith("\n"))
                    yield from ((gap, [""] * width) for gap in gaps)
                    gaps.clear()
                    yield line, row + [""] * (width - len(row))
                elif len(row) > 1 and not self.times:
                    gaps.append(line)
                line = first_line + reader.line_num  # type: ignore[attr-defined]
        except csv.Error as error:
            raise ValueError(f"{self.name}, line {line}: {error}; is a quote left open?") from None

    def _check(self, line: int, row: list[str], open_quote: bool) -> None:
        where, width = f"{self.name}, line {line}", len(self.names)
        if open_quote:
            raise ValueError(f"{where}: a quote is opened and never closed")
        if len(row) < self._least_cells or any(row[width:]):
            shown = self.layout.delimiter.join(row)[:60]
            raise ValueError(
                f"{where}: {shown!r} has {len(row)} cell{'s' * (len(row) > 1)}, where other rows have {width}"
            )
        for stamp in (cell for column in self._stamps for cell in row[column : column + 1]):
            if stamp[:1].isalpha() and stamp.lower() not in cells.MISSING and not re.search(r"\d", stamp):
                raise ValueError(f"{where}: {stamp[:60]!r} is not a time; remove totals and repeated headers")

    def _number(self, line: int, row: list[str], column: int) -> float:
        cell = row[column]
        value = cells.number(cell, self._decimal)
        if value is not None:
            return value
        cure = "a missing sample is an empty cell or NA"
        if cells.kind_of(cell) is Kind.AMOUNT and not cell.startswith("#"):
            cure = "save numbers without units or thousands separators"
        elif cells.kind_of(cell) is Kind.NUMBER:
            mark = "," if "," in cell else "."
            cure = f"if {mark!r} marks its decimals, give --decimal {mark!r}; if thousands, save without them"
        raise ValueError(
            f"{self.name}, line {line}: cannot read {cell[:60]!r} in column {self.listing([column])} "
            f"as a number; {cure}"
        )

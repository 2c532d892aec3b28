"""What a cell of a table holds, and which mark its numbers use for decimals."""

import csv
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

ONE_COLUMN = "\x1f"  # the delimiter of a table that has none
MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none"}

_NUMBER = re.compile(r"[-+\u2212]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_STAMP = re.compile(
    rf"""\[?((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    ( \d+[-/]\d+ | \d+:\d\d | \d\d?\.\d\d?\.\d\d | \d{{4}}\.\d\d?\.\d | \d{{8}}[T_\ ]\d | \d{{4}}[-\ ]?[QWM]\d
    | \d+[-\ ./]+{_MONTH} | {_MONTH}[a-z]*[-\ ./]+\d | Q[1-4][-\ ]\d\d )""",
    re.IGNORECASE | re.VERBOSE,
)
_AMOUNT = re.compile(r"[-+($€£]{0,2}\d[\d.,'\s]{0,40}[^\d\s]{0,6}|#[A-Z/0]+[!?]")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_COMMENT = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?])|//|%|```)")  # "#N/A" and "#DIV/0!" are a spreadsheet's cells


class Kind(Enum):
    MISSING = auto()
    NUMBER = auto()
    STAMP = auto()  # a date or a time of day
    AMOUNT = auto()  # meant as a number, but with units or thousands separators, or a spreadsheet's error
    WORD = auto()


def kind_of(cell: str) -> Kind:
    if cell.lower() in MISSING:
        return Kind.MISSING
    if _NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if _STAMP.match(cell):
        return Kind.STAMP
    return Kind.AMOUNT if _AMOUNT.fullmatch(cell) else Kind.WORD


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def single_spaced(text: str) -> str:
    """Turn columns that are lined up with spaces into cells with one space between them."""
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def number(cell: str, decimal: str | None) -> float | None:
    """The value of a cell: NaN if it is missing, None if it is no number."""
    if cell.lower() in MISSING:
        return float("nan")
    if "_" in cell or (decimal == "," and "." in cell):
        return None
    try:
        return float((cell.replace(",", ".") if decimal == "," else cell).replace("\u2212", "-"))
    except ValueError:
        return None


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that most of these numbers use; None if they do not show it."""
    marked = [cell for cell in cells if ("," in cell or "." in cell) and _NUMBER.fullmatch(cell)]
    commas = [cell for cell in marked if "," in cell]
    if 2 * len(commas) <= len(marked):
        return "." if marked else None
    # Semicolons go with decimal commas. Elsewhere 1,234 may as well be over a thousand.
    return "," if delimiter == ";" or not all(map(_GROUPED.fullmatch, commas)) else None

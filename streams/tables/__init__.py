"""Tables of numbers as loggers, spreadsheets and people write them."""

from streams.tables.reader import TableReader
from streams.tables.writer import TableWriter

__all__ = ["TableReader", "TableWriter"]

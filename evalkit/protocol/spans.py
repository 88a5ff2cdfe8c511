"""Where in its file each recording lies, as a table of recordings states it."""

import re

import polars as pl

from evalkit.errors import InputError
from evalkit.tables import Table

# The columns of a start and of an end, with their units in a second.
_PAIRS = [("start", "end", 1), ("onset", "offset", 1), ("tbeg", "tend", 1), ("start_ms", "end_ms", 1000)]
_LIKE_A_TIME = re.compile(r"(start|begin|end|stop|onset|offset)(_.*)?|from|to|t_?(beg|start|end|min|max)")


def read_spans(table: Table) -> tuple[pl.Series, pl.Series]:
    """The start and the end in seconds, or null. A `duration` alone is the file's own, and cuts nothing."""
    known = set(table.columns)
    first, last, units = next((pair for pair in _PAIRS if known & set(pair[:2]) - {"offset"}), ("offset", "end", 1))
    start, end = _seconds(table, first) / units, _seconds(table, last) / units
    if first in known and last not in known and "duration" in known and units == 1:
        last, end = "duration", start.fill_null(0) + _seconds(table, "duration")
    if last in known:
        cause = "is not above 0." if last == "duration" else "is not after the start. Both are seconds into the file."
        table.refuse(last, end <= start.fill_null(0), cause)
    if not {first, last} <= known:
        for column in filter(_LIKE_A_TIME.fullmatch, sorted(known - {first, last})):
            if table.cells[column].drop_nulls().str.contains(r"^\d+([.,]\d+)?$").any():
                raise InputError(
                    f"{table.path}: the column {column} may say where recordings lie in their files, or something "
                    "else. Give seconds in columns called start and end, or give it a name unlike those."
                )
    return start, end


def _seconds(table: Table, column: str) -> pl.Series:
    if column not in table.columns:
        return pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
    seconds = pl.Series(table.numbers(column, optional=True), nan_to_null=True)
    table.refuse(column, seconds < 0, "is negative. Give seconds into the file, or leave it empty.")
    return seconds

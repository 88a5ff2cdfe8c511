"""Where in its file each recording lies, as a table of recordings states it."""

import re
from typing import NamedTuple

import polars as pl

from evalkit.errors import InputError
from evalkit.tables import Table

# The columns of a start and of an end, with their units in a second.
_PAIRS = [("start", "end", 1), ("onset", "offset", 1), ("tbeg", "tend", 1), ("start_ms", "end_ms", 1000)]
_LIKE_A_TIME = re.compile(r"(start|begin|end|stop|onset|offset)(_.*)?|from|to|t_?(beg|start|end|min|max)")
_PER_SECOND = {"s": 1, "ms": 1000, "samples": 1}


class Spans(NamedTuple):
    start: pl.Series
    end: pl.Series
    """Null for the file's own."""
    in_samples: bool
    """Else in seconds. Only a file knows its rate, so samples stay as they are until it is opened."""
    faults: dict[int, str]


def read_spans(table: Table) -> Spans:
    """A `duration` alone is the file's own, and cuts nothing."""
    unit = table.meaning.times
    known = set() if unit == "ignore" else set(table.columns)
    telling = known - {"offset"}  # alone, an offset is a start
    present = [(start, end, scale) for start, end, scale in _PAIRS if telling & {start, end}]
    first, last, per_second = present[0] if present else ("offset", "end", 1)
    if not {first, last} <= known and not {"start", "end"} & table.meaning.roles.keys():
        _refuse_other_times(table, sorted(known - {first, last}))
    faults: dict[int, str] = {}
    has_commas = any(table.cells[name].str.contains(",").any() for name in known & {first, last, "duration"})

    def times(column: str) -> pl.Series:
        if column not in known:
            return pl.repeat(None, len(table), dtype=pl.Float64, eager=True)
        values = table.parsed(column)
        usable = (values.is_finite() & (values >= 0)).fill_null(False)
        if has_commas:  # a point then marks thousands
            usable &= ~table.cells[column].str.contains(r"^[1-9]\d{0,2}\.\d{3}$").fill_null(False)
        cause = "is negative or no plain number. Give a time into the file, or leave it empty."
        faults.update(table.faults(column, table.is_given(column) & ~usable, cause))
        return values.set(~usable, None)

    start, end = times(first), times(last)
    if first in known and last not in known and "duration" in known and per_second == 1:
        last = "duration"
        end = start.fill_null(0) + times("duration")
    elif unit is None and _counts_samples(table, start, end):
        unit = "samples"
    if last in known:
        cause = "is not above 0." if last == "duration" else "is not after the start. Both are times into the file."
        faults |= table.faults(last, end <= start.fill_null(0), cause)
    divisor: float = per_second
    if unit not in (None, "ignore"):
        divisor = _PER_SECOND[unit] if isinstance(unit, str) else unit
    return Spans(start / divisor, end / divisor, unit == "samples", faults)


def _counts_samples(table: Table, start: pl.Series, end: pl.Series) -> bool:
    """SpeechBrain's tables have `start` and `stop` beside a `duration` in seconds, which not even milliseconds fit."""
    if table.written_as.get("end") != "stop" or "duration" not in table.columns:
        return False
    durations = table.parsed("duration")
    return bool((end % 1 == 0).all() and ((end - start > 2000 * durations) & (durations > 0)).any())


def _refuse_other_times(table: Table, columns: list[str]) -> None:
    for column in filter(_LIKE_A_TIME.fullmatch, columns):
        if table.cells[column].drop_nulls().str.contains(r"^\d+([.,]\d+)?$").any():
            named = table.meaning.option("columns", '{ start = "NAME", end = "NAME" }')
            raise InputError(
                f"{table.path}: the column {column} may say where recordings lie in their files, or something else. "
                f'Add {named}, or times = "ignore".'
            )

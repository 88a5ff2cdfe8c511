"""Trial lists, keys, score files and enrolment lists, as tables whose columns have their roles' names."""

import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from evalkit.errors import InputError
from evalkit.tables import Meaning, Table, read_pairs, read_table
from evalkit.tables.meaning import UNSTATED
from evalkit.trials.guessing import Guesser
from evalkit.trials.hdf5 import read_matrices
from evalkit.trials.headings import HEADER_NAMES, MODEL_NAMES, TEST_NAMES

_PAIR = r"^(?<model>[^*]+)\*(?<test>[^*]+)$"
_NUMBERED_RECORDING = re.compile(r"(enroll?_)?(file|recording|utt|segment)(_id)?_?\d+")


def read_columns(path: Path, meaning: Meaning, has_score: bool, countermeasure: bool = False) -> Table:
    """A table with whichever of `model`, `test`, `side`, `label` and the two speakers the file has, and its others.

    `countermeasure` says that the scores are for such a key.
    """
    if (table := read_matrices(path)) is not None:
        return table.meant(meaning)
    table = read_table(path, HEADER_NAMES, meaning=meaning)
    if table.has_header:
        return table.named(**Guesser(table, has_score).by_header(countermeasure))
    table = _with_pairs_split(table)
    table = table.named(**Guesser(table, has_score).by_shape())
    return table.with_columns(**{role: pl.col(name) for role, name in Guesser(table, False).spoofing_columns().items()})


def read_key(path: Path, meaning: Meaning = UNSTATED) -> Table:
    """Columns `model`, `test`, `label` (still text; absent from a bare index), `side` if any, and the list's others."""
    table = read_columns(path, meaning, has_score=False)
    if not table.has_header and len(table.columns) == 1:
        raise InputError(f"{table.at(0)}: a trial needs a model, a test and a label, but this line has one cell.")
    return table.with_columns(model=table.text(table.require("model")), test=table.text(table.require("test")))


def read_enrollments(path: Path, meaning: Meaning = UNSTATED) -> Table:
    """Columns `model` and `recording`, and the list's others. Without a header: 'model recording recording...'."""
    if (table := read_matrices(path)) is not None:
        return table.named(recording="test").meant(meaning)
    table = read_pairs(path, (*MODEL_NAMES, *TEST_NAMES, "phrase_id", "enroll_file_id1"), meaning=meaning)
    if not (table.has_header or meaning.roles):
        return table.named(model="1", recording="2")
    numbered = list(filter(_NUMBERED_RECORDING.fullmatch, table.columns))
    if len(numbered) > 1 and "recording" not in table.columns:
        table = exploded(table, "recording", table.cells.select(pl.concat_list(numbered)).to_series())
        table = replace(table, cells=table.cells.drop(numbered))
    return table.named(model=table.require(*MODEL_NAMES), recording=table.require("recording", *TEST_NAMES))


def exploded(table: Table, column: str, values: pl.Series) -> Table:
    """A row for each item of each row's list of `values`."""
    values = values.list.eval(pl.element().filter(pl.element() != ""))
    table.refuse(table.columns[0], values.list.len() == 0, f"has no {column}. Add one, or remove the line.")
    rows = pl.int_range(len(table), eager=True).to_frame("row").with_columns(value=values).explode("value")
    lines = None if table.lines is None else table.lines.gather(rows["row"])
    return replace(table, cells=table.cells[rows["row"]].with_columns(rows["value"].alias(column)), lines=lines)


def _with_pairs_split(table: Table) -> Table:
    """ESPnet writes a trial as 'model*test'."""
    if "1" not in table.columns or len(table.columns) > 3 or "*" not in (table.cells["1"][0] or ""):
        return table
    pairs = table.cells["1"].str.extract_groups(_PAIR).struct.unnest()
    return table if pairs["model"].has_nulls() else replace(table, cells=pairs.hstack(table.cells.drop("1")))

"""Chooses a table's rows: by a filter, or one for each key."""

import unicodedata
from collections.abc import Sequence

import polars as pl

from evalkit.errors import InputError, first_few, suggest
from evalkit.tables.meaning import Filter
from evalkit.tables.table import GENDERS, Table

_CASE_MATTERS = ("id", "speaker", "session", "model", "test", "recording")


def filtered(table: Table, spec: Filter) -> Table:
    return table.filter(matching(table, spec, str(table.path))) if spec.where or spec.exclude else table


def matching(table: Table, spec: Filter, where: str) -> pl.Series:
    """Marks the rows that pass. A value that no row has is refused, since it is likely misspelt."""
    keep = pl.repeat(True, len(table), eager=True)
    for wanted, tests in ((True, spec.where), (False, spec.exclude)):
        for name, values in tests.items():
            if (column := table.find(name)) is None:
                raise InputError(f"{where}: there is no column '{name}' to filter on. {suggest(name, table.columns)}")
            cells, forms = _comparable(table.cells[column], values)
            present = cells.unique()
            if absent := [value for value, form in zip(values, forms, strict=True) if form not in present]:
                raise InputError(f"{where}: no row has {name} = '{absent[0]}'. {_values_of(table.cells[column])}")
            keep &= cells.is_in(forms).fill_null(False) == wanted
    if not keep.any():
        shown = " ".join(_values_of(table.cells[table.require(name)]) for name in (*spec.where, *spec.exclude))
        raise InputError(f"{where}: no row passes the filter. {shown}")
    return keep


def _comparable(cells: pl.Series, values: Sequence[str]) -> tuple[pl.Series, list[str]]:
    forms = [unicodedata.normalize("NFC", value.strip()) for value in values]
    if cells.name in _CASE_MATTERS:
        return cells, forms
    if cells.name == "gender":
        return cells.str.to_lowercase().replace(GENDERS), [GENDERS.get(form.lower(), form) for form in forms]
    return cells.str.to_lowercase(), [form.lower() for form in forms]


def _values_of(cells: pl.Series) -> str:
    return f"The column {cells.name} has: {first_few(cells.drop_nulls().unique().sort(), 20) or 'nothing'}."


def by_key(table: Table, keys: Sequence[str]) -> Table:
    """One row for each key. Rows may repeat, but not disagree."""
    table = table.filter(table.cells.select(pl.struct(table.columns).is_first_distinct()).to_series())
    repeated = table.cells.select(~pl.struct(keys).is_first_distinct()).to_series()
    table.refuse(keys[-1], repeated, "is also on an earlier line, with other values. Keep one of them.")
    return table

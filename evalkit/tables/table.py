"""A list once read: cells as text, and parsers whose errors name the line."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError, first_few
from evalkit.tables.ids import numbered
from evalkit.tables.meaning import UNSTATED, Meaning

_TARGET = "target tgt tar true t yes y same genuine client match 1"
_NONTARGET = "nontarget non-target non_target non imp impostor imposter false f no n different nonmatch 0 -1"
LABELS = dict.fromkeys(_TARGET.split(), True) | dict.fromkeys([*_NONTARGET.split(), "non target"], False)
LABELS |= {f"{word}{gap}speaker": word == "same" for word in ("same", "different") for gap in " -_"}
GENDERS = dict.fromkeys(["f", "female", "woman", "w", "female_feminine"], "f")
GENDERS |= dict.fromkeys(["m", "male", "man", "male_masculine"], "m")
_UNKNOWN_GENDERS = dict.fromkeys(["u", "unknown", "na", "n/a", "-", "?"])


def column_name(text: str) -> str:
    """The form in which header cells are kept and compared: 'Model ID' and 'model-id' are both 'model_id'."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", text).strip().lower())


def plain_words(words: pl.Series) -> pl.Series:
    """In lower case, and with whole numbers in one form: '1.000e+00', '+1' and '1,0' are all '1'."""
    numbers = words.str.replace(",0+$", "").cast(pl.Float64, strict=False)
    whole = numbers.cast(pl.Int64, strict=False)
    return whole.cast(pl.String).zip_with((whole == numbers).fill_null(False), words.str.to_lowercase())


def spelled(cells: pl.Series, spellings: Mapping[str, Any]) -> pl.Series:
    """Each cell's meaning in `LABELS`, `GENDERS` or the like, in any case; null where it has none."""
    firsts, index = numbered(cells)
    dtype = pl.Series(list(spellings.values())).dtype
    words = plain_words(cells.gather(firsts).cast(pl.String))
    return words.replace_strict(spellings, default=None, return_dtype=dtype).cast(dtype).gather(index).alias(cells.name)


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pl.DataFrame
    """Text, null where empty. Columns are named as `column_name` gives, or "1", "2"... where there is no header."""
    lines: pl.Series | None = None
    """Each row's line in the file, from 1. None for rows that came from no line."""
    has_header: bool = False
    separator: str = " "
    written_as: Mapping[str, str] = field(default_factory=dict)
    """The file's own names for the columns that have been renamed."""
    meaning: Meaning = field(default_factory=lambda: UNSTATED)
    """What the user said of it."""

    @classmethod
    def of(cls, path: Path, rows: Table | pl.DataFrame) -> Table:
        """A table as it is, or a frame's values as text."""
        return rows if isinstance(rows, Table) else cls(path, rows.cast(pl.String), has_header=True)

    def __len__(self) -> int:
        return self.cells.height

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    def at(self, row: int) -> str:
        """'trials.txt, line 7', to start a message."""
        return str(self.path) if self.lines is None else f"{self.path}, line {self.lines[int(row)]}"

    def find(self, *names: str) -> str | None:
        """The first of these names that a column has, however its words are joined."""
        joined = {column.replace("_", ""): column for column in self.columns} | {name: name for name in self.columns}
        wanted = [form for name in map(column_name, names) for form in (name, name.replace("_", ""))]
        return next((joined[name] for name in wanted if name in joined), None)

    def require(self, *names: str) -> str:
        """As `find`, but there must be one."""
        if (column := self.find(*names)) is None:
            choice = self.meaning.option(f"columns.{names[0]}", '"NAME"' if self.has_header else "NUMBER")
            raise InputError(f"{self._lacks(names[0])} Say which it is, with {choice}.")
        return column

    def meant(self, meaning: Meaning) -> Self:
        """With the columns that the user named, and without the rows to skip."""
        table = replace(self, meaning=meaning)
        leading = [column_name(name.removesuffix("...")) for name in meaning.leading]
        if len(leading) > len(self.columns):
            raise InputError(
                f"{self.at(0)}: the columns {', '.join(leading)} are expected, but the list has {len(self.columns)}. "
                "Change `columns`."
            )
        if leading:
            table = replace(table.named(**dict(zip(leading, self.columns, strict=False))), has_header=True)
        table = table.named(**{column_name(role): self._chosen(name) for role, name in meaning.roles.items()})
        if meaning.skip and table.lines is not None:
            table = table.filter(table.lines.rank("dense") > meaning.skip)
        if meaning.skip and not len(table):
            raise InputError(f"{self.path}: the list has no rows to use.")
        return table

    def _chosen(self, name: str) -> str:
        if name.isdecimal() and 1 <= int(name) <= len(self.columns):
            return self.columns[int(name) - 1]
        if (column := self.find(name)) is None:
            raise InputError(self._lacks(name))
        return column

    def _lacks(self, name: str) -> str:
        found = f"its columns are {first_few([self.written_as.get(each, each) for each in self.columns], 20)}"
        if not self.has_header:
            found = f"it has {len(self.columns)} column(s), and no header line that names them"
        return f"{self.path}: there is no '{name}' column: {found}."

    def filter(self, keep: pl.Series) -> Self:
        keep = keep.fill_null(False)
        lines = None if self.lines is None else self.lines.filter(keep)
        return replace(self, cells=self.cells.filter(keep), lines=lines)

    def with_columns(self, **columns: pl.Series | pl.Expr) -> Self:
        return replace(self, cells=self.cells.with_columns(**columns))

    def named(self, **columns: str | None) -> Self:
        """Rename columns, as new=old; None is passed over. A column that had the new name gives way."""
        renames = {old: new for new, old in columns.items() if old is not None}
        displaced = [new for new in renames.values() if new in self.columns and new not in renames]
        cells = self.cells.drop(displaced).rename(renames)
        shared = {new: cells[renames[old]] for new, old in columns.items() if old is not None and renames[old] != new}
        own_names = {new: self.written_as.get(old, old) for new, old in columns.items() if old is not None}
        return replace(self, cells=cells.with_columns(**shared), written_as={**self.written_as, **own_names})

    def describe(self, column: str, bad: pl.Series, cause: str) -> str | None:
        """The message for the rows marked `bad`, if any: the first one's line and cell, then `cause`."""
        rows = bad.fill_null(False).arg_true()
        if rows.is_empty():
            return None
        others = ""
        if len(rows) > 1 and self.lines is not None:
            others = f" Likewise on line(s) {first_few(self.lines.gather(rows[1:]))}."
        return f"{self._cell_at(rows[0], column)} {cause}{others}"

    def faults(self, column: str, bad: pl.Series, cause: str) -> dict[int, str]:
        """A message for each row marked `bad`, to give only if that row is used."""
        return {row: f"{self._cell_at(row, column)} {cause}" for row in bad.fill_null(False).arg_true()}

    def _cell_at(self, row: int, column: str) -> str:
        value = self.cells[column][row]
        own_name = self.written_as.get(column, column)
        cell = "an empty cell" if value is None else f"'{str(value)[:80]}'"
        name = column if own_name == column or own_name.isdigit() else f"{own_name} (taken as {column})"
        return f"{self.at(row)}: {cell} in column {name}"

    def refuse(self, column: str, bad: pl.Series, cause: str) -> None:
        if message := self.describe(column, bad, cause):
            raise InputError(message)

    def text(self, column: str) -> pl.Series:
        """A column in which no cell may be empty."""
        self.refuse(column, self.cells[column].is_null(), "needs a value. Fill it in, or remove the line.")
        return self.cells[column]

    def numbers(self, column: str, *, optional: bool = False, finite: bool = True) -> NDArray[np.float64]:
        """`optional` gives NaN for an empty cell or 'NA'; `finite=False` lets 'nan' and 'inf' through."""
        values = self.parsed(column)
        bad = values.is_null() | ~values.is_finite() if finite else values.is_null()
        self.refuse(column, bad & self.is_given(column) if optional else bad, "is not a finite number. Correct it.")
        return values.to_numpy()

    def parsed(self, column: str) -> pl.Series:
        """Numbers, and null for any other cell."""
        cells = self.cells[column]
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return values
        self._refuse_unclear_commas(column)
        return cells.str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"]).cast(pl.Float64, strict=False)

    def is_given(self, column: str) -> pl.Series:
        return ~self.cells[column].is_in(["NA", "N/A", "n/a", "NaN", "nan"]).fill_null(True)

    def genders(self, column: str) -> pl.Series:
        """'f', 'm', any other group in lower case, or null where unknown."""
        words = self.cells[column].str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
        return words.replace(GENDERS | _UNKNOWN_GENDERS)

    def _refuse_unclear_commas(self, column: str) -> None:
        cells = self.cells[column]
        commas = cells.str.contains(r"^\S?\d*,\d")
        thousands = cells.filter(commas).str.contains(r"^\D?[1-9]\d{0,2},\d{3}$").all() and self.separator != ";"
        if thousands or cells.str.contains(".", literal=True).any():
            self.refuse(column, commas, "has a comma that may mark decimals or thousands. Write numbers as 1234.5.")

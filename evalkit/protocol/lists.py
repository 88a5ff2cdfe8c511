"""Finds, reads and filters the lists that a protocol file names."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from evalkit.errors import InputError, first_few, suggest
from evalkit.protocol.schema import Filter, ListFile
from evalkit.tables import GENDERS, Table, column_name, find_files, read_pairs, read_table

Read = Callable[[Path], Table | pl.DataFrame]
_CASE_MATTERS = ("id", "speaker", "session", "model", "test", "recording")


@dataclass
class Lists:
    home: Path
    """The protocol file's folder."""
    folders: Mapping[str, Path]
    """Each corpus's folder."""
    notes: list[str] = field(default_factory=list)

    def read(self, spec: ListFile, default: Read) -> Table:
        """`default` reads the list, unless the protocol names its columns."""
        tables = [_read_one(path, spec, default) for path in self._find(spec.path)]
        table = tables[0] if len(tables) == 1 else _joined(self.home / spec.path[0], tables)
        return table.filter(matching(table, spec, str(table.path))) if spec.where or spec.exclude else table

    def _find(self, choices: Sequence[str]) -> list[Path]:
        places = [self._place(choice) for choice in choices]
        for folder, rest in places:
            if found := _matches(folder, rest):
                if len(choices) > 1 and (note := f"The list read is {first_few(found)}.") not in self.notes:
                    self.notes.append(note)
                return found
        wanted = " or ".join(str(folder / rest) for folder, rest in places)
        raise InputError(f"{wanted}: there is no such file. Put the list there, or change its path in the protocol.")

    def _place(self, path: str) -> tuple[Path, str]:
        path = path.replace("\\", "/")
        if not (found := re.fullmatch(r"\{([^{}/]+)\}/(.*)", path)):
            return self.home, str(Path(path).expanduser()) if path.startswith("~/") else path
        if found[1] not in self.folders:
            raise InputError(f"{path}: the protocol has no corpus '{found[1]}'. {suggest(found[1], self.folders)}")
        return self.folders[found[1]], found[2]


def _matches(folder: Path, path: str) -> list[Path]:
    if "*" not in path:
        return [folder / path] if (folder / path).exists() else []
    cut = path.rfind("/", 0, path.index("*")) + 1
    folder /= path[:cut]
    return [folder / name for name in find_files(folder, path[cut:])] if folder.is_dir() else []


def _read_one(path: Path, spec: ListFile, default: Read) -> Table:
    names = [column_name(name.removesuffix("...")) for name in spec.columns]
    if not names:
        table = Table.of(path, default(path))
    else:
        table = read_pairs(path) if spec.columns[-1].endswith("...") else read_table(path)
        if len(names) > len(table.columns):
            raise InputError(
                f"{table.at(0)}: the protocol expects the columns {', '.join(names)}, but the list has "
                f"{len(table.columns)}. Change `columns` in the protocol."
            )
        table = replace(table.named(**dict(zip(names, table.columns, strict=False))), has_header=True)
    if spec.skip and table.lines is not None:
        table = table.filter(table.lines.rank("dense") > spec.skip)
    if not len(table):
        raise InputError(f"{path}: the list has no rows to use.")
    return table


def _joined(pattern: Path, tables: Sequence[Table]) -> Table:
    lines = [
        (pl.Series(["?"] * len(table)) if table.lines is None else table.lines.cast(pl.String)) + f" of {table.path}"
        for table in tables
    ]
    cells = pl.concat([table.cells for table in tables], how="diagonal")
    return replace(tables[0], path=Path(pattern.name), cells=cells, lines=pl.concat(lines))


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


def positions(ids: pl.Series, among: pl.Series) -> pl.Series:
    """Where each id is in `among`, whose values are distinct; null where it is not there."""
    places = pl.DataFrame({"id": among}).with_row_index("place")
    return pl.DataFrame({"id": ids}).join(places, on="id", how="left", maintain_order="left")["place"]


def by_key(table: Table, keys: Sequence[str]) -> Table:
    """One row for each key. Rows may repeat, but not disagree."""
    table = table.filter(table.cells.select(pl.struct(table.columns).is_first_distinct()).to_series())
    repeated = table.cells.select(~pl.struct(keys).is_first_distinct()).to_series()
    table.refuse(keys[-1], repeated, "is also on an earlier line, with other values. Keep one of them.")
    return table

"""Finds, reads and filters the lists that a protocol file names."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from evalkit.errors import InputError, first_few, suggest
from evalkit.protocol.schema import ListFile
from evalkit.tables import Meaning, Table, find_files, read_table
from evalkit.tables.rows import filtered

type Read = Callable[[Path, Meaning], Table | pl.DataFrame]


@dataclass
class Lists:
    home: Path
    """The protocol file's folder."""
    folders: Mapping[str, Path]
    """Each corpus's folder."""
    notes: list[str] = field(default_factory=list)

    def read(self, spec: ListFile, read: Read) -> Table:
        tables = [read_as(path, spec, read) for path in self._find(spec.path)]
        table = tables[0] if len(tables) == 1 else _joined(self.home / spec.path[0], tables)
        return filtered(table, spec)

    def place(self, path: str) -> Path:
        return Path(*self._split(path))

    def _find(self, choices: Sequence[str]) -> list[Path]:
        places = [self._split(choice) for choice in choices]
        for folder, rest in places:
            if found := _matches(folder, rest):
                if len(choices) > 1 and (note := f"The list read is {first_few(found)}.") not in self.notes:
                    self.notes.append(note)
                return found
        wanted = " or ".join(str(folder / rest) for folder, rest in places)
        raise InputError(f"{wanted}: there is no such file. Put the list there, or change its path in the protocol.")

    def _split(self, path: str) -> tuple[Path, str]:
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


def read_as(path: Path, meaning: Meaning, read: Read) -> Table:
    """`read` finds the columns, unless the protocol names them in order."""
    if meaning.leading:
        table = read_table(path, meaning=meaning)
        return table.with_columns(gender=table.genders("gender")) if "gender" in table.columns else table
    table = Table.of(path, read(path, meaning))
    return table if table.meaning is meaning else table.meant(meaning)  # a reader need not look at the meaning


def _joined(pattern: Path, tables: Sequence[Table]) -> Table:
    lines = [
        (pl.Series(["?"] * len(table)) if table.lines is None else table.lines.cast(pl.String)) + f" of {table.path}"
        for table in tables
    ]
    cells = pl.concat([table.cells for table in tables], how="diagonal")
    return replace(tables[0], path=Path(pattern.name), cells=cells, lines=pl.concat(lines))

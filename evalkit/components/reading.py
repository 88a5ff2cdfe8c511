"""From users' lists to tables: corpus readers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PrivateAttr

from evalkit.components.base import Component
from evalkit.errors import InputError

if TYPE_CHECKING:  # polars is slow to import, and most components never need it
    import polars as pl

    from evalkit.tables import Meaning, Table


class Reader(Component):
    """Turns one layout of files into tables. Most readers give only `recordings`.

    A method may return a plain DataFrame; a `Table` also lets errors name the line. The framework checks and
    normalises whatever is returned. A reader opens no audio.
    """

    kind: ClassVar[str] = "reader"
    file_name: ClassVar[str | None] = None
    """The usual name of the corpus's file, if it is one file. Otherwise the corpus is a folder."""

    _meaning: Any = PrivateAttr(default=None)

    @property
    def meaning(self) -> Meaning:
        """What the protocol says of the file that is being read, for `read_table` and its like."""
        from evalkit.tables.meaning import UNSTATED

        return self._meaning or UNSTATED

    def told(self, meaning: Meaning) -> Self:
        reader = self.model_copy()
        reader._meaning = meaning
        return reader

    def recordings(self, path: Path) -> Table | pl.DataFrame:
        """A row per recording: `id`, `path`, and any of `speaker`, `gender`, `session`, `channel`, `start`, `end`.

        Other columns are kept. Relative paths start at the corpus's folder. A path that ends in `|` is a shell
        command, which is run only if the command line allows it.
        """
        raise InputError(f"{path}: the {self.name} format has lists, but no recordings. Choose another for the corpus.")

    def trials(self, path: Path) -> Table | pl.DataFrame:
        """A row per trial: `model`, `test`, and `label` if the list has one."""
        from evalkit.trials import read_key

        return read_key(path, self.meaning)

    def enrollments(self, path: Path) -> Table | pl.DataFrame:
        """A row per `model` and `recording`."""
        from evalkit.trials import read_enrollments

        return read_enrollments(path, self.meaning)

    def recording_ids(self, table: Table, column: str) -> pl.Series:
        """The ids of the recordings that a list's column names, for formats that spell them in several ways."""
        return table.cells[column]

    def make_lists(self, recordings: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Enrolments and trials among these recordings, for a corpus that has a rule in place of lists."""
        raise InputError(f"the {self.name} format has no rule for make_trials. Give the condition a `trials` list.")

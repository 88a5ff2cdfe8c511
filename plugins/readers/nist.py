"""NIST SRE releases: audio found by stem, and the lists of 2004 to 2024."""

from pathlib import Path

import polars as pl

from evalkit.components import Reader
from evalkit.tables import GENDERS, Table, files_below, read_pairs, spelled
from evalkit.trials import nist_ids, read_enrollments, read_key


class Nist(Reader):
    """Audio anywhere below the folder, known by its stem in lower case, and by its side as in 'name:a'."""

    name = "nist"
    audio: tuple[str, ...] = ("*.sph", "*.flac", "*.wav")
    """Patterns of the files to take."""
    sides: bool = False
    """True for two-channel calls (2005 to 2012), where each file is two recordings, name:a and name:b."""

    def recordings(self, path: Path) -> pl.DataFrame:
        files = files_below(path, *self.audio)
        files = files.select("path", id=nist_ids(files["name"]).str.strip_suffix(":a"))
        if not self.sides:
            return files
        files = files.join(pl.DataFrame({"channel": ["a", "b"]}), how="cross")
        return files.with_columns(id=pl.col("id") + ":" + pl.col("channel")).sort("id")

    def trials(self, path: Path) -> Table:
        table = read_key(path, self.meaning)
        if "channel" in table.columns and table.cells["channel"].str.contains("^[abAB]$").all():
            return table.named(side="channel")
        return table

    def enrollments(self, path: Path) -> Table:
        """'model [sex] file[:side],file[:side]...', or a table with a header."""
        if (table := read_enrollments(path, self.meaning)).has_header:
            return table
        table = read_pairs(path, separator=" ", meaning=self.meaning)
        gender = spelled(table.cells["2"], GENDERS)
        rows = table.cells.select(model="1", recording=pl.col("2").str.split(","), line=table.lines, gender=gender)
        rows = rows.with_columns(pl.col("gender").max().over("line")).filter(gender.is_null())
        rows = rows.explode("recording").filter(pl.col("recording") != "")
        if gender.is_null().all():
            rows = rows.drop("gender")
        return Table(path, rows.drop("line"), rows["line"], has_header=True)

    def recording_ids(self, table: Table, column: str) -> pl.Series:
        sides = table.cells.get_column("side", default=None)
        ids = nist_ids(table.cells[column], sides)
        if self.sides:
            return ids.zip_with(ids.str.contains(":[ab]$"), ids + ":a")
        second = table.cells[column].str.contains(":[bB]$") if sides is None else sides.is_in(["b", "B"])
        table.refuse(column, second, "is side B of a call. Set sides = true for its corpus in the protocol.")
        return ids.str.strip_suffix(":a")

"""LibriSpeech, and a rule for trials on it."""

from pathlib import Path

import polars as pl
from pydantic import Field

from evalkit.components import Reader
from evalkit.errors import InputError
from evalkit.tables import Table, files_below, find_files, read_lines

_FILE = r"(?<subset>[^/]+)/\d+/\d+/(?<id>(?<session>(?<speaker>\d+)-\d+)-\d+)\.\w+$"


class LibriSpeech(Reader):
    """The unpacked archives. A chapter is a session, and the column `subset` holds dev-clean and the like.

    Its rule makes a model of each chapter, and tests it on every other chapter of its gender.
    """

    name = "librispeech"
    enroll_utterances: int = Field(10, ge=1)
    """A model is enrolled on this many utterances from the start of its chapter."""
    test_utterances: int = Field(10, ge=1)
    """This many utterances from the end of each chapter are tests."""

    def recordings(self, path: Path) -> pl.DataFrame:
        parts = pl.col("name").str.extract_groups(_FILE).alias("parts")
        files = files_below(path, "*.flac").select("path", parts).unnest("parts").drop_nulls()
        if not (tables := find_files(path, "SPEAKERS.TXT", "*/SPEAKERS.TXT")):
            raise InputError(f"{path}: there is no SPEAKERS.TXT below it. Give the folder of the unpacked archives.")
        return files.join(read_speakers(path / tables[0]), on="speaker", how="left", maintain_order="left")

    def make_lists(self, recordings: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        chapters = recordings.sort("id").group_by("session", maintain_order=True)
        enroll = chapters.head(self.enroll_utterances).select("gender", model="session", recording="id")
        tests = chapters.tail(self.test_utterances).select("gender", "session", test="id")
        trials = enroll.select("model", "gender").unique().join(tests, on="gender")
        trials = trials.filter(pl.col("model") != pl.col("session"))
        return enroll.drop("gender"), trials.select("model", "test").sort("model", "test")


def read_speakers(path: Path) -> pl.DataFrame:
    """Only the first two fields are split off, since a reader's name may hold the separator."""
    lines = read_lines(path)
    lines = lines.filter(~lines.cells["text"].str.starts_with(";"))
    cells = lines.cells["text"].str.extract_groups(r"^(?<speaker>\d+)\s*\|\s*(?<gender>\w+)").struct.unnest()
    lines.refuse("text", cells["speaker"].is_null(), "should start with a speaker's number, |, and F or M.")
    return cells.with_columns(gender=Table(path, cells, lines.lines).genders("gender"))

"""Tables, folders of speakers, and the formats that are little more than those."""

from pathlib import Path

import polars as pl

from evalkit.components import Reader
from evalkit.tables import AUDIO_FILES, Table, files_below, read_pairs, read_recordings, speaker_folders

from . import lhotse
from .places import from_recipe


class RecordingTable(Reader):
    """A row per recording: `path`, `id` and any other columns. Also Common Voice's, NeMo's and lhotse's lists."""

    name = "table"
    file_name = "recordings.tsv"

    def recordings(self, path: Path) -> Table:
        table = read_recordings(path, self.meaning)
        of_toolkit = lhotse.is_manifest(table) or table.written_as.get("path") == "audio_filepath"
        if lhotse.is_manifest(table):
            table = lhotse.flattened(table)
        paths = table.cells[table.require("path")]
        if "id" not in table.columns:
            table = table.with_columns(id=_ids_from_paths(table))
        if table.written_as.get("speaker") == "client_id" and (path.parent / "clips").is_dir():
            return table.with_columns(path=paths.str.replace("^([^/]*)$", "clips/$1"))
        return from_recipe(table, path.parent) if of_toolkit else table


def _ids_from_paths(table: Table) -> pl.Series:
    """Segments of one file are told apart by their starts, as in 'call.wav@12.5'."""
    paths = table.text("path")
    if (start := table.find("start", "offset")) is None:
        return paths
    return paths.zip_with(paths.is_unique(), paths + "@" + table.cells[start].fill_null("0"))


class Folder(Reader):
    """Files as speaker/file or speaker/session/file. A recording's id is its path below the folder."""

    name = "folder"
    audio: tuple[str, ...] = AUDIO_FILES
    """Patterns of the files to take."""

    def recordings(self, path: Path) -> pl.DataFrame:
        return speaker_folders(path, *self.audio)


class VoxCeleb(Reader):
    """Files as speaker/video/number.wav or .m4a, at any depth. Ids end in .wav, as in the published lists."""

    name = "voxceleb"

    def recordings(self, path: Path) -> pl.DataFrame:
        parts = pl.col("name").str.extract_groups(r"(?<id>(?<session>(?<speaker>id\d+)/[^/]+)/[^/]+)\.\w+$")
        files = files_below(path, "*.wav", "*.flac", "*.m4a").select("path", parts.alias("parts")).unnest("parts")
        # A copy converted to WAV often lies beside its original, and sorts after it.
        return files.drop_nulls().with_columns(pl.col("id") + ".wav").unique("id", keep="last").sort("id")

    def recording_ids(self, table: Table, column: str) -> pl.Series:
        ids = table.cells[column]
        if ids.str.ends_with(".wav").all():
            return ids
        return ids.str.replace(r"(\.(wav|flac|m4a))?$", ".wav")


class Alize(Reader):
    """Lists only. A test index has 'segment model model...' lines; a training index has 'model file file...'."""

    name = "alize"

    def trials(self, path: Path) -> Table:
        return read_pairs(path, separator=" ", meaning=self.meaning).named(test="1", model="2")

"""Tables, folders of speakers, and the formats that are little more than those."""

from pathlib import Path

import polars as pl

from evalkit.components import Reader
from evalkit.tables import AUDIO_FILES, Table, files_below, read_pairs, read_recordings, speaker_folders


class RecordingTable(Reader):
    """A table with a header and a row per recording: `id`, `path`, and any other columns."""

    name = "table"
    file_name = "recordings.tsv"

    def recordings(self, path: Path) -> Table:
        return read_recordings(path)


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
        return read_pairs(path, separator=" ").named(test="1", model="2")

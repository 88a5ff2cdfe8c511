"""Users' lists as tables of text that remember their lines."""

from evalkit.tables.files import AUDIO_FILES, files_below, find_files, speaker_folders
from evalkit.tables.recordings import read_recordings
from evalkit.tables.table import GENDERS, LABELS, Table, column_name, spelled
from evalkit.tables.text import read_lines, read_pairs, read_table

__all__ = [
    "AUDIO_FILES",
    "GENDERS",
    "LABELS",
    "Table",
    "column_name",
    "files_below",
    "find_files",
    "read_lines",
    "read_pairs",
    "read_recordings",
    "read_table",
    "speaker_folders",
    "spelled",
]

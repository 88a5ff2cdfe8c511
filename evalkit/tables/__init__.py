"""Users' lists as tables of text that remember their lines."""

from evalkit.tables.containers import array_errors, format_of, read_arrays, take_rows
from evalkit.tables.files import AUDIO_FILES, files_below, find_files, read_small_files, speaker_folders
from evalkit.tables.ids import ABSENT, find_ids, in_one_form
from evalkit.tables.meaning import Meaning
from evalkit.tables.recordings import read_recordings
from evalkit.tables.records import as_text
from evalkit.tables.table import GENDERS, LABELS, Table, column_name, spelled
from evalkit.tables.text import read_lines, read_pairs, read_table

__all__ = [
    "ABSENT",
    "AUDIO_FILES",
    "GENDERS",
    "LABELS",
    "Meaning",
    "Table",
    "array_errors",
    "as_text",
    "column_name",
    "files_below",
    "find_files",
    "find_ids",
    "format_of",
    "in_one_form",
    "read_arrays",
    "read_lines",
    "read_pairs",
    "read_recordings",
    "read_small_files",
    "read_table",
    "speaker_folders",
    "spelled",
    "take_rows",
]

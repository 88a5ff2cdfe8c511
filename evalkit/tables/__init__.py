"""Users' lists as tables of text that remember their lines."""

from evalkit.tables.files import AUDIO_FILES, files_below, find_files, speaker_folders
from evalkit.tables.hdf5 import is_hdf5, read_hdf5
from evalkit.tables.keys import LABEL_NAMES, MODEL_NAMES, TEST_NAMES, nist_ids, read_enrollments, read_key
from evalkit.tables.recordings import read_recordings
from evalkit.tables.table import GENDERS, LABELS, Table, column_name, first_few_of, spelled
from evalkit.tables.text import read_lines, read_pairs, read_table

__all__ = [
    "AUDIO_FILES",
    "GENDERS",
    "LABELS",
    "LABEL_NAMES",
    "MODEL_NAMES",
    "TEST_NAMES",
    "Table",
    "column_name",
    "files_below",
    "find_files",
    "first_few_of",
    "is_hdf5",
    "nist_ids",
    "read_enrollments",
    "read_hdf5",
    "read_key",
    "read_lines",
    "read_pairs",
    "read_recordings",
    "read_table",
    "speaker_folders",
    "spelled",
]

"""Tables of recordings or of speakers, whose columns go by many names."""

from pathlib import Path

from evalkit.tables.table import Table
from evalkit.tables.text import read_table

_NAMES = {
    "id": ("id", "recording", "recording_id", "utterance", "utterance_id", "utt", "utt_id", "segment", "segment_id"),
    "path": ("path", "file_path", "audio_path", "file", "file_name", "wav", "audio"),
    "speaker": ("speaker", "speaker_id", "spk", "spk_id", "subject_id", "voxceleb1_id", "voxceleb2_id"),
    "gender": ("gender", "sex"),
    "session": ("session", "session_id"),
    "start": ("start", "start_time", "start_s", "start_(s)", "begin"),
    "end": ("end", "end_time", "end_s", "end_(s)", "stop"),
}


def read_recordings(path: Path) -> Table:
    """Columns that have a meaning get their usual name: `sex` becomes `gender`, `file` becomes `path`, and so on."""
    table = read_table(path, [name for names in _NAMES.values() for name in names])
    return table.named(**{usual: table.find(*names) for usual, names in _NAMES.items()})

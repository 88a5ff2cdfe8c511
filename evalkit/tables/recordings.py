"""Tables of recordings or of speakers, whose columns go by many names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from evalkit.errors import InputError
from evalkit.tables.ids import ABSENT, at_places, find_ids
from evalkit.tables.meaning import UNSTATED, Meaning
from evalkit.tables.rows import by_key
from evalkit.tables.table import GENDERS, Table, spelled
from evalkit.tables.text import read_table

_NAMES = {
    "id": ("id", "recording", "recording_id", "utterance", "utterance_id", "utt", "utt_id", "segment", "segment_id"),
    "path": ("path", "file_path", "audio_path", "file", "file_name", "wav", "audio", "audio_filepath"),
    "speaker": ("speaker", "speaker_id", "spk", "spk_id", "subject_id", "client_id", "voxceleb1_id", "voxceleb2_id"),
    "gender": ("gender", "sex"),
    "session": ("session", "session_id"),
    "start": ("start", "start_time", "start_s", "start_(s)", "begin"),
    "end": ("end", "end_time", "end_s", "end_(s)", "stop"),
}


class Details(NamedTuple):
    columns: pl.DataFrame
    """A row for each recording, empty where the table has none for it."""
    of_speakers: bool


def read_recordings(path: Path, meaning: Meaning = UNSTATED) -> Table:
    """Columns that have a meaning get their usual name: `sex` becomes `gender`, `file` becomes `path`, and so on."""
    table = read_table(path, [name for names in _NAMES.values() for name in names], meaning=meaning, headed=True)
    found = {usual: table.find(*names) for usual, names in _NAMES.items()}
    if "client_id" in table.columns and found["id"] == "segment":  # Common Voice's is a subset's name
        found["id"] = None
    if "audio_filepath" in table.columns:  # NeMo
        found["speaker"] = found["speaker"] or table.find("label")
    table = table.named(**found)
    return table.with_columns(gender=table.genders("gender")) if "gender" in table.columns else table


def read_details(path: Path, meaning: Meaning = UNSTATED) -> Table:
    """A table about recordings or speakers. With no header, its lines are 'id speaker' or 'speaker gender'."""
    table = read_recordings(path, meaning)
    if table.has_header or meaning.roles:
        return table
    if len(table.columns) < 2:
        raise InputError(f"{table.at(0)}: each line needs an id and its speaker, or a speaker and their gender.")
    if 2 * spelled(table.cells["2"], GENDERS).null_count() < len(table):
        return table.with_columns(**{"2": table.genders("2")}).named(speaker="1", gender="2")
    return table.named(id="1", speaker="2")


def keys_of(details: Table) -> list[str]:
    """The columns that could say whose row each is."""
    cells = details.cells.unique()
    if "id" in cells:
        return ["id"]
    return ["speaker"] if "speaker" in cells and cells["speaker"].is_unique().all() else details.columns


def join_details(details: Table, ids: pl.Series, speakers: pl.Series, whose: str) -> Details:
    """What a table says of each of these recordings. A key of another name may hold their ids, or their speakers."""
    found = {}
    for key in keys_of(details):
        ways = [key == "speaker"] if "speaker" in details.columns else [False, True]
        for of_speakers in ways:
            found[key, of_speakers] = find_ids(speakers if of_speakers else ids, _distinct(details, key))
    key, of_speakers = min(found, key=lambda way: np.count_nonzero(found[way] == ABSENT))
    places = found[key, of_speakers]
    if (places == ABSENT).all():
        examples = [*ids.head(1), *speakers.drop_nulls().head(1)]
        choice = details.meaning.option("columns.speaker", '"NAME"')
        raise InputError(
            f"{details.at(0)}: column {details.written_as.get(key, key)}, with such as '{details.cells[key][0]}', "
            f"names none of {whose} or their speakers, such as {' or '.join(map(repr, examples))}. "
            f"Say which column does, with {choice} (or columns.id)."
        )
    used = _distinct(details, key).gather(np.unique(places[places != ABSENT]))
    details = by_key(details.filter(details.cells[key].is_in(used.implode())), [key])
    details = details.named(**{"speaker" if of_speakers else "id": key})
    rows = find_ids(speakers if of_speakers else ids, details.cells["speaker" if of_speakers else "id"])
    return Details(at_places(details.cells.drop("id", strict=False), rows), of_speakers)


def _distinct(table: Table, column: str) -> pl.Series:
    return table.cells[column].drop_nulls().unique(maintain_order=True)

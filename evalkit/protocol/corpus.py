"""From what a reader gives to checked recordings with absolute paths."""

import os
import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from evalkit.components import Reader
from evalkit.errors import InputError
from evalkit.protocol.lists import Lists, by_key, positions
from evalkit.protocol.model import MIX
from evalkit.protocol.schema import CorpusSpec, ListFile
from evalkit.protocol.spans import read_spans
from evalkit.tables import Table, read_recordings, spelled

_CHANNELS = {"left": 0, "right": 1, "mix": MIX} | {letter: n for n, letter in enumerate(string.ascii_lowercase[:9])}


@dataclass(frozen=True)
class Corpus:
    name: str
    reader: Reader
    recordings: pl.DataFrame
    """Text, with ids as the corpus's lists spell them."""
    audio: pl.DataFrame
    """A row per recording, with the fields of `Source`."""
    speaker_prefix: str


def read_corpus(name: str, spec: CorpusSpec, reader: Reader, path: Path, lists: Lists) -> Corpus:
    table = Table.of(path, reader.recordings(path))
    if not len(table):
        raise InputError(f"{path}: the {reader.name} reader found no recordings there. Is this the corpus's folder?")
    ids = table.text(table.require("id"))
    if ids.n_unique() < len(ids):
        first = ids.filter(~ids.is_first_distinct())[0]
        files = " and ".join(map(str, table.cells.filter(ids == first)[table.require("path")][:2]))
        table.refuse("id", ~ids.is_first_distinct(), f"is the id of two recordings, {files}. Keep or rename one.")
    table.require("path")
    for pattern in spec.from_path:
        table = _filled(table, _from_path(table, pattern))
    for details in spec.details:
        table = _filled(table, _details(table, details, reader, lists))
    always = pl.DataFrame(schema={"speaker": pl.String, "session": pl.String}).clear(len(table))
    table = _filled(table, always.with_columns(corpus=pl.lit(name)))
    if "gender" in table.columns:
        table = table.with_columns(gender=table.genders("gender"))
    audio = _audio(table, spec, lists.folders[name])
    return Corpus(name, reader, table.cells, audio, f"{name}:" if spec.own_speakers else "")


def _filled(table: Table, extra: pl.DataFrame) -> Table:
    """Add columns. Where the table has one already, only its empty cells are filled."""
    merged = {new.name: table.cells[new.name].fill_null(new) if new.name in table.columns else new for new in extra}
    return table.with_columns(**merged)


def _from_path(table: Table, pattern: str) -> pl.DataFrame:
    try:
        return table.cells["path"].str.extract_groups(f"(?i){pattern}").struct.unnest()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"from_path: '{pattern}' is not a valid regular expression: {error}") from None


def _details(table: Table, spec: ListFile, reader: Reader, lists: Lists) -> pl.DataFrame:
    details = lists.read(spec, read_recordings)
    key = details.find("id") or details.require("speaker")
    if key == "id":
        details = details.with_columns(id=reader.recording_ids(details, "id"))
    if "gender" in details.columns:
        details = details.with_columns(gender=details.genders("gender"))
    details = by_key(details, [key])
    rows = positions(table.cells[table.require(key)], details.text(key))
    if rows.null_count() == len(rows):
        raise InputError(
            f"{details.at(0)}: no {key} here, such as '{details.cells[key][0]}', is among those of {table.path}, "
            f"such as '{table.cells[key][0]}'. Name its column `id` for recordings, or `speaker` for speakers."
        )
    return details.cells.select(pl.all().gather(rows))


def _audio(table: Table, spec: CorpusSpec, folder: Path) -> pl.DataFrame:
    start, end = read_spans(table)
    paths = table.cells["path"]
    command = paths.str.ends_with("|").fill_null(False)
    columns = {"path": paths.zip_with(command, _absolute(paths, folder)), "channel": _channels(table, spec.channel)}
    return pl.DataFrame(columns).with_columns(start=start, end=end, raw=pl.lit(spec.raw, pl.String), command=command)


def _channels(table: Table, default: str | int | None) -> pl.Series:
    cells = table.cells["channel"] if "channel" in table.columns else pl.Series([None] * len(table), dtype=pl.String)
    cells = cells if default is None else cells.fill_null(str(default))
    numbers = cells.str.extract(r"^(\d{1,3})(\.0)?$").cast(pl.Int64, strict=False)
    channels = spelled(cells, _CHANNELS).fill_null(numbers - int(numbers.min() != 0))  # a 0 shows counting from 0
    table.with_columns(channel=cells).refuse(
        "channel",
        cells.is_not_null() & channels.is_null(),
        "is not a channel of the audio file. Write a, b..., a number from 1, or mix. "
        "A type of line or microphone belongs in a column of another name.",
    )
    if "channel" in table.columns and numbers.min() == numbers.max() == 1:
        # Nothing shows what they count from. That matters only in a file whose channels differ, which is then refused.
        return channels.set(numbers.is_not_null() & table.cells["channel"].is_not_null(), None)
    return channels


def _absolute(paths: pl.Series, folder: Path) -> pl.Series:
    relative = ~paths.str.contains(r"^([/\\]|[A-Za-z]:[/\\])")
    full = (f"{folder}{os.sep}" + paths).zip_with(relative, paths)
    unusual = full.filter(paths.str.contains(r"\\|[^[:ascii:]]")).unique()
    if unusual.is_empty():
        return full
    return full.replace(unusual, pl.Series([_as_on_disk(path, f"{folder}{os.sep}") for path in unusual]))


def _as_on_disk(path: str, folder: str) -> str:
    """A list from Windows has backslashes, and a disc from macOS has accents as separate characters."""
    folder = folder if path.startswith(folder) else ""
    plain = path.removeprefix(folder).replace("\\", "/")
    forms = (folder + plain, path, folder + unicodedata.normalize("NFD", plain))
    return next((form for form in forms if os.path.lexists(form)), forms[0])


def distinct_across(corpora: Sequence[Corpus], column: str) -> pl.Series:
    """The column over all corpora. A value that several of them use becomes 'corpus:value'."""
    if len(corpora) == 1:
        return corpora[0].recordings[column]
    values = pl.concat([each.recordings.select(value=column, owner=pl.lit(each.name)) for each in corpora])
    value, owner = pl.col("value"), pl.col("owner")
    shared = owner.n_unique().over(value) > 1
    return values.select(pl.when(shared).then(owner + ":" + value).otherwise(value)).to_series()

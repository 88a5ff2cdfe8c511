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
from evalkit.protocol.lists import Lists, read_as
from evalkit.protocol.model import MIX
from evalkit.protocol.schema import CorpusSpec, ListFile
from evalkit.protocol.spans import read_spans
from evalkit.tables import Meaning, Table, spelled
from evalkit.tables.meaning import UNSTATED
from evalkit.tables.recordings import join_details, read_details
from evalkit.tables.rows import filtered

_CHANNELS = {"left": 0, "right": 1, "mix": MIX} | {letter: n for n, letter in enumerate(string.ascii_lowercase[:9])}


@dataclass(frozen=True)
class Corpus:
    name: str
    reader: Reader
    recordings: pl.DataFrame
    """Text, with ids as the corpus's lists spell them."""
    audio: pl.DataFrame
    """A row per recording, with the fields of `Source`."""
    faults: dict[int, str]
    """What is wrong in each row's cells. It stops only a run that uses the row."""
    speaker_prefix: str


def read_corpus(
    name: str, spec: CorpusSpec, reader: Reader, path: Path, lists: Lists, meaning: Meaning = UNSTATED
) -> Corpus:
    table = read_as(path, meaning, lambda path, meaning: reader.told(meaning).recordings(path))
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
    table = filtered(table, meaning)
    audio, faults = _audio(table, spec, lists.folders[name] if spec.root is None else lists.place(spec.root))
    recordings = table.cells.drop("or_mono", strict=False)
    return Corpus(name, reader, recordings, audio, faults, speaker_prefix=f"{name}:" if spec.own_speakers else "")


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
    details = lists.read(spec, read_details)
    if "id" in details.columns:
        details = details.with_columns(id=reader.recording_ids(details, "id"))
    ids = table.cells["id"]
    speakers = table.cells.get_column("speaker", default=ids.clear(len(ids)))
    return join_details(details, ids, speakers, f"the recordings of {table.path}").columns


def _audio(table: Table, spec: CorpusSpec, folder: Path) -> tuple[pl.DataFrame, dict[int, str]]:
    spans = read_spans(table)
    channels, faults = _channels(table, spec.channel)
    paths = table.cells["path"]
    command = paths.str.ends_with("|").fill_null(False)
    audio = pl.select(
        path=paths.zip_with(command, _absolute(paths.str.strip_prefix("$data_root/"), folder)),
        channel=channels,
        start=spans.start,
        end=spans.end,
        raw=pl.lit(spec.raw, pl.String),
        command=command,
        in_samples=spans.in_samples,
        or_mono=table.cells["or_mono"].is_not_null() if "or_mono" in table.columns else False,
    )
    return audio, spans.faults | faults


def _channels(table: Table, default: str | int | None) -> tuple[pl.Series, dict[int, str]]:
    """Counted from 0. A column with no such value at all holds something else, such as types of line."""
    first = table.meaning.first_channel
    cells = table.cells.get_column("channel", default=table.cells["id"].clear(len(table)))
    numbers = cells.str.extract(r"^(\d{1,3})(\.0)?$").cast(pl.Int64, strict=False)
    counted_from = int(numbers.min() != 0) if first is None else first
    channels = spelled(cells, _CHANNELS).fill_null(numbers - counted_from)
    cause = "is not a channel of the audio file. Write a, b..., a number, or mix."
    bad = (cells.is_not_null() & channels.is_null()) | (channels < 0) & numbers.is_not_null()
    faults = {} if channels.is_null().all() else table.faults("channel", bad, cause)
    if default is not None:
        channels = channels.fill_null(_default_channel(default, first, numbers.min() == 0))
    if first is None and numbers.min() == numbers.max() == 1:
        # Nothing shows what they count from. That matters only in a file whose channels differ, which is then refused.
        channels = channels.set(numbers.is_not_null(), None)
    return channels, faults


def _default_channel(default: str | int, first: int | None, has_zero: bool) -> int:
    text = str(default).lower()
    if text in _CHANNELS:
        return _CHANNELS[text]
    base = int(not has_zero and text != "0") if first is None else first
    if not text.isdecimal() or int(text) < base:
        raise InputError(f"channel = {default!r} is not a channel of an audio file. Write a, b..., a number, or mix.")
    return int(text) - base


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

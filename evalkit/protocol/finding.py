"""Finds the recordings in a user's folder, and whose each is."""

import logging
import re
from pathlib import Path
from typing import Literal

import polars as pl

from evalkit.audio import Source, decode, probe
from evalkit.errors import InputError, first_few
from evalkit.tables import Table, files_below, speaker_folders
from evalkit.tables.files import AUDIO_SUFFIXES

log = logging.getLogger(__name__)

LAYOUT = (
    "Lay the files out as SPEAKER/FILE or SPEAKER/SESSION/FILE, or say where their names hold the speaker, as with "
    "--pattern '{speaker}_{session}_*'."
)
_CHANNELS: dict[str | None, int | Literal["mix"] | None] = {None: None, "a": 0, "b": 1, "mix": "mix"}
_FIELDS = ("speaker", "session", "gender")
_SHORTEST_SECONDS = 0.5
_NOT_FOR_LISTS = re.compile(r"[\x00-\x1f\\\ufeff\u200b]|^\s|\s/")


def find_recordings(audio: Path, pattern: str | None, channel: str | None) -> pl.DataFrame:
    """`id`, `path`, `speaker`, `session`, `seconds` and `rate` of each usable file, and its `gender` if named."""
    if not audio.is_dir():
        raise InputError(f"{audio} is not a folder. {LAYOUT}")
    if channel not in _CHANNELS:
        raise InputError(f"--channel {channel}: write a (the first), b or mix.")
    files = speaker_folders(audio, "*") if pattern is None else _named_files(audio, pattern)
    nameless = "it is in no speaker's folder" if pattern is None else "its name does not fit the pattern"
    usable, left_out, not_audio = [], [], []
    for row, (name, path, speaker) in enumerate(files.select("id", "path", "speaker").iter_rows()):
        source = Source(str(audio / path), _CHANNELS[channel])
        ending = Path(name).suffix.lower()
        if ending[1:] not in AUDIO_SUFFIXES and not _is_audio(source):
            not_audio.append(ending or "no ending")
            continue
        try:
            if speaker is None:
                raise InputError(f"{source.path}: {nameless}")
            if _NOT_FOR_LISTS.search(name):
                raise InputError(f"{source.path!r}: a list cannot hold this name")
            if (info := probe(source)).seconds < _SHORTEST_SECONDS:
                raise InputError(f"{source.path}: it is shorter than {_SHORTEST_SECONDS} s")
        except InputError as error:
            left_out.append(f"\n  {error}")
            continue
        if info.channels > 1 and channel is None:
            _require_one_sound(source)
        usable.append((row, info.seconds, info.sample_rate))
    if not_audio:
        endings = first_few(dict.fromkeys(not_audio), 20)
        log.warning("%d file(s) are left out, since they are not audio: %s.", len(not_audio), endings)
    if left_out:
        log.warning("%d file(s) are left out, among them:%s", len(left_out), "".join(left_out[:10]))
    if not usable:
        raise InputError(f"{audio} holds no usable audio. {LAYOUT}")
    rows, seconds, rates = zip(*usable, strict=True)
    recordings = files[list(rows)].with_columns(seconds=pl.Series(seconds), rate=pl.Series(rates))
    if lost := sorted(set(files["speaker"].drop_nulls()) - set(recordings["speaker"])):
        log.warning("%d speaker(s) have no usable file: %s.", len(lost), first_few(lost, 20))
    return recordings


def _named_files(audio: Path, pattern: str) -> pl.DataFrame:
    """The pattern is held against the end of each path, with or without the file's ending."""
    fields = re.findall(r"\{([^{}]*)\}", pattern)
    if "speaker" not in fields or len(set(fields)) < len(fields) or not set(fields) <= set(_FIELDS):
        raise InputError(
            f"--pattern {pattern}: it needs {{speaker}}, and may have {{session}} and {{gender}}, each once."
        )
    wildcards = {"*": "[^/]*?", "?": "[^/]"} | {f"{{{name}}}": f"(?<{name}>[^/]+?)" for name in fields}
    pieces = re.split(r"(\{\w+\}|[*?])", pattern)
    expression = "".join(wildcards.get(piece) or pl.escape_regex(piece) for piece in pieces)
    files = files_below(audio, "*")
    found = files["name"].str.extract_groups(rf"(?i)(?:^|/){expression}(?:\.\w+)?$").struct.unnest()
    session = found["speaker"] + "/" + found["session"] if "session" in fields else pl.lit(None, pl.String)
    files = files.select(id="name", path="path", speaker=found["speaker"], session=session)
    return files.with_columns(gender=Table(audio, found).genders("gender")) if "gender" in fields else files


def _is_audio(source: Source) -> bool:
    try:
        probe(Source(source.path))
    except InputError:
        return False
    return True


def _require_one_sound(source: Source) -> None:
    try:
        next(decode([source]))
    except InputError as error:
        fault, _, _ = str(error).partition(". Say which")
        raise InputError(f"{fault}. Say which to use, with --channel a, b or mix.") from None

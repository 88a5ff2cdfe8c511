"""The case's own files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from evalkit.analysis.case import Exhibit, Role
from evalkit.audio import Audio, Source, decode, probe
from evalkit.errors import InputError
from evalkit.forensic.acoustics import HOPS_PER_SECOND, find_speech
from evalkit.saved.hearing import Hearing
from evalkit.saved.verifier import Channel
from evalkit.text import readable


@dataclass(frozen=True)
class CaseFile:
    exhibit: Exhibit
    source: Source
    sound: Audio
    hearing: Hearing

    @classmethod
    def read(cls, role: Role, path: Path, channel: Channel) -> CaseFile:
        source = Source(str(path.absolute()), channel)
        try:
            sound = next(decode([source]))
        except InputError as error:
            raise InputError(str(error).replace("`channel`", f"--{role}-channel")) from None
        hearing = Hearing.of(sound)
        exhibit = Exhibit(
            role=role,
            path=readable(path),
            sha256=sha256(path),
            format=_format(path),
            sample_rate=sound.sample_rate,
            channels=probe(source).channels,
            channel=channel_name(channel),
            seconds=len(sound.samples) / sound.sample_rate,
            speech_seconds=find_speech(hearing).sum() / HOPS_PER_SECOND,
        )
        return cls(exhibit, source, sound, hearing)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def channel_name(channel: Channel) -> str:
    return chr(ord("A") + channel) if isinstance(channel, int) else channel or ""


def require_distinct(files: Sequence[CaseFile]) -> None:
    """A recording would match itself, whoever speaks; and a known one given twice would count twice."""
    for one, other in combinations([file for file in files if file.exhibit.speech_seconds], 2):
        if one.sound.fingerprint() == other.sound.fingerprint() or one.hearing.is_part_of(other.hearing.onsets):
            raise InputError(f"{one.exhibit.path} and {other.exhibit.path} hold the same audio. Give each only once.")


def _format(path: Path) -> str:
    """FFmpeg's names for the container and the coding of a file that has been decoded."""
    import av

    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            return f"{container.format.long_name}; {container.streams.audio[0].codec_context.codec.long_name}"
    except av.FFmpegError, AttributeError:  # a coding that only another library knows
        return "unnamed"

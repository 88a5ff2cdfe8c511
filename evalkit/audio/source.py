"""Where a recording's samples are, described before any is read."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_KALDI_SUFFIX = re.compile(r":[0-9]+(\[[0-9:,]*\])?$")


@dataclass(frozen=True, slots=True)
class Source:
    """A file, with the channel and the segment to take of it."""

    path: str
    """An absolute path. In an archive it may end in Kaldi's `:offset[rows]`."""
    channel: int | Literal["mix"] | None = None
    """Counted from 0. None is right for one channel, or for identical ones."""
    start: float | None = None
    end: float | None = None
    """Seconds, unless `in_samples`."""
    raw: str | None = None
    """The coding and rate of a file with no header, as in "alaw:8000"."""
    command: bool = False
    """True makes `path` a shell command that writes audio. Only the command line can allow that."""
    in_samples: bool = False
    """True counts `start` and `end` in samples, at the file's own rate."""
    or_mono: bool = False
    """True takes the only channel of a file that has one, whichever was chosen, as sph2pipe does."""


def split_location(path: str) -> tuple[str, str]:
    """'feats.ark:15[0:50]' to ('feats.ark', ':15[0:50]'). A plain file's suffix is empty, whatever its name."""
    suffix = _KALDI_SUFFIX.search(path)
    if suffix is None or Path(path).exists():
        return path, ""
    return path[: suffix.start()], suffix.group()

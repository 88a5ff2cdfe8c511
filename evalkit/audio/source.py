"""Where a recording's samples are, described before any is read."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Source:
    path: str
    """An absolute path. For stored features it may end in Kaldi's `:offset[rows]`."""
    channel: int | Literal["mix"] | None = None
    """Counted from 0. None is right for one channel, or for identical ones."""
    start: float | None = None
    end: float | None = None
    """Seconds."""
    raw: str | None = None
    """The coding and rate of a file with no header, as in "alaw:8000"."""
    command: bool = False
    """True makes `path` a shell command that writes audio. Only the command line can allow that."""

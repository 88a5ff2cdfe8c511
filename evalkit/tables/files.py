"""Finding the files of a corpus."""

import fnmatch
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from evalkit.errors import InputError
from evalkit.kernels.files import read_files

_SUFFIXES = "wav flac sph ogg oga opus mp3 m4a mp4 aac amr 3gp webm mka wma caf aif aiff au"
AUDIO_SUFFIXES = _SUFFIXES.split()
AUDIO_FILES = tuple(f"*.{suffix}" for suffix in AUDIO_SUFFIXES)


def find_files(folder: Path, *patterns: str) -> list[str]:
    """Sorted relative paths below `folder` that match a pattern, ignoring case. `*` also spans folders.

    Links are followed, and hidden files and folders are passed over.
    """
    wanted = re.compile("|".join(fnmatch.translate(each.replace("[", "[[]")) for each in patterns), re.IGNORECASE)
    found = sorted(filter(wanted.match, _walk(folder, "", frozenset())))
    try:
        "\n".join(found).encode()
    except UnicodeEncodeError as error:
        name = found[error.object.count("\n", 0, error.start)]
        raise InputError(f"{folder}: the file name {name!r} is not UTF-8 text. Rename it.") from None
    return found


def files_below(folder: Path, *patterns: str) -> pl.DataFrame:
    """The `path` of each file as the disk spells it, and its `name`: that path as lists spell it."""
    paths = pl.Series(find_files(folder, *patterns), dtype=pl.String)
    return pl.DataFrame({"path": paths, "name": paths.str.normalize("NFC")})


def speaker_folders(folder: Path, *patterns: str) -> pl.DataFrame:
    """`id`, `path`, `speaker` and `session` of files laid out as speaker/[session/]file."""
    name = pl.col("name")
    return files_below(folder, *patterns).select(
        id=name, path="path", speaker=name.str.extract("^([^/]+)/"), session=name.str.extract("^([^/]+/[^/]+)/")
    )


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link back to a folder that holds it
        return
    try:
        entries = [(entry.name, entry.is_dir()) for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder}: cannot be listed: {error.strerror}.") from None
    for name, is_folder in entries:
        if is_folder:
            yield from _walk(folder / name, f"{prefix}{name}/", above | {real})
        else:
            yield prefix + name


def read_small_files(paths: Sequence[str], size: int) -> list[memoryview | None]:
    """The bytes of each file, sooner than one by one. None for one that is unreadable or of another size."""
    for path in paths:
        sys.audit("open", path, "rb", os.O_RDONLY)  # as `open` does, so that the cache knows what a plugin read
    return read_files(paths, [size] * len(paths))

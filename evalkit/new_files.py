"""Writing into a user's folder: no file is seen half written, and none is replaced unasked."""

import glob
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from evalkit.errors import InputError, first_few


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files that are missing, in order. If any exists with other content, refuse and write none."""
    paths = {folder / name: content for name, content in files.items()}
    for parent in {parent for path in paths for parent in path.parents}:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"{parent} is a file, where a folder is needed. Choose another folder.")
    present = {path for path in paths if os.path.lexists(path)}
    if taken := sorted(path for path in present if not path.is_file() or path.read_bytes() != paths[path]):
        names = first_few(path.relative_to(folder) for path in taken)
        raise InputError(
            f"{folder} already has {names}, with other content. Nothing was written: choose another folder."
        )
    for path, content in paths.items():
        if path not in present:
            write_whole(path, content)


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the path's place once it is whole. What a killed writer left is removed."""
    for left in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        left.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

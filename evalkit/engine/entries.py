"""The cache's files: each is written under a temporary name, and carries a checksum."""

import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy
import xxhash

from evalkit.chain.store import Entry
from evalkit.components import Arrays
from evalkit.errors import LostEntry

SUFFIX = ".evalkit"
CHECKSUM_BYTES = 16


def discard(path: Path) -> LostEntry:
    path.unlink(missing_ok=True)
    return LostEntry(path, damaged=True)


def open_entry(path: str) -> int:
    """A descriptor. Until a folder is opened, NFS remembers that a worker's new entry was once missing from it."""
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDONLY)
    try:
        for folder in reversed(Path(path).parents[:3]):
            os.scandir(folder).close()
        return os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        raise LostEntry(Path(path)) from None


def touch(path: Path) -> bool:
    """Mark a file as in use, for pruning. Says whether it exists."""
    with suppress(OSError):
        os.utime(path)
    return path.is_file()


@contextmanager
def scratch_file(folder: Path) -> Iterator[BinaryIO]:
    """A file that disappears unless it is given its final name with `publish`."""
    path = folder / f"{uuid.uuid4().hex}.partial{SUFFIX}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("wb", buffering=128_000) as file:
            yield file
    except OSError as error:
        error.filename = error.filename or str(folder)
        raise
    finally:
        path.unlink(missing_ok=True)


def publish(file: BinaryIO, path: Path) -> None:
    file.close()
    try:
        Path(file.name).replace(path)
    except FileNotFoundError:
        raise LostEntry(path) from None


@dataclass(frozen=True)
class FileEntry(Entry):
    """Named arrays on disk: a checksum, then safetensors."""

    path: Path

    def write(self, arrays: Arrays) -> int:
        data = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        with scratch_file(self.path.parent) as file:
            file.write(xxhash.xxh3_128_digest(data))
            file.write(data)
            publish(file, self.path)
        return len(data)

    def read(self) -> Arrays:
        with io.FileIO(open_entry(str(self.path))) as file:
            checksum = file.read(CHECKSUM_BYTES)
            data = file.readall()
        if xxhash.xxh3_128_digest(data) != checksum:
            raise discard(self.path)
        return dict(sorted(safetensors.numpy.load(data).items()))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

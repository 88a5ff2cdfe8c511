"""What counts as the same, for the cache, the leakage checks and exported systems alike."""

import os
import stat
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

HashFiles = Callable[[Sequence[str]], list[str | None]]


class Signature(NamedTuple):
    """Changes whenever a file does."""

    size: int
    modified_ns: int
    changed_ns: int
    inode: int


def digest(*parts: object) -> str:
    """Of arrays, and of values whose `repr` tells all about them. Exports' checksums use it, so it cannot change."""
    state = xxhash.xxh3_128()
    for part in parts:
        data = np.ascontiguousarray(part).tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()


def signature(file: str) -> Signature | None:
    """None for anything but an ordinary file: a pipe would wait for ever."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files would double the time)
    except (OSError, ValueError):
        return None
    found = Signature(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return found if stat.S_ISREG(status.st_mode) else None


def hash_file(file: str) -> str | None:
    """None for a file that cannot be read."""
    try:
        descriptor, state = os.open(file, os.O_RDONLY), xxhash.xxh3_128()
        try:  # plain system calls, since each further one hands the GIL over
            while block := os.read(descriptor, 1 << 20):
                state.update(block)
        finally:
            os.close(descriptor)
        return state.hexdigest()
    except OSError:
        return None


def hash_files(files: Sequence[str]) -> list[str | None]:
    return [signature(file) and hash_file(file) for file in files]

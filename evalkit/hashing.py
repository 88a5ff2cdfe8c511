"""What counts as the same, for the cache, the leakage checks and exported systems alike."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from evalkit.kernels.files import read_files, signatures

SMALL_FILE_BYTES = 1 << 16
type HashFiles = Callable[[Sequence[str]], list[str | None]]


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
    found = Signature(*signatures([file])[0].tolist())
    return found if found.size >= 0 else None


def hash_file(file: str) -> str | None:
    """None for a file that cannot be read."""
    try:
        descriptor = os.open(file, os.O_RDONLY)
        state = xxhash.xxh3_128()
        try:  # plain system calls, since each further one hands the GIL over
            while block := os.read(descriptor, 1 << 20):
                state.update(block)
        finally:
            os.close(descriptor)
        return state.hexdigest()
    except OSError:
        return None


def hash_files(files: Sequence[str], sizes: NDArray[np.int64] | None = None) -> list[str | None]:
    """`sizes` are those of `signatures`, where they are at hand."""
    sizes = signatures(files)[:, 0] if sizes is None else sizes
    small = read_files(files, np.where(sizes <= SMALL_FILE_BYTES, sizes, -1))
    hashes: list[str | None] = []
    for file, data, size in zip(files, small, sizes.tolist(), strict=True):
        if data is not None:
            hashes.append(xxhash.xxh3_128_hexdigest(data))
        else:
            hashes.append(hash_file(file) if size >= 0 else None)
    return hashes

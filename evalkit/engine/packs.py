"""Many small results to a file: each one's float32 matrix, then an index, then a trailer.

They are read a few at a time, so memory does not grow with the corpus, and any of them can be found again by its key.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from evalkit.components import Array, Frames
from evalkit.engine.entries import SUFFIX, discard, open_entry, publish, scratch_file, touch
from evalkit.errors import LostEntry
from evalkit.kernels.files import read_spans

INDEX = np.dtype(
    [
        ("key", "S32"),  # of the recording or the example
        ("pack", "<u8"),
        ("offset", "<i8"),
        ("frames", "<i8"),
        ("dims", "<i4"),
        ("sample_rate", "<i4"),  # the file's own; 0 for stored features
        ("fingerprint", "<u8"),  # of its samples; 0 for stored features, and for no speech
        ("checksum", "<u8"),
    ]
)
TRAILER = np.dtype([("rows", "<u8"), ("checksum", "<u8")])
type Location = tuple[Path | str, tuple[Any, ...]]
"""The folder of some packs, and a row of their index."""


def pack_path(folder: Path, pack: int) -> Path:
    return folder / f"{pack:016x}{SUFFIX}"


class PackWriter:
    def __init__(self, file: BinaryIO, index_only: bool = False) -> None:
        self._file = file
        self._offset = 0
        self._index_only = index_only
        self._rows: list[tuple[object, ...]] = []

    def add(self, key: bytes, frames: Frames, sample_rate: int = 0, fingerprint: int = 0) -> None:
        data = _bytes(frames[:0] if self._index_only else frames)
        checksum = xxhash.xxh3_64_intdigest(data)
        self._rows.append((key, 0, self._offset, *frames.shape, sample_rate, fingerprint, checksum))
        self._offset += self._file.write(data)

    def finish(self) -> Array:
        """Publish the pack, under a name that its content decides. Returns its index."""
        index = np.array(self._rows, INDEX)
        if len(index):
            index["pack"] = pack = xxhash.xxh3_64_intdigest(index.tobytes())
            _finish(self._file, index, pack)
        return index


def _finish(file: BinaryIO, index: Array, pack: int) -> None:
    trailer = np.array((len(index), xxhash.xxh3_64_intdigest(index.tobytes())), TRAILER)
    file.write(index.tobytes() + trailer.tobytes())
    publish(file, pack_path(Path(file.name).parent, pack))


def keep_index_only(folder: Path, pack: int, new_folder: Path) -> None:
    with suppress(LostEntry, FileNotFoundError), scratch_file(new_folder) as file:
        _finish(file, _read_index(pack_path(folder, pack)), pack)
        pack_path(folder, pack).unlink()


def stored(folder: Path, keys: Array, verify: bool) -> Array:
    """The index rows of those keys that the folder has, intact if `verify`. Their packs are marked as in use."""
    indexes = [np.empty(0, INDEX)]
    for path in sorted(folder.glob(f"{'?' * 16}{SUFFIX}")):
        with suppress(LostEntry, FileNotFoundError):
            indexes.append(_read_index(path))
    index = np.concatenate(indexes)
    index = index[np.isin(index["key"], keys)]
    if verify:
        for row in index.tolist():
            with suppress(LostEntry):  # a damaged pack is removed
                read_data([(folder, row)])
    present = [pack for pack in np.unique(index["pack"]) if touch(pack_path(folder, int(pack)))]
    return index[np.isin(index["pack"], np.array(present, np.uint64))]


def look_up(indexes: list[Array], keys: Array) -> Array:
    """The index row of each key. All must be there."""
    index = np.concatenate(indexes)
    index = index[np.argsort(index["key"], kind="stable")]
    return index[np.searchsorted(index["key"], keys)]


def _read_index(path: Path) -> Array:
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END) - TRAILER.itemsize
        file.seek(max(end, 0))
        rows, checksum = np.frombuffer(file.read(), TRAILER)[0].item() if end > 0 else (1, 0)
        if rows * INDEX.itemsize > end:
            raise discard(path)
        file.seek(end - rows * INDEX.itemsize)
        data = file.read(rows * INDEX.itemsize)
    if xxhash.xxh3_64_intdigest(data) != checksum:
        raise discard(path)
    return np.frombuffer(data, INDEX)


def read_data(places: Sequence[Location]) -> Array:
    """The float32 values of all, one after another."""
    paths, offsets, sizes, checksums = [], [], [], []
    for folder, (_, pack, offset, frames, dims, _, _, checksum) in places:
        paths.append(f"{folder}/{pack:016x}{SUFFIX}")
        offsets.append(offset)
        sizes.append(4 * frames * dims)
        checksums.append(checksum)
    data, counts = read_spans(paths, offsets, sizes)
    if (counts < 0).any():
        for path in dict.fromkeys(paths):
            os.close(open_entry(path))  # says why, or makes it show
        data, counts = read_spans(paths, offsets, sizes)
    view = data.data
    start = 0
    for path, size, count, checksum in zip(paths, sizes, counts.tolist(), checksums, strict=True):
        if count < size or xxhash.xxh3_64_intdigest(view[start : start + size]) != checksum:
            raise discard(Path(path))
        start += size
    return data.view(np.float32)


def read_frames(places: Sequence[Location]) -> list[Frames]:
    values = read_data(places)
    start = 0
    found = []
    for _, (_, _, _, count, dims, *_) in places:
        found.append(values[start : start + count * dims].reshape(count, dims))
        start += count * dims
    return found


def _bytes(frames: Frames) -> memoryview:
    return frames.data.cast("B") if frames.size else memoryview(b"")

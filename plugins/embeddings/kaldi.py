"""Kaldi archives. kaldi-native-io runs a name that ends in '|' as a command, so it only gets `FILE:OFFSET`."""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.components import Array
from evalkit.errors import InputError, import_extra
from evalkit.tables import read_lines

from .arrays import opening

BINARY = b"\0B"
_HEAD_BYTES = 32
_VECTOR_HEAD_BYTES = 10
_FLOATS = {b"F": "<f4", b"D": "<f8"}
_SCRIPT_LINE = r"^(?<id>\S+)\s+(?<archive>.+?)(?<suffix>:[0-9]+(?:\[[0-9:,]*\])?)?$"
_KEY = re.compile(rb"\s*(\S{1,4096})[ \t]")
_TEXT_OBJECT = re.compile(rb"\s*\[[^\[\]]*\]")
_BLANK_TO_END = re.compile(rb"\s*\Z")

# By token: the layout of its sizes, and the bytes of each value and of each column's own header.
_OBJECTS = {
    b"FV": ("<xi", 4, 0),
    b"DV": ("<xi", 8, 0),
    b"FM": ("<xixi", 4, 0),
    b"DM": ("<xixi", 8, 0),
    b"CM": ("<8xii", 1, 8),
    b"CM2": ("<8xii", 2, 0),
    b"CM3": ("<8xii", 1, 0),
}


def read_object(path: Path, suffix: str) -> Array:
    """The vector or matrix at a suffix such as ':15[0:50]'. A text vector comes as a matrix of one row."""
    library = import_extra("kaldi_native_io", "kaldi", "Reading Kaldi archives")
    suffix = suffix or ":0"
    where = f"{path}{suffix}"
    offset = int(suffix[1:].partition("[")[0])
    head = opening(path, _HEAD_BYTES, offset)
    if head.startswith(BINARY):
        _binary_size(head, path.stat().st_size - offset, where)
    elif not head.lstrip().startswith(b"["):
        raise InputError(f"{where}: no Kaldi vector or matrix starts there. Is the .scp file that of this archive?")
    kind = library.FloatVector if head[2:4] in (b"FV", b"DV") else library.FloatMatrix
    try:
        found = kind.read(f"{path.absolute()}{suffix}")
    except (RuntimeError, UnicodeDecodeError) as error:
        cause = " ".join(str(error).rpartition("[E]")[2].split())[:200]
        raise InputError(f"{where}: damaged, or outside the matrix ({cause})") from None
    return found.numpy().copy()


@dataclass(frozen=True)
class Objects:
    index: pl.DataFrame
    """Each one's `id`, `archive` and `suffix`."""

    def read(self, row: int) -> Array:
        _, archive, suffix = self.index.row(row)
        return read_object(Path(archive), suffix)

    def read_vectors(self, rows: Array) -> Array | None:
        """Binary vectors of one size and type are copied straight from their archives. None for anything else."""
        first = self.read(rows[0])
        (archives, numbers, offsets) = self._places
        heads = {b"\0B%sV \4" % letter + struct.pack("<i", first.size): dtype for letter, dtype in _FLOATS.items()}
        vectors = np.empty((len(rows), first.size))
        for number in np.unique(numbers[rows]).tolist():
            own = numbers[rows] == number
            starts = offsets[rows[own]]
            head = opening(archives[number], _VECTOR_HEAD_BYTES, max(0, int(starts[0])))
            if starts.min() < 0 or head not in heads:
                return None
            data = np.memmap(archives[number], mode="r")
            size = len(head) + first.size * np.dtype(heads[head]).itemsize
            if starts.max() + size > len(data):
                return None
            found = np.lib.stride_tricks.sliding_window_view(data, size)[starts]
            if (found[:, : len(head)] != np.frombuffer(head, np.uint8)).any():
                return None
            vectors[own] = found[:, len(head) :].view(heads[head])
        return vectors

    @cached_property
    def _places(self) -> tuple[list[Path], Array, Array]:
        """The archives; and each object's archive among them and its offset, or -1 if it has a range."""
        archives = self.index["archive"]
        offsets = self.index["suffix"].str.slice(1).cast(pl.Int64, strict=False).fill_null(-1)
        return list(map(Path, archives.unique().sort())), archives.rank("dense").to_numpy() - 1, offsets.to_numpy()


def index_archive(path: Path) -> pl.DataFrame:
    entries = list(_scan(path)) if opening(path, 1) else []
    index = pl.DataFrame(entries, {"id": pl.String, "offset": pl.Int64}, orient="row")
    return index.select("id", archive=pl.lit(str(path)), suffix=pl.format(":{}", "offset"))


def _scan(path: Path) -> Iterator[tuple[str, int]]:
    """Each key with its offset. The library's own scan stops at damage as if the archive ended there."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        offset = size = 0
        vector_head = None
        while key := _KEY.match(data, offset):
            start = key.end()
            head = data[start : start + _VECTOR_HEAD_BYTES]
            if head == vector_head and start + size <= len(data):  # like the one before, as nearly all are
                offset = start + size
            elif head.startswith(BINARY):
                size = _binary_size(data[start : start + _HEAD_BYTES], len(data) - start, f"{path}:{start}")
                offset = start + size
                vector_head = head if head[3:4] == b"V" else None
            elif text := _TEXT_OBJECT.match(data, start):
                offset = text.end()
            else:
                break
            yield key[1].decode(errors="replace"), start
        if not _BLANK_TO_END.match(data, offset):
            raise InputError(f"{path}: not a Kaldi archive, or damaged or cut short at byte {offset:,}.")


def index_script(path: Path) -> pl.DataFrame:
    lines = read_lines(path)
    index = lines.cells["text"].str.extract_groups(_SCRIPT_LINE).struct.unnest()
    if len(bad := (index["id"].is_null() | lines.cells["text"].str.ends_with("|")).arg_true()):
        raise InputError(f"{lines.at(bad[0])}: write 'ID ARCHIVE:OFFSET'. A command is never run here.")
    names = index["archive"]
    found = {names[row]: str(_find(names[row], path, lines.at(row))) for row in names.arg_unique()}
    return index.with_columns(pl.col("archive").replace_strict(found), pl.col("suffix").fill_null(""))


def _find(name: str, script: Path, where: str) -> Path:
    """A relative name starts beside the .scp file or, as Kaldi has it, in a recipe's folder above it."""
    relative = Path(name.replace("\\", "/"))
    for folder in script.absolute().parents:
        if (folder / relative).is_file():
            return folder / relative
    raise InputError(f"{where}: the archive {name} is not there, nor in a folder above. Correct the path.")


def _binary_size(head: bytes, available: int, where: str) -> int:
    """An object's bytes, checked here because the library sets aside whatever memory a header asks for."""
    token, _, rest = head[2:].partition(b" ")
    if token not in _OBJECTS or len(rest) < struct.calcsize(_OBJECTS[token][0]):
        raise InputError(f"{where}: not a Kaldi vector or matrix of floats, or cut short.")
    layout, value_bytes, column_bytes = _OBJECTS[token]
    rows, columns = (1, *struct.unpack_from(layout, rest))[-2:]
    size = len(head) - len(rest) + struct.calcsize(layout) + columns * (rows * value_bytes + column_bytes)
    if min(rows, columns) < 0 or size > available:
        raise InputError(f"{where}: damaged or cut short: it declares {rows:,} by {columns:,} values. Copy it again.")
    return size

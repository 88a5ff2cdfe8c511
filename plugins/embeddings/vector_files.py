"""Files of embeddings, read a block of vectors at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.components import Array
from evalkit.errors import InputError, first_few
from evalkit.tables import (
    ABSENT,
    as_text,
    find_files,
    find_ids,
    format_of,
    in_one_form,
    read_arrays,
    read_lines,
    read_small_files,
    take_rows,
)

from . import kaldi
from .arrays import finite_floats, load_npy, opening

type ReadOne = Callable[[int], Array]
type ReadBlock = Callable[[Array], Array | None]
"""Gives many rows at once, or None where they are not stored alike."""


class VectorFile:
    def __init__(self, path: Path, ids: pl.Series, read_one: ReadOne, read_block: ReadBlock | None = None) -> None:
        self.path = path
        self._read_one = read_one
        self._read_block = read_block
        self._ids = in_one_form(ids.cast(pl.String))  # as in the protocol's lists
        self._rows = dict(zip(self._ids.to_list(), range(len(ids)), strict=True))
        if not len(ids):
            raise InputError(f"{path}: there are no vectors in it.")
        if len(self._rows) < len(ids):
            again = self._ids.filter(~self._ids.is_first_distinct())[0]
            raise InputError(f"{path}: {again} has more than one vector. Keep one.")
        self._size = len(self._vector(0))

    def take(self, names: list[str]) -> Array:
        """(names, size) in float32."""
        return self._read(self._find(names))

    def _find(self, names: list[str]) -> Array:
        """A recording's id may differ from its vector's by an audio extension."""
        if None not in (rows := list(map(self._rows.get, names))):
            return np.array(rows, np.intp)
        found = find_ids(pl.Series(names), self._ids)
        if missing := dict.fromkeys(names[place] for place in np.flatnonzero(found == ABSENT)):
            raise InputError(
                f"{self.path}: there is no vector for {first_few(missing)}. Its ids, such as "
                f"{first_few(self._ids.head(3))}, must be those of the protocol's recordings."
            )
        return found

    def _read(self, rows: Array) -> Array:
        """A block that has any fault is read again one by one, to name it."""
        block = self._read_block(rows) if self._read_block else None
        if block is not None and block.dtype.kind == "f" and block.size == len(rows) * self._size:
            with np.errstate(over="ignore"):
                vectors = block.reshape(len(rows), -1).astype(np.float32, copy=False)
                energies = np.vecdot(vectors, vectors)
            if ((energies > 0) & (energies < np.inf)).all():
                return vectors
        return np.stack([self._checked(row) for row in rows.tolist()])

    def _checked(self, row: int) -> Array:
        vector = self._vector(row)
        where = f"{self.path}: the vector of {self._ids[row]}"
        if len(vector) != self._size:
            raise InputError(f"{where} has {len(vector)} values, and that of {self._ids[0]} {self._size}.")
        if not vector.any():
            raise InputError(f"{where} is all zeros, so its extraction failed. Mend that.")
        return vector

    def _vector(self, row: int) -> Array:
        array = self._read_one(row)
        where = f"{self.path}: {self._ids[row]}"
        if array.size == 0 or array.size != max(array.shape, default=0):
            raise InputError(f"{where} has the shape {array.shape}, where one vector is needed.")
        return finite_floats(array.ravel(), where)


class Remembered(VectorFile):
    """For vectors that are slow to read, since a run asks for each several times."""

    def __init__(self, path: Path, ids: pl.Series, read_one: ReadOne, read_block: ReadBlock | None = None) -> None:
        super().__init__(path, ids, read_one, read_block)
        self._vectors = np.empty((len(ids), self._size), np.float32)  # it takes memory only as it is filled
        self._known = np.zeros(len(ids), bool)

    def _read(self, rows: Array) -> Array:
        if len(new := rows[~self._known[rows]]):
            self._vectors[new] = super()._read(new)
            self._known[new] = True
        return self._vectors[rows]


def npy_files(folder: Path) -> list[str]:
    return find_files(folder, "*.npy")


def open_vectors(path: Path, ids: Path | None) -> VectorFile:
    if path.is_dir():
        return _of_folder(path)
    if opening(path, 6) == np.lib.format.MAGIC_PREFIX:
        if ids is None:
            raise InputError(f"{path}: a .npy matrix needs `ids`, a text file with each row's recording id.")
        return _of_matrix(path, read_lines(ids).cells["text"], load_npy(path))
    if (arrays := read_arrays(path)) is not None:
        return _of_arrays(path, arrays)
    if (kind := format_of(path)) and "Kaldi" not in kind:
        raise InputError(f"{path}: it is {kind}. Vectors are read from .npz, .npy, .mat, HDF5 or Kaldi files.")
    objects = kaldi.Objects(kaldi.index_script(path) if path.suffix.lower() == ".scp" else kaldi.index_archive(path))
    return Remembered(path, objects.index["id"], objects.read, objects.read_vectors)


def _of_arrays(path: Path, arrays: dict[str, Array]) -> VectorFile:
    """An array per id, or a matrix beside its rows' ids."""
    texts = [name for name, array in arrays.items() if array.dtype.kind in "OSU"]
    ids = [name for name in ("ids", "segset") if name in arrays][:1] or texts
    if not ids:
        return Remembered(path, pl.Series(list(arrays)), list(arrays.values()).__getitem__)
    wide = [name for name, array in arrays.items() if name not in texts and array.ndim > 1 and array.shape[-1] > 1]
    matrices = ["vectors"] if "vectors" in arrays else wide
    if len(ids) != 1 or len(matrices) != 1:
        raise InputError(f"{path}: of its arrays, {first_few(arrays)}, one must be ids and one vectors.")
    return _of_matrix(path, as_text(path, arrays[ids[0]].ravel()), arrays[matrices[0]])


def _of_matrix(path: Path, ids: pl.Series, matrix: Array) -> VectorFile:
    if matrix.ndim < 2 or len(matrix) != len(ids):
        raise InputError(f"{path}: {len(ids):,} ids need a row each, but the shape is {matrix.shape}.")
    return VectorFile(path, ids, matrix.__getitem__, partial(take_rows, matrix))


def _of_folder(folder: Path) -> VectorFile:
    names = npy_files(folder)
    ids = pl.Series(names, dtype=pl.String).str.head(-len(".npy"))
    return Remembered(folder, ids, lambda row: load_npy(folder / names[row]), partial(_read_alike, folder, names))


def _read_alike(folder: Path, names: Sequence[str], rows: Array) -> Array | None:
    """Parsing a header takes longer than reading a file. So only the first is parsed, and the others compared."""
    first = load_npy(folder / names[rows[0]])
    paths = [f"{folder}/{names[row]}" for row in rows.tolist()]
    size = first.offset + first.nbytes  # type: ignore[attr-defined]
    contents = list(filter(None, read_small_files(paths, size)))
    if len(contents) < len(paths) or first.size != max(first.shape, default=0):
        return None
    table = np.frombuffer(b"".join(contents), np.uint8).reshape(len(rows), -1)
    headers, values = np.hsplit(table, [size - first.nbytes])
    return values.copy().view(first.dtype) if (headers == headers[0]).all() else None

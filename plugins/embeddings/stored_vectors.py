"""Embeddings that another tool computed."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
import polars as pl

from evalkit.components import Array, Batch, VectorBackend
from evalkit.errors import InputError, first_few
from evalkit.tables import ABSENT, as_text, find_ids, format_of, read_arrays, read_lines

from . import kaldi
from .arrays import finite_floats, load_npy, opening

Place: TypeAlias = Array | Path | tuple[Path, str]  # the vector itself, a .npy file, or an archive and suffix
SUFFIXES = (".npz", ".npy", ".mat", ".h5", ".hdf5", ".ark", ".scp")


class StoredVectors(VectorBackend):
    """Looks each recording's embedding up by its id, and reads no audio. An enrolment is the mean of its recordings."""

    name: ClassVar[str] = "stored-vectors"
    uses_frames: ClassVar[bool] = False
    reads_ids: ClassVar[bool] = True

    path: Path
    """A .npz, .mat or HDF5 file, a .npy matrix, a folder of ID.npy files, or a Kaldi .scp or .ark file."""
    ids: Path | None = None
    """For a .npy matrix: a text file with each row's recording id, one a line."""

    @classmethod
    def for_model(cls, model: str | Callable[..., Any], folder: Path) -> tuple[str, dict[str, Any]] | None:
        if callable(model) or not model:
            return None
        path = folder / Path(model).expanduser()
        if path.is_dir():
            return (path.resolve().name, {"path": model}) if any(path.rglob("*.npy")) else None
        return (path.stem, {"path": model}) if path.suffix.lower() in SUFFIXES else None

    def files(self) -> Sequence[Path]:
        if self.path.is_dir():
            return sorted(self.path.rglob("*.npy"))
        if self.path.suffix.lower() == ".scp":
            return [self.path, *sorted({archive for _, (archive, _) in kaldi.index_script(self.path)})]
        return super().files()

    def embed_batch(self, batch: Batch) -> Array:
        keys = self._keys([name for names in batch.recordings for name in names])
        if missing := [name for name, key in keys.items() if key is None]:
            raise InputError(
                f"{self.path}: there is no vector for {first_few(missing)}. Its ids, such as "
                f"{first_few(islice(self._places, 3))}, must be those of the protocol's recordings."
            )
        return np.stack(
            [np.mean([self._checked(str(keys[name])) for name in names], axis=0) for names in batch.recordings]
        )

    def _keys(self, names: list[str]) -> dict[str, str | None]:
        """Each recording's id among the vectors, which may differ from its own by an audio extension."""
        if all(name in self._places for name in names):
            return dict(zip(names, names, strict=True))
        places = find_ids(pl.Series(names), self._ids).tolist()
        return {name: None if at == ABSENT else self._ids[at] for name, at in zip(names, places, strict=True)}

    @cached_property
    def _ids(self) -> pl.Series:
        return pl.Series(list(self._places))

    def _checked(self, name: str) -> Array:
        vector = self._read(name)
        first, size = self._first
        if len(vector) != size:
            raise InputError(f"{self.path}: the vector of {name} has {len(vector)} values, and that of {first} {size}.")
        if not vector.any():
            raise InputError(f"{self.path}: the vector of {name} is all zeros, so its extraction failed. Mend that.")
        return vector

    def _read(self, name: str) -> Array:
        place = self._places[name]
        if isinstance(place, tuple):
            place = kaldi.read_object(*place)
        elif isinstance(place, Path):
            place = load_npy(place)
        if place.size == 0 or place.size != max(place.shape, default=0):
            raise InputError(f"{self.path}: {name} has the shape {place.shape}, where one vector is needed.")
        return finite_floats(place.ravel(), f"{self.path}: {name}")

    @cached_property
    def _first(self) -> tuple[str, int]:
        name = next(iter(self._places))
        return name, len(self._read(name))

    @cached_property
    def _places(self) -> dict[str, Place]:
        places: dict[str, Place] = {}
        for written, place in self._entries():
            name = unicodedata.normalize("NFC", written)  # as in the protocol's lists
            if places.setdefault(name, place) is not place:
                raise InputError(f"{self.path}: {name} has more than one vector. Keep one.")
        if not places:
            raise InputError(f"{self.path}: there are no vectors in it.")
        return places

    def _entries(self) -> Iterable[tuple[str, Place]]:
        if self.path.is_dir():
            return [(file.relative_to(self.path).as_posix().removesuffix(".npy"), file) for file in self.files()]
        head = opening(self.path, 6)
        if head == np.lib.format.MAGIC_PREFIX:
            if self.ids is None:
                raise InputError(f"{self.path}: a .npy matrix needs `ids`, a text file with each row's recording id.")
            return self._rows(read_lines(self.ids).cells["text"].to_list(), load_npy(self.path))
        if (arrays := read_arrays(self.path)) is not None:
            return self._named(arrays)
        if (kind := format_of(self.path)) and "Kaldi" not in kind:
            raise InputError(f"{self.path}: it is {kind}. Vectors are read from .npz, .npy, .mat, HDF5 or Kaldi files.")
        if self.path.suffix.lower() == ".scp":
            return kaldi.index_script(self.path)
        return [(name, (self.path, suffix)) for name, suffix in kaldi.index_archive(self.path)]

    def _named(self, arrays: dict[str, Array]) -> Iterable[tuple[str, Place]]:
        """An array per id, or a matrix beside its rows' ids."""
        texts = [name for name, array in arrays.items() if array.dtype.kind in "OSU"]
        ids = [name for name in ("ids", "segset") if name in arrays][:1] or texts
        if not ids:
            return arrays.items()
        wide = [name for name, array in arrays.items() if name not in texts and array.ndim > 1 and array.shape[-1] > 1]
        matrices = ["vectors"] if "vectors" in arrays else wide
        if len(ids) != 1 or len(matrices) != 1:
            raise InputError(f"{self.path}: of its arrays, {first_few(arrays)}, one must be ids and one vectors.")
        return self._rows(as_text(self.path, arrays[ids[0]].ravel()).to_list(), arrays[matrices[0]])

    def _rows(self, names: list[str], matrix: Array) -> Iterable[tuple[str, Place]]:
        if matrix.ndim < 2 or len(matrix) != len(names):
            raise InputError(f"{self.path}: {len(names):,} ids need a row each, but the shape is {matrix.shape}.")
        return zip(names, np.asarray(matrix), strict=True)

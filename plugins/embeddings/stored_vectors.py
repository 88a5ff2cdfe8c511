"""Embeddings that another tool computed."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from evalkit.components import Array, Batch, VectorBackend

from . import kaldi
from .vector_files import VectorFile, npy_files, open_vectors

SUFFIXES = (".npz", ".npy", ".mat", ".h5", ".hdf5", ".ark", ".scp")


class StoredVectors(VectorBackend):
    """Looks each recording's embedding up by its id, and reads no audio. An enrolment is the mean of its recordings."""

    name: ClassVar[str] = "stored-vectors"
    uses_frames: ClassVar[bool] = False
    reads_ids: ClassVar[bool] = True
    streams: ClassVar[bool] = True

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

    def files(self) -> Sequence[Path | str]:
        if self.path.is_dir():
            return [f"{self.path}/{name}" for name in npy_files(self.path)]
        if self.path.suffix.lower() == ".scp":
            return [self.path, *kaldi.index_script(self.path)["archive"].unique().sort()]
        return super().files()

    def embed_batch(self, batch: Batch) -> Array:
        vectors = self._file.take(list(chain.from_iterable(batch.recordings)))
        if len(vectors) == len(batch):
            return vectors
        ends = np.cumsum(list(map(len, batch.recordings)))
        return np.stack([own.mean(axis=0) for own in np.split(vectors, ends[:-1])])

    @cached_property
    def _file(self) -> VectorFile:
        return open_vectors(self.path, self.ids)

"""Checks shared by the readers of stored arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit.components import Array
from evalkit.errors import InputError
from evalkit.tables import array_errors


def opening(path: Path, count: int, offset: int = 0) -> bytes:
    """Up to `count` bytes of a file, which must be an ordinary one: a pipe would wait for ever."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        with path.open("rb") as file:
            file.seek(min(offset, path.stat().st_size))
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def load_npy(path: Path) -> Array:
    """Mapped, so that a header cannot claim more than the file holds."""
    if opening(path, 6) != np.lib.format.MAGIC_PREFIX:
        raise InputError(f"{path}: not a .npy file. Write it with numpy.save.")
    with array_errors(path):
        return np.load(path, mmap_mode="r", allow_pickle=False)


def finite_floats(array: Array, where: Any) -> NDArray[np.float32]:
    if array.dtype.kind not in "fiu":
        raise InputError(f"{where}: it holds {array.dtype}, not real numbers.")
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.array(array, np.float32, order="C")
    if not np.isfinite(floats).all():
        raise InputError(f"{where}: some values are NaN or infinite. Mend the step that made them.")
    return floats

"""Arrays as the kernels need them."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Floats = NDArray[np.float32]


def checked(values: ArrayLike, name: str, shape: tuple[int | None, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A contiguous array of that type. None in the shape allows any size."""
    array = np.asarray(values)
    if array.dtype != dtype and array.size and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"{name} must hold {np.dtype(dtype)} values, not {array.dtype}")
    if not _fits(array.shape, shape):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} must have shape ({wanted}), not {array.shape}")
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


@lru_cache(maxsize=4096)
def _fits(shape: tuple[int, ...], wanted: tuple[int | None, ...]) -> bool:
    """Remembered, since it is asked several times for every recording."""
    return len(shape) == len(wanted) and all(want in (None, got) for want, got in zip(wanted, shape, strict=True))


def aligned_zeros(shape: tuple[int, ...]) -> Floats:
    array = aligned_empty(shape, np.float32)
    array.fill(0)
    return array


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Starts on a cache line. NumPy's own arrays need not, and then every vector load takes two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)

"""System calls on many small files at once, with the GIL released throughout."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from evalkit._files import read_spans, signatures

__all__ = ["read_files", "read_spans", "signatures"]


def read_files(paths: Sequence[str], sizes: ArrayLike) -> list[memoryview | None]:
    """The bytes of each file. None where it cannot be read, or has not that size; a size of -1 passes it over."""
    expected = np.asarray(sizes, np.int64)
    wanted = [path if size >= 0 else "" for path, size in zip(paths, expected.tolist(), strict=True)]
    data, counts = read_spans(wanted, np.zeros_like(expected), expected + 1)  # a spare byte shows a file that grew
    starts = np.cumsum(expected + 1) - (expected + 1)
    spans = zip(starts.tolist(), expected.tolist(), counts.tolist(), strict=True)
    return [data.data[start : start + size] if count == size >= 0 else None for start, size, count in spans]

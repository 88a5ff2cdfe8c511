"""Stacks of symmetric matrices, each packed into a float32 row of rank (rank + 1) / 2 values.

Weighted sums of them are plain matrix products. Blocks are C-ordered float32, (matrices, k, rank). The compiled
module is imported on first use, since it loads SciPy's LAPACK.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from evalkit.kernels.checks import Floats


def gram(blocks: Floats) -> Floats:
    """B'B for each block B."""
    from evalkit import _packed

    return _packed.gram(blocks)


def solve(matrices: Floats, blocks: Floats) -> None:
    """In place: each matrix A becomes its Cholesky factor, and its block B becomes B A^-1."""
    from evalkit import _packed

    _packed.solve(matrices, blocks)


def second_moments(factors: Floats, means: Floats) -> None:
    """In place: the Cholesky factor of each precision A, from `solve`, becomes A^-1 + mean mean'."""
    from evalkit import _packed

    _packed.second_moments(factors, means)


def unpack(matrix: NDArray[np.floating], rank: int) -> NDArray[np.float64]:
    """(rank, rank) from one packed row."""
    from scipy.linalg.lapack import dtfttr

    lower = np.tril(dtfttr(rank, matrix, uplo="L")[0])
    return lower + np.tril(lower, -1).T


@cache
def diagonal(rank: int) -> NDArray[np.intp]:
    """Where the diagonal is in a packed row."""
    return unpack(np.arange(rank * (rank + 1) // 2, dtype=np.float64), rank).diagonal().astype(np.intp)

# cython: language_level=3, boundscheck=False, wraparound=False
"""Stacks of symmetric float32 matrices, each one triangle in LAPACK's rectangular full packed layout.

That halves memory and the GEMMs that sum such matrices, and still factorises at full speed. SciPy's Python
wrappers would hold the GIL while inverting. LAPACK reads a C-ordered (k, rank) block as rank x k.
"""

import numpy as np

from scipy.linalg.cython_lapack cimport spftrf, spftri, spftrs, ssfrk


cdef _check(const float[:, ::1] matrices, Py_ssize_t count, Py_ssize_t rank):
    if rank < 1 or matrices.shape[0] != count or matrices.shape[1] != rank * (rank + 1) // 2:
        raise ValueError(f"expected {count} packed matrices of rank {rank}")


def gram(const float[:, :, ::1] blocks):
    """B'B for each (k, rank) block B."""
    cdef int k = blocks.shape[1], rank = blocks.shape[2]
    cdef float one = 1, zero = 0
    cdef Py_ssize_t i
    result = np.empty((blocks.shape[0], blocks.shape[2] * (blocks.shape[2] + 1) // 2), np.float32)
    cdef float[:, ::1] out = result
    _check(out, blocks.shape[0], rank)
    with nogil:
        for i in range(blocks.shape[0]):
            ssfrk("N", "L", "N", &rank, &k, &one, <float *> &blocks[i, 0, 0], &rank, &zero, &out[i, 0])
    return result


def solve(float[:, ::1] matrices, float[:, :, ::1] blocks):
    """In place: each matrix A becomes its Cholesky factor, and its (k, rank) block B becomes B A^-1."""
    cdef int k = blocks.shape[1], rank = blocks.shape[2], info = 0
    cdef Py_ssize_t i
    _check(matrices, blocks.shape[0], rank)
    with nogil:
        for i in range(blocks.shape[0]):
            spftrf("N", "L", &rank, &matrices[i, 0], &info)
            if info:
                break
            spftrs("N", "L", &rank, &k, &matrices[i, 0], &blocks[i, 0, 0], &rank, &info)
    if info:
        raise np.linalg.LinAlgError("a matrix is not positive definite")


def second_moments(float[:, ::1] factors, const float[:, ::1] means):
    """In place: the Cholesky factor of each precision A, from `solve`, becomes A^-1 + mean mean'."""
    cdef int k = 1, rank = means.shape[1], info = 0
    cdef float one = 1
    cdef Py_ssize_t i
    _check(factors, means.shape[0], rank)
    with nogil:
        for i in range(means.shape[0]):
            spftri("N", "L", &rank, &factors[i, 0], &info)
            ssfrk("N", "L", "N", &rank, &k, &one, <float *> &means[i, 0], &rank, &one, &factors[i, 0])

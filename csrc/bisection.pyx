# cython: language_level=3, boundscheck=False, wraparound=False
"""numpy.searchsorted for thousands of sorted rows at once."""

import numpy as np


def count_below(const float[:, ::1] references, const float[:, ::1] values):
    """(rows, values) How many entries of each sorted row of `references` lie below each of that row's `values`."""
    if references.shape[0] != values.shape[0] or references.shape[1] == 0:
        raise ValueError("each row of values needs a row of references")
    result = np.zeros((values.shape[0], values.shape[1]), np.int32)
    cdef int[:, ::1] counts = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(values.shape[0]):
            _search(&references[row, 0], references.shape[1], &values[row, 0], values.shape[1], &counts[row, 0])
    return result


cdef void _search(const float *reference, int size, const float *values, Py_ssize_t n, int *counts) noexcept nogil:
    # All searches advance together and without branches, so that their loads overlap.
    cdef Py_ssize_t i
    cdef int half
    while size > 0:
        half = (size + 1) >> 1
        for i in range(n):
            counts[i] += half * (reference[counts[i] + half - 1] < values[i])
        size -= half

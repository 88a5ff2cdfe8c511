# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The moments of each row's highest values, with no sorting.

Bisection finds a threshold that the wanted number of values lie above. Each of its dozen steps counts a row that is in
cache, a vector at a time, which is several times quicker than moving values about.
"""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from wide cimport wide

cdef enum:
    LANES = 32  # sums of their own, which the compiler can put in vectors without changing their order


def top_moments(scores, Py_ssize_t top):
    """Of the `top` highest values of each row: their number, mean and standard deviation. NaN is left out."""
    cdef const double[:, ::1] rows = np.ascontiguousarray(scores, np.float64)
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top}")
    cdef Py_ssize_t row, size = (rows.shape[1] // LANES + 1) * LANES
    cdef double[::1] memory = np.full(size + LANES, np.nan)
    cdef double *padded = <double *>((<size_t>&memory[0] | 63) + 1)  # on a cache line
    result = np.zeros((rows.shape[0], 3))
    cdef double[:, ::1] found = result
    with nogil:
        for row in range(rows.shape[0]):
            memcpy(padded, &rows[row, 0], rows.shape[1] * sizeof(double))
            _moments(padded, size, top, &found[row, 0])
    return result[:, 0].astype(np.intp), result[:, 1], result[:, 2]


cdef wide _moments(const double *values, Py_ssize_t size, Py_ssize_t top, double *found) noexcept nogil:
    cdef Py_ssize_t count = min(top, _above(values, size, -INFINITY))
    if count == 0:
        return
    # Any of the top that are not above the threshold are equal to it, and add nothing to moments about it.
    cdef double threshold = _threshold(values, size, count)
    cdef double sums[LANES]
    cdef double squares[LANES]
    cdef double value
    cdef double excess, total = 0, total_square = 0
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        sums[lane] = squares[lane] = 0
    for block in range(size // LANES):
        for lane in range(LANES):
            value = values[block * LANES + lane]
            excess = (value if value > threshold else threshold) - threshold
            sums[lane] += excess
            squares[lane] += excess * excess
    for lane in range(LANES):
        total += sums[lane]
        total_square += squares[lane]
    excess = total / count
    found[0] = count
    found[1] = threshold + excess
    found[2] = sqrt(max(total_square / count - excess * excess, 0))


cdef inline double _threshold(const double *values, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """The lowest of the `count` highest values."""
    cdef double low = _lowest_above(values, size, -INFINITY, 1)
    cdef double high = -_lowest_above(values, size, -INFINITY, -1)
    cdef double middle
    cdef Py_ssize_t above
    if _above(values, size, low) < count:
        return low
    while True:  # at least `count` are above `low`, and fewer above `high`
        middle = low / 2 + high / 2
        if not low < middle < high:
            return high
        above = _above(values, size, middle)
        if above == count:
            return _lowest_above(values, size, middle, 1)
        if above > count:
            low = middle
        else:
            high = middle


cdef inline Py_ssize_t _above(const double *values, Py_ssize_t size, double limit) noexcept nogil:
    cdef double counts[LANES]  # of the values' own width, and so in the same lanes
    cdef Py_ssize_t block, lane, count = 0
    for lane in range(LANES):
        counts[lane] = 0
    for block in range(size // LANES):
        for lane in range(LANES):
            counts[lane] += 1.0 if values[block * LANES + lane] > limit else 0.0
    for lane in range(LANES):
        count += <Py_ssize_t>counts[lane]
    return count


cdef inline double _lowest_above(const double *values, Py_ssize_t size, double limit, int sign) noexcept nogil:
    """Of the values times `sign`."""
    cdef double lowest[LANES]
    cdef double value
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        lowest[lane] = INFINITY
    for block in range(size // LANES):
        for lane in range(LANES):
            value = sign * values[block * LANES + lane]
            value = value if value > limit else INFINITY
            lowest[lane] = value if value < lowest[lane] else lowest[lane]
    for lane in range(1, LANES):
        lowest[0] = min(lowest[0], lowest[lane])
    return lowest[0]

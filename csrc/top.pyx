# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The moments of each row's highest values, with no sorting.

Bisection finds a threshold that the wanted number of values lie above. Each of its dozen steps counts a row that is in
cache, a vector at a time, which is several times quicker than moving values about.
"""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from wide cimport wide

cdef enum:
    LANES = 64  # sums of their own, which the compiler can put in vectors without changing their order


def top_moments(scores, Py_ssize_t top):
    """Of the `top` highest values of each row: their number, mean and standard deviation. NaN is left out."""
    rows = np.ascontiguousarray(scores, np.float32 if scores.dtype == np.float32 else np.float64)
    if rows.ndim != 2 or top < 1 or rows.shape[1] >= 1 << 30:
        raise ValueError("top_moments needs a matrix, and at least one value of each row")
    found = np.zeros((len(rows), 3))
    if rows.dtype == np.float32:
        _each_row[float](rows, top, found)
    else:
        _each_row[double](rows, top, found)
    return found[:, 0].astype(np.intp), found[:, 1], found[:, 2]


cdef _each_row(const floating[:, ::1] rows, Py_ssize_t top, double[:, ::1] found):
    cdef Py_ssize_t row
    cdef Py_ssize_t size = (rows.shape[1] // LANES + 1) * LANES
    cdef floating[::1] memory = np.full(size + LANES, np.nan, np.asarray(rows).dtype)
    cdef floating *padded = <floating *>((<size_t>&memory[0] | 63) + 1)  # on a cache line
    with nogil:
        for row in range(rows.shape[0]):
            memcpy(padded, &rows[row, 0], rows.shape[1] * sizeof(floating))
            _moments(padded, size, top, &found[row, 0])


cdef wide _moments(const floating *values, Py_ssize_t size, Py_ssize_t top, double *found) noexcept nogil:
    cdef Py_ssize_t count = min(top, _above(values, size, <floating>-INFINITY))
    if count == 0:
        return
    # Any of the top that are not above the threshold are equal to it, and add nothing to moments about it.
    cdef floating threshold = _threshold(values, size, count)
    cdef double sums[LANES]
    cdef double squares[LANES]
    cdef floating value
    cdef double excess, total = 0, total_square = 0
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        sums[lane] = squares[lane] = 0
    for block in range(size // LANES):
        for lane in range(LANES):
            value = values[block * LANES + lane]
            excess = <double>(value if value > threshold else threshold) - threshold
            sums[lane] += excess
            squares[lane] += excess * excess
    for lane in range(LANES):
        total += sums[lane]
        total_square += squares[lane]
    excess = total / count
    found[0] = count
    found[1] = threshold + excess
    found[2] = sqrt(max(total_square / count - excess * excess, 0))


cdef inline floating _threshold(const floating *values, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """The lowest of the `count` highest values."""
    cdef floating low = _lowest_above(values, size, <floating>-INFINITY, 1)
    cdef floating high = -_lowest_above(values, size, <floating>-INFINITY, -1)
    cdef floating middle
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


cdef inline Py_ssize_t _above(const floating *values, Py_ssize_t size, floating limit) noexcept nogil:
    cdef floating counts[LANES]  # of the values' own width, and so in the same lanes
    cdef Py_ssize_t block, lane, count = 0
    for lane in range(LANES):
        counts[lane] = 0
    for block in range(size // LANES):
        for lane in range(LANES):
            counts[lane] += <floating>1 if values[block * LANES + lane] > limit else <floating>0
    for lane in range(LANES):
        count += <int32_t>counts[lane]
    return count


cdef inline floating _lowest_above(const floating *values, Py_ssize_t size, floating limit, int sign) noexcept nogil:
    """Of the values times `sign`."""
    cdef floating lowest[LANES]
    cdef floating value
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        lowest[lane] = INFINITY
    for block in range(size // LANES):
        for lane in range(LANES):
            value = sign * values[block * LANES + lane]
            value = value if value > limit else <floating>INFINITY
            lowest[lane] = value if value < lowest[lane] else lowest[lane]
    for lane in range(1, LANES):
        lowest[0] = min(lowest[0], lowest[lane])
    return lowest[0]

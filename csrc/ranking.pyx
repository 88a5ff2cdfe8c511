# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Kernels of the ROC and of its bootstrap."""

import numpy as np

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from wide cimport wide

cdef enum:
    LANES = 256  # resamples weighed at a time, so that the draws and the sums stay in cache
    COUNTED = 1 << 19  # trials whose weights, each under 90 squared, fit a 32-bit sum


@cython.final
cdef class _Lookup:
    """Counts the sorted edges at or below a score: an even grid over them narrows the binary search."""

    cdef const double[::1] edges
    cdef int32_t[::1] starts
    cdef double low, scale, last

    def __init__(self, const double[::1] edges):
        cdef Py_ssize_t i, slots = 4 * edges.shape[0]
        self.edges = np.append(edges, INFINITY)
        self.low, self.last = edges[0], slots
        self.scale = slots / (edges[edges.shape[0] - 1] - edges[0])
        self.starts = np.zeros(slots + 2, np.int32)
        for i in range(edges.shape[0]):
            self.starts[self.slot(edges[i]) + 1] += 1
        for i in range(slots + 1):
            self.starts[i + 1] += self.starts[i]

    cdef inline Py_ssize_t slot(self, double score) noexcept nogil:
        # Monotonic whatever the rounding, which is all that `rank` needs. NaN (0 times infinity) becomes 0.
        cdef double place = (score - self.low) * self.scale
        place = place if place > 0 else 0
        return <Py_ssize_t>(place if place < self.last else self.last)

    cdef inline Py_ssize_t rank(self, double score) noexcept nogil:
        cdef Py_ssize_t slot = self.slot(score)
        cdef Py_ssize_t low = self.starts[slot], high = self.starts[slot + 1], middle
        while high - low > 2:
            middle = (low + high) >> 1
            if self.edges[middle] <= score:
                low = middle + 1
            else:
                high = middle
        # Edges of later slots are larger, so two steps with no branch finish the search.
        low += (self.edges[low] <= score) & (low < high)
        return low + ((self.edges[low] <= score) & (low < high))


def corners(const double[::1] scores, const uint8_t[::1] labels):
    """The thresholds, Pmiss and Pfa of the ROC's corners. Labels are 0 or 1, and scores finite."""
    cdef Py_ssize_t count = scores.shape[0], targets = np.count_nonzero(labels)
    if labels.shape[0] != count or not 0 < targets < count:
        raise ValueError("an ROC needs a label per score, and both targets and non-targets")
    target, other = _sorted_classes(scores, labels, targets)
    return _merge(target, other)


cdef _sorted_classes(const double[::1] scores, const uint8_t[::1] labels, Py_ssize_t targets):
    """Each class's scores in order, then infinity."""
    cdef Py_ssize_t i, t = 0, n = 0
    cdef bint is_target
    target_array, other_array = np.empty(targets + 1), np.empty(scores.shape[0] - targets + 1)
    cdef double[::1] target = target_array, other = other_array
    with nogil:
        for i in range(scores.shape[0]):
            is_target = labels[i] != 0
            target[t] = other[n] = scores[i]
            t += is_target
            n += 1 - is_target
    target[t] = other[n] = INFINITY
    target_array[:t].sort()
    other_array[:n].sort()
    return target_array, other_array


cdef _merge(const double[::1] target, const double[::1] other):
    """A segment of the ROC is a run of one class, or one score that both classes have."""
    cdef Py_ssize_t targets = target.shape[0] - 1, others = other.shape[0] - 1, t = 0, n = 0, k = 0
    cdef double score
    points = np.empty((3, 2 * min(targets, others) + 2))
    cdef double[:, ::1] out = points
    with nogil:
        while t < targets or n < others:
            score = min(target[t], other[n])
            if not score < INFINITY or k == out.shape[1] - 1 or target[t] != target[t]:
                break
            out[0, k], out[1, k], out[2, k] = score, <double>t / targets, <double>(others - n) / others
            k += 1
            if target[t] < other[n]:
                while target[t] < other[n]:
                    t += 1
            elif other[n] < target[t]:
                while other[n] < target[t]:
                    n += 1
            else:
                while target[t] == score:
                    t += 1
                while other[n] == score:
                    n += 1
    if t < targets or n < others or out[0, 0] == -INFINITY:
        raise ValueError("an ROC needs finite scores")
    out[0, k], out[1, k], out[2, k] = INFINITY, 1, 0
    return tuple(points[:, : k + 1])


def hull(const double[:, ::1] p_miss, const double[:, ::1] p_fa):
    """Each row's points that lie on its convex hull, as indices. Shorter hulls repeat their last."""
    cdef Py_ssize_t rows = p_miss.shape[0], points = p_miss.shape[1], row, i, size, a, b
    if p_fa.shape[0] != rows or p_fa.shape[1] != points:
        raise ValueError("p_miss and p_fa differ in shape")
    stacks, sizes = np.empty((rows, points), np.int32), np.empty(rows, np.intp)
    cdef int32_t[:, ::1] stack = stacks
    cdef Py_ssize_t[::1] size_of = sizes
    cdef const double *x
    cdef const double *y
    with nogil:
        for row in range(rows):
            x, y, size = &p_miss[row, 0], &p_fa[row, 0], 0
            for i in range(points):
                while size > 1:
                    a, b = stack[row, size - 2], stack[row, size - 1]
                    if (x[b] - x[a]) * (y[i] - y[b]) > (y[b] - y[a]) * (x[i] - x[b]):
                        break
                    size -= 1
                stack[row, size] = i
                size += 1
            size_of[row] = size
    return np.take_along_axis(stacks, np.minimum(np.arange(sizes.max()), sizes[:, None] - 1), 1)


def cells(const double[::1] scores, const uint8_t[::1] labels, const double[::1] thresholds):
    """Each trial's cell: twice the number of (sorted, finite) thresholds at or below its score, plus its label."""
    if labels.shape[0] != scores.shape[0] or not 0 < thresholds.shape[0] < 1 << 15:
        raise ValueError("cells need a label per score, and 1 to 32,767 thresholds")
    cdef _Lookup lookup = _Lookup(thresholds)
    cdef Py_ssize_t i
    result = np.empty(scores.shape[0], np.uint16)
    cdef uint16_t[::1] cell = result
    with nogil:
        for i in range(scores.shape[0]):
            cell[i] = 2 * lookup.rank(scores[i]) + (labels[i] != 0)
    return result


cdef _check_units(first, second, Py_ssize_t units, Py_ssize_t trials):
    if len(first) != trials or len(second) != trials or max(np.max(first), np.max(second)) >= units:
        raise ValueError("each trial needs two rows of the draws")


def weigh_cells(const uint16_t[::1] first, const uint16_t[::1] second, const uint8_t[:, ::1] draws,
                const uint16_t[::1] cell, Py_ssize_t count):
    """(count, resamples): the sum of draws[first] * draws[second] over each cell's trials."""
    _check_units(first, second, draws.shape[0], cell.shape[0])
    if np.max(cell) >= count:
        raise ValueError("a trial's cell is out of range")
    cdef Py_ssize_t start, lane, lanes, i
    cdef uint32_t[:, ::1] sums
    totals = np.zeros((count, draws.shape[1]))
    for lane in range(0, draws.shape[1], LANES):
        lanes = min(<Py_ssize_t>LANES, draws.shape[1] - lane)
        for start in range(0, cell.shape[0], COUNTED):
            sums = np.zeros((count, lanes), np.uint32)
            with nogil:
                for i in range(start, min(start + COUNTED, cell.shape[0])):
                    _add_weights(&draws[first[i], lane], &draws[second[i], lane], lanes, &sums[cell[i], 0])
            totals[:, lane : lane + lanes] += sums
    return totals


def weigh_values(const uint16_t[::1] first, const uint16_t[::1] second, const uint8_t[:, ::1] draws,
                 const double[::1] values):
    """(resamples,): the sum of draws[first] * draws[second] * values over the trials."""
    _check_units(first, second, draws.shape[0], values.shape[0])
    cdef Py_ssize_t i
    cdef Py_ssize_t resamples = draws.shape[1]
    totals = np.zeros(resamples)
    cdef double[::1] sums = totals
    with nogil:
        for i in range(values.shape[0]):
            if values[i] != 0:
                _add_values(&draws[first[i], 0], &draws[second[i], 0], values[i], resamples, &sums[0])
    return totals


cdef wide _add_weights(const uint8_t *a, const uint8_t *b, Py_ssize_t count, uint32_t *into) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(count):
        into[r] += <uint16_t>(a[r] * b[r])


cdef wide _add_values(const uint8_t *a, const uint8_t *b, double value, Py_ssize_t count, double *into) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(count):
        into[r] += value * <uint16_t>(a[r] * b[r])

# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Numbers hashes in the order of their first use, in one pass."""

import numpy as np

from libc.stdint cimport int32_t, uint64_t

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void *) nogil

cdef enum:
    AHEAD = 16  # a large table is not in cache, so its slots are asked for early


def number(const uint64_t[::1] hashes):
    """Where each distinct hash first is, and each hash's number among those. Their low bits must be well mixed."""
    if hashes.shape[0] >= 1 << 30:
        raise ValueError("too many hashes to number")
    cdef Py_ssize_t size = hashes.shape[0], row = 0, count = 0, slot, mask
    first_rows, numbers = np.empty(size, np.int32), np.empty(size, np.int32)
    cdef int32_t[::1] firsts = first_rows, index = numbers, table
    cdef uint64_t[::1] seen = np.empty(size, np.uint64)
    cdef Py_ssize_t known
    while row < size:  # each round has a larger table, and ends when that is half full
        table = np.full(1 << max(12, int(8 * count).bit_length() - 1), -1, np.int32)
        mask = table.shape[0] - 1
        with nogil:
            for known in range(count):
                table[_slot(&table[0], mask, &seen[0], seen[known])] = known
            while row < size and 2 * count <= mask:
                prefetch(&table[hashes[min(row + AHEAD, size - 1)] & mask])
                slot = _slot(&table[0], mask, &seen[0], hashes[row])
                if table[slot] < 0:
                    table[slot], firsts[count], seen[count] = count, row, hashes[row]
                    count += 1
                index[row] = table[slot]
                row += 1
    return first_rows[:count].copy(), numbers


cdef inline Py_ssize_t _slot(const int32_t *table, Py_ssize_t mask, const uint64_t *seen, uint64_t hash) noexcept nogil:
    """The slot that has the hash's number, or the empty one where that belongs."""
    cdef Py_ssize_t slot = hash & mask
    while table[slot] >= 0 and seen[table[slot]] != hash:
        slot = (slot + 1) & mask
    return slot

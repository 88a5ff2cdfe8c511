# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""System calls on many small files at once. From Python, each call would hand the GIL over, which takes longer."""

import os

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport strlen
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, O_RDONLY, open
from posix.stat cimport S_ISREG, stat, struct_stat
from posix.unistd cimport close, read

cdef extern from *:
    """
    #ifdef __APPLE__
    #define NANOSECONDS(status, time) ((status).st_##time##espec.tv_sec * 1000000000LL + (status).st_##time##espec.tv_nsec)
    #else
    #define NANOSECONDS(status, time) ((status).st_##time.tv_sec * 1000000000LL + (status).st_##time.tv_nsec)
    #endif
    #define MODIFIED(status) NANOSECONDS(status, mtim)
    #define CHANGED(status) NANOSECONDS(status, ctim)
    """
    int64_t MODIFIED(struct_stat) nogil
    int64_t CHANGED(struct_stat) nogil


cdef bytes _joined(paths):
    """One after another, each with its zero byte. A path that holds one names no file."""
    return os.fsencode("\0".join(["" if "\0" in path else path for path in paths]))


def signatures(paths):
    """(paths, 4) Size, times of modification and of change in ns, and inode. All -1 unless it is an ordinary file."""
    cdef bytes names = _joined(paths)
    cdef const char *name = names
    cdef struct_stat status
    cdef Py_ssize_t row
    result = np.full((len(paths), 4), -1, np.int64)
    cdef int64_t[:, ::1] found = result
    with nogil:
        for row in range(found.shape[0]):
            if stat(name, &status) == 0 and S_ISREG(status.st_mode):
                found[row, 0] = status.st_size
                found[row, 1] = MODIFIED(status)
                found[row, 2] = CHANGED(status)
                found[row, 3] = <int64_t>status.st_ino
            name += strlen(name) + 1
    return result


def read_files(paths, sizes=None):
    """The bytes of each file; None where it cannot be read, or has not that size. `sizes` spares looking them up."""
    cdef bytes names = _joined(paths)
    cdef const char *name = names
    cdef const int64_t[::1] size = np.ascontiguousarray(signatures(paths)[:, 0] if sizes is None else sizes, np.int64)
    if size.shape[0] != len(paths):
        raise ValueError("each path needs a size")
    cdef int64_t[::1] starts = np.cumsum(np.append(0, np.maximum(size, 0) + 1))  # a spare byte shows a file that grew
    cdef int64_t[::1] counts = np.full(size.shape[0], -2, np.int64)
    cdef unsigned char[::1] data = np.empty(starts[size.shape[0]], np.uint8)
    cdef Py_ssize_t row
    cdef int descriptor
    with nogil:
        for row in range(size.shape[0]):
            descriptor = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC) if size[row] >= 0 else -1
            if descriptor >= 0:
                counts[row] = read(descriptor, &data[starts[row]], size[row] + 1)
                close(descriptor)
            name += strlen(name) + 1
    return [
        (&data[starts[row]])[: size[row]] if counts[row] == size[row] else None for row in range(size.shape[0])
    ]

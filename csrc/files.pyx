# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""System calls on many small files at once. From Python, each call would hand the GIL over, which takes longer."""

import os

import numpy as np

from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t
from libc.string cimport strcmp, strlen
from posix.fcntl cimport O_CLOEXEC, O_NONBLOCK, O_RDONLY, open
from posix.stat cimport S_ISREG, stat, struct_stat
from posix.unistd cimport close, pread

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


def read_spans(paths, offsets, sizes):
    """The bytes of all spans, one after another; and how many of each were read, or -1 if its file did not open."""
    cdef bytes names = _joined(paths)
    cdef const char *name = names
    cdef const char *open_name = NULL
    cdef const int64_t[::1] offset = np.ascontiguousarray(offsets, np.int64)
    cdef const int64_t[::1] size = np.ascontiguousarray(sizes, np.int64)
    if not len(paths) == offset.shape[0] == size.shape[0] or np.min(size, initial=0) < 0:
        raise ValueError("each path needs an offset and a size")
    result, counts = np.empty(np.sum(size), np.uint8), np.zeros(len(paths), np.int64)
    cdef unsigned char[::1] data = result
    cdef int64_t[::1] count = counts
    cdef Py_ssize_t row, start = 0
    cdef int descriptor = -1
    with nogil:
        for row in range(size.shape[0]):
            if open_name == NULL or strcmp(name, open_name):
                if descriptor >= 0:
                    close(descriptor)
                descriptor, open_name = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC), name
            count[row] = _fill(descriptor, &data[start], offset[row], size[row]) if descriptor >= 0 else -1
            start += size[row]
            name += strlen(name) + 1
        if descriptor >= 0:
            close(descriptor)
    return result, counts


cdef int64_t _fill(int descriptor, unsigned char *into, int64_t offset, int64_t size) noexcept nogil:
    cdef int64_t done = 0, got
    while done < size:
        got = pread(descriptor, into + done, min(size - done, 1 << 30), offset + done)
        if got > 0:
            done += got
        elif got == 0 or errno != EINTR:
            break
    return done

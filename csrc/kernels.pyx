# cython: language_level=3, boundscheck=False, wraparound=False
"""Bindings that release the GIL for any long work, and trust their arguments. evalkit.kernels checks them first."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int16_t, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from gil cimport release_for, take_back


cdef extern from "kernels/kernels.h" nogil:
    const float C_REACH "REACH"

    ctypedef struct Mixture:
        int components, dims, terms, width
        const float *weights
        const float *centre
        const float *means
        const int16_t *rounded
        const float *steps
        const float *balance

    ctypedef struct Speakers:
        int terms, width
        const float *changes
        const ptrdiff_t *rows
        ptrdiff_t count

    ctypedef struct Statistics:
        float *counts
        float *sums
        float *squares
        double fit

    ctypedef struct Analysis:
        int length, hop, fft_size, filters, cepstra
        float preemphasis
        int centre, power
        float offset, floor
        const float *window
        const float *twiddles
        const float *filterbank
        const int32_t *spans
        const float *dct

    ctypedef struct Kernels:
        const char *name
        int frame_fits(const Mixture *, const float *, ptrdiff_t, float *, int32_t *) nogil
        int statistics(const Mixture *, const float *, ptrdiff_t, float, Statistics *) nogil
        int best_values(const Mixture *, const float *, ptrdiff_t, int, int, float *) nogil
        int score_all(const Mixture *, const Speakers *, const float *, ptrdiff_t, double *) nogil
        int score_top(const Mixture *, const Speakers *, const float *, ptrdiff_t, int, double *) nogil
        int score_nearest(const Mixture *, const Speakers *, const float *, ptrdiff_t, double *) nogil
        int cepstra(const Analysis *, const float *, ptrdiff_t, float *, float *) nogil
        int rasta(float *, ptrdiff_t, int, float) nogil
        int deltas(const float *, ptrdiff_t, int, int, const uint8_t *, float *) nogil
        int standardise(float *, ptrdiff_t, int, int) nogil
        int warp(const float *, ptrdiff_t, int, int, const float *, float *) nogil

    int usable_kernels(const Kernels **)


REACH = C_REACH

cdef const Kernels *builds[3]
cdef int build_count = usable_kernels(builds)
cdef const Kernels *active = builds[0]


def usable():
    return [builds[index].name.decode() for index in range(build_count)]


def in_use():
    return active.name.decode()


def use(name):
    global active
    active = builds[usable().index(name)]


cdef int checked(int status) except -1 nogil:
    if status:
        with gil:
            raise MemoryError("no room for a kernel's scratch memory")
    return 0


cdef Py_ssize_t[::1] addresses(arrays):
    """Of C-ordered arrays, which the caller keeps alive."""
    cdef Py_ssize_t[::1] found = np.empty(len(arrays), np.intp)
    cdef Py_buffer buffer
    cdef Py_ssize_t place
    for place, array in enumerate(arrays):
        PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
        found[place] = <Py_ssize_t>buffer.buf
        PyBuffer_Release(&buffer)
    return found


cdef class PackedMixture:
    cdef Mixture mixture
    cdef object arrays  # keeps the memory behind the pointers alive

    def __init__(
        self,
        const float[:, ::1] weights,
        const float[::1] centre,
        const float[:, ::1] means,
        const int16_t[:, ::1] rounded,
        const float[::1] steps,
        const float[::1] balance,
    ):
        self.arrays = weights, centre, means, rounded, steps, balance
        self.mixture = Mixture(
            weights.shape[0], centre.shape[0], 1 + balance.shape[0], weights.shape[1],
            &weights[0, 0], &centre[0], &means[0, 0], &rounded[0, 0], &steps[0], &balance[0],
        )

    def best_values(self, const float[:, ::1] frames, int top, float[:, ::1] out):
        """Writes out. Returns whether its rows were long enough."""
        cdef int status
        with nogil:
            status = active.best_values(&self.mixture, &frames[0, 0], frames.shape[0], top, out.shape[1], &out[0, 0])
        return status != 1 and not checked(status)

    def frame_fits(self, const float[:, ::1] frames, float[::1] fits, int32_t[::1] nearest):
        """Writes fits and nearest."""
        with nogil:
            checked(active.frame_fits(&self.mixture, &frames[0, 0], frames.shape[0], &fits[0], &nearest[0]))

    def statistics(
        self, const float[:, ::1] frames, float threshold, float[::1] counts, float[:, ::1] sums, float[:, ::1] squares
    ):
        """Writes counts, sums and, unless it is None, squares. Returns the total fit."""
        cdef Statistics out = Statistics(&counts[0], &sums[0, 0], NULL, 0)
        if squares is not None:
            out.squares = &squares[0, 0]
        with nogil:
            checked(active.statistics(&self.mixture, &frames[0, 0], frames.shape[0], threshold, &out))
        return out.fit

    def score(
        self,
        tests,
        const ptrdiff_t[::1] lengths,
        const float[:, :, ::1] changes,
        int terms,
        const ptrdiff_t[::1] rows,
        const ptrdiff_t[::1] counts,
        int top,
        double[::1] totals,
    ):
        """Adds to totals. Each test meets the next `counts` of the rows. For Gaussians, top = 0 uses every component."""
        cdef Speakers speakers = Speakers(terms, changes.shape[2], &changes[0, 0, 0], &rows[0], 0)
        cdef Py_ssize_t[::1] places = addresses(tests)
        cdef Py_ssize_t test
        cdef const float *frames
        cdef double *sums = &totals[0]
        with nogil:
            for test in range(places.shape[0]):
                frames, speakers.count = <const float *>places[test], counts[test]
                if self.mixture.terms == 1 + self.mixture.dims:
                    checked(active.score_nearest(&self.mixture, &speakers, frames, lengths[test], sums))
                elif top:
                    checked(active.score_top(&self.mixture, &speakers, frames, lengths[test], top, sums))
                else:
                    checked(active.score_all(&self.mixture, &speakers, frames, lengths[test], sums))
                speakers.rows += counts[test]
                sums += counts[test]


def cepstra(
    recordings,
    const ptrdiff_t[::1] counts,
    int hop,
    float preemphasis,
    bint centre,
    bint power,
    float offset,
    float floor,
    const float[::1] window,
    const float[:, ::1] twiddles,
    const float[:, ::1] filterbank,
    const int32_t[:, ::1] spans,
    const float[:, ::1] dct,
    float[:, ::1] out,
    float[::1] variances,
):
    """Writes out and variances: that many frames of each recording in turn."""
    cdef Analysis analysis = Analysis(
        window.shape[0], hop, 2 * twiddles.shape[0], dct.shape[1], dct.shape[0],
        preemphasis, centre, power, offset, floor,
        &window[0], &twiddles[0, 0], &filterbank[0, 0], &spans[0, 0], &dct[0, 0],
    )
    cdef Py_ssize_t[::1] samples = addresses(recordings)
    cdef Py_ssize_t each, done = 0
    with nogil:
        for each in range(samples.shape[0]):
            checked(active.cepstra(&analysis, <const float *>samples[each], counts[each], &out[done, 0], &variances[done]))
            done += counts[each]


def rasta(const float[:, ::1] frames, float pole, float[:, ::1] out):
    """Writes out. It is copied here, since NumPy's copy would hand the GIL over."""
    released = release_for(out.shape[0] * out.shape[1])
    memcpy(&out[0, 0], &frames[0, 0], out.shape[0] * out.shape[1] * sizeof(float))
    cdef int status = active.rasta(&out[0, 0], out.shape[0], out.shape[1], pole)
    take_back(released)
    checked(status)


def deltas(const float[:, ::1] frames, int order, const uint8_t[::1] keep, float[:, ::1] out):
    """Writes out."""
    released = release_for(out.shape[0] * out.shape[1])
    cdef int status = active.deltas(&frames[0, 0], frames.shape[0], frames.shape[1], order, &keep[0], &out[0, 0])
    take_back(released)
    checked(status)


def standardise(const float[:, ::1] frames, bint scale, float[:, ::1] out):
    """Writes out."""
    released = release_for(out.shape[0] * out.shape[1])
    memcpy(&out[0, 0], &frames[0, 0], out.shape[0] * out.shape[1] * sizeof(float))
    cdef int status = active.standardise(&out[0, 0], out.shape[0], out.shape[1], scale)
    take_back(released)
    checked(status)


def all_finite(const uint32_t[:, ::1] bits):
    """Of float32 values. NaN and infinity have every bit of the exponent set."""
    cdef const uint32_t *values = &bits[0, 0]
    cdef Py_ssize_t i, count = bits.shape[0] * bits.shape[1]
    cdef uint32_t carried = 0
    released = release_for(count)
    for i in range(count):
        carried |= (values[i] & 0x7F800000U) + 0x00800000U
    take_back(released)
    return not carried >> 31


def warp(const float[:, ::1] frames, const float[::1] quantiles, float[:, ::1] out):
    """Writes out. The window is as long as quantiles."""
    with nogil:
        checked(
            active.warp(&frames[0, 0], frames.shape[0], frames.shape[1], quantiles.shape[0], &quantiles[0], &out[0, 0])
        )

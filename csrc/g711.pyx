# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""ITU-T G.711 codes to samples, by arithmetic that the compiler vectorises: a table would take a load for each.

A code is a sign, a 3-bit segment and a 4-bit step, with all (mu-law) or even (A-law) bits flipped. Segment and step
are a float's exponent and mantissa: moved into place, they give 2^segment (1 + (step + 1/2) / 16).
"""

from libc.stdint cimport int16_t, uint8_t, uint32_t

from gil cimport release_for, take_back
from wide cimport wide


cdef union Bits:
    uint32_t bits
    float value


cdef inline float magnitude(uint32_t code, uint32_t exponent) noexcept nogil:
    cdef Bits number
    number.bits = ((code & 0x7F) << 19) + (1 << 18) + (exponent << 23)
    return number.value


cdef inline float signed_as(float value, uint32_t code) noexcept nogil:
    cdef Bits number
    number.value = value
    number.bits ^= (code & 0x80) << 24
    return number.value + <float>0  # so that zero has no sign


cdef wide mu_law(const uint8_t *codes, Py_ssize_t count, float *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = signed_as(magnitude(codes[i] ^ 0xFF, 127 - 8) - <float>(132.0 / 32768), codes[i] ^ 0xFF)


cdef wide a_law(const uint8_t *codes, Py_ssize_t count, float *out) noexcept nogil:
    cdef Py_ssize_t i
    cdef float size, linear
    for i in range(count):
        size = magnitude(codes[i] ^ 0x55, 127 - 8)
        linear = size + size - <float>(256.0 / 32768)  # the first segment has no leading one; only there is this less
        out[i] = signed_as(min(size, linear), codes[i] ^ 0x80)


cdef wide linear(const int16_t *values, Py_ssize_t count, float *out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = values[i] * <float>(1.0 / 32768)


def expand(const uint8_t[::1] codes, bint is_a_law, float[::1] out):
    """Writes out, in [-1, 1]."""
    if out.shape[0] != codes.shape[0]:
        raise ValueError("the output needs a value for each code")
    released = release_for(codes.shape[0])
    if is_a_law:
        a_law(&codes[0], codes.shape[0], &out[0])
    else:
        mu_law(&codes[0], codes.shape[0], &out[0])
    take_back(released)


def scale(const int16_t[::1] values, float[::1] out):
    """The same for linear samples."""
    if out.shape[0] != values.shape[0]:
        raise ValueError("the output needs a value for each sample")
    released = release_for(values.shape[0])
    linear(&values[0], values.shape[0], &out[0])
    take_back(released)

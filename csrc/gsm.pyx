# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The GSM 06.10 decoder (ETSI EN 300 961, section 5.3), on WAV's blocks of two frames. It is exact to the bit.

Telephone corpora come in it, and the libraries' decoders take longer than all the rest of a GMM-UBM run.
A frame gives pulses, which pass through a pitch predictor, a lattice filter and de-emphasis. Numbers are 16-bit
fractions that saturate.
"""

import numpy as np

from libc.stdint cimport int16_t, uint8_t, uint32_t
from libc.string cimport memcpy, memmove, memset

cdef enum:
    ORDER = 8
    FRAME = 160
    SUBFRAME = 40
    PULSES = 13
    LONGEST_LAG = 120
    BLOCK = 65

BLOCK_BYTES, BLOCK_SAMPLES = BLOCK, 2 * FRAME

# The standard's tables: for the log area ratios, the gains of the pitch predictor, and the pulses' mantissas.
cdef int[ORDER] RATIO_BITS = [6, 6, 5, 5, 4, 4, 3, 3]
cdef int[ORDER] RATIO_OFFSETS = [0, 0, 2048, -2560, 94, -1792, -341, -1144]
cdef int[ORDER] RATIO_SCALES = [13107, 13107, 13107, 13107, 19223, 17476, 31454, 29708]
cdef int[4] PITCH_GAINS = [3277, 11469, 21299, 32767]
cdef int[8] MANTISSAS = [18431, 20479, 22527, 24575, 26623, 28671, 30719, 32767]
cdef int[5] STRETCHES = [0, 13, 27, 40, FRAME]  # over the first three, a frame's ratios replace the last one's


cdef struct Decoder:
    const uint8_t *data
    uint32_t bits  # read from `data` and not yet used, lowest first
    int bit_count
    int lag, emphasis
    int ratios[ORDER]
    int lattice[ORDER]
    int excitation[LONGEST_LAG + FRAME]


def decode(const uint8_t[::1] data):
    """The int16 samples of all whole blocks."""
    cdef Py_ssize_t frame, frames = data.shape[0] // BLOCK * 2
    result = np.empty(frames * FRAME, np.int16)
    cdef int16_t[::1] samples = result
    cdef Decoder state
    memset(&state, 0, sizeof(state))
    state.data, state.lag = &data[0], SUBFRAME
    with nogil:
        for frame in range(frames):
            _frame(&state, &samples[frame * FRAME])
    return result


cdef void _frame(Decoder *state, int16_t *out) noexcept nogil:
    cdef int earlier[ORDER]
    cdef int reflections[ORDER]
    cdef int i, code, stretch
    memcpy(earlier, state.ratios, sizeof(earlier))
    for i in range(ORDER):
        code = _take(state, RATIO_BITS[i]) - (1 << RATIO_BITS[i] - 1)
        state.ratios[i] = _limit(2 * _times(RATIO_SCALES[i], _limit(code * 1024 - 2 * RATIO_OFFSETS[i])))
    for i in range(FRAME // SUBFRAME):
        _excite(state, state.excitation + LONGEST_LAG + i * SUBFRAME)
    for stretch in range(4):
        for i in range(ORDER):
            reflections[i] = _reflection(_between(earlier[i], state.ratios[i], stretch))
        _filter(state, reflections, STRETCHES[stretch], STRETCHES[stretch + 1], out)
    memmove(state.excitation, state.excitation + FRAME, LONGEST_LAG * sizeof(int))


cdef void _excite(Decoder *state, int *out) noexcept nogil:
    """One subframe: the excitation of one pitch lag earlier, plus a pulse on every third sample."""
    cdef int lag = _take(state, 7)
    cdef int gain = PITCH_GAINS[_take(state, 2)]
    cdef int first = _take(state, 2)
    cdef int peak = _take(state, 6)
    cdef int exponent = max((peak >> 3) - 1, 0)
    cdef int mantissa = peak - 8 * exponent
    cdef int i, pulse, shift
    while mantissa < 8:
        mantissa = 2 * mantissa + 1
        exponent -= 1
    shift = 6 - exponent
    if SUBFRAME <= lag <= LONGEST_LAG:
        state.lag = lag
    for i in range(SUBFRAME):
        out[i] = _times(gain, out[i - state.lag])
    for i in range(PULSES):
        pulse = _times(MANTISSAS[mantissa - 8], (2 * _take(state, 3) - 7) * 4096)
        out[first + 3 * i] = _limit(out[first + 3 * i] + (pulse + (1 << shift >> 1) >> shift))


cdef inline void _filter(Decoder *state, const int *reflections, int start, int stop, int16_t *out) noexcept nogil:
    cdef int lattice[ORDER + 1]
    cdef int t, i, value, emphasis = state.emphasis
    memcpy(lattice, state.lattice, sizeof(state.lattice))
    for t in range(start, stop):
        value = state.excitation[LONGEST_LAG + t]
        for i in range(ORDER - 1, -1, -1):
            value = _limit(value - _times(reflections[i], lattice[i]))
            lattice[i + 1] = _limit(lattice[i] + _times(reflections[i], value))
        lattice[0] = value
        emphasis = _limit(value + _times(emphasis, 28180))
        out[t] = _limit(2 * emphasis) & ~7  # 13 bits
    memcpy(state.lattice, lattice, sizeof(state.lattice))
    state.emphasis = emphasis


cdef inline int _between(int earlier, int later, int stretch) noexcept nogil:
    if stretch == 0:
        return (earlier >> 2) + (later >> 2) + (earlier >> 1)
    if stretch == 1:
        return (earlier >> 1) + (later >> 1)
    return (earlier >> 2) + (later >> 2) + (later >> 1) if stretch == 2 else later


cdef inline int _reflection(int ratio) noexcept nogil:
    """From a log area ratio, by three straight pieces."""
    cdef int size = min(ratio if ratio > 0 else -ratio, 32767)
    size = 2 * size if size < 11059 else size + 11059 if size < 20070 else _limit((size >> 2) + 26112)
    return size if ratio > 0 else -size


cdef inline int _take(Decoder *state, int count) noexcept nogil:
    if state.bit_count < count:
        state.bits |= <uint32_t>state.data[0] << state.bit_count
        state.data += 1
        state.bit_count += 8
    cdef int value = state.bits & (1 << count) - 1
    state.bits >>= count
    state.bit_count -= count
    return value


cdef inline int _times(int a, int b) noexcept nogil:
    return a * b + 16384 >> 15


cdef extern from *:
    int seldom "__builtin_expect_with_probability"(int, int, double) nogil


cdef inline int _limit(int value) noexcept nogil:
    # A branch that is hardly ever taken keeps the comparison out of the filter's chain of dependent steps.
    if seldom(value != <int16_t>value, 0, 1):
        return 32767 if value > 0 else -32768
    return value

# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""Expands 8-bit codes without the GIL. NumPy's `take` would first widen every code to a 64-bit index."""


def lookup(const unsigned char[:] codes, const float[::1] table, float[::1] out):
    """out[i] = table[codes[i]]. The codes may be strided: one channel of several."""
    cdef Py_ssize_t i
    if table.shape[0] != 256 or out.shape[0] != codes.shape[0]:
        raise ValueError("the table needs 256 values, and the output one for each code")
    with nogil:
        for i in range(codes.shape[0]):
            out[i] = table[codes[i]]

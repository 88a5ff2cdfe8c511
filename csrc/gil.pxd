"""Releases the GIL for large arrays only. For a small one, handing it to another thread takes longer than the work."""

from cpython.pystate cimport PyThreadState

cdef extern from "Python.h":
    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *) nogil


cdef inline PyThreadState *release_for(Py_ssize_t values) noexcept:
    return PyEval_SaveThread() if values > 40_000 else NULL


cdef inline void take_back(PyThreadState *released) noexcept nogil:
    if released:
        PyEval_RestoreThread(released)

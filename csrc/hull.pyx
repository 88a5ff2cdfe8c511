# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The nearest point of a convex hull, which is what an SVM with one positive example comes down to."""

import numpy as np

from libc.math cimport INFINITY

cdef enum:
    MAX_SWEEPS = 100_000


def nearest_weights(const float[:, ::1] kernel, const float[:, ::1] products, const unsigned char[:, ::1] allowed,
                    double tolerance):
    """(targets, corners) The convex weights of each target's nearest point in the hull of its allowed corners.

    `kernel` holds the corners' dot products with each other, and `products` the targets' with the corners.
    Squared distances end within 2 * `tolerance` of the least.
    """
    cdef Py_ssize_t targets = products.shape[0], corners = products.shape[1], row
    if (kernel.shape[0], kernel.shape[1], allowed.shape[0], allowed.shape[1]) != (corners, corners, targets, corners):
        raise ValueError("the kernel, products and mask do not agree in shape")
    if not np.any(allowed, axis=1).all():
        raise ValueError("a target has no allowed corner")
    result = np.zeros((targets, corners))
    cdef double[:, ::1] weights = result
    cdef double[::1] gradient = np.empty(corners)
    with nogil:
        for row in range(targets):
            _minimise(&kernel[0, 0], &products[row, 0], &allowed[row, 0], corners, tolerance, &weights[row, 0],
                      &gradient[0])
    return result


cdef void _minimise(const float *kernel, const float *products, const unsigned char *allowed, Py_ssize_t n,
                    double tolerance, double *weights, double *gradient) noexcept nogil:
    """Minimise w'Kw / 2 - products'w by moving weight from corners of high gradient to corners of low gradient.

    Searching for the single worst pair would cost more than the move, so each search is followed by a sweep
    that pairs off the corners in the top and bottom thirds of the gradient's range.
    """
    cdef Py_ssize_t i, first = 0, taker, giver, _sweep
    cdef double low, high, third
    while not allowed[first]:
        first += 1
    weights[first] = 1
    for i in range(n):
        gradient[i] = <double> kernel[first * n + i] - products[i] if allowed[i] else INFINITY
    for _sweep in range(MAX_SWEEPS):
        low, high = INFINITY, -INFINITY
        for i in range(n):
            low = min(low, gradient[i])
            high = max(high, gradient[i] if weights[i] > 0 else -INFINITY)
        if not high - low > tolerance:
            return
        third = (high - low) / 3
        taker = giver = 0
        while True:
            while taker < n and not gradient[taker] < low + third:
                taker += 1
            while giver < n and not (gradient[giver] > high - third and weights[giver] > 0):
                giver += 1
            if taker == n or giver == n:
                break
            _move(kernel, n, giver, taker, weights, gradient)
            taker += 1
            giver += 1


cdef inline void _move(const float *kernel, Py_ssize_t n, Py_ssize_t giver, Py_ssize_t taker, double *weights,
                       double *gradient) noexcept nogil:
    """An exact line search along one edge."""
    cdef const float *gains = kernel + taker * n
    cdef const float *losses = kernel + giver * n
    cdef double curvature = <double> gains[taker] + losses[giver] - 2.0 * gains[giver]
    cdef double slope = gradient[giver] - gradient[taker]
    cdef double step = weights[giver] if slope >= curvature * weights[giver] else slope / curvature
    cdef Py_ssize_t i
    weights[taker] += step
    weights[giver] -= step
    for i in range(n):
        gradient[i] += step * (gains[i] - losses[i])

"""The polynomial expansion of the generalised linear discriminant sequence (GLDS) kernel.

With a 1 put before each frame, the monomials up to degree d are the products of exactly d entries. Each is a
product of two halves, so their sums over frames are entries of the halves' Gram matrix, and no frame is expanded.
"""

import math
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from pydantic import Field

from evalkit import limits
from evalkit.components import Array, Frames, VectorBackend
from evalkit.errors import InputError

BLOCK = 512
"""Frames whose half-products stay in the CPU's cache."""


class Glds(VectorBackend):
    """The mean over frames of every monomial of the features, up to a degree."""

    name = "glds"

    degree: int = Field(4, ge=1, le=limits.EXPANSION_DEGREE)
    """The highest degree. D features give (D + degree choose degree) values."""

    def embed(self, frames: Frames) -> Array:
        dimensions = frames.shape[1]
        if (size := math.comb(dimensions + self.degree, self.degree)) > limits.EXPANSION_VALUES:
            raise InputError(
                f"degree {self.degree} on {dimensions} features gives {size:,} values, and the limit is "
                f"{limits.EXPANSION_VALUES:,}. Lower the degree, or use fewer features."
            )
        places = _places(dimensions + 1, self.degree)
        sums = np.zeros(size)
        for start in range(0, len(frames), BLOCK):
            block = frames[start : start + BLOCK]
            lifted = np.ones((dimensions + 1, len(block)), np.float32)
            lifted[1:] = block.T
            left = _products(lifted, self.degree // 2)
            right = _products(lifted, self.degree // 2 + 1) if self.degree % 2 else left
            sums += (left @ right.T).take(places)
        return sums / len(frames)


def _products(rows: Array, degree: int) -> Array:
    """Every product of `degree` rows, in the order of `combinations_with_replacement`."""
    if degree < 2:
        return rows if degree else rows[:1]
    lower = _products(rows, degree - 1)
    products = np.empty((math.comb(len(rows) + degree - 1, degree), rows.shape[1]), np.float32)
    start = 0
    for first, row in enumerate(rows):
        count = math.comb(len(rows) - first + degree - 2, degree - 1)  # those with no factor before `first` come last
        np.multiply(row, lower[-count:], out=products[start : start + count])
        start += count
    return products


@lru_cache(maxsize=4)
def _places(entries: int, degree: int) -> Array:
    """Where each monomial is in the flattened Gram matrix."""
    half = degree // 2
    left, right = (
        {factors: row for row, factors in enumerate(combinations_with_replacement(range(entries), part))}
        for part in (half, degree - half)
    )
    monomials = combinations_with_replacement(range(entries), degree)
    return np.array([left[factors[:half]] * len(right) + right[factors[half:]] for factors in monomials])

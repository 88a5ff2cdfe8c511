"""The leading principal directions of a stream of long vectors, in bounded memory."""

from collections.abc import Iterable

import numpy as np

from evalkit.components import Array

CHUNK = 1024
"""Rows gathered before they are reduced. The result is exact for up to this many."""
SPARE = 256
"""Directions carried along beyond those asked for, since later rows may promote them."""


def leading_directions(blocks: Iterable[Array], count: int) -> Array:
    """(at most `count`, size) Orthonormal rows, by falling energy. Directions with no energy are left out."""
    held: list[Array] = []
    for block in blocks:
        if sum(map(len, held)) > CHUNK + count + SPARE:
            held = [_reduce(np.concatenate(held), count + SPARE)]
        held.append(block)
    rows = _reduce(np.concatenate(held), count)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _reduce(rows: Array, count: int) -> Array:
    """The leading right singular vectors times their singular values, through the smaller Gram matrix."""
    wide = len(rows) <= rows.shape[1]
    energies, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows).astype(np.float64))
    best = np.flatnonzero(energies > 1e-6 * energies.max(initial=0))[::-1][:count]
    if wide:
        return vectors[:, best].T.astype(np.float32) @ rows
    return (vectors[:, best] * np.sqrt(energies[best])).T.astype(np.float32)

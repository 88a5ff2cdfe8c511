"""Diagonal Gaussian mixtures and codebooks.

A log density and a squared distance are both weights . [1, y, y^2], so one tiled product serves both. That
expansion cancels badly in float32 far from zero, so y is the frame minus the mixture's centre.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit import _kernels
from evalkit.kernels.checks import Floats, aligned_zeros, checked

LOG2_E = 1 / math.log(2)  # the kernels work in base 2, where an exponential is cheapest
TINY = 1e-15  # its square is still a normal float32
ROW_MULTIPLE = 16  # a packed speaker's rows are whole vectors on every instruction set


class Statistics(NamedTuple):
    counts: Floats
    """(components,) The sum over frames of each posterior, or of each cell's frames."""
    sums: Floats
    """(components, dims) The same, weighted by frame - mean."""
    squares: Floats | None
    """(components, dims) The same, weighted by (frame - mean)^2."""
    fit: float
    """The total natural-log likelihood; for a codebook, minus the total squared distance."""


class _Mixture:
    def __init__(self, means: ArrayLike, weights: NDArray[Any] | None = None) -> None:
        means = checked(means, "means", (None if weights is None else len(weights), None), np.float64)
        if not (means.size and np.isfinite(means).all()):
            raise ValueError("means must be finite, with at least one component and one dimension")
        self.components, self.dims = means.shape
        self._centre = np.average(means, axis=0, weights=weights).astype(np.float32)
        self._means = means - self._centre

    def _pack(self, weights: NDArray[Any]) -> None:
        self._weights = weights
        self._packed = _packed(weights, self._centre, self._means)

    def _frames(self, frames: ArrayLike) -> Floats:
        return checked(frames, "frames", (None, self.dims))

    def _fits(self, frames: ArrayLike) -> tuple[Floats, NDArray[np.int32]]:
        frames = self._frames(frames)
        fits, nearest = np.empty(len(frames), np.float32), np.empty(len(frames), np.int32)
        self._packed.frame_fits(frames, fits, nearest)
        return fits, nearest

    def statistics(self, frames: ArrayLike, *, squares: bool = False, threshold: float = 1e-5) -> Statistics:
        """Sufficient statistics about the means. Posteriors up to about `threshold` count as zero."""
        counts, sums = np.empty(self.components, np.float32), np.empty(self._means.shape, np.float32)
        second = np.empty_like(sums) if squares else None
        fit = self._packed.statistics(self._frames(frames), threshold, counts, sums, second)
        return Statistics(counts, sums, second, fit)

    def _pack_shifts(self, offsets: ArrayLike, precisions: NDArray[Any] | float) -> Floats:
        """Moving a mean m by o changes -p (y - m)^2 / 2 by p o y - p o (m + o / 2)."""
        offsets = checked(offsets, "offsets", (None, self.components, self.dims))
        packed = self._blank(len(offsets), 1 + self.dims)
        means = self._means.astype(np.float32)
        scale = np.asarray(precisions, np.float32)
        for rows, offset in zip(packed, offsets, strict=True):
            linear = offset * scale
            rows[:, 1 : 1 + self.dims] = linear
            rows[:, 0] = -np.einsum("cd,cd->c", linear, means + offset / 2)
        return packed

    def _blank(self, models: int, terms: int) -> Floats:
        return aligned_zeros((models, self.components, _padded(terms)))

    def _score(
        self,
        tests: Sequence[ArrayLike],
        speakers: ArrayLike,
        rows: ArrayLike | None,
        counts: ArrayLike | None,
        top: int,
    ) -> NDArray[np.float64]:
        matrices = [self._frames(frames) for frames in tests]
        speakers = checked(speakers, "speakers", (None, self.components, None))
        # Where both layouts have one width, the longer serves: the shorter's padding is zeros.
        terms = {_padded(terms): terms for terms in (1 + self.dims, self._weights.shape[1])}.get(speakers.shape[2])
        if terms is None:
            raise ValueError(f"speakers of shape {speakers.shape} do not come from this mixture's pack_speakers")
        rows = checked(np.arange(len(speakers)) if rows is None else rows, "rows", (None,), np.intp)
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(speakers):
            raise IndexError(f"rows must lie between 0 and {len(speakers) - 1}")
        totals = np.zeros(len(rows))
        counts = checked([len(rows)] if counts is None else counts, "counts", (len(matrices),), np.intp)
        if counts.sum() != len(rows) or (counts < 0).any():
            raise ValueError(f"counts must add up to the {len(rows)} rows")
        lengths = np.array(list(map(len, matrices)), np.intp)
        self._packed.score(matrices, lengths, speakers, terms, rows, counts, top, totals)
        return totals / np.repeat(np.maximum(lengths, 1), counts)


class Gaussians(_Mixture):
    """weights (components,), means and variances (components, dims)."""

    def __init__(self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> None:
        self._priors = _positive(weights, "weights", (None,))
        super().__init__(means, self._priors)
        self._variances = _positive(variances, "variances", self._means.shape)
        self._pack(_log2_density_weights(self._priors, self._means, self._variances))

    def log_likelihoods(self, frames: ArrayLike) -> Floats:
        """(frames,) In natural logs."""
        return self._fits(frames)[0]

    def pack_speakers(
        self, offsets: ArrayLike, weights: ArrayLike | None = None, variances: ArrayLike | None = None
    ) -> Floats:
        """Adapted models for `llr`, a row each: their means minus these, and weights and variances if they differ."""
        if weights is None and variances is None:
            return self._pack_shifts(offsets, LOG2_E / self._variances)
        means = self._means + checked(offsets, "offsets", (None, self.components, self.dims))
        changes = -self._weights + _log2_density_weights(
            self._priors if weights is None else _positive(weights, "weights", means.shape[:2]),
            means,
            self._variances if variances is None else _positive(variances, "variances", means.shape),
        )
        terms = 1 + self.dims * (1 if variances is None else 2)
        packed = self._blank(len(means), terms)
        packed[:, :, :terms] = changes[:, :, :terms]
        return packed

    def llr(
        self, frames: ArrayLike, speakers: ArrayLike, rows: ArrayLike | None = None, top: int | None = None
    ) -> NDArray[np.float64]:
        """(rows,) The mean over frames of ln p(speaker) - ln p(UBM), both over the UBM's `top` components or all."""
        return self.llr_of_each([frames], speakers, rows, None, top)

    def llr_of_each(
        self,
        tests: Sequence[ArrayLike],
        speakers: ArrayLike,
        rows: ArrayLike | None,
        counts: ArrayLike | None,
        top: int | None = None,
    ) -> NDArray[np.float64]:
        """`llr` for many tests, with the GIL released once. Each test meets the next `counts` of the rows."""
        if top is not None and top < 1:
            raise ValueError(f"top must be at least 1, not {top}")
        return self._score(tests, speakers, rows, counts, top if top and top < self.components else 0)


class Codebook(_Mixture):
    """centroids (components, dims)."""

    def __init__(self, centroids: ArrayLike) -> None:
        super().__init__(centroids)
        self._pack(np.column_stack([-0.5 * (self._means**2).sum(axis=1), self._means]))

    def nearest(self, frames: ArrayLike) -> tuple[NDArray[np.int32], Floats]:
        """(frames,) each: the nearest centroid, and the squared distance to it."""
        fits, nearest = self._fits(frames)
        return nearest, -fits

    def pack_speakers(self, offsets: ArrayLike) -> Floats:
        """Adapted codebooks for `distortion_gain`, a row each, from their centroids minus these."""
        return self._pack_shifts(offsets, 1.0)

    def distortion_gain(
        self, frames: ArrayLike, speakers: ArrayLike, rows: ArrayLike | None = None
    ) -> NDArray[np.float64]:
        """(rows,) The mean squared distance to the nearest centroid here, minus that in each speaker's codebook."""
        return self.distortion_gain_of_each([frames], speakers, rows, None)

    def distortion_gain_of_each(
        self, tests: Sequence[ArrayLike], speakers: ArrayLike, rows: ArrayLike | None, counts: ArrayLike | None
    ) -> NDArray[np.float64]:
        """For many tests, as `Gaussians.llr_of_each`."""
        return self._score(tests, speakers, rows, counts, 0)


class Products:
    """weights (rows, dims) and biases (rows,), to find each vector's highest values of weights @ vector + biases."""

    def __init__(self, weights: ArrayLike, biases: ArrayLike) -> None:
        weights = checked(weights, "weights", (None, None))
        self.rows, self.dims = weights.shape
        terms = np.column_stack([checked(biases, "biases", (self.rows,)), weights])
        if not (weights.size and np.isfinite(terms).all()):
            raise ValueError("weights and biases must be finite, with at least one row and one dimension")
        self._packed = _packed(terms, np.zeros(self.dims, np.float32), weights)

    def highest(self, vectors: ArrayLike, count: int) -> Floats:
        """(vectors, `count` or more) Each one's `count` highest values among others, in no order; then NaN."""
        vectors = checked(vectors, "vectors", (None, self.dims))
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        for room in (min(count + count // 2 + 16, self.rows), self.rows):  # ties can make the lists long
            found = np.empty((len(vectors), room), np.float32)
            if self._packed.best_values(vectors, min(count, self.rows), found):
                break
        found[found == -np.inf] = np.nan
        return found


def _packed(weights: NDArray[Any], centre: Floats, means: NDArray[Any]) -> _kernels.PackedMixture:
    """With the weights in 16 bits too. Each term is first scaled to suit, so that no feature's unit matters."""
    components, terms = weights.shape
    padded = aligned_zeros((components, _padded(terms)))
    padded[:, :terms] = weights
    slopes = padded[:, 1:terms].astype(np.float64)
    balance = np.sqrt((slopes**2).mean(axis=0)).astype(np.float32).clip(TINY)
    slopes /= balance
    steps = (np.linalg.norm(slopes, axis=1) / _kernels.REACH).astype(np.float32).clip(TINY)
    rounded = np.zeros((components, terms // 2 * 2), np.int16)
    rounded[:, : terms - 1] = np.rint(slopes / steps[:, None])
    return _kernels.PackedMixture(padded, centre, means.astype(np.float32), rounded, steps, balance)


def _log2_density_weights(weights: NDArray[Any], means: NDArray[Any], variances: NDArray[Any]) -> NDArray[Any]:
    """ln w N(y | m, v) = (ln w - sum(ln 2 pi v + m^2 / v) / 2) + (m / v) . y - (1 / 2v) . y^2"""
    bias = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances).sum(axis=-1)
    quadratic = np.broadcast_to(-0.5 / variances, means.shape)
    return LOG2_E * np.concatenate([bias[..., None], means / variances, quadratic], axis=-1)


def _positive(values: ArrayLike, name: str, shape: tuple[int | None, ...]) -> NDArray[np.float64]:
    array = checked(values, name, shape, np.float64)
    if not (np.isfinite(array) & (array > 0)).all():
        raise ValueError(f"{name} must be finite and positive")
    return array


def _padded(terms: int) -> int:
    return -(-terms // ROW_MULTIPLE) * ROW_MULTIPLE

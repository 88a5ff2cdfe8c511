"""EM for supervector = m + T w, with w ~ N(0, I), from zeroth- and first-order statistics.

Everything is in units of the UBM's standard deviations. With counts n_c, centred sums f_c and loadings T_c for
each component c, the posterior of w is Gaussian, with precision L = I + sum_c n_c T_c' T_c and mean L^-1 T' f.
The objective, log p(f | T) - log p(f | T = 0) = (w' L w - log |L|) / 2, is what EM raises.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.components import Array, Arrays, Batch, in_parallel
from evalkit.kernels import packed

BLOCK = 256
"""Examples whose posterior precisions are in memory at once."""
COMPONENTS_AT_ONCE = 32
DAMPING = 1e-5
"""The pull towards the old loadings in an update, relative to the data's. It keeps float32 Cholesky safe."""


@dataclass(frozen=True)
class ScaledStatistics:
    counts: Array  # (examples, components)
    sums: Array  # (examples, components, dimensions)

    @classmethod
    def of(cls, batch: Batch, ubm_state: Arrays) -> ScaledStatistics:
        sums = batch.statistics["sums"] / np.sqrt(ubm_state["variances"], dtype=np.float32)
        return cls(np.asarray(batch.statistics["counts"], np.float32), np.asarray(sums, np.float32))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: slice | Array) -> ScaledStatistics:
        return ScaledStatistics(self.counts[rows], self.sums[rows])

    def without(self, offsets: Array) -> ScaledStatistics:
        """Centred on means that are moved by each example's offsets."""
        return ScaledStatistics(self.counts, self.sums - self.counts[:, :, None] * offsets)


class Subspace:
    def __init__(self, loadings: Array) -> None:
        self.loadings = np.ascontiguousarray(loadings, np.float32)  # (components, dimensions, rank)
        self.rank = loadings.shape[2]
        self._matrix = self.loadings.reshape(-1, self.rank)

    @cached_property
    def _grams(self) -> Array:
        return packed.gram(self.loadings)

    def offsets(self, factors: Array) -> Array:
        """(examples, components, dimensions) T w."""
        return (factors @ self._matrix.T).reshape(len(factors), *self.loadings.shape[:2])

    def factors(self, statistics: ScaledStatistics) -> Array:
        """(examples, rank) Posterior means."""
        return np.concatenate([self._posterior(block)[0] for block in _blocks(statistics)])

    def accumulate(self, statistics: ScaledStatistics) -> Arrays:
        """The E step."""
        totals: Arrays = {}
        for block in _blocks(statistics):
            for name, values in self._expectations(block).items():
                totals[name] = np.add(totals[name], values, out=values) if name in totals else values
        return totals

    def updated(self, totals: Arrays) -> Array:
        """The loadings after the M step, T_c = (sum f_c E[w]') (sum n_c E[w w'])^-1, and minimum divergence."""
        diagonal = packed.diagonal(self.rank)
        products = totals["products"].reshape(self.loadings.shape)
        # Minimum divergence: fit the factors' prior covariance too, then fold it into the loadings.
        root = np.linalg.cholesky(packed.unpack(totals["moments"], self.rank) / totals["examples"]).astype(np.float32)

        def solve(first: int) -> Array:
            some = slice(first, first + COMPONENTS_AT_ONCE)
            weighted = totals["weighted_moments"][some].astype(np.float32)
            # A component that saw no frames keeps its loadings, and the objective still cannot fall.
            damping = DAMPING * (weighted[:, diagonal].mean(axis=1, keepdims=True) + DAMPING)
            weighted[:, diagonal] += damping
            loadings: Array = products[some].astype(np.float32) + damping[:, :, None] * self.loadings[some]
            packed.solve(weighted, loadings)
            return (loadings.reshape(-1, self.rank) @ root).reshape(loadings.shape)

        return np.concatenate(in_parallel(solve, range(0, len(products), COMPONENTS_AT_ONCE)))

    def _posterior(self, block: ScaledStatistics) -> tuple[Array, Array, Array]:
        """Means, T' f, and the precisions' packed Cholesky factors."""
        precisions = block.counts @ self._grams
        precisions[:, packed.diagonal(self.rank)] += 1
        projections = block.sums.reshape(len(block), -1) @ self._matrix
        means = projections.copy()
        packed.solve(precisions, means[:, None])
        return means, projections, precisions

    def _expectations(self, block: ScaledStatistics) -> Arrays:
        means, projections, moments = self._posterior(block)
        half_log_determinant = np.log(moments[:, packed.diagonal(self.rank)]).sum(dtype=np.float64)
        packed.second_moments(moments, means)
        return {
            "examples": np.array(len(block)),
            "objective": np.array((means * projections).sum(dtype=np.float64) / 2 - half_log_determinant),
            "moments": moments.sum(axis=0),
            "weighted_moments": block.counts.T @ moments,
            "products": block.sums.reshape(len(block), -1).T @ means,
        }


def random_loadings(rng: np.random.Generator, shape: tuple[int, ...], rank: int) -> Array:
    """A start for EM that gives each mean a prior deviation of a tenth of the UBM's."""
    return rng.standard_normal((*shape, rank), np.float32) * np.float32(0.1 / np.sqrt(rank))


def _blocks(statistics: ScaledStatistics) -> list[ScaledStatistics]:
    return [statistics[start : start + BLOCK] for start in range(0, len(statistics), BLOCK)]

"""Between- and within-speaker covariances, streamed: what LDA, WCCN and PLDA all start from."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from evalkit.components import Array, Arrays, Batch, Dataset, Pass, Trainable
from evalkit.components.background import Speakers, require_repeats, require_speakers, vector_size
from evalkit.errors import InputError

from .directions import leading_directions

LONG = 2048
"""Longer vectors, such as supervectors, are first reduced to their leading principal components."""
REDUCED = 400
"""How many of those components are kept, at most."""


class CovarianceModel(Trainable):
    """After the pass "covariances", the state has the `mean`, `between` and `within` of `coordinates`."""

    shrinkage: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    """How far covariances move towards a multiple of the identity. "auto" is size / (size + speakers)."""

    def resolve(self, data: Dataset) -> Self:
        speakers = require_speakers(data, self.roles[0])
        repeats = require_repeats(data, self.roles[0])
        size = self.working_size(data)
        if self.shrinkage == 0 and repeats < size:
            raise InputError(
                f"with no shrinkage, vectors of {size:,} values need at least that many more examples "
                f'than speakers, but there are {repeats:,} more. Set shrinkage = "auto", or add training data.'
            )
        auto = round(size / (size + speakers), 4)  # not examples: one speaker's are far from independent
        return self.model_copy(update={"shrinkage": auto if self.shrinkage == "auto" else self.shrinkage})

    @staticmethod
    def working_size(data: Dataset) -> int:
        size = vector_size(data)
        return size if size <= LONG else min(REDUCED, len(data) // 2)

    def start(self, data: Dataset) -> Arrays:
        # Any point among the vectors will do as an origin that keeps the sums of squares from cancelling.
        origin = next(iter(data)).vectors.mean(axis=0)
        if len(origin) <= LONG:
            return {"origin": origin}
        basis = leading_directions((batch.vectors - origin for batch in data), self.working_size(data))
        return {"origin": origin, "basis": basis}

    def coordinates(self, vectors: Array) -> Array:
        shifted = vectors - self.state["origin"]
        return (shifted @ self.state["basis"].T if "basis" in self.state else shifted).astype(np.float64)

    def passes(self) -> list[Pass]:
        return [Pass("covariances")]

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        vectors = self.coordinates(batch.vectors)
        speakers = Speakers(batch.speakers)
        deviations = speakers.deviations(vectors)
        return {
            "examples": np.array(len(batch)),
            "sum": vectors.sum(axis=0),
            "total": vectors.T @ vectors,
            "within": deviations.T @ deviations,
        }

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        mean, total, within = (totals[name] / totals["examples"] for name in ("sum", "total", "within"))
        require_variation(np.trace(within), np.trace(total))
        return {**self.state, "mean": mean, "between": total - np.outer(mean, mean) - within, "within": within}

    def shrunk(self, covariance: Array) -> Array:
        share = float(self.shrinkage)
        size = len(covariance)
        return (1 - share) * covariance + share * np.trace(covariance) / size * np.eye(size)


def require_variation(within: float | Array, total: float | Array) -> None:
    """Both are sums of squares: about each speaker's mean, and about the origin."""
    if within <= 1e-12 * total:
        raise InputError(
            "each speaker's training vectors are all the same, so there is no variation to learn. "
            "Check the training set for copies of one recording."
        )


def whitener(covariance: Array) -> Array:
    """The symmetric A with A covariance A = I. A direction with no variance, as NAP leaves, is given a little."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes / np.sqrt(np.maximum(variances, 1e-8 * variances[-1]))) @ axes.T


def diagonalise(between: Array, within: Array) -> tuple[Array, Array]:
    """Falling ratios, and the columns A with A' within A = I and A' between A = diag(ratios)."""
    white = whitener(within)
    ratios, axes = np.linalg.eigh(white @ between @ white)
    return np.maximum(ratios[::-1], 0), white @ axes[:, ::-1]

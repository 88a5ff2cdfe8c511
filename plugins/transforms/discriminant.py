"""Linear maps that make the within-speaker covariance the identity."""

from functools import cached_property
from typing import Self

from evalkit.components import Array, Dataset, Transform
from evalkit.components.background import Rank, choose_rank

from .covariances import CovarianceModel, diagonalise, whitener


class Lda(CovarianceModel, Transform):
    """Linear discriminant analysis: centres, then keeps the directions that best tell speakers apart."""

    name = "lda"
    roles = ("lda",)

    rank: Rank = "auto"
    """Directions kept. "auto" is the least of 200, one fewer than the speakers, and the vectors' size."""

    def resolve(self, data: Dataset) -> Self:
        resolved = super().resolve(data)
        size = self.working_size(data)
        reason = f"one fewer than the {data.speaker_count:,} speakers; vectors of {size:,} values"
        rank = choose_rank(self, "rank", 200, min(data.speaker_count - 1, size), reason)
        return resolved.model_copy(update={"rank": rank})

    def apply(self, vectors: Array) -> Array:
        return (self.coordinates(vectors) - self.state["mean"]) @ self._projection

    @cached_property
    def _projection(self) -> Array:
        _, axes = diagonalise(self.state["between"], self.shrunk(self.state["within"]))
        return axes[:, : int(self.rank)].copy()


class Wccn(CovarianceModel, Transform):
    """Within-class covariance normalisation: centres, then whitens the variation within speakers."""

    name = "wccn"
    roles = ("wccn",)

    def apply(self, vectors: Array) -> Array:
        return (self.coordinates(vectors) - self.state["mean"]) @ self._projection

    @cached_property
    def _projection(self) -> Array:
        return whitener(self.shrunk(self.state["within"]))

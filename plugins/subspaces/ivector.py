"""i-vectors: Dehak et al., "Front-End Factor Analysis for Speaker Verification", 2011."""

from functools import cached_property
from typing import Self

from pydantic import PositiveInt

from evalkit.components import Array, Arrays, Batch, Dataset, Pass, VectorBackend
from evalkit.components.background import Rank, choose_rank

from .factors import ScaledStatistics, Subspace, random_loadings


class Ivector(VectorBackend):
    """The posterior mean of w in supervector = m + T w, with T trained by EM with minimum divergence."""

    name = "ivector"
    roles = ("total-variability",)
    ubm_forms = ("gmm",)
    uses_statistics = True

    rank: Rank = "auto"
    """Length of an i-vector. "auto" is 400, or a quarter of the training examples if that is less."""
    iterations: PositiveInt = 8
    """EM iterations."""

    def resolve(self, data: Dataset) -> Self:
        size = self.ubm.state["means"].size
        reason = f"{len(data):,} training examples; supervectors of {size:,} values"
        rank = choose_rank(self, "rank", min(400, len(data) // 4), min(len(data), size), reason)
        return self.model_copy(update={"rank": rank})

    def start(self, data: Dataset) -> Arrays:
        return {"loadings": random_loadings(data.rng(), self.ubm.state["means"].shape, int(self.rank))}

    def passes(self) -> list[Pass]:
        return [Pass("total variability", iteration) for iteration in range(self.iterations)]

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        return self._subspace.accumulate(ScaledStatistics.of(batch, self.ubm.state))

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        return {"loadings": self._subspace.updated(totals)}

    def embed_batch(self, batch: Batch) -> Array:
        return self._subspace.factors(ScaledStatistics.of(batch, self.ubm.state))

    @cached_property
    def _subspace(self) -> Subspace:
        return Subspace(self.state["loadings"])

"""The vector-quantisation UBM."""

from collections.abc import Sequence
from functools import cached_property

from pydantic import Field

from evalkit import kernels
from evalkit.components import Arrays, Pass

from .clustering import Clustering


class Vq(Clustering):
    """A codebook, trained by k-means."""

    name = "vq"
    form = "codebook"

    iterations: int = Field(20, ge=1, le=1000)
    """Iterations of k-means."""

    @cached_property
    def kernel(self) -> kernels.Codebook:
        return kernels.Codebook(self.state["means"])

    def passes(self) -> Sequence[Pass]:
        return [Pass("k-means", iteration) for iteration in range(self.iterations)]

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        # Cell variances only steer the splitting of cells.
        return self.reestimate(totals, step, variance_floor=0)

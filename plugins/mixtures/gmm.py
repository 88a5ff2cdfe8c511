"""The Gaussian mixture UBM."""

from collections.abc import Sequence
from functools import cached_property

from pydantic import Field

from evalkit import kernels
from evalkit.components import Arrays, Pass

from .clustering import Clustering


class Gmm(Clustering):
    """Diagonal Gaussians, started by k-means and trained by EM."""

    name = "gmm"
    form = "gmm"

    kmeans_iterations: int = Field(5, ge=0, le=1000)
    """Iterations of k-means before EM."""
    iterations: int = Field(10, ge=1, le=1000)
    """Iterations of EM."""
    variance_floor: float = Field(0.01, gt=0, le=1)
    """Smallest variance, as a share of the background's in that dimension."""

    @cached_property
    def kernel(self) -> kernels.Gaussians:
        return kernels.Gaussians(self.state["weights"], self.state["means"], self.state["variances"])

    def passes(self) -> Sequence[Pass]:
        iterations = range(self.kmeans_iterations + self.iterations)
        return [Pass("k-means" if number < self.kmeans_iterations else "EM", number) for number in iterations]

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        return self.reestimate(totals, step, self.variance_floor)

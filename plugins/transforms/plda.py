"""Gaussian PLDA: vector = mean + V y + e, with a speaker's y ~ N(0, I) and a recording's e ~ N(0, W).

The state holds `between` = V V' and `within` = W. All the work is done in the axes where W = I and
V V' = diag(r), since there every dimension stands alone. A model u and a test v then score

    log p(u, v | one speaker) - log p(u) p(v)
        = sum of  r u v / (2r + 1)  -  r^2 (u^2 + v^2) / (2 (r + 1) (2r + 1))  +  log(r + 1) - log(2r + 1) / 2.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import PositiveInt

from evalkit import kernels
from evalkit.components import Array, Arrays, Batch, Dataset, Pass, Rows, Scorer
from evalkit.components.background import Rank, Speakers, choose_rank

from .covariances import CovarianceModel, diagonalise


class Plda(CovarianceModel, Scorer):
    """The log-likelihood ratio of one speaker against two, under Gaussian PLDA trained by EM."""

    name = "plda"
    roles = ("plda",)
    symmetric = True

    rank: Rank = "auto"
    """Speaker factors. "auto" is the vectors' size, or one fewer than the speakers if that is less."""
    iterations: PositiveInt = 10
    """EM iterations."""

    def resolve(self, data: Dataset) -> Self:
        resolved = super().resolve(data)
        size = self.working_size(data)
        reason = f"one fewer than the {data.speaker_count:,} speakers; vectors of {size:,} values"
        rank = choose_rank(self, "rank", size, min(data.speaker_count - 1, size), reason)
        return resolved.model_copy(update={"rank": rank})

    def passes(self) -> list[Pass]:
        return [*super().passes(), *(Pass("EM", iteration) for iteration in range(self.iterations))]

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        if step.name != "EM":
            return super().accumulate(batch, step)
        ratios, axes = self._training_axes
        speakers = Speakers(batch.speakers)
        sums = speakers.sums(self.coordinates(batch.vectors) - self.state["mean"])
        sizes = speakers.sizes[:, None]
        variances = 1 / (1 + sizes * ratios)  # of y, given a speaker's vectors
        means = variances * np.sqrt(ratios) * (sums @ axes)
        return {
            "examples": np.array(len(batch)),
            "speakers": np.array(len(sizes)),
            "moments": means.T @ means + np.diag(variances.sum(axis=0)),
            "weighted_moments": means.T @ (sizes * means) + np.diag((sizes * variances).sum(axis=0)),
            "products": means.T @ sums,
        }

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        if step.name != "EM":
            state = super().update(totals, step)
            return {**state, "total": state["between"] + state["within"]}
        loadings = np.linalg.solve(totals["weighted_moments"], totals["products"]).T
        within = self.state["total"] - loadings @ totals["products"] / totals["examples"]
        between = loadings @ (totals["moments"] / totals["speakers"]) @ loadings.T  # with minimum divergence
        return {**self.state, "between": between, "within": within}

    def enroll(self, batch: Batch) -> Arrays:
        ratios, _ = self._scoring_axes
        vectors = self._project(batch)
        constant = (np.log1p(ratios) - np.log1p(2 * ratios) / 2).sum()
        return {"weights": vectors * ratios / (2 * ratios + 1), "biases": constant - self._penalties(vectors)}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        vectors = self._project(tests)
        scores = vectors @ models["weights"].T  # a test's scores lie together, for its cohort
        scores += models["biases"]
        scores -= self._penalties(vectors)[:, None]
        return scores.T

    def score_pairs(self, models: Arrays, tests: Batch, model_rows: Rows, test_rows: Rows) -> Array:
        vectors = self._project(tests)
        products = np.vecdot(models["weights"][model_rows], vectors[test_rows])
        return products + models["biases"][model_rows] - self._penalties(vectors)[test_rows]

    def highest(self, models: Arrays, count: int) -> Callable[[Batch], Array]:
        products = kernels.Products(models["weights"], models["biases"])

        def of_tests(tests: Batch) -> Array:
            vectors = self._project(tests)
            return products.highest(vectors, count) - self._penalties(vectors)[:, None]

        return of_tests

    def _project(self, batch: Batch) -> Array:
        _, axes = self._scoring_axes
        return (self.coordinates(batch.vectors) - self.state["mean"]) @ axes

    def _penalties(self, vectors: Array) -> Array:
        ratios, _ = self._scoring_axes
        return vectors**2 @ (ratios**2 / (2 * (ratios + 1) * (2 * ratios + 1)))

    @cached_property
    def _training_axes(self) -> tuple[Array, Array]:
        ratios, axes = diagonalise(self.state["between"], self.state["within"])
        return ratios[: int(self.rank)], axes[:, : int(self.rank)]

    @cached_property
    def _scoring_axes(self) -> tuple[Array, Array]:
        return diagonalise(self.shrunk(self.state["between"]), self.shrunk(self.state["within"]))

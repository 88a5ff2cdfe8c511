"""WCCN for vectors too long for a full covariance.

The covariance W within speakers is taken as its leading eigenvectors, with the variances e, and one variance for all
other directions. Shrinkage moves each variance v to v' = (1 - s) v + s trace(W) / size. Whitening, up to a constant,
then scales each leading direction by sqrt(rest' / e') and leaves the others alone. NAP would scale it by 0.

The directions come from subspace iteration (Halko, Martinsson and Tropp, 2011): a pass multiplies them by W.
"""

from typing import Self

import numpy as np
from pydantic import Field

from evalkit.components import Array, Arrays, Batch, Dataset, Pass, Transform
from evalkit.components.background import Rank, Speakers, choose_rank, require_repeats, vector_size

from .covariances import require_variation

ITERATIONS = 2  # directions that have not settled by then have like variances, and so like gains


class SoftNap(Transform):
    """Damps the leading directions in which one speaker's recordings differ, each by how much they differ in it."""

    name = "soft-nap"
    roles = ("nap",)
    streams = True

    rank: Rank = "auto"
    """Directions damped. "auto" is the least of 400, a quarter of recordings minus speakers, and size / 4."""
    shrinkage: float = Field(0.5, gt=0, le=1)
    """How far the variances move towards their mean; 1 damps nothing."""

    def resolve(self, data: Dataset) -> Self:
        repeats = require_repeats(data, "nap")
        size = vector_size(data)
        reason = f"{len(data):,} recordings minus {data.speaker_count:,} speakers; vectors of {size:,} values"
        rank = choose_rank(self, "rank", min(400, repeats // 4, size // 4), min(repeats, size - 1), reason)
        return self.model_copy(update={"rank": rank})

    def start(self, data: Dataset) -> Arrays:
        return {"directions": data.rng().standard_normal((int(self.rank), vector_size(data)), np.float32)}

    def passes(self) -> list[Pass]:
        return [*(Pass("directions", iteration) for iteration in range(ITERATIONS)), Pass("variances")]

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        deviations = Speakers(batch.speakers).deviations(batch.vectors)
        along = deviations @ self.state["directions"].T
        return {
            "products": along.T @ (deviations if step.name == "directions" else along),
            "within": np.square(deviations).sum(dtype=np.float64),
            "total": np.square(batch.vectors).sum(dtype=np.float64),
        }

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        require_variation(totals["within"], totals["total"])
        products = totals["products"]
        if step.name == "directions":
            energies, axes = np.linalg.eigh(products @ products.T)
            kept = energies > 1e-12 * energies[-1]  # the data may span fewer directions than `rank`
            return {"directions": ((axes[:, kept] / np.sqrt(energies[kept])).T @ products).astype(np.float32)}
        leading, axes = np.linalg.eigh(products)
        rank, size = self.state["directions"].shape
        rest = max(totals["within"] - leading.sum(), 0) / max(size - rank, 1)
        shrunk = (1 - self.shrinkage) * np.append(leading, rest) + self.shrinkage * totals["within"] / size
        return {
            "directions": axes.T.astype(np.float32) @ self.state["directions"],
            "gains": np.sqrt(shrunk[-1] / shrunk[:-1]).astype(np.float32),
        }

    def apply(self, vectors: Array) -> Array:
        directions = self.state["directions"]
        return vectors - (vectors @ directions.T * (1 - self.state["gains"])) @ directions

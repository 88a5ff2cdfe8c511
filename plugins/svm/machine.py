"""A linear SVM for each target, whose one vector t stands against the impostors x_i.

With one positive example, the dual's constraint makes its multiplier a the sum of the impostors', so
w = a (t - p) for a point p in the impostors' convex hull, and the dual objective is 2 a - a^2 |t - p|^2 / 2.
So p is the point of the hull nearest to t, at a distance d, and a = min(C, 2 / d^2). The support vectors lie on
w . x + b = -1, so a test x lies (t - p) . (x - p) / d - m from the hyperplane, where m = 1 / (a d) is the margin.
"""

from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Arrays, Batch, Dataset, Scorer
from evalkit.errors import InputError, first_few
from evalkit.kernels.vectors import nearest_weights

from ..background import OnImpostors, require_speakers

TOLERANCE = 1e-7
"""Of the solver, relative to the impostors' mean squared distance from their centre."""
INSIDE = 1e-5
"""On the same scale, the squared distance below which a target cannot be told from a point of the hull."""


class Svm(OnImpostors, Scorer):
    """The test's distance from the hyperplane of a linear SVM, trained on the target's vector against impostors."""

    name = "svm"

    cost: PositiveFloat = 100
    """The penalty C, on a kernel scaled so that the impostors' mean diagonal is 1."""
    unit: Literal["margin", "vector"] = "margin"
    """The distance's unit. "margin" gives w . x + b; "vector" divides that by |w|, and then needs a Z-norm."""

    def resolve(self, data: Dataset) -> Self:
        require_speakers(data, "impostors")
        return self

    def fit(self, data: Dataset) -> Arrays:
        # Distances do not depend on the origin, and float32 kernels are most accurate about the centre.
        impostors = data.vectors()
        centre = impostors.mean(axis=0, dtype=np.float64).astype(np.float32)
        impostors -= centre
        return {"centre": centre, "impostors": impostors, "kernel": impostors @ impostors.T, "speakers": data.speakers}

    def enroll(self, batch: Batch) -> Arrays:
        centre, impostors, kernel = self.state["centre"], self.state["impostors"], self.state["kernel"]
        spread = kernel.diagonal().mean(dtype=np.float64)
        targets = batch.vectors - centre
        others = batch.speakers[:, None] != self.state["speakers"]  # a cohort model leaves out its own speaker
        mixtures = nearest_weights(kernel, targets @ impostors.T, others, TOLERANCE * spread)
        nearest = mixtures.astype(np.float32) @ impostors
        normals = np.subtract(targets, nearest, out=targets)
        distances = np.sqrt(np.vecdot(normals, normals))
        if inside := np.flatnonzero(distances**2 <= INSIDE * spread).tolist():
            raise InputError(
                f"no hyperplane parts {first_few('+'.join(batch.recordings[row]) for row in inside)} from the "
                f"{len(impostors):,} impostors in {len(centre):,} dimensions. Check for copies of this audio among "
                "the impostors; for short vectors, add length-norm or use the cosine or plda scorer."
            )
        normals /= distances[:, None]
        mean_diagonal = spread + centre @ centre
        margins = np.maximum(distances / 2, mean_diagonal / (self.cost * distances))
        biases = -(np.vecdot(normals, nearest) + margins)
        if self.unit == "margin":
            normals /= margins[:, None]
            biases /= margins
        return {"normals": normals, "biases": biases}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        return models["normals"] @ (tests.vectors - self.state["centre"]).T + models["biases"][:, None]

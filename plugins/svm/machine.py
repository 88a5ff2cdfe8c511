"""A linear SVM for each target, whose one vector t stands against the impostors x_i.

With one positive example, the dual's constraint makes its multiplier a the sum of the impostors', so
w = a (t - p) for a point p in the impostors' convex hull, and the dual objective is 2 a - a^2 |t - p|^2 / 2.
So p is the point of the hull nearest to t, at a distance d, and a = min(C, 2 / d^2). The support vectors lie on
w . x + b = -1, so a test x scores a (t - p) . (x - p) - 1.
"""

from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Arrays, Batch, Dataset, Scorer, in_parallel
from evalkit.components.background import OnImpostors, require_speakers
from evalkit.errors import InputError, first_few
from evalkit.kernels import searches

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

        def centred_kernel(columns: Array) -> tuple[Array, Array]:
            centre = columns.mean(axis=0, dtype=np.float64).astype(np.float32)
            columns -= centre
            return centre, columns @ columns.T

        centres, kernels = zip(*in_parallel(centred_kernel, np.array_split(impostors, 4, axis=1)), strict=True)
        kernel = np.sum(kernels, axis=0)
        return {"centre": np.concatenate(centres), "impostors": impostors, "kernel": kernel, "speakers": data.speakers}

    def enroll(self, batch: Batch) -> Arrays:
        impostors = self.state["impostors"]
        targets = batch.vectors - self.state["centre"]
        products = targets @ impostors.T
        allowed = batch.speakers[:, None] != self.state["speakers"]  # a cohort model leaves out its own speaker
        mixtures = self._nearest(products, allowed)
        nearest = mixtures.astype(np.float32) @ impostors
        normals = np.subtract(targets, nearest, out=targets)
        squares = np.vecdot(normals, normals)
        if inside := np.flatnonzero(squares <= INSIDE * self._spread).tolist():
            raise InputError(
                f"no hyperplane parts {first_few('+'.join(batch.recordings[row]) for row in inside)} from the "
                f"{len(impostors):,} impostors in {impostors.shape[1]:,} dimensions. Check for copies of this audio "
                "among the impostors; for short vectors, add length-norm or use the cosine or plda scorer."
            )
        hyperplanes = {"normals": normals, "levels": np.vecdot(normals, nearest), "squares": squares}
        return hyperplanes | {"products": products, "allowed": allowed, "mixtures": mixtures}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        vectors = tests.vectors - self.state["centre"]
        heights = models["normals"] @ vectors.T - models["levels"][:, None].astype(np.float64)
        squares = np.repeat(models["squares"][:, None].astype(np.float64), len(tests), axis=1)
        self._leave_out_test_speakers(models, vectors, tests.speakers, heights, squares)
        mean_diagonal = self._spread + self.state["centre"] @ self.state["centre"]
        multipliers = np.minimum(self.cost / mean_diagonal, 2 / squares)
        scores = multipliers * heights - 1
        return scores if self.unit == "margin" else scores / (multipliers * np.sqrt(squares))

    def _leave_out_test_speakers(
        self, models: Arrays, vectors: Array, speakers: Array, heights: Array, squares: Array
    ) -> None:
        """Corrects (t - p) . (x - p) and d^2 in place, for the tests that come from an impostor speaker.

        A Z-norm segment that trained the SVM would score about -1, as no real test does. So each model that rests
        on its speaker is solved again without them, and p's move is followed through the impostors' products.
        """
        shared = np.intersect1d(speakers, self.state["speakers"])
        if not shared.size:
            return
        test_products = vectors @ self.state["impostors"].T
        for speaker in shared:
            own = self.state["speakers"] == speaker
            columns = np.flatnonzero(speakers == speaker)
            rows = np.flatnonzero(models["mixtures"][:, own].any(axis=1) & models["allowed"][:, ~own].any(axis=1))
            products, before = models["products"][rows], models["mixtures"][rows]
            after = self._nearest(products, models["allowed"][rows] & ~own)
            move = after - before
            on_target = np.vecdot(move, products)[:, None]  # the change in t . p
            on_itself = np.vecdot(move @ self.state["kernel"], after + before)[:, None]  # and in p . p
            heights[np.ix_(rows, columns)] += on_itself - on_target - move @ test_products[columns].T
            squares[np.ix_(rows, columns)] += on_itself - 2 * on_target

    def _nearest(self, products: Array, allowed: Array) -> Array:
        """(models, impostors) Each model's p, as a mixture of the impostors."""
        return searches.nearest_weights(self.state["kernel"], products, allowed, TOLERANCE * self._spread)

    @property
    def _spread(self) -> float:
        return float(self.state["kernel"].diagonal().mean(dtype=np.float64))

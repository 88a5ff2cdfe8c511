"""Cosine scoring."""

from collections.abc import Callable

import numpy as np

from evalkit import kernels
from evalkit.components import Array, Arrays, Batch, Rows, Scorer

from .scaling import unit_length


class Cosine(Scorer):
    """The cosine of the angle between the model's vector and the test's."""

    name = "cosine"
    streams = True
    symmetric = True

    def enroll(self, batch: Batch) -> Arrays:
        return {"vectors": unit_length(batch.vectors)}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        return (unit_length(tests.vectors) @ models["vectors"].T).T  # a test's scores lie together, for its cohort

    def score_pairs(self, models: Arrays, tests: Batch, model_rows: Rows, test_rows: Rows) -> Array:
        return np.vecdot(models["vectors"][model_rows], unit_length(tests.vectors)[test_rows])

    def highest(self, models: Arrays, count: int) -> Callable[[Batch], Array]:
        products = kernels.Products(models["vectors"], np.zeros(len(models["vectors"])))
        return lambda tests: products.highest(unit_length(tests.vectors), count)

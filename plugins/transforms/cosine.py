"""Cosine scoring."""

from evalkit.components import Array, Arrays, Batch, Scorer

from .scaling import unit_length


class Cosine(Scorer):
    """The cosine of the angle between the model's vector and the test's."""

    name = "cosine"
    streams = True

    def enroll(self, batch: Batch) -> Arrays:
        return {"vectors": unit_length(batch.vectors)}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        return models["vectors"] @ unit_length(tests.vectors).T

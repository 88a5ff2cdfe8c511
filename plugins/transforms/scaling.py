"""Transforms that rescale each dimension, or each vector."""

from typing import Self

import numpy as np
from pydantic import PositiveInt

from evalkit.components import Array, Arrays, Batch, Dataset, Need, Pass, Transform
from evalkit.components.background import CohortSize, OnImpostors, require_speakers
from evalkit.kernels import searches


def unit_length(vectors: Array) -> Array:
    """Rows scaled to length 1. A row of zeros stays so."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


class RankNorm(Transform):
    """Replaces each value by the share of background examples whose value in that dimension is lower."""

    name = "rank-norm"
    roles = ("rank-norm",)

    per_speaker: PositiveInt = 40
    """Rank against at most this many recordings of one speaker."""
    max_examples: CohortSize = 2000
    """Rank against at most this many recordings, taken from each speaker in turn."""

    def needs(self) -> list[Need]:
        return [Need("rank-norm", per_speaker=self.per_speaker, limit=self.max_examples)]

    def resolve(self, data: Dataset) -> Self:
        require_speakers(data, "rank-norm")
        return self

    def fit(self, data: Dataset) -> Arrays:
        references = np.ascontiguousarray(data.vectors().T)
        references.sort()
        return {"references": references}

    def apply(self, vectors: Array) -> Array:
        references = self.state["references"]
        counts = searches.count_below(references, np.ascontiguousarray(vectors.T))
        return np.divide(counts.T, references.shape[1], dtype=np.float32, order="C")


class BackgroundNorm(OnImpostors, Transform):
    """Gives each dimension zero mean and unit variance over the impostor examples."""

    name = "background-norm"
    streams = True

    def resolve(self, data: Dataset) -> Self:
        require_speakers(data, "impostors")
        return self

    def fit(self, data: Dataset) -> Arrays:
        vectors = data.vectors()
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        vectors -= mean
        deviations = np.sqrt(np.square(vectors, out=vectors).mean(axis=0, dtype=np.float64))
        varies = deviations > 1e-6 * np.abs(mean) + 1e-30  # the others hold only rounding noise, and become 0
        return {"mean": mean, "scales": np.divide(1, deviations, out=np.zeros_like(mean), where=varies)}

    def apply(self, vectors: Array) -> Array:
        return (vectors - self.state["mean"]) * self.state["scales"]


class LengthNorm(Transform):
    """Subtracts the background's mean, then scales each vector to length 1."""

    name = "length-norm"
    roles = ("centering",)
    streams = True

    center: bool = True
    """False subtracts nothing, and so needs no background data."""

    def needs(self) -> list[Need]:
        return [Need("centering")] if self.center else []

    def passes(self) -> list[Pass]:
        return [Pass("mean")] if self.center else []

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        return {"examples": np.array(len(batch)), "sum": batch.vectors.sum(axis=0, dtype=np.float64)}

    def update(self, totals: Arrays, step: Pass) -> Arrays:
        return {"mean": (totals["sum"] / totals["examples"]).astype(np.float32)}

    def apply(self, vectors: Array) -> Array:
        return unit_length(vectors - self.state["mean"] if self.center else vectors)

"""Fits a pretrained encoder's vectors to the domain of the background, as far as its speakers allow.

A channel or a language that the encoder has not learnt shifts all vectors, and crowds them into a few directions.
With u the vector at length 1, m the background's mean of u, and t the trust:

    x = unit(u - 0.9 t m),    y = C^-1/2 x,    C = I + t^2 (0.2 (T - I) + 0.3 r (W - I))

T and W are the total and the within-speaker covariance of x, each scaled to the trace of I. Speakers weigh equally.
r = repeats / (repeats + 50) leaves W out where few recordings are a speaker's second. The mean and directions of a
few speakers are those speakers' own, and removing them does harm, so t rises from 0 at 8 speakers to 1 at 80.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from evalkit.components import Array, Arrays, Dataset, Need, Transform
from evalkit.components.background import CohortSize, Speakers, vector_size
from evalkit.errors import InputError

from .clusters import likely_speakers
from .covariances import whitener
from .scaling import unit_length

FEW_SPEAKERS, ENOUGH_SPEAKERS = 8, 80
OF_MEAN, OF_TOTAL, OF_WITHIN = 0.9, 0.2, 0.3
FEW_REPEATS = 50
MOST_CLUSTERED = 2_000
LONGEST = 8_192


class DomainNorm(Transform):
    """Centres and softly whitens a pretrained encoder's vectors. It needs no labels, and few speakers turn it off."""

    name = "domain-norm"
    roles = ("centering",)
    streams = True

    trust: Annotated[float, Field(ge=0, le=1)] | Literal["auto"] = "auto"
    """0 changes no cosine. "auto" rises with the logarithm of the background's speakers, from 0 at 8 to 1 at 80."""
    max_examples: CohortSize = 10_000
    """Learn from at most this many recordings, taken from each speaker in turn."""

    def needs(self) -> list[Need]:
        return [Need("centering", limit=self.max_examples)]

    def resolve(self, data: Dataset) -> Self:
        if (size := vector_size(data)) > LONGEST:
            raise InputError(f"it takes vectors of up to {LONGEST:,} values, not {size:,}. Use 'soft-nap'.")
        if self.trust != "auto":
            return self
        _, speakers = _by_speaker(data)
        count = len(speakers.sizes)
        trust = np.interp(np.log(count), np.log([FEW_SPEAKERS, ENOUGH_SPEAKERS]), [0, 1])
        return self.model_copy(update={"trust": round(float(trust), 2)})

    def fit(self, data: Dataset) -> Arrays:
        vectors, speakers = _by_speaker(data)
        trust = float(self.trust)
        weights = 1 / speakers.sizes[speakers.of_example]
        mean = OF_MEAN * trust * np.average(vectors, axis=0, weights=weights)
        centred = unit_length(vectors - mean)
        total = _shape(centred - np.average(centred, axis=0, weights=weights), weights)
        within = _shape(speakers.deviations(centred), weights)
        repeats = len(vectors) - len(speakers.sizes)
        identity = np.eye(len(mean))
        of_within = OF_WITHIN * repeats / (repeats + FEW_REPEATS)
        covariance = identity + trust**2 * (OF_TOTAL * (total - identity) + of_within * (within - identity))
        return {"mean": mean.astype(np.float32), "projection": whitener(covariance).astype(np.float32)}

    def apply(self, vectors: Array) -> Array:
        return unit_length(unit_length(vectors) - self.state["mean"]) @ self.state["projection"]


def _by_speaker(data: Dataset) -> tuple[Array, Speakers]:
    """Vectors of length 1. A recording with no label comes as a speaker of its own; if most do, they are clustered."""
    vectors = unit_length(data.vectors().astype(np.float64))
    speakers = Speakers(data.speakers)
    if np.count_nonzero(speakers.sizes == 1) <= len(vectors) / 2:
        return vectors, speakers
    vectors = vectors[np.sort(data.rng().permutation(len(vectors))[:MOST_CLUSTERED])]
    return vectors, Speakers(likely_speakers(vectors))


def _shape(deviations: Array, weights: Array) -> Array:
    """Their covariance, scaled to the trace of the identity; which it is, where they are only rounding."""
    scatter = (deviations.T * weights) @ deviations / weights.sum()
    spread = np.trace(scatter)
    return scatter * len(scatter) / spread if spread > 1e-12 else np.eye(len(scatter))

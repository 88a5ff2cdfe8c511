"""Nuisance attribute projection."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveInt

from evalkit.components import Array, Arrays, Dataset, Need, Transform
from evalkit.components.background import Rank, Speakers, choose_rank, require_repeats, vector_size

from .directions import leading_directions


class Nap(Transform):
    """Removes the leading directions in which one speaker's recordings differ."""

    name = "nap"
    roles = ("nap",)

    rank: Rank = "auto"
    """Directions removed. "auto" is the least of `auto_rank`, a tenth of recordings minus speakers, and size / 4."""
    auto_rank: PositiveInt = 40
    """The rank that "auto" gives when there is enough data."""
    min_seconds: NonNegativeFloat = 0
    """Learn only from recordings with more speech than this."""

    def needs(self) -> list[Need]:
        return [Need("nap", min_seconds=self.min_seconds)]

    def resolve(self, data: Dataset) -> Self:
        repeats = require_repeats(data, "nap")
        size = vector_size(data)
        reason = f"{len(data):,} recordings minus {data.speaker_count:,} speakers; vectors of {size:,} values"
        rank = choose_rank(self, "rank", min(self.auto_rank, repeats // 10, size // 4), min(repeats, size - 1), reason)
        return self.model_copy(update={"rank": rank})

    def fit(self, data: Dataset) -> Arrays:
        deviations = (Speakers(batch.speakers).deviations(batch.vectors) for batch in data)
        return {"directions": leading_directions(deviations, int(self.rank))}

    def apply(self, vectors: Array) -> Array:
        directions = self.state["directions"]
        return vectors - (vectors @ directions.T) @ directions

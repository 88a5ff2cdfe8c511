"""What components that learn from background speakers share: choosing examples and ranks, grouping by speaker."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from evalkit.components.base import Component, Trainable
from evalkit.components.data import Array, Dataset, Need
from evalkit.errors import InputError

type Rank = PositiveInt | Literal["auto"]
type CohortSize = Annotated[int, Field(ge=2)]


def joined(role: str, seconds: float | None, limit: int) -> Need:
    """Examples that join a speaker's recordings up to `seconds` of speech or, without that, single recordings."""
    return Need(role, "speaker" if seconds else "recording", seconds, limit=limit)


class OnImpostors(Trainable):
    roles = ("impostors",)

    seconds: PositiveFloat | None = None
    """Join each speaker's recordings into impostor examples with this much speech; unset, use single recordings."""
    max_examples: CohortSize = 1000
    """Use at most this many impostor examples, taken from each speaker in turn."""

    def needs(self) -> list[Need]:
        return [joined("impostors", self.seconds, self.max_examples)]


def choose_rank(component: Component, option: str, auto: int, most: int, reason: str) -> int:
    """The value of a rank option: the user's number, which may not pass `most`, or else `auto`, brought within it."""
    rank: Rank = getattr(component, option)
    if rank == "auto":
        return max(1, min(auto, most))
    if rank > most:
        raise InputError(
            f"{option} = {rank:,}, but the limit is {most:,} ({reason}). "
            'Lower it, set it to "auto", or add training data.'
        )
    return rank


def require_speakers(data: Dataset, role: str) -> int:
    """The number of speakers, which must be two or more."""
    if data.speaker_count < 2:
        raise InputError(
            f"it needs at least 2 speakers for the role '{role}', but its data has "
            f"{data.speaker_count}. Add speakers to that set."
        )
    return data.speaker_count


def require_repeats(data: Dataset, role: str) -> int:
    """Examples minus speakers: the degrees of freedom within speakers, of which there must be some."""
    if len(data) == data.speaker_count:
        raise InputError(
            f"it learns how a speaker's recordings differ, so it needs speakers with at least 2, but "
            f"each of the {len(data):,} speakers for the role '{role}' has one. Add recordings or speaker labels."
        )
    return len(data) - data.speaker_count


def vector_size(data: Dataset) -> int:
    return next(iter(data)).vectors.shape[1]


class Speakers:
    """A batch's examples, grouped by speaker."""

    def __init__(self, codes: Array) -> None:
        _, self.of_example, self.sizes = np.unique(codes, return_inverse=True, return_counts=True)

    def sums(self, values: Array) -> Array:
        """(speakers, ...) from (examples, ...)."""
        members = self.of_example == np.arange(len(self.sizes))[:, None]
        return np.tensordot(members.astype(values.dtype), values, 1)

    def means(self, vectors: Array) -> Array:
        return self.sums(vectors) / self.sizes[:, None].astype(vectors.dtype)

    def deviations(self, vectors: Array) -> Array:
        """Each vector minus its speaker's mean."""
        return vectors - self.means(vectors)[self.of_example]

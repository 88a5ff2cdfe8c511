"""Which frames make which example: subsets, joins and cuts, and the split of examples into batches.

Everything here is index arithmetic on frame counts and labels. It depends on the data and the seed, never on the
number of workers or on the order of a list.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from evalkit.chain.store import BATCH_EXAMPLES
from evalkit.components import UNKNOWN_SPEAKER, Array, Batch, Frames, Need
from evalkit.engine.packs import INDEX

PART = np.dtype(
    [
        ("index", INDEX),
        ("row", "i8"),  # in the protocol's recordings
        ("copy", "i4"),  # 0 is the recording itself; the others are augmented
        ("first", "i8"),  # the frames that are used
        ("count", "i8"),
        ("speaker", "i8"),  # ranks in alphabetical order
        ("session", "i8"),
    ]
)
BATCH_FRAMES = 1_000_000
SMALLEST_BATCH_FRAMES = 4_096
COUNTED_PER_SECOND = 1_000  # frames; samples are small, and count as no more than this
# A small set is still split, to keep several workers busy. Models on statistics or vectors get fewer pieces, since
# each batch gives them an accumulator of up to hundreds of megabytes.
PIECES, FEWER_PIECES = 8, 4
WHOLE_SPEAKER_EXAMPLES = 1_024


@dataclass(frozen=True)
class Examples:
    """Example e is made of parts[starts[e] : starts[e + 1]]."""

    parts: Array
    starts: Array

    @classmethod
    def singles(cls, parts: Array) -> Examples:
        return cls(parts, np.arange(len(parts) + 1))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def are_singles(self) -> bool:
        return bool((np.diff(self.starts) == 1).all())

    @property
    def lengths(self) -> Array:
        return np.diff(np.concatenate([[0], np.cumsum(self.parts["count"])])[self.starts])

    @property
    def speakers(self) -> Array:
        return self.parts["speaker"][self.starts[:-1]]

    def take(self, chosen: Array) -> Examples:
        sizes = np.diff(self.starts)[chosen]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        places = np.repeat(self.starts[chosen] - starts[:-1], sizes) + np.arange(starts[-1])
        return Examples(self.parts.take(places), starts)

    def without_empty_parts(self) -> Examples:
        spoken = self.parts["count"] > 0
        return Examples(self.parts[spoken], np.concatenate([[0], np.cumsum(spoken)])[self.starts])

    def as_batch(self, ids: Sequence[str], read: Callable[[Array], Frames] | None, speakers: Array | None) -> Batch:
        """`ids` is by row, and `read` takes one example's parts. Enrolments and tests are given no speakers."""
        names = [ids[row] for row in self.parts["row"].tolist()]
        lengths = self._by_example(self.parts["count"].tolist())
        return Batch(
            speakers=np.full(len(self), UNKNOWN_SPEAKER, np.uint64) if speakers is None else speakers,
            recordings=self._by_example(names),
            part_lengths=lengths,
            sources=[self.parts[start:end] for start, end in pairwise(self.starts.tolist())] if read else lengths,
            read_frames=read,
        )

    def _by_example[T](self, of_parts: list[T]) -> list[tuple[T, ...]]:
        if self.are_singles:
            return list(zip(of_parts))
        return [tuple(of_parts[start:end]) for start, end in pairwise(self.starts.tolist())]

    def batches(self, whole_speakers: bool, pieces: int = PIECES, rate: float | None = None) -> Iterator[Examples]:
        """`rate` is in frames per second."""
        reach = np.concatenate([[0], np.cumsum(self.lengths)]) / max(1, (rate or 0) / COUNTED_PER_SECOND)
        target = np.clip(reach[-1] / pieces, SMALLEST_BATCH_FRAMES, BATCH_FRAMES)
        speakers = self.speakers
        start = 0
        while start < len(self):
            end = min(int(np.searchsorted(reach, reach[start] + target)), start + BATCH_EXAMPLES, len(self))
            if whole_speakers:
                first, last = np.searchsorted(speakers, [speakers[end - 1], speakers[end - 1] + 1]).tolist()
                if last - first <= WHOLE_SPEAKER_EXAMPLES:
                    end = last if first == start or last - start <= BATCH_EXAMPLES else first
            bounds = self.starts[start : end + 1]
            yield Examples(self.parts[bounds[0] : bounds[-1]], bounds - bounds[0])
            start = end


def in_turns(speakers: Array, seed: int) -> tuple[Array, Array]:
    """A seeded order that takes one item of each speaker, then a second of each, and so on; and each item's turn."""
    rng = np.random.default_rng(seed)
    _, speaker = np.unique(speakers, return_inverse=True)
    shuffled = np.lexsort((rng.permutation(len(speakers)), speaker))
    turns = np.empty(len(speakers), np.int64)
    turns[shuffled] = np.arange(len(speakers)) - np.searchsorted(speaker[shuffled], speaker[shuffled])
    return np.lexsort((rng.permutation(speaker.max(initial=0) + 1)[speaker], turns)), turns


def first_frames(parts: Array, frames: int, seed: int) -> Array:
    """A seeded subset of exactly that many frames, inside every larger subset of the same seed."""
    order, _ = in_turns(parts["speaker"], seed)
    counts = parts["count"][order]
    subset = parts.copy()
    subset["count"][order] = np.clip(frames - (np.cumsum(counts) - counts), 0, counts)
    return subset[subset["count"] > 0]


def make_examples(parts: Array, need: Need, frames_per_second: float | None, seed: int) -> Examples:
    """`parts` are sorted by speaker, copy and session. With no frame rate, lengths are unknown and join nothing."""
    if frames_per_second is None:
        examples = Examples.singles(parts) if need.seconds else _joined(parts, need, None)
    else:
        parts = parts[parts["count"] > need.min_seconds * frames_per_second]
        frames = max(1, round(need.seconds * frames_per_second)) if need.seconds else None
        examples = _joined(parts, need, frames)
    if need.per_speaker is None and need.limit is None:
        return examples
    order, turns = in_turns(examples.speakers, seed)
    if need.per_speaker is not None:
        order = order[turns[order] < need.per_speaker]
    return examples.take(np.sort(order[: need.limit]))


def _joined(parts: Array, need: Need, frames: int | None) -> Examples:
    boundary = np.ones(len(parts) + 1, bool)
    if need.join != "recording":
        labels = parts[["speaker", "copy", "session"] if need.join == "session" else ["speaker", "copy"]]
        boundary[1:-1] = labels[1:] != labels[:-1]
    groups = np.flatnonzero(boundary)
    if frames is None or not len(parts):
        return Examples(parts, groups)
    counts = parts["count"].tolist()
    examples = [pieces for a, b in pairwise(groups.tolist()) for pieces in _fill(range(a, b), counts, frames, need.cut)]
    source, first, count = np.array([piece for pieces in examples for piece in pieces]).T
    joined = parts[source]
    joined["first"] += first
    joined["count"] = count
    return Examples(joined, np.cumsum([0, *map(len, examples)]))


def _fill(group: range, counts: list[int], frames: int, cut: bool) -> list[list[tuple[int, int, int]]]:
    """Examples of `frames` frames as (part, first, count). A short rest is left out, unless it is all there is."""
    examples = []
    pieces = []
    missing = frames
    for part in group:
        first = 0
        while first < counts[part]:
            count = min(counts[part] - first, missing) if cut else counts[part]
            pieces.append((part, first, count))
            first, missing = first + count, missing - count
            if missing <= 0:
                examples.append(pieces)
                pieces = []
                missing = frames
    return examples or [pieces]

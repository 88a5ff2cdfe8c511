"""Means of a network's vectors: over a long recording's windows, and over an example's recordings."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from evalkit.components import Arrays, Batch, Frames


def means(reading: Callable[[], Arrays], counts: Sequence[int]) -> Arrays:
    """A row for each run of that many rows."""
    arrays = reading()
    starts = np.cumsum(counts)[:-1]
    if max(counts) == 1:
        return arrays
    return {name: np.stack([own.mean(axis=0) for own in np.split(array, starts)]) for name, array in arrays.items()}


def in_windows(compute: Callable[[Batch], Arrays], batch: Batch, most_frames: int) -> Arrays:
    """Each example is cut into the fewest equal windows of at most that many frames, and becomes their mean."""
    counts = [max(1, -(-length // most_frames)) for length in batch.lengths.tolist()]
    spans = []
    for row, count in enumerate(counts):
        edges = np.arange(count + 1) * batch.lengths[row] // count
        spans += [(row, start, end) for start, end in pairwise(edges.tolist())]
    frames_of = lru_cache(maxsize=1)(batch.frames)

    def read(source: Sequence[tuple[int, int, int]]) -> Frames:
        ((row, start, end),) = source
        return frames_of(row)[start:end]

    windows = Batch(
        speakers=np.repeat(batch.speakers, counts),
        recordings=[batch.recordings[row] for row, _, _ in spans],
        part_lengths=[(end - start,) for _, start, end in spans],
        sources=[[span] for span in spans],
        read_frames=read,
    )
    return means(lambda: compute(windows), counts)

"""What components are given: batches of examples, and the data sets that they train on.

An example is one recording, or several of one speaker joined: an enrolment, an impostor, a cohort member.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Arrays = dict[str, Array]
type Frames = NDArray[np.float32]  # (frames, dimensions)

GROUP_FRAMES = 8_192  # they stay in the processor's cache between being read and being used
UNKNOWN_SPEAKER = 0
"""The speaker code of every enrolment and test, so that evaluation labels cannot reach a score."""


def read_only(array: Array) -> Array:
    """A view for a component: other steps and threads see the same memory."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


class ReadOnlyArrays(dict[str, Array]):
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        super().__init__({name: read_only(array) for name, array in arrays.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyArrays, (dict(self),)

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise ValueError("this dict of arrays is read-only")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def join_frames(parts: Sequence[Frames]) -> Frames:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


@dataclass(frozen=True)
class Need:
    """How a component wants the recordings of one data role made into examples."""

    role: str
    join: Literal["recording", "session", "speaker"] = "recording"
    """What an example may span."""
    seconds: float | None = None
    """Join until an example has this much speech; None joins everything that `join` allows."""
    cut: bool = False
    """Cut examples to exactly `seconds`. What is left over starts the next one."""
    min_seconds: float = 0
    """Leave out recordings with no more speech than this."""
    per_speaker: int | None = None
    """At most this many examples of one speaker."""
    limit: int | None = None
    """At most this many examples, taken from each speaker in turn."""


@dataclass(frozen=True)
class Batch:
    """A few hundred examples at most. Their data is read when asked for, and is read-only."""

    speakers: NDArray[np.uint64]
    """(examples,) A code for each speaker of the training data. Enrolments and tests have `UNKNOWN_SPEAKER`."""
    recordings: Sequence[Sequence[str]]
    """The ids of each example's recordings."""
    part_lengths: Sequence[Sequence[int]]
    """How many frames each of those recordings gives."""
    sources: Sequence[Any] = ()
    """For each example, a sequence with an item per recording, which `read_frames` takes."""
    read_frames: Callable[[Any], Frames] | None = None
    """It may have a method `many`, from several examples' sources to a list."""
    read_statistics: Callable[[], Arrays] | None = None
    read_arrays: Callable[[], Arrays] | None = None
    key: str = ""
    """Stands for all that it holds, in the cache."""

    @classmethod
    def of(
        cls,
        frames: Sequence[ArrayLike] | None = None,
        *,
        statistics: Arrays | None = None,
        arrays: Arrays | None = None,
        vectors: ArrayLike | None = None,
        speakers: ArrayLike | None = None,
    ) -> Batch:
        """A batch from data in memory. `speakers` are positive integers."""
        if vectors is not None:
            arrays = {"vectors": np.asarray(vectors, np.float32)}
        matrices = [np.ascontiguousarray(matrix, np.float32) for matrix in ([] if frames is None else frames)]
        named = arrays or statistics or {}
        size = len(matrices) or len(next(iter(named.values()), ()))
        return cls(
            speakers=np.full(size, UNKNOWN_SPEAKER, np.uint64) if speakers is None else np.asarray(speakers, np.uint64),
            recordings=[(str(row),) for row in range(size)],
            part_lengths=[(len(matrix),) for matrix in matrices] or [(0,)] * size,
            sources=[[matrix] for matrix in matrices] or [[None]] * size,
            read_frames=join_frames if matrices else None,
            read_statistics=None if statistics is None else statistics.copy,
            read_arrays=None if arrays is None else arrays.copy,
        )

    def __len__(self) -> int:
        return len(self.speakers)

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """(examples,) Frame counts."""
        return read_only(np.array([sum(parts) for parts in self.part_lengths], np.int64))

    def frames(self, example: int) -> Frames:
        """One example's feature frames, its recordings joined."""
        if self.read_frames is None:
            raise LookupError("this batch has no frames: the system needs `features`")
        return read_only(self.read_frames(self.sources[example]))

    def each_frames(self) -> Iterator[Frames]:
        """Each example's (frames, dimensions) in turn."""
        return chain.from_iterable(self.frame_groups())

    def frame_groups(self) -> Iterator[list[Frames]]:
        """Each example's frames, in lists that are read together."""
        read_many = getattr(self.read_frames, "many", None)
        groups = np.cumsum(self.lengths) // GROUP_FRAMES
        for start, end in pairwise([*np.unique(groups, return_index=True)[1].tolist(), len(self)]):
            if read_many is None:
                yield list(map(self.frames, range(start, end)))
            else:
                yield list(map(read_only, read_many(self.sources[start:end])))

    def parts(self, example: int) -> list[Frames]:
        """One example's feature frames, a matrix per recording."""
        return np.split(self.frames(example), np.cumsum(self.part_lengths[example])[:-1])

    @cached_property
    def statistics(self) -> Arrays:
        """The UBM's statistics, a row per example."""
        if self.read_statistics is None:
            raise LookupError("this batch has no statistics: the component must set `uses_statistics = True`")
        return ReadOnlyArrays(self.read_statistics())

    @cached_property
    def arrays(self) -> Arrays:
        """What the step before gave, a row per example: a backend's models or summaries."""
        return ReadOnlyArrays(self.read_arrays() if self.read_arrays else {})

    @property
    def vectors(self) -> NDArray[np.float32]:
        """(examples, size) A vector backend's output, after the transforms so far."""
        return self.arrays["vectors"]

    def with_arrays(self, arrays: Arrays) -> Batch:
        """The same examples, with what a step gave for them."""
        return replace(self, read_arrays=arrays.copy)

    def copy(self) -> Batch:
        """For one call of a component. What it loads is freed with it, and nothing done to it lasts."""
        recordings = list(map(list, self.recordings))
        lengths = list(self.part_lengths)
        return replace(self, speakers=read_only(self.speakers), recordings=recordings, part_lengths=lengths)

    def take(self, examples: Iterable[int]) -> Batch:
        rows = list(examples)
        if rows == list(range(len(self))):
            return self.copy()
        return Batch(
            speakers=self.speakers[rows],
            recordings=[self.recordings[row] for row in rows],
            part_lengths=[self.part_lengths[row] for row in rows],
            sources=[self.sources[row] for row in rows],
            read_frames=self.read_frames,
            read_statistics=self.read_statistics and (lambda: _rows(self.statistics, rows)),
            read_arrays=lambda: _rows(self.arrays, rows),
        ).copy()

    def apart(self) -> Batch:
        """Each recording of each example, as an example of its own."""
        return Batch(
            speakers=np.repeat(self.speakers, [len(names) for names in self.recordings]),
            recordings=[(name,) for names in self.recordings for name in names],
            part_lengths=[(length,) for lengths in self.part_lengths for length in lengths],
            sources=[source[part : part + 1] for source in self.sources for part in range(len(source))],
            read_frames=self.read_frames,
        )


def _rows(arrays: Arrays, rows: list[int]) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}


@dataclass(frozen=True)
class Dataset:
    """Training examples, streamed a batch at a time.

    One speaker's examples are adjacent and share a batch, up to 1,024 of them.
    """

    batches: Sequence[Batch]
    seed: int = 0
    others: Mapping[str, Dataset] = field(default_factory=dict)

    @classmethod
    def of(cls, frames: Sequence[ArrayLike] | None = None, *, seed: int = 0, **data: Any) -> Dataset:
        """A data set from memory, which serves every role. Takes what `Batch.of` takes."""
        return cls([Batch.of(frames, **data)], seed)

    @classmethod
    def by_role(cls, batches: Mapping[str, Sequence[Batch]], seed: int) -> Dataset:
        sets = {role: cls([batch.copy() for batch in own], seed) for role, own in batches.items()}
        return replace(next(iter(sets.values())), others=sets)

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __iter__(self) -> Iterator[Batch]:
        return map(Batch.copy, self.batches)

    def role(self, name: str | None) -> Dataset:
        """The data of another of the component's roles. The set itself is that of its first."""
        return self.others[name] if name and self.others else self

    def rng(self) -> np.random.Generator:
        """A new generator from the run's seed."""
        return np.random.default_rng(self.seed)

    @cached_property
    def speakers(self) -> NDArray[np.uint64]:
        return read_only(np.concatenate([batch.speakers for batch in self.batches]))

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return read_only(np.concatenate([batch.lengths for batch in self.batches]))

    @property
    def speaker_count(self) -> int:
        return len(np.unique(self.speakers))

    def vectors(self) -> NDArray[np.float32]:
        """(examples, size) All vectors at once: bound their number with `Need.limit`, or stream the batches."""
        return np.concatenate([batch.vectors for batch in self])

    def sample_frames(self, count: int, recordings: int = 512) -> Frames:
        """About `count` random frames (all, if there are no more) from at most `recordings` examples."""
        rng = self.rng()
        places = [(batch, row) for batch in self.batches for row in range(len(batch))]
        order = rng.permutation(len(places))
        reach = np.cumsum(self.lengths[order])
        taken = min(len(order), max(recordings, int(np.searchsorted(reach, count)) + 1))
        share = min(1.0, count / reach[taken - 1])
        samples = []
        for index in np.sort(order[:taken]):
            batch, row = places[index]
            frames = batch.frames(row)
            samples.append(frames[rng.choice(len(frames), int(np.ceil(share * len(frames))), replace=False)])
        return np.concatenate(samples)

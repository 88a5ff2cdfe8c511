"""Where a chain's results are kept, and who computes them. This store is in memory, and works in the calling thread."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.chain.calls import calling, checked_arrays, recordings_of, require_content
from evalkit.chain.handles import Handle
from evalkit.chain.pooling import in_windows
from evalkit.components import Arrays, Batch, Component, VectorBackend
from evalkit.hashing import digest

type Advance = Callable[[], None]
type Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a step's label and its number of tasks; inside, the result is called once for each finished task."""
type Reading = Callable[[], Arrays]
"""Gives a batch's results, a row per example."""
BATCH_EXAMPLES = 256
SOON_WRITTEN_BYTES = 10_000_000  # for less, a full disk shows soon enough by itself


def silent(label: str, total: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda: None)


@dataclass(frozen=True)
class Step:
    """What a trained stage computes for each example."""

    name: str
    trained: Handle[Any]
    compute: Callable[[Any, Batch], Arrays]
    inputs: tuple[str, ...] = ()
    """The keys of whatever else `compute` reads."""
    most_frames: int | None = None
    """Longer examples are computed in windows."""

    @property
    def key(self) -> str:
        return digest(self.name, self.trained.key, self.inputs)

    @property
    def batch_size(self) -> int:
        size = getattr(self.trained.get(), "batch_size", None)
        return size if isinstance(size, int) and size > 0 else BATCH_EXAMPLES

    def __call__(self, batch: Batch) -> Arrays:
        if self.most_frames is not None and batch.lengths.max() > self.most_frames:
            return in_windows(self._in_pieces, batch, self.most_frames)
        return self._in_pieces(batch)

    def _in_pieces(self, batch: Batch) -> Arrays:
        component, batch, size = self.trained.get(), replace(batch), self.batch_size  # what it loads is freed with it
        found = []
        for start in range(0, len(batch), size):
            piece = batch.take(range(start, min(start + size, len(batch))))
            with calling(component, recordings_of(piece)):
                arrays = self.compute(component, piece)
            with calling(component):
                found.append(checked_arrays(arrays, piece))
                if isinstance(component, VectorBackend):
                    require_content(found[-1]["vectors"], piece)
        if len(found) == 1:
            return found[0]
        with calling(component):
            return {name: np.concatenate([arrays[name] for arrays in found]) for name in found[0]}


class Entry:
    """Named arrays, once they have been written."""

    def write(self, arrays: Arrays) -> int:
        """Returns the bytes that it took of the disk."""
        self._arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
        return 0

    def read(self) -> Arrays:
        return self._arrays

    def remove(self) -> None:
        self._arrays = {}


class Executor:
    """Tasks take no arguments, and can be pickled for a cluster."""

    slots = 1
    """How many run at once."""

    def __init__(self, progress: Progress = silent) -> None:
        self.progress = progress

    def map[R](self, label: str, tasks: Sequence[Callable[[], R]]) -> Iterator[R]:
        if tasks:
            with self.progress(label, len(tasks)) as advance:
                yield from self.in_order(tasks, advance, ahead=64 * self.slots)

    def in_order[R](self, tasks: Sequence[Callable[[], R]], advance: Advance, ahead: int) -> Iterator[R]:
        """Results come in order, so that sums do not depend on the number of workers.

        Only `ahead` tasks more than the slots are under way or wait to be taken, which bounds memory.
        """
        return (task() for task in tasks)


class Store:
    def __init__(self, executor: Executor | None = None) -> None:
        self.executor = executor or Executor()

    def key(self, component: Component) -> str:
        """Stands for its options, its code and the files that it reads."""
        return ""

    def entry(self, kind: str, key: str) -> Entry:
        return Entry()

    def has(self, entry: Entry, counted: tuple[str, int] | None = None) -> bool:
        """`counted` says what it holds and how many, for the account of what a run reused."""
        return False

    def alone(self, key: str) -> AbstractContextManager[None]:
        """A second run that needs the same training waits here, and then finds it done."""
        return nullcontext()

    def require_room(self, needed: float, purpose: str) -> None:
        """Stop early if that many more bytes will not fit."""

    def per_batch(self, label: str, step: Step, batches: Sequence[Batch]) -> list[Reading]:
        """Results that are found again only for the same batch, and so are the same bytes whatever was stored."""
        entries = [self.entry(step.name, digest(step.key, batch.key)) for batch in batches]
        missing = [(batch, entry) for batch, entry in zip(batches, entries, strict=True) if not self.has(entry)]
        tasks = [partial(_store, step, batch, entry) for batch, entry in missing]
        left = sum(len(batch) for batch, _ in missing)
        for size, (batch, _) in zip(self.executor.map(label, tasks), missing, strict=True):
            left -= len(batch)
            if (needed := size / len(batch) * left) > SOON_WRITTEN_BYTES:
                self.require_room(needed, label)
        return [entry.read for entry in entries]

    def per_example(self, label: str, step: Step, batches: Sequence[Batch]) -> list[Reading]:
        """Results that are found again for the same example, in whatever company."""
        return self.per_batch(label, step, batches)


def _store(step: Step, batch: Batch, entry: Entry) -> int:
    return entry.write(step(batch))

"""The chain's store for a run: results in the cache, computed by a pool."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.chain.calls import calling, recordings_of
from evalkit.chain.store import Entry, Executor, Reading, Step, Store
from evalkit.components import Array, Arrays, Batch, Component
from evalkit.engine import packs
from evalkit.engine.cache import Cache
from evalkit.engine.contents import Contents
from evalkit.engine.entries import FileEntry, scratch_file
from evalkit.engine.keys import ComponentKeys
from evalkit.errors import PluginError
from evalkit.hashing import digest

type Work = tuple[Batch, dict[bytes, int]]  # and the rows to compute, by their keys
LAST_PIECES = 16


class CachedStore(Store):
    def __init__(self, cache: Cache, executor: Executor) -> None:
        super().__init__(executor)
        self.cache = cache
        self.contents = Contents(cache, executor)
        self.keys = ComponentKeys(cache, self.contents)
        self.reused: dict[str, tuple[int, int]] = {}
        """For each kind of result: how many earlier runs had left, and how many there were."""
        self._counted: set[object] = set()

    def key(self, component: Component) -> str:
        return self.keys(component)

    def entry(self, kind: str, key: str) -> FileEntry:
        return self.cache.entry(kind, key)

    def has(self, entry: Entry, counted: tuple[str, int] | None = None) -> bool:
        assert isinstance(entry, FileEntry)
        found = self.cache.has(entry)
        if counted and entry not in self._counted:
            self._counted.add(entry)
            what, total = counted
            self.count(what, reused=total if found else 0, total=total)
        return found

    def alone(self, key: str) -> AbstractContextManager[None]:
        return self.cache.alone(key)

    def require_room(self, needed: float, purpose: str) -> None:
        self.cache.require_room(needed, purpose)

    def count(self, what: str, reused: int, total: int) -> None:
        reused_before, total_before = self.reused.get(what, (0, 0))
        self.reused[what] = reused_before + reused, total_before + total

    def per_example(self, label: str, step: Step, batches: Sequence[Batch]) -> list[Reading]:
        if not batches:
            return []
        shelf = _Shelf(self.cache.folder / step.name / step.key, self.entry("layouts", step.key))
        keys = [_example_keys(step, batch) for batch in batches]
        all_keys = np.concatenate(keys)
        readable = all_keys if self.has(shelf.layout) else all_keys[:0]
        indexes = [packs.stored(shelf.folder, readable, self.cache.distrust)]
        done = set(indexes[0]["key"].tolist())
        if step.name != "statistics":
            uncounted = set(all_keys.tolist()) - self._counted
            self.count("models and vectors", reused=len(uncounted & done), total=len(uncounted))
            self._counted |= uncounted

        work = []
        for batch, own_keys in zip(batches, keys, strict=True):
            missing = {key: row for row, key in enumerate(own_keys.tolist()) if key not in done}
            if missing:
                done.update(missing)
                work.append((batch, missing))
        work = _with_fine_end(work, step, self.executor.slots)
        tasks = [partial(shelf.write, step, batch, missing) for batch, missing in work]
        left = sum(len(missing) for _, missing in work)
        layouts = {_record_type(shelf.layout.read())} if len(indexes[0]) else set()
        for index, record_type in self.executor.map(label, tasks):
            indexes.append(index)
            layouts.add(record_type)
            left -= len(index)
            self.require_room(record_type.itemsize * left, label)
        if len(layouts) > 1:
            shelf.layout.remove()
            for pack in shelf.folder.glob("*"):
                pack.unlink(missing_ok=True)
            with calling(step.trained.get(), recordings_of(batches[-1])):
                raise PluginError(f"gave arrays of several shapes: {' and '.join(map(str, layouts))}")
        rows = np.split(packs.look_up(indexes, all_keys), np.cumsum(list(map(len, keys)))[:-1])
        return [partial(shelf.read, own) for own in rows]


def _with_fine_end(work: list[Work], step: Step, slots: int) -> list[Work]:
    """Cuts up the last tasks, so that no worker waits long for the others.

    Only where the component takes one example at a time anyway, since no result may depend on the number of slots.
    """
    if not work or step.batch_size > 1:
        return work
    pieces = []
    for batch, missing in work[-slots:]:
        rows = list(missing.items())
        pieces += [(batch, dict(rows[start::LAST_PIECES])) for start in range(min(LAST_PIECES, len(rows)))]
    return work[:-slots] + pieces


def _example_keys(step: Step, batch: Batch) -> Array:
    """Ids are in them, since any component can see those."""
    frames: Any = batch.read_frames
    contents = [frames.identify(source) if frames else None for source in batch.sources]
    examples = zip(map(tuple, batch.recordings), contents, batch.speakers.tolist(), strict=True)
    prefix = step.key
    return np.array([digest((prefix, *example)) for example in examples], packs.INDEX["key"])


@dataclass(frozen=True)
class _Shelf:
    """One step's results. Each example's arrays lie in a pack as one record."""

    folder: Path
    layout: FileEntry
    """The arrays with no rows, which shows their names, types and shapes."""

    def write(self, step: Step, batch: Batch, rows_by_key: dict[bytes, int]) -> tuple[Array, np.dtype[Any]]:
        arrays = step(batch.take(rows_by_key.values()))
        records = np.zeros(len(rows_by_key), _record_type(arrays))
        for name, array in arrays.items():
            records[name] = array
        self.layout.write({name: array[:0] for name, array in arrays.items()})
        with scratch_file(self.folder) as file:
            writer = packs.PackWriter(file)
            for key, record in zip(rows_by_key, _as_matrices(records), strict=True):
                writer.add(key, record)
            return writer.finish(), records.dtype

    def read(self, index: Array) -> Arrays:
        layout = self.layout.read()
        folder = str(self.folder)
        records = packs.read_data([(folder, row) for row in index.tolist()]).view(_record_type(layout))
        return {name: np.ascontiguousarray(records[name]) for name in layout}


def _record_type(arrays: Arrays) -> np.dtype[Any]:
    fields = [(name, array.dtype, array.shape[1:]) for name, array in sorted(arrays.items())]
    return np.dtype([*fields, (" alignment", np.float32, (0,))], align=True)


def _as_matrices(records: Array) -> Array:
    """(examples, 1, words) The same memory, in the form that packs hold."""
    return records.view(np.float32).reshape(len(records), 1, -1)

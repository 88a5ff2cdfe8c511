"""The two kinds of cached step: training a component, and computing arrays for each batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from evalkit.components import Arrays, Batch, Dataset, Pass, Trainable
from evalkit.components.base import add_up
from evalkit.engine.cache import Cache, Entry
from evalkit.engine.calls import calling, checked_arrays, recordings_of
from evalkit.engine.corpus import Chunk
from evalkit.engine.executor import Executor
from evalkit.engine.handles import Handle, load_trained
from evalkit.engine.keys import ComponentKeys, digest

T = TypeVar("T", bound=Trainable)
Compute = Callable[[Any, Batch], Arrays]  # of a trained component and a batch


@dataclass(frozen=True)
class Steps:
    cache: Cache
    executor: Executor
    keys: ComponentKeys

    def derive(
        self, label: str, trained: Handle[Any], compute: Compute, chunks: Sequence[Chunk], kind: str, *inputs: object
    ) -> list[tuple[str, Entry]]:
        """Each chunk's key and entry for `compute`. `kind` and `inputs` must tell it from any other computation."""
        keys = [digest(kind, trained.key, inputs, chunk.key) for chunk in chunks]
        entries = [self.cache.entry(kind, key) for key in keys]
        missing = [(chunk, entry) for chunk, entry in zip(chunks, entries, strict=True) if not self.cache.has(entry)]
        tasks = [partial(_derive, trained, compute, chunk.batch, entry) for chunk, entry in missing]
        left = sum(len(chunk.batch) for chunk, _ in missing)
        for size, (chunk, _) in zip(self.executor.map(label, tasks), missing, strict=True):
            left -= len(chunk.batch)
            self.cache.require_room(size / len(chunk.batch) * left, label)
        return list(zip(keys, entries, strict=True))

    def train(
        self,
        label: str,
        component: T,
        data: Mapping[str, Sequence[Chunk]],
        upstream: Mapping[str, Handle[Any]],
        seed: int,
    ) -> tuple[T, Handle[T]]:
        """The component with its "auto" options resolved, and a handle to it once trained."""
        key = digest({name: other.key for name, other in upstream.items()}, self.keys(component))
        if not data:
            return component, Handle(key, load_trained, component, None, upstream)
        sets = {role: Dataset([chunk.batch for chunk in chunks], seed) for role, chunks in data.items()}
        dataset = replace(next(iter(sets.values())), others=sets)
        untrained = load_trained(component, None, upstream)
        with calling(untrained):
            component = type(component).model_validate(dict(untrained.resolve(dataset)))
            passes = component.passes()
        key = digest(key, seed, {role: [chunk.key for chunk in chunks] for role, chunks in data.items()})

        # Entry i holds the state after i passes. Only the latest is kept, and a run that was stopped goes on from it.
        entries = [self.cache.entry("trained", digest(key, done)) for done in range(len(passes) + 1)]

        def after(done: int) -> Handle[T]:
            return Handle(digest(key, done), load_trained, component, entries[done], upstream)

        done = next((done for done in reversed(range(len(entries))) if self.cache.has(entries[done])), None)
        if done != len(passes):
            work = sum(len(dataset.role(step.role).batches) for step in passes[done:])
            with self.executor.progress(label, work + 1) as advance:
                if done is None:
                    untrained = load_trained(component, None, upstream)
                    with calling(untrained):
                        state = checked_arrays(untrained.start(dataset))
                    entries[0].write(state)
                advance()
                for number in range(done or 0, len(passes)):
                    current, step = after(number), passes[number]
                    tasks = [partial(_accumulate, current, batch, step) for batch in dataset.role(step.role).batches]
                    totals = add_up(self.executor.in_order(tasks, advance))
                    with calling(current.get()):
                        state = checked_arrays(current.get().update(totals, step))
                    entries[number + 1].write(state)
                    entries[number].path.unlink(missing_ok=True)
        return component, after(len(passes))


def _derive(trained: Handle[Any], compute: Compute, batch: Batch, entry: Entry) -> int:
    component = trained.get()
    with calling(component, recordings_of(batch)):
        arrays = compute(component, replace(batch))
    with calling(component):
        arrays = checked_arrays(arrays, batch)
    return entry.write(arrays)


def _accumulate(trained: Handle[T], batch: Batch, step: Pass) -> Arrays:
    component = trained.get()
    with calling(component, recordings_of(batch)):
        return component.accumulate(replace(batch), step)

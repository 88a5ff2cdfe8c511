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
from evalkit.engine.executor import Advance, Executor
from evalkit.engine.handles import Handle, load_trained
from evalkit.engine.keys import ComponentKeys, digest

T = TypeVar("T", bound=Trainable)
SMALL_STATE_BYTES = 4_000_000  # a larger model's accumulators are too large to let them queue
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
        keys = [digest(key, done) for done in range(len(passes) + 1)]
        entries = [self.cache.entry("trained", each) for each in keys]

        def after(done: int | None) -> Handle[T]:
            state = None if done is None else entries[done]
            return Handle(key if done is None else keys[done], load_trained, component, state, upstream)

        if not self.cache.has(entries[-1]):
            with self.cache.alone(key):
                self._iterate(label, after, entries, passes, dataset)
        return component, after(len(passes))

    def _iterate(
        self,
        label: str,
        after: Callable[[int | None], Handle[T]],
        entries: Sequence[Entry],
        passes: Sequence[Pass],
        data: Dataset,
    ) -> None:
        done = next((done for done in reversed(range(len(entries))) if self.cache.has(entries[done])), None)
        work = sum(len(data.role(step.role).batches) for step in passes[done:])
        with self.executor.progress(label, work + 1) as advance:
            if done is None:
                with calling(untrained := after(None).get()):
                    state = checked_arrays(untrained.start(data))
                entries[0].write(state)
            advance()
            for number in range(done or 0, len(passes)):
                entries[number + 1].write(run_pass(self.executor, after(number), data, passes[number], advance))
                entries[number].path.unlink(missing_ok=True)


def run_pass(executor: Executor, trained: Handle[T], data: Dataset, step: Pass, advance: Advance) -> Arrays:
    """The state after one more sweep over the data."""
    tasks = [partial(_accumulate, trained, batch, step) for batch in data.role(step.role).batches]
    small = sum(array.nbytes for array in trained.get().state.values()) < SMALL_STATE_BYTES
    totals = add_up(executor.in_order(tasks, advance, ahead=4 * executor.slots if small else 1))
    with calling(trained.get()):
        return checked_arrays(trained.get().update(totals, step))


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

"""The one training loop."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from evalkit.chain.calls import calling, checked_arrays, recordings_of
from evalkit.chain.handles import Handle
from evalkit.chain.store import Advance, Entry, Executor, Store
from evalkit.components import Arrays, Batch, Dataset, Pass, Trainable
from evalkit.components.data import ReadOnlyArrays
from evalkit.hashing import digest

type Upstream = Mapping[str, Handle[Any]]
SMALL_STATE_BYTES = 4_000_000  # a larger model's accumulators are too large to let them queue


def train[T: Trainable](
    store: Store, label: str, component: T, data: Dataset | None, upstream: Upstream
) -> tuple[T, Handle[T]]:
    """The component with its "auto" options resolved, and a handle to it once trained."""
    key = digest({kind: other.key for kind, other in upstream.items()}, store.key(component))
    if data is None:
        return component, Handle(key, _load, component, None, upstream)
    with calling(untrained := _load(component, None, upstream)):
        component = type(component).model_validate(dict(untrained.resolve(data)))
        passes = component.passes()
    key = digest(key, data.seed, {role: [batch.key for batch in own.batches] for role, own in data.others.items()})

    # Entry i holds the state after i passes. Only the latest is kept, and a run that was stopped goes on from it.
    keys = [digest(key, done) for done in range(len(passes) + 1)]
    entries = [store.entry("trained", each) for each in keys]

    def after(done: int) -> Handle[T]:
        return Handle(keys[done], _load, component, entries[done], upstream)

    if store.has(entries[-1], counted=("trained stages", 1)):
        return component, after(len(passes))
    with store.alone(key):
        done = next((done for done in reversed(range(len(entries))) if store.has(entries[done])), None)
        sweeps = sum(len(data.role(step.role).batches) for step in passes[done:])
        with store.executor.progress(label, sweeps + 1) as advance:
            if done is None:
                with calling(untrained := _load(component, None, upstream)):
                    first_state = checked_arrays(untrained.start(data))
                entries[0].write(first_state)
            advance()
            for number in range(done or 0, len(passes)):
                entries[number + 1].write(run_pass(store.executor, after(number), data, passes[number], advance))
                entries[number].remove()
    return component, after(len(passes))


def run_pass[T: Trainable](
    executor: Executor, trained: Handle[T], data: Dataset, step: Pass, advance: Advance
) -> Arrays:
    """The state after one more sweep over the data."""
    component = trained.get()
    tasks = [partial(accumulate, trained, batch, step) for batch in data.role(step.role).batches]
    small = sum(array.nbytes for array in component.state.values()) < SMALL_STATE_BYTES
    totals = add_up(executor.in_order(tasks, advance, ahead=4 * executor.slots if small else 1))
    with calling(component):
        return checked_arrays(component.update(ReadOnlyArrays(totals), step))


def accumulate[T: Trainable](trained: Handle[T], batch: Batch, step: Pass) -> Arrays:
    component = trained.get()
    with calling(component, recordings_of(batch)):
        return component.accumulate(batch.copy(), step)


def add_up(parts: Iterable[Arrays]) -> Arrays:
    """Sum in float64 and in the given order, so that the result does not depend on who computed what."""
    totals: Arrays = {}
    for part in parts:
        for name in part:
            if name in totals:
                totals[name] += part[name]
            else:
                totals[name] = np.array(part[name], np.float64)
        del part  # it may be large, and the next takes a while
    return totals


def _load[T: Trainable](component: T, state: Entry | None, upstream: Upstream) -> T:
    return component.bind(state.read() if state else {}, **{kind: other.get() for kind, other in upstream.items()})

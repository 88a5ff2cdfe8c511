"""Small descriptions of large things in the cache. Tasks carry these, and each process loads the thing once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from evalkit.components import Arrays, Batch, Trainable
from evalkit.engine.cache import Entry
from evalkit.kernels.checks import aligned_zeros

V = TypeVar("V")
T = TypeVar("T", bound=Trainable)
KEPT_ON_A_WORKER = 6


class Handle(Generic[V]):
    """`loader(*arguments)`, computed on first use and freed with the handle."""

    def __init__(self, key: str, loader: Callable[..., V], *arguments: Any) -> None:
        self.key, self._loader, self._arguments = key, loader, arguments
        self._lock, self._loaded = threading.Lock(), list[V]()

    def get(self) -> V:
        with self._lock:
            if not self._loaded:
                self._loaded.append(self._loader(*self._arguments))
            return self._loaded[0]

    def free(self) -> None:
        with self._lock:
            self._loaded.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.key, self._loader, *self._arguments)


_recent: OrderedDict[str, Handle[Any]] = OrderedDict()
_recent_lock = threading.Lock()


def _received(key: str, loader: Callable[..., V], *arguments: Any) -> Handle[V]:
    """On a cluster's worker, tasks that arrive one after another share what their handles have loaded."""
    with _recent_lock:
        handle = _recent.setdefault(key, Handle(key, loader, *arguments))
        _recent.move_to_end(key)
        while len(_recent) > KEPT_ON_A_WORKER:
            _recent.popitem(last=False)
        return handle


def load_trained(component: T, state: Entry | None, upstream: Mapping[str, Handle[Any]]) -> T:
    return component.bind(state.read() if state else {}, **{name: other.get() for name, other in upstream.items()})


def load_rows(batches: Sequence[Batch]) -> Arrays:
    """The arrays of several batches, one after another."""
    rows, joined, start = sum(map(len, batches)), Arrays(), 0
    for batch in batches:
        for name, array in (batch.read_arrays() if batch.read_arrays else {}).items():
            if name not in joined:
                joined[name] = aligned_zeros((rows, *array.shape[1:]), array.dtype)
            joined[name][start : start + len(batch)] = array
        start += len(batch)
    for array in joined.values():
        array.flags.writeable = False
    return joined

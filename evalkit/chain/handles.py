"""Small descriptions of large things in a store. Tasks carry these, and each process loads the thing once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from evalkit.components import Arrays, Batch
from evalkit.components.data import ReadOnlyArrays
from evalkit.kernels.checks import aligned_empty

KEPT_ON_A_WORKER = 6


class Handle[V]:
    """`loader(*arguments)`, computed on first use and freed with the handle."""

    def __init__(self, key: str, loader: Callable[..., V], *arguments: Any) -> None:
        self.key = key
        self._loader = loader
        self._arguments = arguments
        self._lock = threading.Lock()
        self._loaded = list[V]()

    @classmethod
    def of(cls, value: V) -> Handle[V]:
        """For a store in memory."""
        return cls("", lambda: value)

    def get(self) -> V:
        with self._lock:
            if not self._loaded:
                self._loaded.append(self._loader(*self._arguments))
            return self._loaded[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.key, self._loader, *self._arguments)


_recent: OrderedDict[str, Handle[Any]] = OrderedDict()
_recent_lock = threading.Lock()


def _received[V](key: str, loader: Callable[..., V], *arguments: Any) -> Handle[V]:
    """On a cluster's worker, tasks that arrive one after another share what their handles have loaded."""
    with _recent_lock:
        handle = _recent.setdefault(key, Handle(key, loader, *arguments))
        _recent.move_to_end(key)
        while len(_recent) > KEPT_ON_A_WORKER:
            _recent.popitem(last=False)
        return handle


def load_rows(batches: Sequence[Batch]) -> Arrays:
    """The arrays of several batches, one after another."""
    rows = sum(map(len, batches))
    joined: Arrays = {}
    start = 0
    for batch in batches:
        for name, array in replace(batch).arrays.items():
            if name not in joined:
                joined[name] = aligned_empty((rows, *array.shape[1:]), array.dtype)
            joined[name][start : start + len(batch)] = array
        start += len(batch)
    return ReadOnlyArrays(joined)

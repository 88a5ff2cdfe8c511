"""Lets serial work, such as parts of training and the evaluation, borrow threads that are idle meanwhile."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_mapper: ContextVar[Callable[..., Iterable[Any]]] = ContextVar("mapper")


def in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """[function(item) for item in items]: on several threads inside `fit`, `start` and `update`, else in this one."""
    return list(_mapper.get(map)(function, items))


@contextmanager
def lending(mapper: Callable[..., Iterable[Any]]) -> Iterator[None]:
    """For this thread only, so that a pool's own threads never wait for the pool."""
    with _mapper.set(mapper):
        yield


@contextmanager
def with_threads(jobs: int | None = None) -> Iterator[None]:
    """Lends a pool of its own, unless a caller has already decided on threads. It can decorate a function."""
    if _mapper.get(None) is not None:
        yield
        return
    with ThreadPoolExecutor(jobs or usable_cpus(), "evalkit", _mapper.set, (map,)) as pool, lending(pool.map):
        yield


def usable_cpus() -> int:
    return os.process_cpu_count() or 1

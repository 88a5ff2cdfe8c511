"""Lets the serial parts of training borrow the run's threads, which are idle then."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_mapper: ContextVar[Callable[..., Iterable[Any]]] = ContextVar("mapper", default=map)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """[function(item) for item in items]: on several threads inside `fit`, `start` and `update`, else in this one."""
    return list(_mapper.get()(function, items))


@contextmanager
def lending(mapper: Callable[..., Iterable[Any]]) -> Iterator[None]:
    """For this thread only, so that a pool's own threads never wait for the pool."""
    token = _mapper.set(mapper)
    try:
        yield
    finally:
        _mapper.reset(token)

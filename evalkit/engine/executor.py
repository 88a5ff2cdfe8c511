"""Runs a step's tasks and gives their results in order, so that sums do not depend on the number of workers."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from evalkit.components.parallel import lending

R = TypeVar("R")
Advance = Callable[[], None]
Progress = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a step's label and its number of tasks; inside, the result is called once for each finished task."""

_worker = threading.local()


def silent(label: str, total: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda: None)


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_cancelled() -> None:
    """Long tasks call this between recordings, so that Ctrl-C takes effect at once."""
    if getattr(_worker, "cancelled", None) and _worker.cancelled.is_set():
        raise CancelledError


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS splits sums by its thread count, so more threads would change bytes as well as crowd the pool."""
    loaded = ThreadpoolController()
    before = {name: os.environ.get(name) for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")}
    os.environ.update(dict.fromkeys(before, "1"))  # for libraries that load later, such as SciPy's own BLAS
    try:
        with loaded.limit(limits=1):
            yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
        if not any(before.values()):
            paths = {library["filepath"] for library in loaded.info()}
            for library in ThreadpoolController().lib_controllers:
                if library.filepath not in paths:
                    library.set_num_threads(usable_cpus())


class Executor:
    """Tasks take no arguments, and can be pickled for a cluster."""

    def __init__(self, progress: Progress = silent) -> None:
        self.progress = progress

    @property
    def slots(self) -> int:
        """How many tasks run at once."""
        raise NotImplementedError

    def submit(self, task: Callable[[], Any]) -> Any:
        """A future, with `result` and `cancel`."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def map(self, label: str, tasks: Sequence[Callable[[], R]]) -> Iterator[R]:
        if tasks:
            with self.progress(label, len(tasks)) as advance:
                yield from self.in_order(tasks, advance, ahead=64 * self.slots)

    def in_order(self, tasks: Sequence[Callable[[], R]], advance: Advance, ahead: int) -> Iterator[R]:
        """Only `ahead` tasks more than the slots are under way or wait to be taken, which bounds memory."""
        waiting, futures = deque(tasks), deque[Any]()
        try:
            while waiting or futures:
                room = ahead + self.slots - len(futures)
                futures.extend(self.submit(waiting.popleft()) for _ in range(min(room, len(waiting))))
                result = futures.popleft().result()
                advance()
                yield result
                del result  # it may be large, and the next takes a while
        finally:
            for future in futures:
                future.cancel()


class Threads(Executor):
    def __init__(self, jobs: int | None = None, progress: Progress = silent) -> None:
        super().__init__(progress)
        self._jobs, self._cancelled = jobs or usable_cpus(), threading.Event()
        # Freeing one large block raises glibc's thresholds to its size (see mallopt). Tasks then reuse their scratch
        # memory, instead of returning it to the system and faulting it in again for every recording.
        np.empty(30_000_000, np.uint8)
        self._pool = ThreadPoolExecutor(self._jobs, "evalkit", setattr, (_worker, "cancelled", self._cancelled))

    @property
    def slots(self) -> int:
        return self._jobs

    def submit(self, task: Callable[[], Any]) -> Any:
        return self._pool.submit(task)

    def __enter__(self) -> Self:
        self._lending = lending(self._pool.map)
        self._lending.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._lending.__exit__(None, None, None)
        self._cancelled.set()
        self._pool.shutdown(cancel_futures=True)

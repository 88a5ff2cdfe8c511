"""Runs a step's tasks on a pool of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from evalkit.chain.store import Advance, Executor, Progress
from evalkit.components.parallel import lending, usable_cpus

_THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_worker = threading.local()


def stop_if_cancelled() -> None:
    """Long tasks call this between recordings, so that Ctrl-C takes effect at once."""
    if getattr(_worker, "cancelled", None) and _worker.cancelled.is_set():
        raise CancelledError


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS splits sums by its thread count, so more threads would change bytes as well as crowd the pool."""
    loaded = ThreadpoolController()
    before = {name: os.environ.get(name) for name in _THREAD_COUNTS}
    os.environ.update(dict.fromkeys(before, "1"))  # for libraries that load later, such as SciPy's own BLAS
    try:
        with loaded.limit(limits=1):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        if not any(before.values()):
            paths = {library["filepath"] for library in loaded.info()}
            for library in ThreadpoolController().lib_controllers:
                if library.filepath not in paths:
                    library.set_num_threads(usable_cpus())


def start_worker(libraries: ThreadpoolController, cancelled: threading.Event | None = None) -> None:
    """OpenMP and MKL keep a limit for each thread, so each must set its own."""
    _worker.cancelled = cancelled
    libraries.limit(limits=1)


class Pool(Executor):
    def __init__(self, submit: Callable[[Callable[[], Any]], Any], slots: Callable[[], int], progress: Progress):
        """`submit` gives a future, with `result` and `cancel`. `slots` is asked anew, since workers come and go."""
        super().__init__(progress)
        self._submit = submit
        self._count_slots = slots
        self.slots = slots()

    def in_order[R](self, tasks: Sequence[Callable[[], R]], advance: Advance, ahead: int) -> Iterator[R]:
        waiting = deque(tasks)
        futures = deque[Any]()
        self.slots = self._count_slots()
        try:
            while waiting or futures:
                room = ahead + self.slots - len(futures)
                futures.extend(self._submit(waiting.popleft()) for _ in range(min(room, len(waiting))))
                result = futures.popleft().result()
                advance()
                yield result
                del result  # it may be large, and the next takes a while
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def threads(jobs: int | None, progress: Progress) -> Iterator[Pool]:
    # Freeing one large block raises glibc's thresholds to its size (see mallopt). Tasks then reuse their scratch
    # memory, instead of returning it to the system and faulting it in again for every recording.
    np.empty(30_000_000, np.uint8)
    count = jobs or usable_cpus()
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(count, "evalkit", start_worker, (ThreadpoolController(), cancelled))
    try:
        with lending(pool.map):
            yield Pool(pool.submit, lambda: count, progress)
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)

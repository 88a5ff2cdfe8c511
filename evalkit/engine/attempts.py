"""Sets up a plan's cache and workers, and starts again when the cache loses an entry."""

import errno
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalkit.chain.store import Progress, silent
from evalkit.engine.cache import Cache
from evalkit.engine.executor import single_threaded_blas, threads
from evalkit.engine.extracting import was_let_go
from evalkit.engine.plan import Plan
from evalkit.engine.runner import Runner
from evalkit.engine.store import CachedStore
from evalkit.errors import LostEntry

log = logging.getLogger(__name__)
ATTEMPTS = 20


def carry_out[R](
    plan: Plan,
    work: Callable[[Runner], R],
    cache: Cache,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress = silent,
) -> R:
    """Steps are pure, so the whole remedy for a lost cache entry is to start again and find the rest cached."""
    if scheduler is None:
        pool = threads(jobs, progress)
    else:
        from evalkit.engine.cluster import cluster

        pool = cluster(scheduler, plan.components(), cache.folder, progress)
    with cache.in_use(), single_threaded_blas(), pool as executor:
        for _ in range(ATTEMPTS):
            try:
                runner = Runner(plan, CachedStore(cache, executor))
                result = work(runner)
            except LostEntry as lost:
                if lost.damaged or not was_let_go(Path(str(lost.path))):
                    state = "damaged" if lost.damaged else "gone"
                    log.warning("the cache entry %s is %s; computing it again", lost.path, state)
                cache.distrust |= lost.damaged
                cache.wants_frames = True
            else:
                if not (cache.read_only or cache.is_shared_now):
                    runner.extracted.let_go_if_bulky()
                return result
    raise OSError(errno.EIO, "entries of the cache keep getting lost. Check its disk", str(cache.folder))

"""The same tasks on Dask distributed, over a shared file system."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

from evalkit import kernels
from evalkit.chain.store import Progress
from evalkit.components import Component, watching
from evalkit.components.registry import IN_PYTHON, Registered, Script, installed
from evalkit.engine.executor import Pool, single_threaded_blas, start_worker
from evalkit.engine.keys import versions
from evalkit.errors import InputError, PluginError, import_extra

WORKER_WAIT_MINUTES = 30
log = logging.getLogger(__name__)
_PREPARING = threading.Lock()


@dataclass(frozen=True)
class _Setup:
    """What a worker must share with the run for its results to be the run's own."""

    versions: Mapping[str, str]
    instruction_set: str
    plugin_files: tuple[Path, ...]
    code: Mapping[tuple[str, str], object]
    scripts: Mapping[Path, object]
    cache_folder: Path


@contextmanager
def cluster(scheduler: Any, used: Iterable[Component], cache_folder: Path, progress: Progress) -> Iterator[Pool]:
    """`scheduler` is an address or a client."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    used = list(used)
    entries = map(installed().entry_of, used)
    scripts = {path: _code_of(installed().script(path)) for each in used if (path := each.script())}
    code = {(entry.kind, entry.name): _code_of(entry) for entry in entries if entry.origin != IN_PYTHON}
    setup = _Setup(versions(), kernels.instruction_set(), tuple(installed().plugin_files), code, scripts, cache_folder)

    def submit(task: Callable[[], Any]) -> Any:
        import cloudpickle

        # Pickled apart, since the worker can only unpickle it after loading the run's plugin files.
        return client.submit(_run_on_worker, setup, set(watching.journals), cloudpickle.dumps(task), pure=False)

    with ExitStack() as closing:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                client = distributed.Client(scheduler, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
            closing.callback(client.close)
        if not client.nthreads():
            log.warning("the Dask scheduler has no workers. Waiting %d minutes for one.", WORKER_WAIT_MINUTES)
            try:
                client.wait_for_workers(1, timeout=60 * WORKER_WAIT_MINUTES)
            except TimeoutError:
                raise InputError("no worker joined the Dask scheduler. Start some, and run again.") from None
        try:
            yield Pool(submit, lambda: max(1, sum(client.nthreads().values())), progress)
        except distributed.KilledWorker:
            raise PluginError(
                "a task killed every Dask worker that ran it: it needs more memory, or a component crashes. "
                "Finished steps are kept."
            ) from None


def _code_of(entry: Registered | Script | None) -> object:
    return entry and entry.code and (entry.code.packages, entry.code.helpers)


def _run_on_worker(setup: _Setup, journals: set[tuple[str, Path]], task: bytes) -> Any:
    import cloudpickle
    from distributed import get_worker

    with _PREPARING:
        _hold_blas()
        _start_thread(threading.get_ident())
        try:
            _require_same(setup)
        except InputError as error:
            raise InputError(f"the Dask worker {get_worker().address} is refused: {error}") from None
        for package, journal in journals:
            watching.keep_journal(package, journal)
    return cloudpickle.loads(task)()


@cache
def _hold_blas() -> object:
    hold = single_threaded_blas()
    hold.__enter__()  # for the worker's life
    return hold


@cache
def _start_thread(number: int) -> None:
    start_worker(ThreadpoolController())


def _require_same(setup: _Setup) -> None:
    for name, version in setup.versions.items():
        if versions().get(name, version) != version:
            raise InputError(f"it has {name} {versions()[name]}, and this run has {version}. Install the same.")
    if not setup.cache_folder.is_dir():
        raise InputError(f"it does not see the cache at {setup.cache_folder}. Use a shared file system.")
    kernels.use_instruction_set(setup.instruction_set)
    for path in setup.plugin_files:
        installed().load_file(path)
    for path, code in setup.scripts.items():
        if _code_of(installed().script(path, refresh=True)) != code:
            raise InputError(f"{path}, or a module that it imports, has changed since the run began.")
    for (kind, name), code in setup.code.items():
        if _code_of(installed().entries.get((kind, name))) != code:
            raise InputError(f"its {kind} '{name}' is missing, or has other code. Install the same and restart it.")

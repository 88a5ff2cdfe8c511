"""The same tasks on Dask distributed, over a shared file system."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from evalkit import kernels
from evalkit.components.registry import IN_PYTHON, installed
from evalkit.engine.executor import Executor, Progress, silent, single_threaded_blas
from evalkit.engine.keys import versions
from evalkit.errors import InputError, import_extra

_PREPARING = threading.Lock()


@dataclass(frozen=True)
class _Setup:
    """What a worker must share with the run for its results to be the run's own."""

    versions: Mapping[str, str]
    instruction_set: str
    plugin_files: tuple[Path, ...]
    code: Mapping[tuple[str, str], str | None]
    cache_folder: Path


class Cluster(Executor):
    def __init__(self, scheduler: Any, used: set[tuple[str, str]], cache_folder: Path, progress: Progress = silent):
        """`scheduler` is an address or a client; `used` has the kind and name of each component of the run."""
        super().__init__(progress)
        distributed = import_extra("distributed", "dask", "--scheduler")
        self._own_client = isinstance(scheduler, str)
        try:
            self._client = distributed.Client(scheduler, set_as_default=False) if self._own_client else scheduler
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        entries = [installed().entries[key] for key in used]
        code = {(entry.kind, entry.name): entry.code for entry in entries if entry.origin != IN_PYTHON}
        self._setup = _Setup(versions(), kernels.instruction_set(), (*installed().plugin_files,), code, cache_folder)
        self._slots = 1

    @property
    def slots(self) -> int:
        return self._slots

    def in_order(self, *arguments: Any, **options: Any) -> Any:
        self._slots = max(1, sum(self._client.nthreads().values()))  # workers come and go
        return super().in_order(*arguments, **options)

    def submit(self, task: Callable[[], Any]) -> Any:
        import cloudpickle

        # Pickled apart, since the worker can only unpickle it after loading the run's plugin files.
        return self._client.submit(_run_on_worker, self._setup, cloudpickle.dumps(task), pure=False)

    def __exit__(self, *error: object) -> None:
        if self._own_client:
            self._client.close()


def _run_on_worker(setup: _Setup, task: bytes) -> Any:
    import cloudpickle
    from distributed import get_worker

    with _PREPARING:
        _hold_blas()
        try:
            _require_same(setup)
        except InputError as error:
            raise InputError(f"the Dask worker {get_worker().address} is refused: {error}") from None
    return cloudpickle.loads(task)()


@cache
def _hold_blas() -> object:
    hold = single_threaded_blas()
    hold.__enter__()  # for the worker's life
    return hold


def _require_same(setup: _Setup) -> None:
    for name, version in setup.versions.items():
        if versions().get(name, version) != version:
            raise InputError(f"it has {name} {versions()[name]}, and this run has {version}. Install the same.")
    if not setup.cache_folder.is_dir():
        raise InputError(f"it does not see the cache at {setup.cache_folder}. Use a shared file system.")
    kernels.use_instruction_set(setup.instruction_set)
    for path in setup.plugin_files:
        installed().load_file(path)
    for (kind, name), code in setup.code.items():
        if (entry := installed().entries.get((kind, name))) is None or entry.code != code:
            raise InputError(f"its {kind} '{name}' is missing, or has other code. Install the same and restart it.")

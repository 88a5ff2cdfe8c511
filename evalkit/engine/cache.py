"""The content-addressed cache. Deleting it, at any moment, loses only time."""

import errno
import math
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock, Timeout
from pydantic import ByteSize, TypeAdapter

from evalkit.engine.entries import SUFFIX, FileEntry, touch
from evalkit.errors import InputError, LostEntry
from evalkit.kernels.files import signatures

OWN_FILE = re.compile(r"[0-9a-f]{16,32}(\.partial)?\.evalkit")  # pruning touches no other
LIMIT_VARIABLE = "EVALKIT_CACHE_LIMIT"
SHARE_OF_DISK = 0.2  # of the room that the cache has: its own size, and the free space
LARGEST_DEFAULT_LIMIT = 50e9
_READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)


class CachedFile(NamedTuple):
    path: str
    size: int
    used_ns: int

    @property
    def kind(self) -> str:
        return Path(self.path).parts[-3]


def parse_size(text: str, where: str) -> int:
    with suppress(ValueError):
        if text == "0" or not text[-1:].isdigit():
            return TypeAdapter(ByteSize).validate_python(text)
    raise InputError(f"{where}{text}: give a size with its unit, such as 500MB or 20GB.")


def _stated_limit() -> float | None:
    stated = os.environ.get(LIMIT_VARIABLE, "").strip()
    if stated.lower() == "none":
        return math.inf
    return parse_size(stated, f"{LIMIT_VARIABLE}=") if stated else None


class Cache:
    def __init__(self, folder: Path | str | None = None) -> None:
        default = os.environ.get("EVALKIT_CACHE") or platformdirs.user_cache_path("evalkit") / "steps"
        self.folder = Path(os.path.expanduser(folder or default)).resolve()  # noqa: PTH111 (keeps an unknown ~name)
        self.distrust = False
        """Set once an entry was damaged: others may be too, so each is verified when looked up."""
        self.wants_frames = False
        """Set once a step missed frames: then none that were let go count as found."""
        self.read_only = False
        self._lock: Path | None = None
        self._stated_limit = _stated_limit()

    def path(self, kind: str, key: str) -> Path:
        return self.folder / kind.replace(" ", "-") / key[:1] / f"{key}{SUFFIX}"

    def entry(self, kind: str, key: str) -> FileEntry:
        return FileEntry(self.path(kind, key))

    def has(self, entry: FileEntry) -> bool:
        if self.distrust:
            with suppress(LostEntry):
                entry.read()
        return touch(entry.path)

    def require_room(self, needed: float, purpose: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        free = shutil.disk_usage(self.folder).free
        if needed > free and (keep := self.size() - (needed - free)) >= 0:  # else pruning would be in vain
            free += self.prune(keep)
        if needed > free:
            raise OSError(
                errno.ENOSPC,
                f"{purpose} will take about {needed / 1e9:,.1f} GB more, but the disk of the cache has "
                f"{free / 1e9:,.1f} GB free. Use --cache to choose another, or make room",
            )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """While a run holds this, pruning spares what has been touched since it began. It then prunes to the limit."""
        self._lock = self.folder / "runs" / f"{int(time.time())}-{uuid.uuid4().hex}.evalkit-lock"
        with ExitStack() as held:
            try:
                self._lock.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(self._lock))
            except FileExistsError, NotADirectoryError:
                raise InputError(f"{self.folder} is not a folder, so it cannot be the cache.") from None
            except OSError as error:
                if error.errno not in _READ_ONLY or not self.folder.is_dir():
                    raise
                self.read_only = True
            if not self.read_only:
                held.callback(self._end_run)
                held.callback(self.prune, None)
            try:
                yield
            except OSError as error:
                in_cache = Path(str(error.filename)).is_relative_to(self.folder)
                if self.read_only and in_cache and error.errno in _READ_ONLY:
                    raise InputError(
                        f"the cache {self.folder} is read-only, and lacks steps of this run. Give another --cache."
                    ) from None
                raise

    def _end_run(self) -> None:
        if self._lock:
            self._lock.unlink(missing_ok=True)
        self._lock = None

    @property
    def is_shared_now(self) -> bool:
        """Whether another run is using it."""
        return any(lock != self._lock for lock in self._live_runs())

    @contextmanager
    def alone(self, key: str) -> Iterator[None]:
        """A second run that needs the same training waits here, and then finds it done."""
        path = self.folder / "runs" / f"{key}.training-lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield
        path.unlink(missing_ok=True)

    def files(self) -> list[CachedFile]:
        """Least recently used first."""
        paths = []
        for folder in self.folder.glob("*/*/"):
            with suppress(OSError):
                paths += [f"{folder}/{name}" for name in os.listdir(folder) if OWN_FILE.fullmatch(name)]  # noqa: PTH208
        sizes, used = signatures(paths)[:, :2].T.tolist()
        files = [file for file in map(CachedFile, paths, sizes, used, strict=True) if file.size >= 0]
        return sorted(files, key=lambda file: file.used_ns)

    def size(self) -> int:
        return sum(file.size for file in self.files())

    def limit(self, size: int) -> float:
        """In bytes, for a cache of that size."""
        if self._stated_limit is not None:
            return self._stated_limit
        nearest = next(folder for folder in (self.folder, *self.folder.parents) if folder.exists())
        return min(LARGEST_DEFAULT_LIMIT, SHARE_OF_DISK * (size + shutil.disk_usage(nearest).free))

    def prune(self, keep_bytes: float | None = 0) -> int:
        """Remove the least recently used entries down to a size, or to the limit. Returns the bytes freed."""
        starts = [int(lock.name.partition("-")[0]) for lock in self._live_runs()]
        spare_from = min(starts) - 1 if starts else time.time()  # file times lag the clock a little
        files = self.files()
        size = sum(file.size for file in files)
        freed = 0
        excess = size - (self.limit(size) if keep_bytes is None else keep_bytes)
        for file in files:
            if freed < excess or file.path.endswith(f".partial{SUFFIX}"):
                with suppress(FileNotFoundError, PermissionError):  # in a shared cache, it may be another user's
                    if Path(file.path).stat().st_mtime < spare_from:
                        Path(file.path).unlink()
                        freed += file.size
        return freed

    def _live_runs(self) -> list[Path]:
        """Their locks."""
        live = [self._lock] if self._lock else []  # on NFS, a process does not keep itself out of a lock
        for path in set(self.folder.glob("runs/*-*.evalkit-lock")) - set(live):
            try:
                with FileLock(path, timeout=0):
                    path.unlink(missing_ok=True)  # its run was killed
            except Timeout, PermissionError:
                live.append(path)
        return live

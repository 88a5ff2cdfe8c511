"""The content-addressed cache. Deleting it, at any moment, loses only time."""

import errno
import io
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs
import safetensors.numpy
import xxhash
from filelock import FileLock, Timeout

from evalkit.chain.store import Entry
from evalkit.components import Arrays
from evalkit.errors import InputError, LostEntry

SUFFIX = ".evalkit"
OWN_FILE = re.compile(r"[0-9a-f]{16,32}(\.partial)?\.evalkit")  # pruning touches no other
CHECKSUM_BYTES = 16


def discard(path: Path) -> LostEntry:
    path.unlink(missing_ok=True)
    return LostEntry(path, damaged=True)


def open_entry(path: str) -> int:
    """A descriptor. Until a folder is opened, NFS remembers that a worker's new entry was once missing from it."""
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDONLY)
    try:
        for folder in reversed(Path(path).parents[:3]):
            os.scandir(folder).close()
        return os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        raise LostEntry(Path(path)) from None


def touch(path: Path) -> bool:
    """Mark a file as in use, for pruning. Says whether it exists."""
    with suppress(OSError):
        os.utime(path)
    return path.is_file()


@contextmanager
def scratch_file(folder: Path) -> Iterator[BinaryIO]:
    """A file that disappears unless it is given its final name with `publish`."""
    path = folder / f"{uuid.uuid4().hex}.partial{SUFFIX}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("wb", buffering=256_000) as file:
            yield file
    except OSError as error:
        error.filename = error.filename or str(folder)
        raise
    finally:
        path.unlink(missing_ok=True)


def publish(file: BinaryIO, path: Path) -> None:
    file.close()
    try:
        Path(file.name).replace(path)
    except FileNotFoundError:
        raise LostEntry(path) from None


@dataclass(frozen=True)
class FileEntry(Entry):
    """Named arrays on disk: a checksum, then safetensors."""

    path: Path

    def write(self, arrays: Arrays) -> int:
        data = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        with scratch_file(self.path.parent) as file:
            file.write(xxhash.xxh3_128_digest(data))
            file.write(data)
            publish(file, self.path)
        return len(data)

    def read(self) -> Arrays:
        with io.FileIO(open_entry(str(self.path))) as file:
            checksum, data = file.read(CHECKSUM_BYTES), file.readall()
        if xxhash.xxh3_128_digest(data) != checksum:
            raise discard(self.path)
        return dict(sorted(safetensors.numpy.load(data).items()))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


class Cache:
    def __init__(self, folder: Path | str | None = None) -> None:
        default = os.environ.get("EVALKIT_CACHE") or platformdirs.user_cache_path("evalkit") / "steps"
        self.folder = Path(os.path.expanduser(folder or default)).resolve()  # noqa: PTH111 (keeps an unknown ~name)
        self.distrust = False
        """Set once an entry was damaged: others may be too, so each is verified when looked up."""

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
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise OSError(
                errno.ENOSPC,
                f"{purpose} will take about {needed / 1e9:,.1f} GB more, but the disk of the cache has "
                f"{free / 1e9:,.1f} GB free. Use --cache to choose another, or `evalkit cache --prune`",
            )

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """While a run holds this, pruning spares what has been touched since it began."""
        path = self.folder / "runs" / f"{int(time.time())}-{uuid.uuid4().hex}.evalkit-lock"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"{self.folder} is not a folder, so it cannot be the cache.") from None
        try:
            with FileLock(path):
                yield
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def alone(self, key: str) -> Iterator[None]:
        """A second run that needs the same training waits here, and then finds it done."""
        path = self.folder / "runs" / f"{key}.training-lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield
        path.unlink(missing_ok=True)

    def files(self) -> list[tuple[Path, os.stat_result]]:
        """Least recently used first."""
        found = []
        for path in self.folder.glob(f"*/*/*{SUFFIX}"):
            with suppress(FileNotFoundError):
                found += [(path, path.stat())] if OWN_FILE.fullmatch(path.name) else []
        return sorted(found, key=lambda file: file[1].st_mtime_ns)

    def prune(self, keep_bytes: float = 0) -> int:
        """Remove the least recently used entries down to a size. Returns the bytes freed."""
        spare_from = self._oldest_run()
        files = self.files()
        excess, freed = sum(status.st_size for _, status in files) - keep_bytes, 0
        for path, status in files:
            with suppress(FileNotFoundError):
                if (freed < excess or ".partial" in path.name) and path.stat().st_mtime < spare_from:
                    path.unlink()
                    freed += status.st_size
        return freed

    def _oldest_run(self) -> float:
        starts = [time.time()]
        for path in self.folder.glob("runs/*-*.evalkit-lock"):
            try:
                with FileLock(path, timeout=0):
                    path.unlink(missing_ok=True)  # its run was killed
            except Timeout:
                starts.append(int(path.name.partition("-")[0]) - 1)  # file times lag the clock a little
        return min(starts)

"""Hashes of files' contents, remembered by size, times and inode so that an unchanged file is read once."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import xxhash

from evalkit.audio import split_location
from evalkit.chain.store import Executor
from evalkit.engine.cache import SUFFIX, Cache, FileEntry, touch
from evalkit.errors import LostEntry
from evalkit.hashing import digest, hash_file, signature

FILES_PER_TASK = 256
SETTLED_NS = 2_000_000_000  # a younger file could change again within one tick of its file system's clock


class Contents:
    def __init__(self, cache: Cache, executor: Executor) -> None:
        self._cache, self._executor = cache, executor
        self._digests: dict[str, str | None] = {}
        self.sizes: dict[str, int] = {}
        self._remembered: dict[bytes, bytes] = {}
        for path in cache.folder.glob(f"contents/*/{'?' * 32}{SUFFIX}"):
            with suppress(LostEntry):
                self._remembered.update(FileEntry(path).read()["pairs"].view("V16").reshape(-1, 2).tolist())
                touch(path)

    def __call__(self, locations: Sequence[str]) -> list[str | None]:
        """A hash for each file, or None where it is missing or unreadable."""
        files = [split_location(location)[0] for location in locations]
        unknown: dict[str, bytes | None] = {}
        for file in dict.fromkeys(files):
            if file not in self._digests:
                self._look_up(str(file), unknown)
        if unknown:
            self._hash(unknown)
        return [self._digests[file] for file in files]

    def _look_up(self, file: str, unknown: dict[str, bytes | None]) -> None:
        self._digests[file] = None
        if (status := signature(file)) is None:
            return
        self.sizes[file] = status.size
        mark = xxhash.xxh3_128_digest(repr((file, *status)).encode())
        if mark in self._remembered:
            self._digests[file] = self._remembered[mark].hex()
        else:
            unknown[file] = mark if time.time_ns() - status.changed_ns > SETTLED_NS else None

    def _hash(self, marks: dict[str, bytes | None]) -> None:
        files = list(marks)
        groups = [files[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
        results = self._executor.map("hashing files", [partial(_hash_each, group) for group in groups])
        pairs = bytearray()
        for file, content in zip(files, [content for result in results for content in result], strict=True):
            self._digests[file] = content
            if content and (mark := marks[file]):
                pairs += mark + bytes.fromhex(content)
        if pairs:
            table = np.frombuffer(pairs, np.uint8)
            self._cache.entry("contents", digest(table)).write({"pairs": table})


def _hash_each(files: Sequence[str]) -> list[str | None]:
    return list(map(hash_file, files))

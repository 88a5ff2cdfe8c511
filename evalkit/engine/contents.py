"""Hashes of files' contents, remembered by size, times and inode so that an unchanged file is read once."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress

import numpy as np
import xxhash

from evalkit.audio import split_location
from evalkit.chain.store import Executor
from evalkit.components import Array
from evalkit.engine.cache import Cache
from evalkit.engine.entries import SUFFIX, FileEntry, touch
from evalkit.errors import LostEntry
from evalkit.hashing import digest, hash_files
from evalkit.kernels.files import signatures

FILES_PER_TASK = 256
SETTLED_NS = 2_000_000_000  # a younger file could change again within one tick of its file system's clock


class Contents:
    def __init__(self, cache: Cache, executor: Executor) -> None:
        self._cache = cache
        self._executor = executor
        self._digests: dict[str, str | None] = {}
        self.sizes: dict[str, int] = {}
        self._remembered: dict[bytes, bytes] = {}
        for path in cache.folder.glob(f"contents/*/{'?' * 32}{SUFFIX}"):
            with suppress(LostEntry):
                self._remembered.update(FileEntry(path).read()["pairs"].view("V16").reshape(-1, 2).tolist())
                touch(path)

    def __call__(self, locations: Sequence[str]) -> list[str | None]:
        """A hash for each file, or None where it is missing or unreadable."""
        self._look_up([location for location in dict.fromkeys(locations) if location not in self._digests])
        return [self._digests[location] for location in locations]

    def _look_up(self, locations: list[str]) -> None:
        statuses = signatures(locations)
        is_file = statuses[:, 0] >= 0
        self._hash(list(compress(locations, is_file.tolist())), statuses[is_file])
        files = {location: split_location(location)[0] for location in compress(locations, (~is_file).tolist())}
        self._digests |= dict.fromkeys(files)
        if archives := {location: file for location, file in files.items() if file != location}:
            self._digests.update(zip(archives, self(list(archives.values())), strict=True))

    def _hash(self, files: list[str], statuses: Array) -> None:
        """`statuses` has the fields of a `Signature` for each."""
        sizes, _, changed_ns, _ = statuses.T
        self.sizes.update(zip(files, sizes.tolist(), strict=True))
        stamps = statuses.view("V32").ravel().tolist()
        marks = [xxhash.xxh3_128_digest(os.fsencode(file) + stamp) for file, stamp in zip(files, stamps, strict=True)]
        hashes: list[str | None] = [self._remembered.get(mark, b"").hex() for mark in marks]
        unknown = [row for row, content in enumerate(hashes) if not content]
        settled = (time.time_ns() - changed_ns > SETTLED_NS).tolist()

        groups = [unknown[start : start + FILES_PER_TASK] for start in range(0, len(unknown), FILES_PER_TASK)]
        tasks = [partial(hash_files, [files[row] for row in rows], sizes[rows]) for rows in groups]
        pairs = bytearray()
        for row, content in zip(unknown, chain.from_iterable(self._executor.map("hashing files", tasks)), strict=True):
            hashes[row] = content
            if content and settled[row]:
                pairs += marks[row] + bytes.fromhex(content)
        self._digests.update(zip(files, hashes, strict=True))
        if pairs and not self._cache.read_only:
            table = np.frombuffer(pairs, np.uint8)
            self._cache.entry("contents", digest(table)).write({"pairs": table})

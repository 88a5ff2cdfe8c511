"""The feature step: decodes each file once, for every front end of the run that still lacks its frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from evalkit.chain.frontend import FrontEnd
from evalkit.components import Array
from evalkit.engine import packs
from evalkit.engine.extracting import Features, Job, extract
from evalkit.engine.recording_keys import recording_keys
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError, PluginError, first_few
from evalkit.protocol.model import Protocol

TASK_BYTES = 64_000_000
TASK_FILES = 2_000
TASKS_PER_SLOT = 16
NAMED_PROBLEMS = 50
KEPT_BYTES_PER_SECOND = 64_000  # of speech; as much as 16 kHz samples take in memory


@dataclass(frozen=True)
class Extracted:
    indexes: dict[Features, Array]
    """For each front end, a pack index with a row per recording of the protocol, filled at the wanted rows."""
    made: list[tuple[Features, Array]]
    """The index of each pack that is new."""

    def let_go_if_bulky(self) -> None:
        """Many front ends or copies make many times the audio's size from one decoding, so each byte is cheap.

        Their indexes stay, and so a later run finds its results without them, or else computes them again.
        """
        stored = [(features, index) for features, index in self.made if len(index) and not features.streams]
        if not stored:
            return
        seconds = [index["frames"] / each.front_end.extractor.frames_per_second for each, index in self.indexes.items()]
        size = sum(_bytes(index) for _, index in stored)
        several = len({features for features, _ in stored}) > 1
        if several and size > KEPT_BYTES_PER_SECOND * np.maximum.reduce(seconds).sum():
            for features, index in stored:
                packs.keep_index_only(features.folder, int(index["pack"][0]), features.index_folder)


def extract_features(protocol: Protocol, wanted: Mapping[Features, Array], store: CachedStore) -> Extracted:
    if not wanted:
        return Extracted({}, [])
    rows = np.unique(np.concatenate(list(wanted.values())))
    sources = dict(zip(rows.tolist(), protocol.sources(rows), strict=True))
    keys = np.zeros(len(protocol.recordings), packs.INDEX["key"])
    keys[rows] = recording_keys(list(sources.values()), store.contents)

    names = protocol.recordings["id"].to_list()
    jobs: dict[bytes, Job] = {}
    indexes = []
    sizes = store.contents.sizes
    for number, (features, own_rows) in enumerate(wanted.items()):
        index = packs.stored(features.folder, keys[own_rows], store.cache.distrust and not features.streams)
        if not store.cache.wants_frames:
            index = np.concatenate([index, packs.stored(features.index_folder, keys[own_rows], verify=False)])
        indexes.append([index])
        missing = own_rows[~np.isin(keys[own_rows], index["key"])]
        store.count("feature matrices", reused=len(own_rows) - len(missing), total=len(own_rows))
        for row, key in zip(missing.tolist(), keys[missing].tolist(), strict=True):
            source = sources[row]
            job = jobs.setdefault(key, Job(names[row], key, source, sizes.get(source.path), []))
            if number not in job.wanted_by:
                job.wanted_by.append(number)

    all_features = list(wanted)
    made = []
    for number, index in _compute(all_features, list(jobs.values()), store):
        indexes[number].append(index)
        made.append((all_features[number], index))
    tables = {}
    for (features, own_rows), found in zip(wanted.items(), indexes, strict=True):
        tables[features] = np.zeros(len(keys), packs.INDEX)
        tables[features][own_rows] = packs.look_up(found, keys[own_rows])
        _require_one_size(features.front_end, tables[features], names)
    return Extracted(tables, made)


def _compute(all_features: list[Features], jobs: list[Job], store: CachedStore) -> Iterator[tuple[int, Array]]:
    """The index of each new pack, with the number of its front end."""
    groups = list(_groups(jobs, store.executor.slots))
    total = sum(size for _, size in groups)
    read = written = 0
    problems = []
    results = store.executor.map("features", [partial(extract, all_features, files) for files, _ in groups])
    for (indexes, found), (_, size) in zip(results, groups, strict=True):
        problems += found
        yield from indexes.items()
        stored = [index for number, index in indexes.items() if not all_features[number].streams]
        written += sum(map(_bytes, stored))
        read += size
        store.require_room(written / read * (total - read), "the features")
    if problems:
        shown = first_few([f"\n  {problem}" for problem in problems], NAMED_PROBLEMS, separator="")
        raise InputError(f"{len(problems):,} of the recordings cannot be used:{shown}")


def _bytes(index: Array) -> int:
    return 4 * int(index["frames"] @ index["dims"])


def _groups(jobs: Sequence[Job], slots: int) -> Iterator[tuple[list[list[Job]], int]]:
    """Each task's jobs, file by file, and its bytes of audio. How they are grouped changes no result."""
    by_file: dict[str, list[Job]] = {}
    for job in jobs:
        by_file.setdefault(job.source.path, []).append(job)
    weights = [of_file[0].file_bytes or 100_000 for of_file in by_file.values()]
    target = min(TASK_BYTES, sum(weights) / (TASKS_PER_SLOT * slots))
    group = []
    held = 0
    for of_file, weight in zip(by_file.values(), weights, strict=True):
        group.append(of_file)
        held += weight
        if held >= target or len(group) == TASK_FILES:
            yield group, held
            group = []
            held = 0
    if group:
        yield group, held


def _require_one_size(front_end: FrontEnd, table: Array, names: Sequence[str]) -> None:
    spoken = np.flatnonzero(table["frames"])
    sizes, firsts = np.unique(table["dims"][spoken], return_index=True)
    if len(sizes) > 1:
        found = first_few(f"{size} for '{names[spoken[first]]}'" for size, first in zip(sizes, firsts, strict=True))
        error = PluginError if front_end.extractor.reads_audio else InputError
        raise error(f"features '{front_end.extractor.name}' differ in size between recordings: {found}")

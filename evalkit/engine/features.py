"""The feature step: decodes each file once, for every front end of the run that still lacks its frames."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from evalkit import audio
from evalkit.audio import Source
from evalkit.chain.frontend import FrontEnd, Signals
from evalkit.components import Array, Frames
from evalkit.engine import packs
from evalkit.engine.cache import scratch_file
from evalkit.engine.executor import stop_if_cancelled
from evalkit.engine.keys import recording_keys
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError, MissingExtra, PluginError, first_few
from evalkit.hashing import digest
from evalkit.protocol.model import Protocol

TASK_BYTES = 64_000_000
TASK_FILES = 2_000
TASKS_PER_SLOT = 16
NAMED_PROBLEMS = 50

# Very short recordings are mostly the interpreter's work. Threads that hand the GIL back and forth over them are
# slower than one thread, so a task that finds its first files that light goes on alone.
PROBED_FILES = 32
LIGHT_SECONDS = 250e-6
_LIGHT_WORK = threading.Lock()


@dataclass(frozen=True)
class Features:
    """A front end, and the folder of its frames."""

    folder: Path  # named by its key
    front_end: FrontEnd = field(compare=False)

    @classmethod
    def of(cls, front_end: FrontEnd, store: CachedStore) -> "Features":
        seeds = [alteration.seed for alteration in front_end.alterations]
        is_copy = front_end.copy is not None  # the same augmenter hears other samples as an audio stage
        components = list(map(store.key, front_end.components()))
        key = digest(components, front_end.sample_rate, seeds, is_copy, front_end.crop)
        return cls(store.cache.folder / "features" / key, front_end)

    @property
    def streams(self) -> bool:
        """Whether its packs hold only the index: how many frames there are, and what the audio was."""
        return self.front_end.extractor.streams and self.front_end.extractor.reads_audio


@dataclass(frozen=True, slots=True)
class _Job:
    name: str
    key: bytes
    source: Source
    wanted_by: list[int]


def extract_features(protocol: Protocol, wanted: Mapping[Features, Array], store: CachedStore) -> dict[Features, Array]:
    """For each front end, a pack index with a row per recording of the protocol, filled at the wanted rows."""
    if not wanted:
        return {}
    rows = np.unique(np.concatenate(list(wanted.values())))
    sources = dict(zip(rows.tolist(), protocol.sources(rows), strict=True))
    keys = np.zeros(len(protocol.recordings), packs.INDEX["key"])
    keys[rows] = recording_keys(list(sources.values()), store.contents)

    names = protocol.recordings["id"].to_list()
    jobs: dict[bytes, _Job] = {}
    indexes = []
    for number, (features, own_rows) in enumerate(wanted.items()):
        index = packs.stored(features.folder, keys[own_rows], store.cache.distrust and not features.streams)
        indexes.append([index])
        missing = own_rows[~np.isin(keys[own_rows], index["key"])]
        store.count("feature matrices", reused=len(own_rows) - len(missing), total=len(own_rows))
        for row in missing.tolist():
            job = jobs.setdefault(keys[row], _Job(names[row], keys[row], sources[row], []))
            if number not in job.wanted_by:
                job.wanted_by.append(number)

    for number, index in _compute(list(wanted), list(jobs.values()), store):
        indexes[number].append(index)
    tables = {}
    for (features, own_rows), found in zip(wanted.items(), indexes, strict=True):
        tables[features] = np.zeros(len(keys), packs.INDEX)
        tables[features][own_rows] = packs.look_up(found, keys[own_rows])
        _require_one_size(features.front_end, tables[features], names)
    return tables


def _compute(all_features: list[Features], jobs: list[_Job], store: CachedStore) -> Iterator[tuple[int, Array]]:
    """The index of each new pack, with the number of its front end."""
    groups = list(_groups(jobs, store.contents.sizes, store.executor.slots))
    total = sum(size for _, size in groups)
    read = written = 0
    problems = []
    results = store.executor.map("features", [partial(_extract, all_features, files) for files, _ in groups])
    for (indexes, found), (_, size) in zip(results, groups, strict=True):
        problems += found
        yield from indexes.items()
        stored = [index for number, index in indexes.items() if not all_features[number].streams]
        written += sum(4 * int(index["frames"] @ index["dims"]) for index in stored)
        read += size
        store.require_room(written / read * (total - read), "the features")
    if problems:
        shown = first_few([f"\n  {problem}" for problem in problems], NAMED_PROBLEMS, separator="")
        raise InputError(f"{len(problems):,} of the recordings cannot be used:{shown}")


def _groups(jobs: Sequence[_Job], sizes: Mapping[str, int], slots: int) -> Iterator[tuple[list[list[_Job]], int]]:
    """Each task's jobs, file by file, and its bytes of audio. How they are grouped changes no result."""
    by_file: dict[str, list[_Job]] = {}
    for job in jobs:
        by_file.setdefault(job.source.path, []).append(job)
    weights = [sizes.get(path) or 100_000 for path in by_file]
    target = min(TASK_BYTES, sum(weights) / (TASKS_PER_SLOT * slots))
    group, held = [], 0
    for of_file, weight in zip(by_file.values(), weights, strict=True):
        group.append(of_file)
        held += weight
        if held >= target or len(group) == TASK_FILES:
            yield group, held
            group, held = [], 0
    if group:
        yield group, held


def _require_one_size(front_end: FrontEnd, table: Array, names: Sequence[str]) -> None:
    spoken = np.flatnonzero(table["frames"])
    sizes, firsts = np.unique(table["dims"][spoken], return_index=True)
    if len(sizes) > 1:
        found = first_few(f"{size} for '{names[spoken[first]]}'" for size, first in zip(sizes, firsts, strict=True))
        error = PluginError if front_end.extractor.reads_audio else InputError
        raise error(f"features '{front_end.extractor.name}' differ in size between recordings: {found}")


def _extract(all_features: Sequence[Features], files: Sequence[Sequence[_Job]]) -> tuple[dict[int, Array], list[str]]:
    """One task: writes a pack for each front end. Gives their indexes, and what is wrong with any recording."""
    problems = []
    front_ends = [features.front_end for features in all_features]
    with ExitStack() as stack:
        used = sorted({number for jobs in files for job in jobs for number in job.wanted_by})
        writers = {}
        for number in used:
            file = stack.enter_context(scratch_file(all_features[number].folder))
            writers[number] = packs.PackWriter(file, index_only=all_features[number].streams)
        started = time.thread_time()
        for done, jobs in enumerate(files):
            if done == PROBED_FILES and time.thread_time() - started < LIGHT_SECONDS * sum(map(len, files[:done])):
                stack.enter_context(_LIGHT_WORK)
            sounds = None
            for place, job in enumerate(jobs):
                stop_if_cancelled()
                try:
                    sound = None
                    if any(front_ends[number].extractor.reads_audio for number in job.wanted_by):
                        sounds = sounds or audio.decode([later.source for later in jobs[place:]])
                        sound = next(sounds)
                    signals: Signals = {}
                    for number in job.wanted_by:
                        frames = _frames(front_ends[number], job, sound, signals)
                        heard = (sound.sample_rate, sound.fingerprint() if len(frames) else 0) if sound else ()
                        writers[number].add(job.key, frames, *heard)
                except MissingExtra:
                    raise
                except InputError as error:
                    problems.append(f"'{job.name}': {error}")
                    sounds = None  # a generator that raised is spent
        return {number: writer.finish() for number, writer in writers.items()}, problems


def _frames(front_end: FrontEnd, job: _Job, sound: audio.Audio | None, signals: Signals) -> Frames:
    if sound and front_end.extractor.reads_audio:
        return front_end.frames(job.name, sound, job.key, signals)
    if job.source.start or job.source.end is not None:
        raise InputError(
            "it has a start or end, but stored features may lack frames, so times cannot be placed in them. "
            "Store each segment's own features, or give Kaldi's row range [FIRST:LAST]."
        )
    return front_end.stored_frames(job.name, job.source.path)

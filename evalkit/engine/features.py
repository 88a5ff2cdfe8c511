"""The feature step: decodes each file once, for every front end of the run that still lacks its frames."""

import shlex
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from evalkit import audio
from evalkit.audio.source import Source
from evalkit.components import Array, Augmenter, FeatureExtractor, Frames
from evalkit.engine.cache import Cache, scratch_file
from evalkit.engine.calls import calling
from evalkit.engine.contents import Contents
from evalkit.engine.executor import Executor, stop_if_cancelled
from evalkit.engine.keys import digest
from evalkit.engine.packs import INDEX, PackWriter, keep_usable, read_indexes
from evalkit.errors import InputError, PluginError, first_few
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
class View:
    """A front end, on the recordings as they are or on one altered copy of them."""

    folder: Path  # named by its key
    extractor: FeatureExtractor = field(compare=False)
    sample_rate: int
    augmenter: Augmenter | None = field(default=None, compare=False)
    alteration: str = ""  # a hash of the augmenter's options, the copy and the seed


@dataclass(frozen=True, slots=True)
class _Job:
    name: str
    key: bytes
    source: Source
    views: list[int]


def extract_features(
    protocol: Protocol, wanted: Mapping[View, Array], cache: Cache, contents: Contents, executor: Executor
) -> dict[View, Array]:
    """For each view, a pack index with a row per recording of the protocol, filled at the wanted rows."""
    if not wanted:
        return {}
    views, rows = list(wanted), np.unique(np.concatenate(list(wanted.values())))
    sources = dict(zip(rows.tolist(), protocol.sources(rows), strict=True))
    keys = np.zeros(len(protocol.recordings), INDEX["key"])
    keys[rows] = _content_keys(list(sources.values()), contents)

    names, jobs, indexes = protocol.recordings["id"].to_list(), dict[bytes, _Job](), []
    for number, view in enumerate(views):
        index = read_indexes(view.folder)
        index = keep_usable(view.folder, index[np.isin(index["key"], keys[wanted[view]])], cache.distrust)
        indexes.append([index])
        for row in wanted[view][~np.isin(keys[wanted[view]], index["key"])].tolist():
            job = jobs.setdefault(keys[row], _Job(names[row], keys[row], sources[row], []))
            if number not in job.views:
                job.views.append(number)

    groups = list(_groups(list(jobs.values()), contents.sizes, executor.slots))
    total, read, written, problems = sum(size for _, size in groups), 0, 0, []
    results = executor.map("features", [partial(_extract, views, files) for files, _ in groups])
    for (new, found), (_, size) in zip(results, groups, strict=True):
        problems += found
        for number, index in new.items():
            indexes[number].append(index)
            written += 4 * int(index["frames"] @ index["dims"])
        read += size
        cache.require_room(written / read * (total - read), "the features")
    if problems:
        shown = "".join(f"\n  {problem}" for problem in problems[:NAMED_PROBLEMS])
        rest = f"\n  and {len(problems) - NAMED_PROBLEMS:,} more" * (len(problems) > NAMED_PROBLEMS)
        raise InputError(f"{len(problems):,} of the recordings cannot be used:{shown}{rest}")
    return {
        view: _by_row(view, np.concatenate(found), keys, wanted[view], names)
        for view, found in zip(views, indexes, strict=True)
    }


def _content_keys(sources: Sequence[Source], contents: Contents) -> list[str]:
    named = [_arguments(source.path) if source.command else [source.path] for source in sources]
    found, keys = iter(contents([file for files in named for file in files])), []
    for source, files in zip(sources, named, strict=True):
        # What a command gives is never reused if it names no file.
        content = list(filter(None, islice(found, len(files)))) or uuid.uuid4().hex
        way_in = source.path if source.command else audio.split_location(source.path)[1]
        keys.append(digest((content, way_in, source.channel, source.start, source.end, source.raw)))
    return keys


def _arguments(command: str) -> list[str]:
    """The words of a shell pipeline that could be its input files: all but the programs."""
    try:
        return [word for program in command.split("|") for word in shlex.split(program)[1:]]
    except ValueError:
        return []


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


def _by_row(view: View, index: Array, keys: Array, rows: Array, names: Sequence[str]) -> Array:
    index = index[np.argsort(index["key"], kind="stable")]
    table = np.zeros(len(keys), INDEX)
    table[rows] = index[np.searchsorted(index["key"], keys[rows])]
    spoken = rows[table["frames"][rows] > 0]
    sizes, firsts = np.unique(table["dims"][spoken], return_index=True)
    if len(sizes) > 1:
        found = first_few(f"{size} for '{names[spoken[first]]}'" for size, first in zip(sizes, firsts, strict=True))
        error = PluginError if view.extractor.reads_audio else InputError
        raise error(f"features '{view.extractor.name}' differ in size between recordings: {found}")
    return table


def _extract(views: Sequence[View], files: Sequence[Sequence[_Job]]) -> tuple[dict[int, Array], list[str]]:
    """One task: writes a pack for each view. Gives their indexes, and what is wrong with any recording."""
    problems = []
    with ExitStack() as stack:
        used = sorted({number for jobs in files for job in jobs for number in job.views})
        writers = {number: PackWriter(stack.enter_context(scratch_file(views[number].folder))) for number in used}
        started = time.thread_time()
        for done, jobs in enumerate(files):
            if done == PROBED_FILES and time.thread_time() - started < LIGHT_SECONDS * sum(map(len, files[:done])):
                stack.enter_context(_LIGHT_WORK)
            sounds = None
            for place, job in enumerate(jobs):
                stop_if_cancelled()
                try:
                    sound = None
                    if any(views[number].extractor.reads_audio for number in job.views):
                        sounds = sounds or audio.decode([later.source for later in jobs[place:]])
                        sound = next(sounds)
                    signals: dict[tuple[int, str], Array] = {}
                    for number in job.views:
                        frames = view_frames(views[number], job.name, job.key, job.source, sound, signals)
                        writers[number].add(job.key, frames, sound.sample_rate if sound else 0)
                except InputError as error:
                    problems.append(f"'{job.name}': {error}")
                    sounds = None  # a generator that raised is spent
        return {number: writer.finish() for number, writer in writers.items()}, problems


def view_frames(
    view: View, name: str, key: bytes, source: Source, sound: audio.Audio | None, signals: dict[tuple[int, str], Array]
) -> Frames:
    """One recording's frames. `signals` keeps its resampled and altered samples for other views."""
    samples = _samples(view, key, sound, signals) if sound and view.extractor.reads_audio else None
    if samples is None and (source.start or source.end is not None):
        raise InputError(
            "it has a start or end, but stored features may lack frames, so times cannot be placed in them. "
            "Store each segment's own features, or give Kaldi's row range [FIRST:LAST]."
        )
    with calling(view.extractor, f"recording '{name}'"):
        found = (
            view.extractor.load(source.path) if samples is None else view.extractor.extract(samples, view.sample_rate)
        )
        frames = np.ascontiguousarray(found, np.float32)
        if frames.ndim != 2 or not (frames.shape[1] or not len(frames)):
            raise PluginError(f"gave shape {frames.shape}, not (frames, dimensions)")
        if not np.isfinite(frames).all():
            raise PluginError("gave NaN or infinity")
    return frames


def _samples(view: View, key: bytes, sound: audio.Audio, signals: dict[tuple[int, str], Array]) -> Array:
    rate = view.sample_rate
    if sound.sample_rate < rate and not view.extractor.upsamples:
        raise InputError(
            f"its sample rate is {sound.sample_rate} Hz, below the {rate} Hz in use, so the upper band would be empty. "
            "Lower the protocol's sample_rate."
        )
    if (rate, "") not in signals:
        signals[rate, ""] = audio.resample(sound.samples, sound.sample_rate, rate)
    if view.augmenter is not None and (rate, view.alteration) not in signals:
        rng = np.random.default_rng(int(digest(view.alteration, key), 16))
        with calling(view.augmenter):
            signals[rate, view.alteration] = np.asarray(view.augmenter.alter(signals[rate, ""], rate, rng), np.float32)
    signals[rate, view.alteration].flags.writeable = False
    return signals[rate, view.alteration]

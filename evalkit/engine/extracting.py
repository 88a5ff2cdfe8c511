"""One task of the feature step: from some files to a pack for each front end.

Short recordings are read and analysed in blocks. One at a time, threads would spend longer handing the GIL back and
forth than working.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evalkit.audio import Audio, Source, decode
from evalkit.audio.decoding import decode_plain
from evalkit.chain.frontend import FrontEnd, Signals
from evalkit.components import Array, Frames
from evalkit.engine.entries import scratch_file
from evalkit.engine.executor import stop_if_cancelled
from evalkit.engine.packs import PackWriter
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError, MissingExtra, PluginError
from evalkit.hashing import digest
from evalkit.kernels.files import read_files

BLOCK_SAMPLES = 200_000  # they stay in the processor's cache
BLOCK_RECORDINGS = 64
WHOLE_FILE_BYTES = 200_000
READ_BYTES = 1_000_000  # of whole files at a time


@dataclass(frozen=True)
class Features:
    """A front end, and the folder of its frames."""

    folder: Path  # named by its key
    front_end: FrontEnd = field(compare=False)

    @classmethod
    def of(cls, front_end: FrontEnd, store: CachedStore) -> Features:
        seeds = [alteration.seed for alteration in front_end.alterations]
        is_copy = front_end.copy is not None  # the same augmenter hears other samples as an audio stage
        components = list(map(store.key, front_end.components()))
        key = digest(components, front_end.sample_rate, seeds, is_copy, front_end.crop)
        return cls(store.cache.folder / "features" / key, front_end)

    @property
    def index_folder(self) -> Path:
        """Where a pack's index stays when its frames are let go."""
        return _index_folder(self.folder)

    @property
    def streams(self) -> bool:
        """Whether its packs hold only the index: how many frames there are, and what the audio was."""
        return self.front_end.extractor.streams and self.front_end.extractor.reads_audio


def was_let_go(pack: Path) -> bool:
    return (_index_folder(pack.parent) / pack.name).is_file()


def _index_folder(folder: Path) -> Path:
    return folder.parents[1] / "frame-counts" / folder.name


class Job(NamedTuple):
    name: str
    key: bytes
    source: Source
    file_bytes: int | None
    """None unless the source's path is a plain file."""
    wanted_by: list[int]
    """The numbers of the front ends."""


class _Heard(NamedTuple):
    job: Job
    sound: Audio | None
    """None if only front ends with stored features want it."""
    signals: Signals


def extract(all_features: Sequence[Features], files: Sequence[Sequence[Job]]) -> tuple[dict[int, Array], list[str]]:
    """Gives the index of each front end's pack, and what is wrong with any recording."""
    problems: dict[str, InputError] = {}
    listening = {number for number, each in enumerate(all_features) if each.front_end.extractor.reads_audio}
    with ExitStack() as stack:
        writers = {}
        for number in sorted({number for jobs in files for job in jobs for number in job.wanted_by}):
            file = stack.enter_context(scratch_file(all_features[number].folder))
            writers[number] = PackWriter(file, index_only=all_features[number].streams)
        for block in _blocks(_hear(files, listening, problems)):
            facts = {job.key: (sound.sample_rate, sound.fingerprint()) if sound else (0, 0) for job, sound, _ in block}
            for number, writer in writers.items():
                own = [each for each in block if number in each.job.wanted_by and each.job.name not in problems]
                for job, frames in _frames(all_features[number].front_end, own, problems):
                    sample_rate, fingerprint = facts[job.key]
                    writer.add(job.key, frames, sample_rate, fingerprint if len(frames) else 0)
        indexes = {number: writer.finish() for number, writer in writers.items()}
    return indexes, [f"'{job.name}': {problems[job.name]}" for jobs in files for job in jobs if job.name in problems]


def _hear(files: Sequence[Sequence[Job]], listening: set[int], problems: dict[str, InputError]) -> Iterator[_Heard]:
    for jobs, data in zip(files, _whole_files(files, listening), strict=True):
        sounds = None
        for place, job in enumerate(jobs):
            stop_if_cancelled()
            if listening.isdisjoint(job.wanted_by):
                sounds = None
                yield _Heard(job, None, {})
                continue
            try:
                sound = None if data is None else decode_plain(job.source, data)
                if sound is None:
                    sounds = sounds or decode([later.source for later in jobs[place:]])
                    sound = next(sounds)
                yield _Heard(job, sound, {})
            except MissingExtra:
                raise
            except InputError as error:
                problems[job.name] = error
                sounds = None  # a generator that raised is spent


def _whole_files(files: Sequence[Sequence[Job]], listening: set[int]) -> Iterator[memoryview | None]:
    """The bytes of each small file that holds a single recording."""
    sizes = np.full(len(files), -1)
    for place, (job, *others) in enumerate(files):
        is_small = 0 < (job.file_bytes or 0) <= WHOLE_FILE_BYTES
        if is_small and not others and not job.source.command and listening.intersection(job.wanted_by):
            sizes[place] = job.file_bytes
    starts = np.unique(np.cumsum(sizes + 1) // READ_BYTES, return_index=True)[1]
    for places in np.split(np.arange(len(files)), starts[1:]):
        yield from read_files([files[place][0].source.path for place in places.tolist()], sizes[places])


def _blocks(recordings: Iterator[_Heard]) -> Iterator[list[_Heard]]:
    block = []
    samples = 0
    for heard in recordings:
        block.append(heard)
        samples += len(heard.sound.samples) if heard.sound else 0
        if samples >= BLOCK_SAMPLES or len(block) == BLOCK_RECORDINGS:
            yield block
            block = []
            samples = 0
    yield block


def _frames(front_end: FrontEnd, block: list[_Heard], problems: dict[str, InputError]) -> Iterator[tuple[Job, Frames]]:
    together = None
    if len(block) > 1 and front_end.extractor.reads_audio and front_end.extractor.keeps("extract_each", "extract"):
        with suppress(InputError, PluginError):  # one at a time then shows whose fault it is
            together = front_end.frames_of_each([(sound, job.key, signals) for job, sound, signals in block if sound])
    for place, heard in enumerate(block):
        try:
            yield heard.job, together[place] if together else _frames_of_one(front_end, heard)
        except MissingExtra:
            raise
        except InputError as error:
            problems[heard.job.name] = error


def _frames_of_one(front_end: FrontEnd, heard: _Heard) -> Frames:
    job, sound, signals = heard
    stop_if_cancelled()
    if sound and front_end.extractor.reads_audio:
        return front_end.frames(job.name, sound, job.key, signals)
    if job.source.start or job.source.end is not None:
        raise InputError(
            "it has a start or end, but stored features may lack frames, so times cannot be placed in them. "
            "Store each segment's own features, or give Kaldi's row range [FIRST:LAST]."
        )
    return front_end.stored_frames(job.name, job.source.path)

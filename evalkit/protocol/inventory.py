"""A protocol's sizes and all of its problems, those in audio headers too."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import polars as pl

from evalkit.audio import AudioInfo, Source, decode, probe, split_location
from evalkit.audio.streams import is_archived_wave
from evalkit.components import Array, Rows
from evalkit.errors import InputError, first_few
from evalkit.hashing import hash_files
from evalkit.kernels.files import signatures
from evalkit.protocol.checks import find_problems
from evalkit.protocol.leakage import find_copies
from evalkit.protocol.model import Protocol
from evalkit.trials import NONTARGET, TARGET

_FEATURE_SUFFIXES = (".ark", ".npy", ".htk", ".mfc", ".mfcc", ".fbank", ".plp", ".fea", ".prm")
_THREADS = 8  # they mostly wait on the disk
_FILES_PER_TASK = 32


@dataclass(frozen=True)
class Size:
    name: str
    speakers: int
    recordings: int
    hours: float | None
    """None unless every recording's length is known."""
    models: int | None = None
    targets: int | None = None
    nontargets: int | None = None


@dataclass(frozen=True)
class Inventory:
    sets: list[Size]
    conditions: list[Size]
    problems: list[str]
    notes: list[str]


def take_inventory(protocol: Protocol, *, read_files: bool = True) -> Inventory:
    files = _Files(protocol)
    problems, notes = find_problems(protocol, None, files.digests if read_files else None)
    if read_files:
        files.read_headers()
        problems += files.problems()
        notes += files.notes()
        copies, allowed = find_copies(protocol, None, files.fingerprints())
        problems, notes = list(dict.fromkeys(problems + copies)), list(dict.fromkeys(notes + allowed))

    def size(name: str, rows: Rows) -> Size:
        hours = float(files.seconds[rows].sum()) / 3600
        speakers = protocol.recordings["speaker"].gather(rows).drop_nulls().n_unique()
        return Size(name, speakers, len(rows), None if np.isnan(hours) else hours)

    conditions = [
        replace(
            size(name, condition.rows),
            models=len(condition.trials.models),
            targets=condition.trials.count(TARGET),
            nontargets=condition.trials.count(NONTARGET),
        )
        for name, condition in protocol.conditions.items()
    ]
    return Inventory([size(name, rows) for name, rows in protocol.sets.items()], conditions, problems, notes)


@dataclass
class _Files:
    protocol: Protocol
    hashes: dict[str, str | None] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    rates: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.seconds = np.full(len(self.protocol.recordings), np.nan)

    def digests(self, paths: Sequence[str]) -> list[str | None]:
        files = [split_location(path)[0] for path in paths]
        distinct = list(dict.fromkeys(files))
        groups = [distinct[start : start + _FILES_PER_TASK] for start in range(0, len(distinct), _FILES_PER_TASK)]
        self.hashes = dict(zip(distinct, chain.from_iterable(_in_threads(hash_files, groups)), strict=True))
        return [self.hashes[file] for file in files]

    def read_headers(self) -> None:
        rows = self.protocol.used_rows(None)
        rows = rows[self.protocol.readable(rows) & ~np.isin(rows, list(self.protocol.faults))]
        sources = zip(rows, self.protocol.sources(rows), strict=True)
        audio = [(row, source) for row, source in sources if self._is_audio(source)]
        for (row, source), info in zip(audio, _in_threads(_header, [source for _, source in audio]), strict=True):
            if isinstance(info, str):
                self.faults.append(info)
            else:
                self.seconds[row], self.rates[source.path] = info.seconds, info.sample_rate

    def fingerprints(self) -> Array:
        """Decodes only the recordings that are as long as one in a file of another size, as a copy would be."""
        rows = np.flatnonzero(self.seconds > 0)
        sources = self.protocol.sources(rows)
        sizes = signatures([source.path for source in sources])[:, 0]
        found = pl.DataFrame({"seconds": self.seconds[rows], "size": sizes}).with_row_index()
        suspects = found.filter(pl.col("size").n_unique().over("seconds") > 1)["index"].to_list()
        fingerprints = np.zeros(len(self.seconds), np.uint64)
        fingerprints[rows[suspects]] = list(_in_threads(_fingerprint, [sources[place] for place in suspects]))
        return fingerprints

    def problems(self) -> Iterator[str]:
        if faults := list(dict.fromkeys(self.faults)):
            more = f"\n    and {len(faults) - 20:,} more" if len(faults) > 20 else ""
            yield "some audio cannot be used:" + "".join(f"\n    {fault}" for fault in faults[:20]) + more
        wanted = self.protocol.sample_rate
        if low := [f"{path} ({rate} Hz)" for path, rate in self.rates.items() if rate < wanted]:
            yield f"{len(low):,} file(s) have a rate below {wanted} Hz: {first_few(low)}. Lower `sample_rate`."

    def notes(self) -> Iterator[str]:
        for rate, count in sorted(Counter(self.rates.values()).items()):
            if rate > self.protocol.sample_rate:
                yield f"{count:,} file(s) at {rate} Hz will be resampled to {self.protocol.sample_rate} Hz."

    def _is_audio(self, source: Source) -> bool:
        """Not so for stored features, or for a missing file, which is reported already."""
        if source.command:
            return True
        file, suffix = split_location(source.path)
        if self.hashes.get(file) is None:
            return False
        return is_archived_wave(source.path) if suffix else not file.lower().endswith(_FEATURE_SUFFIXES)


def _in_threads[T, R](work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """A few at a time, so that a million files do not wait as a million futures, and Ctrl-C is quick."""
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(work, items, buffersize=1024)


def _header(source: Source) -> AudioInfo | str:
    """What the header says, or what is wrong."""
    try:
        info = probe(source)
        if info.channels > 1 and source.channel is None:  # only the samples show whether a choice is needed
            list(decode([source]))
    except InputError as error:
        return str(error)
    return info


def _fingerprint(source: Source) -> int:
    """0 for silence, and for damage that a run will name."""
    try:
        sound = next(decode([source]))
    except InputError:
        return 0
    return sound.fingerprint() if sound.samples.any() else 0

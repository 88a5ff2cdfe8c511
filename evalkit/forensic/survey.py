"""One pass over the protocol's audio, kept in the cache: where its speech is, and whether a case's file is in it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from evalkit.audio import Source, decode
from evalkit.components import Array, Arrays, Rows
from evalkit.engine.executor import stop_if_cancelled
from evalkit.engine.keys import versions
from evalkit.engine.recording_keys import recording_keys
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError
from evalkit.forensic.acoustics import HOPS_PER_SECOND, find_speech
from evalkit.forensic.exhibits import CaseFile
from evalkit.hashing import digest
from evalkit.protocol import Protocol
from evalkit.saved.hearing import SAME_RHYTHM, Hearing

GROUP_RECORDINGS = 64
PIECE_HOPS = 280  # long enough that its rhythm does not recur by chance in many hours
MOST_PIECES = 8  # of each of the case's files


@dataclass(frozen=True)
class Surveyed:
    fingerprint: int
    sample_rate: int
    speech: Array
    """(hops,)"""


def in_groups(
    store: CachedStore, label: str, listen: Callable[[Sequence[Source]], Arrays], sources: Sequence[Source], key: object
) -> Iterator[tuple[slice, Arrays]]:
    """What `listen` finds in each group of the sources, from the cache if it can be. `key` has what else decides it."""
    keys = recording_keys(sources, store.contents)
    platform = versions()
    groups = [slice(first, first + GROUP_RECORDINGS) for first in range(0, len(sources), GROUP_RECORDINGS)]
    entries = [store.entry("listening", digest(label, platform, key, keys[group])) for group in groups]
    missing = [(group, entry) for group, entry in zip(groups, entries, strict=True) if not store.has(entry)]
    tasks = [partial(listen, sources[group]) for group, _ in missing]
    for arrays, (_, entry) in zip(store.executor.map(label, tasks), missing, strict=True):
        entry.write(arrays)
    return ((group, entry.read()) for group, entry in zip(groups, entries, strict=True))


def survey(
    protocol: Protocol, rows: Rows, what: str, files: Sequence[CaseFile], store: CachedStore
) -> Iterator[tuple[int, Surveyed]]:
    """Each of these recordings. Refuses one that shares audio with the case: a copy in any format, or an excerpt."""
    rows = rows[protocol.audio[rows]["path"].arg_sort().to_numpy()]  # so that a file is decoded once
    pieces = [_pieces(file.hearing.onsets) for file in files]
    fingerprints = [file.sound.fingerprint() for file in files]
    for group, heard in in_groups(store, f"listening to the {what}", _listen, protocol.sources(rows), ()):
        for file, own_pieces, fingerprint in zip(files, pieces, fingerprints, strict=True):
            copies = np.flatnonzero(heard["fingerprints"] == np.uint64(fingerprint)).tolist()
            places = copies or np.searchsorted(heard["onset ends"], _matches(own_pieces, heard["onsets"])).tolist()
            if places:
                name = protocol.recordings["id"][int(rows[group][places[0]])]
                raise InputError(
                    f"{file.exhibit.path} holds audio of the recording '{name}', which is in the {what}. "
                    "The case's speakers must not be among those: take them out of the protocol."
                )
        speech = np.split(heard["speech"], heard["speech ends"][:-1])
        surveyed = map(Surveyed, heard["fingerprints"].tolist(), heard["rates"].tolist(), speech, strict=True)
        yield from zip(rows[group].tolist(), surveyed, strict=True)


def _listen(sources: Sequence[Source]) -> Arrays:
    fingerprints, rates, onsets, speech = [], [], [], []
    for sound in decode(sources):
        stop_if_cancelled()
        hearing = Hearing.of(sound)
        fingerprints.append(sound.fingerprint())
        rates.append(sound.sample_rate)
        onsets.append(hearing.onsets)
        speech.append(find_speech(hearing))
    return {
        "fingerprints": np.array(fingerprints, np.uint64),
        "rates": np.array(rates),
        "onsets": np.concatenate(onsets).astype(np.float16),
        "onset ends": np.cumsum([len(each) for each in onsets]),
        "speech": np.concatenate(speech),
        "speech ends": np.cumsum([len(each) for each in speech]),
    }


def _pieces(onsets: Array) -> Array:
    """(pieces, PIECE_HOPS) Evenly spread, each of length 1. A mostly silent one has too little rhythm to go by."""
    if len(onsets) < PIECE_HOPS:
        return np.empty((0, PIECE_HOPS), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(onsets, PIECE_HOPS)[:: HOPS_PER_SECOND // 2]
    energies = np.sort(np.square(windows), axis=1)
    lively = windows[energies[:, : -PIECE_HOPS // 10].sum(axis=1) > 0.15 * energies.sum(axis=1)]
    chosen = lively[np.linspace(0, len(lively) - 1, min(len(lively), MOST_PIECES)).astype(int)]
    return chosen / np.linalg.norm(chosen, axis=1, keepdims=True)


def _matches(pieces: Array, onsets: Array) -> Array:
    """The middles of the stretches that have the rhythm of one of the pieces."""
    from scipy import signal

    if not len(pieces) or len(onsets) < PIECE_HOPS:
        return np.empty(0, np.intp)
    onsets = onsets.astype(np.float32)
    energies = np.cumsum(np.append(0, np.square(onsets, dtype=np.float64)))
    norms = np.sqrt(energies[PIECE_HOPS:] - energies[:-PIECE_HOPS])
    products = signal.oaconvolve(onsets[None], pieces[:, ::-1], axes=1)[:, PIECE_HOPS - 1 : len(onsets)]
    return np.flatnonzero(products.max(axis=0) > SAME_RHYTHM * norms + 1e-2) + PIECE_HOPS // 2

"""Finds one list's ids in another."""

import itertools

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit import _numbering
from evalkit.tables.files import AUDIO_SUFFIXES

ABSENT = -1
_SLICE = 1 << 18
_EXTENSION = rf"(?i)\.({'|'.join(AUDIO_SUFFIXES)})$"


def in_one_form(ids: pl.Series) -> pl.Series:
    """Unicode's NFC. ASCII is that already, and is quicker to recognise than to normalise."""
    return ids if ids.str.len_bytes().sum() == ids.str.len_chars().sum() else ids.str.normalize("NFC")


def numbered(ids: pl.Series) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The row where each distinct id first is, and each row's number among those.

    Hashes are numbered, which is several times quicker than text. If two ids share one, another seed is tried.
    """
    for seed in itertools.count():
        firsts, index = _numbering.number(np.ascontiguousarray(ids.hash(seed).to_numpy()))
        if len(firsts) == len(ids) or _same(ids, ids.gather(firsts), index):
            break
    return firsts, index


def _same(ids: pl.Series, distinct: pl.Series, index: NDArray[np.int32]) -> bool:
    """In slices, which stay in cache."""
    rows = index.view(np.uint32)
    slices = (slice(start, start + _SLICE) for start in range(0, len(ids), _SLICE))
    return all(distinct.gather(rows[each]).equals(ids[each]) for each in slices)


def dense_ranks(ids: pl.Series) -> NDArray[np.int32]:
    """From 1, in alphabetical order, and 0 for null. Only the distinct ids are sorted."""
    firsts, index = numbered(ids)
    return ids.gather(firsts).rank("ordinal").fill_null(0).to_numpy().astype(np.int32)[index]


def places_of(ids: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """Where each id is in `among`, whose values are distinct; ABSENT where it is not there."""
    places = numbered(pl.concat([among.cast(pl.String), ids.cast(pl.String)]))[1][len(among) :]
    places[places >= len(among)] = ABSENT
    return places


def find_ids(ids: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """As `places_of`, but ids may differ by an audio extension wherever that leaves one reading on both sides."""
    places = places_of(ids, among)
    if ABSENT not in places:
        return places
    distinct = ids.drop_nulls().unique()
    ours, theirs = distinct.str.replace(_EXTENSION, ""), among.str.replace(_EXTENSION, "")
    clear = theirs.is_unique() & ~theirs.is_in(ours.filter(ours.is_duplicated()).implode())
    by_stem = places_of(ids.str.replace(_EXTENSION, ""), theirs.filter(clear))
    rows = np.append(clear.arg_true().to_numpy().astype(np.int32), np.int32(ABSENT))
    return np.where(places == ABSENT, rows[by_stem], places)


def at_places(values: pl.DataFrame, places: NDArray[np.integer]) -> pl.DataFrame:
    """A row for each place, empty where it is ABSENT."""
    return values.select(pl.all().gather(pl.Series(places).replace(ABSENT, None)))

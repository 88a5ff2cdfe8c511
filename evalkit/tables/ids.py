"""Finds one list's ids in another."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.tables.files import AUDIO_SUFFIXES

ABSENT = -1
_EXTENSION = rf"(?i)\.({'|'.join(AUDIO_SUFFIXES)})$"


def places_of(ids: pl.Series, among: pl.Series) -> NDArray[np.int32]:
    """Where each id is in `among`, whose values are distinct; ABSENT where it is not there."""
    places = ids.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32)
    return places.fill_null(ABSENT).to_numpy()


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

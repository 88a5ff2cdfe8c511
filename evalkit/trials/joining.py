"""Finds one list's trials in another, by their ids and never by their order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.tables.ids import ABSENT, find_ids
from evalkit.trials.table import Trials

_SIDE = ":[ab]$"


def find_trials(wanted: Trials, offered: Trials) -> NDArray[np.int32]:
    """Each wanted trial's row among those offered, or ABSENT."""
    test_count = len(wanted.tests)
    wanted_codes = _codes(wanted.models.index, wanted.tests.index, test_count)
    models = find_ids(offered.models.ids, wanted.models.ids)[offered.models.index]
    attempts = []
    for offered_tests, wanted_tests in _spellings(offered.tests.ids, wanted.tests.ids):
        if offered_tests.is_duplicated().any() or wanted_tests.is_duplicated().any():
            break
        tests = find_ids(offered_tests, wanted_tests)[offered.tests.index]
        attempts.append(_search(wanted_codes, _codes(models, tests, test_count)))
        if ABSENT not in attempts[-1]:
            break
    return min(attempts, key=lambda rows: np.count_nonzero(rows == ABSENT))


def nist_ids(names: pl.Series, sides: pl.Series | None = None) -> pl.Series:
    """One spelling for a NIST segment: 'dir/Name.sph:A', 'name_A', and 'name' with side 'a' are all 'name:a'.

    A name with no side is just 'name'.
    """
    words = names.unique().drop_nulls()
    plain = (
        words.str.to_lowercase()
        .str.replace(r"^.*[/\\]", "")
        .str.replace(r"[_-]([ab])$", ":$1")
        .str.replace(r"\.(sph|flac|wav)(:[ab])?$", "$2")
    )
    ids = names.replace_strict(words, plain, default=None, return_dtype=pl.String)
    if sides is None:
        return ids
    return (ids.str.replace(_SIDE, "") + ":" + sides.str.to_lowercase()).fill_null(ids)


def _spellings(*lists: pl.Series) -> Iterator[list[pl.Series]]:
    """Two files' test ids as they are, then as NIST segments, which are written name.sph:A, name_A, or name and a.

    Folders and sides are dropped only if one file has none: where both have them, they tell recordings apart.
    """
    yield list(lists)
    plain = [nist_ids(ids) for ids in lists]
    folders = [ids.str.replace_all("\\", "/", literal=True).str.extract("^(.*/)").fill_null("") for ids in lists]
    if all((each != "").any() for each in folders):
        plain = [each + ids for each, ids in zip(folders, plain, strict=True)]
    yield plain
    if not all(ids.str.contains(_SIDE).any() for ids in plain):
        yield [ids.str.replace(_SIDE, "") for ids in plain]


def _codes(models: NDArray[Any], tests: NDArray[Any], test_count: int) -> NDArray[np.int64]:
    """A number per trial, or ABSENT where either index is."""
    codes = models.astype(np.int64)
    codes *= test_count
    codes += tests
    codes[(models == ABSENT) | (tests == ABSENT)] = ABSENT
    return codes


def _search(wanted: NDArray[np.int64], offered: NDArray[np.int64]) -> NDArray[np.int32]:
    if np.array_equal(wanted, offered):
        return np.arange(len(wanted), dtype=np.int32)
    # Both are sorted first, since a search in order stays in cache.
    want_order, offer_order = np.argsort(wanted), np.argsort(offered)
    places = np.searchsorted(offered[offer_order], wanted[want_order])
    rows = np.empty(len(wanted), np.int32)
    rows[want_order] = offer_order.take(places, mode="clip")
    rows[offered[rows] != wanted] = ABSENT
    return rows

import os

import numpy as np
import polars as pl
import pytest

from evalkit import _numbering, kernels
from evalkit.kernels.files import read_files, read_spans, signatures
from evalkit.tables.ids import ABSENT, dense_ranks, numbered, places_of


@pytest.mark.parametrize(("count", "distinct"), [(0, 1), (1, 1), (1000, 7), (30_000, 20_000)])
def test_hashes_are_numbered_by_first_use(count, distinct):
    rng = np.random.default_rng(0)
    hashes = rng.integers(2**63, size=distinct, dtype=np.uint64)[rng.integers(distinct, size=count)]
    numbers = {}
    expected = [numbers.setdefault(value, len(numbers)) for value in hashes.tolist()]
    firsts, index = _numbering.number(hashes)
    assert index.tolist() == expected
    assert firsts.tolist() == np.unique(expected, return_index=True)[1].tolist()


def test_ids_that_share_a_hash_are_still_told_apart(monkeypatch):
    proper = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids, seed: proper(ids, seed) * (seed > 0))
    assert numbered(pl.Series(["b", "a", None, "b"]))[1].tolist() == [0, 1, 2, 0]


def test_places_and_ranks_by_hand():
    ids = pl.Series(["b", "z", None, "a", "b"])
    assert places_of(ids, pl.Series(["a", "b"])).tolist() == [1, ABSENT, ABSENT, 0, 1]
    assert dense_ranks(ids).tolist() == [2, 3, 0, 1, 2]


def test_many_files_at_once(tmp_path):
    (tmp_path / "é").write_bytes(b"12345")
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    paths = [f"{tmp_path}/{name}" for name in ("é", "missing", "a\0b", "", "pipe", "empty")]
    status, found = (tmp_path / "é").stat(), signatures(paths)
    assert found[0].tolist() == [5, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
    assert read_files(paths, found[:, 0]) == [b"12345", None, None, None, None, b""]
    assert read_files(paths[:1] * 2, [4, 6]) == [None, None]
    data, counts = read_spans([paths[0], paths[0], paths[1]], [3, 1, 0], [2, 9, 1])
    assert (data[:6].tobytes(), counts.tolist()) == (b"452345", [2, 4, -1])


@pytest.mark.parametrize("value", [0, 3.4e38, -1e-45, np.inf, -np.inf, np.nan])
def test_all_finite(value):
    frames = np.ones((7, 11), np.float32)
    frames[6, 9] = value
    assert kernels.all_finite(frames) == np.isfinite(frames).all()

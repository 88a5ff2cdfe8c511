"""Lists like VoxCeleb's, where stored vectors serve on both sides, against the definitions in float64."""

import shutil

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evalkit
from benchmarks import vectors as made
from evalkit.chain.stages import Chain
from evalkit.engine.cache import Cache
from evalkit.tables import containers
from evalkit_plugins.transforms.cosine import Cosine

TOP, COHORT = 20, 400


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(made, "COHORT", COHORT)
    monkeypatch.setattr(made, "COHORT_SPEAKERS", 80)
    monkeypatch.setattr(made, "SIZE", 24)
    return lambda form: made.write_vectors(tmp_path / form, 0.005, form)


def run(path, scorer="cosine", normalizer="as-norm"):
    system = {"backend": {"use": "stored-vectors", "path": str(path)}, "scorer": scorer}
    options = {"use": normalizer, "max_models": COHORT, "max_segments": COHORT}
    system["normalizer"] = options | ({"top": TOP} if normalizer == "as-norm" else {})
    protocol, cache = path.with_name("protocol.toml"), path.with_name("cache")
    return evalkit.run(protocol, system, cache=cache, resamples=0).scored[0]


def by_definition(path, score, top):
    stored = np.load(path)
    rows = {name: row for row, name in enumerate(stored["ids"])}
    trials = pl.read_csv(path.with_name("trials.txt"), separator=" ", has_header=False)
    models, tests = ([rows[name] for name in side] for side in trials[:, 1:])
    scores = score(stored["vectors"].astype(np.float64))
    highest = np.sort(scores[:, -COHORT:])[:, -top:]
    means, deviations = highest.mean(1), highest.std(1)
    return sum((scores[models, tests] - means[side]) / deviations[side] for side in (models, tests)) / 2


def cosines(vectors):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units @ units.T


@pytest.mark.parametrize(("normalizer", "top"), [("as-norm", TOP), ("s-norm", COHORT)])
def test_cosine_scores_equal_the_definition(write, normalizer, top):
    path = write("npz")
    assert_allclose(run(path, normalizer=normalizer).scores, by_definition(path, cosines, top), atol=2e-5)


def test_each_recording_meets_the_cohort_once_and_its_vector_is_not_stored(write):
    run(path := write("npz"))
    cache = Cache(path.with_name("cache"))
    statistics = [file for file in cache.files() if file.kind == "cohort-statistics"]
    assert len(statistics) == 3  # batches of 725 recordings
    assert cache.size() < path.stat().st_size


@pytest.mark.parametrize("form", ["ark", "npy"])
def test_every_form_gives_the_same_scores(write, form):
    assert np.array_equal(run(write(form)).scores, run(write("npz")).scores)


def test_plda_scores_are_those_of_its_plain_blocks(write):
    class PlainPlda(type(evalkit.component("plda"))):
        name = "plain-plda"

        def score_block(self, models, tests):
            return super().score_block(models, tests)

    evalkit.register(PlainPlda)
    path = write("npz")
    assert_allclose(run(path, "plda").scores, run(path, "plain-plda").scores, atol=2e-5)


def test_a_subclass_that_scores_differently_inherits_no_shortcut(write):
    class Lopsided(Cosine):
        name = "lopsided"

        def score_block(self, models, tests):
            return models["vectors"] @ tests.vectors.T

    def products(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ vectors.T

    evalkit.register(Lopsided)
    path = write("npz")
    stored, found = np.load(path), run(path, "lopsided")
    rows = {name: row for row, name in enumerate(stored["ids"])}
    models, tests = ([rows[name] for name in side.trial_ids] for side in found.trials.sides.values())
    scores = products(stored["vectors"].astype(np.float64))
    of_models, of_tests = np.sort(scores[models, -COHORT:])[:, -TOP:], np.sort(scores[-COHORT:, tests].T)[:, -TOP:]
    expected = sum((scores[models, tests] - each.mean(1)) / each.std(1) for each in (of_models, of_tests)) / 2
    assert_allclose(found.scores, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (np.zeros(24), "all zeros"),
        (np.full(24, np.nan), "NaN"),
        (np.ones(25), "25 values"),
        (np.ones((2, 12)), "shape"),
    ],
)
def test_one_bad_file_among_many_is_named(write, vector, cause):
    path = write("npy")
    np.save(bad := sorted(path.rglob("*.npy"))[-3], vector.astype(np.float32))
    with pytest.raises(evalkit.InputError, match=f"{bad.stem}.*{cause}"):
        run(path)


def test_a_large_archive_is_read_by_rows_and_its_checksum_still_counts(write, monkeypatch):
    expected = run(path := write("npz")).scores
    monkeypatch.setattr(containers, "_LARGE_BYTES", 1000)
    assert isinstance(containers.read_arrays(path)["vectors"], np.memmap)
    shutil.rmtree(path.with_name("cache"))
    assert np.array_equal(run(path).scores, expected)
    data = bytearray(path.read_bytes())
    data[-5000] ^= 1
    path.write_bytes(data)
    with pytest.raises(evalkit.InputError, match=r"vectors\.npz: damaged"):
        run(path)


def test_a_subclass_with_its_own_score_trials_is_not_taken_as_symmetric():
    class Own(Cosine):
        def score_trials(self, models, tests, model_rows, test_rows):
            return models["vectors"][model_rows, 0]

    backend = evalkit.component("stored-vectors", path=__file__)
    assert Chain(backend=backend, scorer=Cosine()).symmetric
    assert not Chain(backend=backend, scorer=Own()).symmetric

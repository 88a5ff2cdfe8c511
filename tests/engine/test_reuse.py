"""A backend's vectors are computed once for each example, whatever list, condition or role asks for them."""

import numpy as np
import pytest

import evalkit
from evalkit.components import Transform, VectorBackend
from tests.tiny import PROTOCOL

SYSTEM = {"name": "mine", "features": {"use": "mfcc", "normalize": "none"}, "backend": "noting", "scorer": "cosine"}
BATCHES = []


class OpensNothing:
    def files(self):
        return []  # the tests, which count as its package, use libraries that could open files unseen


class Noting(OpensNothing, VectorBackend):
    name = "noting"

    def embed_batch(self, batch):
        BATCHES.append(["+".join(names) for names in batch.recordings])
        return np.stack([frames.std(axis=0) for frames in batch.each_frames()])


class Pooling(Noting):
    name = "pooling"
    pools_recordings = True


class Pairs(Noting):
    name = "pairs"
    batch_size = 2


class Sized(Noting):
    name = "sized"
    batch_size: int = 4


class Cube(OpensNothing, Transform):
    name = "cube"

    def apply(self, vectors):
        return vectors**3


class StreamedCube(Cube):
    name = "streamed-cube"
    streams = True


@pytest.fixture
def embedded(tiny, registry):
    """Runs a system, and gives the examples that its backend was asked for."""
    for component in (Noting, Pooling, Pairs, Sized, Cube, StreamedCube):
        evalkit.register(component)

    def run(**changes):
        BATCHES.clear()
        run.results = tiny.run(SYSTEM | changes, {})
        return sorted(example for batch in BATCHES for example in batch)

    return run


def test_removing_a_test_computes_no_vector_and_changes_no_other_score(tiny, embedded):
    assert embedded() == [f"{speaker}{take}" for speaker in "xyz" for take in (1, 2, 3)]
    before = dict(zip(tiny.trials, embedded.results.scored[0].scores, strict=True))
    kept = [trial for trial in tiny.trials if trial[1] != "y2"]
    tiny.write_trials(kept)
    assert embedded() == []
    assert embedded.results.scored[0].scores == pytest.approx([before[trial] for trial in kept], abs=1e-6)
    assert embedded.results.reused["models and vectors"] == (8, 8)


def test_a_new_condition_over_the_same_recordings_computes_no_vector(tiny, embedded):
    embedded()
    tiny.write("swapped.tsv", ["model recording label", "x3 x1 target", "x3 y1 nontarget", "z2 z3 target"])
    tiny.protocol.write_text(PROTOCOL + '[conditions.swapped]\ntrials = "swapped.tsv"\n')
    assert embedded() == []
    assert [row.condition for row in embedded.results.rows] == ["eval", "swapped"]


def test_only_a_new_or_changed_recording_is_embedded(tiny, embedded):
    tiny.write_trials([trial for trial in tiny.trials if trial[1] != "y2"])
    embedded()
    tiny.write_trials(tiny.trials)
    assert embedded() == ["y2"]
    tiny.write_audio("z3", evalkit.read_audio(tiny.folder / "z3.wav").samples[::-1])
    assert embedded() == ["z3"]


def test_data_roles_share_the_backgrounds_vectors(embedded):
    assert len(embedded(transforms=["wccn"])) == 9 + 18
    assert embedded(normalizer="s-norm") == []


def test_a_pooling_backend_enrols_on_the_mean_of_vectors_that_it_has_already(tiny, embedded):
    embedded(backend="pooling")
    tiny.write("enroll.tsv", ["model recording", "x x1", "x x2", "y y1"])
    tiny.write_trials([("x", "x3"), ("x", "y3"), ("y", "y3")])
    assert embedded(backend="pooling") == []

    mfcc = evalkit.component("mfcc", normalize="none")
    x1, x2, x3 = (
        mfcc.extract(evalkit.read_audio(tiny.folder / f"x{take}.wav").samples, 8000).std(axis=0) for take in (1, 2, 3)
    )
    model = (x1 + x2) / 2
    cosine = model @ x3 / np.linalg.norm(model) / np.linalg.norm(x3)
    assert embedded.results.scored[0].scores[0] == pytest.approx(cosine, abs=1e-6)


@pytest.mark.parametrize(("backend", "most"), [("pairs", 2), ({"use": "sized", "batch_size": 1}, 1)])
def test_no_call_gets_more_than_the_stated_batch_size(embedded, backend, most):
    embedded()
    assert max(map(len, BATCHES)) > most
    expected = embedded.results.scored[0].scores
    assert len(embedded(backend=backend)) == 9
    assert max(map(len, BATCHES)) == most
    assert np.array_equal(embedded.results.scored[0].scores, expected)


def test_a_stage_that_streams_stores_nothing_and_scores_the_same(tiny, embedded):
    embedded(transforms=["streamed-cube"])
    streamed = embedded.results.scored[0].scores
    assert not (tiny.cache / "transformed-vectors").exists()
    embedded(transforms=["cube"])
    assert (tiny.cache / "transformed-vectors").exists()
    assert np.array_equal(embedded.results.scored[0].scores, streamed)


def test_a_run_says_how_much_it_reused(tiny, cli):
    command = ["run", tiny.protocol, "-s", "gmm-ubm", "--set", "ubm.components=8", "--cache", tiny.cache]
    assert "Reused from the cache: 0 of 27 feature matrices, 0 of 1 trained stages, 0 of 3 models" in cli(*command).err
    assert "27 of 27 feature matrices, 1 of 1 trained stages, 3 of 3 models and vectors, 18 of 18" in cli(*command).err

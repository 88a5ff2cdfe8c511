import numpy as np
import pytest
from scipy.stats import multivariate_normal

from evalkit import train
from evalkit.components import Batch, Dataset
from evalkit_plugins.transforms import Nap, Plda

LOADINGS = np.random.default_rng(1).standard_normal((6, 2))
NOISE = np.eye(6) + 0.3 * np.random.default_rng(2).standard_normal((6, 6))


def draw(speakers):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(speakers), rng.integers(1, 6, speakers))
    voices = rng.standard_normal((speakers, 2)) @ LOADINGS.T
    return Dataset.of(vectors=5 + voices[labels] + rng.standard_normal((len(labels), 6)) @ NOISE.T, speakers=labels + 1)


def log_likelihood(plda, vectors):
    """Of one speaker's vectors, as one long Gaussian."""
    count, state = len(vectors), plda.state
    covariance = np.kron(np.ones((count, count)), state["between"]) + np.kron(np.eye(count), state["within"])
    return multivariate_normal.logpdf((vectors - state["origin"] - state["mean"]).ravel(), cov=covariance)


def test_em_recovers_both_covariances():
    plda = train(Plda(rank=2, shrinkage=0), draw(4000))
    for name, truth in (("between", LOADINGS @ LOADINGS.T), ("within", NOISE @ NOISE.T)):
        assert np.linalg.norm(plda.state[name] - truth) < 0.06 * np.linalg.norm(truth)
    assert np.linalg.matrix_rank(plda.state["between"], tol=1e-9) == 2


@pytest.mark.parametrize("rank", [2, 6])
def test_em_never_lowers_the_likelihood(rank):
    data = draw(40)
    groups = [data.vectors()[data.speakers == speaker] for speaker in np.unique(data.speakers)]
    models = [train(Plda(rank=rank, iterations=iterations), data) for iterations in range(1, 6)]
    assert (np.diff([sum(log_likelihood(plda, group) for group in groups) for plda in models]) > 0).all()


@pytest.mark.parametrize("rank", [2, 6])
def test_scores_equal_the_direct_gaussian_formula(rank):
    data = draw(40)
    plda, models, tests = train(Plda(rank=rank, shrinkage=0), data), data.vectors()[:3], data.vectors()[-4:]
    expected = [
        [
            log_likelihood(plda, np.stack([u, v])) - log_likelihood(plda, u[None]) - log_likelihood(plda, v[None])
            for v in tests
        ]
        for u in models
    ]
    found = plda.score_block(plda.enroll(Batch.of(vectors=models)), Batch.of(vectors=tests))
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize(("size", "nap"), [(100, False), (5000, False), (10, True)])
def test_a_dozen_speakers_are_enough_even_with_singular_covariances(size, nap):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(32), 3) + 1
    vectors = np.float32(np.repeat(3 * rng.standard_normal((32, size)), 3, axis=0) + rng.standard_normal((96, size)))
    if nap:
        vectors = train(Nap(), Dataset.of(vectors=vectors[:36], speakers=labels[:36])).apply(vectors)
    plda = train(Plda(), Dataset.of(vectors=vectors[:36], speakers=labels[:36]))
    block = plda.score_block(plda.enroll(Batch.of(vectors=vectors[36::3])), Batch.of(vectors=vectors[37::3]))
    assert np.mean(block.argmax(axis=0) == np.arange(20)) >= 0.9

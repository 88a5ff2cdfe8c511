import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import evalkit
from evalkit import Dataset
from evalkit_plugins.transforms.clusters import likely_speakers, silhouette
from evalkit_plugins.transforms.domain import DomainNorm
from evalkit_plugins.transforms.scaling import unit_length

SIZE = 64


def voices(speakers, takes, seed=0, nuisance=4):
    """A domain that shifts every vector, and whose channel moves them along three directions."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(speakers), takes)
    vectors = 1 + rng.normal(size=(speakers, SIZE))[labels] + rng.normal(0, 0.6, (len(labels), SIZE))
    vectors[:, :3] += rng.normal(0, nuisance, (len(labels), 3))
    return vectors, labels + 1


def trained(vectors, speakers, **options):
    return evalkit.train(DomainNorm(**options), Dataset.of(vectors=vectors, speakers=speakers))


def eer(vectors, speakers):
    pairs, units = np.triu_indices(len(vectors), 1), unit_length(vectors)
    labels = (speakers[:, None] == speakers)[pairs][np.argsort((units @ units.T)[pairs])]
    return np.maximum(np.cumsum(labels) / labels.sum(), 1 - np.cumsum(~labels) / (~labels).sum()).min()


@pytest.mark.parametrize("labelled", [True, False])
def test_it_halves_the_errors_on_other_speakers_of_the_domain(labelled):
    vectors, speakers = voices(80, 6)
    transform = trained(vectors, speakers if labelled else 1 + np.arange(len(vectors)))
    tests, truth = voices(60, 6, seed=1)
    assert eer(transform.apply(tests), truth) < eer(tests, truth) / 2


@pytest.mark.parametrize(("speakers", "takes", "labelled"), [(1, 1, True), (2, 1, True), (8, 30, True), (3, 99, False)])
def test_few_speakers_change_no_cosine_however_many_recordings_they_have(speakers, takes, labelled):
    vectors, labels = voices(speakers, takes, nuisance=1)
    transform = trained(vectors, labels if labelled else 1 + np.arange(len(vectors)))
    tests, _ = voices(5, 2, seed=1)
    np.testing.assert_allclose(transform.apply(tests), unit_length(tests), atol=1e-6)


def test_trust_follows_the_speakers_and_each_weighs_the_same():
    vectors, speakers = voices(25, 4)
    transform = trained(vectors, speakers)
    assert transform.trust == 0.49  # log(25 / 8) / log(10)
    np.testing.assert_allclose(transform.state["mean"], 0.9 * 0.49 * unit_length(vectors).mean(axis=0), atol=1e-6)
    rows = np.r_[np.tile(np.arange(4), 50), 4:100]
    np.testing.assert_allclose(trained(vectors[rows], speakers[rows]).state["mean"], transform.state["mean"], atol=1e-6)


def test_copies_of_one_vector_whiten_nothing():
    transform = trained(np.ones((200, 5)), 1 + np.arange(200) // 2)
    np.testing.assert_allclose(transform.state["projection"], np.eye(5), atol=1e-6)


def test_clusters_are_the_speakers_and_the_silhouette_is_scikit_learns():
    vectors, speakers = voices(20, 8, nuisance=1)
    assert adjusted_rand_score(speakers, likely_speakers(vectors)) > 0.9
    distances, labels = np.linalg.norm(vectors[:, None] - vectors, axis=2), np.r_[99, speakers[1:] % 7]
    assert silhouette(distances, labels) == pytest.approx(silhouette_score(distances, labels, metric="precomputed"))

import numpy as np
import pytest
from sklearn.svm import SVC

from evalkit import train
from evalkit.components import Batch, Dataset
from evalkit.errors import InputError
from evalkit_plugins.svm import Svm


def scores(impostors, speakers, models, tests, **options):
    svm = train(Svm(**options), Dataset.of(vectors=impostors, speakers=speakers))
    return svm.score_block(svm.enroll(models), Batch.of(vectors=tests))


def test_scores_are_distances_from_the_hyperplane():
    case = [[0, -1], [0, 1], [-5, 0]], [1, 2, 3], Batch.of(vectors=[[4, 0]]), [[4, 9], [2, 1], [-1, 0]]
    np.testing.assert_allclose(scores(*case), [[1, 0, -1.5]], atol=1e-6)
    np.testing.assert_allclose(scores(*case, unit="vector"), [[2, 0, -3]], atol=1e-6)


@pytest.mark.parametrize(("size", "cost", "shift"), [(400, 100, 0), (25, 100, 0), (400, 100, 3), (400, 0.5, 0)])
def test_scores_equal_scikit_learns(size, cost, shift):
    rng = np.random.default_rng(size)
    impostors, targets, tests = (np.float32(rng.standard_normal((n, size)) + shift) for n in (120, 4, 30))
    scale = np.sqrt(np.mean(np.sum(impostors**2, axis=1), dtype=float))
    found = scores(impostors, np.arange(120) + 1, Batch.of(vectors=targets), tests, cost=cost)
    for target, row in zip(targets, found, strict=True):
        peer = SVC(kernel="linear", C=cost, tol=1e-9).fit(np.vstack([impostors, target]) / scale, [0] * 120 + [1])
        np.testing.assert_allclose(row, peer.decision_function(tests / scale), atol=1e-5)


def test_a_cohort_model_leaves_out_its_own_speaker():
    impostors, speakers = np.random.default_rng(0).standard_normal((12, 50)), np.repeat([1, 2, 3, 4], 3)
    as_cohort = scores(impostors, speakers, Batch.of(vectors=impostors[:1], speakers=[1]), impostors)
    as_stranger = scores(impostors[3:], speakers[3:], Batch.of(vectors=impostors[:1]), impostors)
    np.testing.assert_allclose(as_cohort, as_stranger, atol=1e-5)


@pytest.mark.parametrize("unit", ["margin", "vector"])
def test_a_cohort_segment_is_scored_as_if_its_speaker_were_no_impostor(unit):
    vectors, speakers = np.random.default_rng(0).standard_normal((15, 200)), np.repeat([1, 2, 3, 4], 3)
    impostors, models = vectors[:12], Batch.of(vectors=vectors[12:])
    svm = train(Svm(unit=unit), Dataset.of(vectors=impostors, speakers=speakers))
    found = svm.score_block(svm.enroll(models), Batch.of(vectors=impostors, speakers=speakers))
    for speaker in (1, 2, 3, 4):
        own = speakers == speaker
        expected = scores(impostors[~own], speakers[~own], models, impostors[own], unit=unit)
        np.testing.assert_allclose(found[:, own], expected, rtol=1e-5)


def test_a_target_among_the_impostors_is_refused():
    with pytest.raises(InputError, match="no hyperplane parts 1 from the 3 impostors"):
        scores([[0, 0], [4, 0], [0, 4]], [1, 2, 3], Batch.of(vectors=[[9, 9], [1, 1]]), [[0, 0]])


def test_one_impostor_speaker_is_refused():
    with pytest.raises(InputError, match="at least 2 speakers for the role 'impostors'"):
        train(Svm(), Dataset.of(vectors=np.eye(3), speakers=[1, 1, 1]))

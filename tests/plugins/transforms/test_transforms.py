import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from evalkit import train
from evalkit.components import Batch, Dataset
from evalkit.errors import InputError
from evalkit_plugins.transforms import BackgroundNorm, Cosine, Lda, LengthNorm, Nap, Plda, RankNorm, Wccn


def draw(speakers, each, size):
    """Speakers differ in every direction; one speaker's vectors differ most in the first three."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((speakers * each, size)) * np.where(np.arange(size) < 3, 12, 1)
    vectors = 100 + np.repeat(3 * rng.standard_normal((speakers, size)), each, axis=0) + noise
    return np.float32(vectors), np.repeat(np.arange(speakers) + 1, each)


def fitted(component, vectors, speakers=None):
    speakers = np.arange(len(vectors)) + 1 if speakers is None else speakers
    rows = [slice(start, start + 200) for start in range(0, len(vectors), 200)]
    return train(component, Dataset([Batch.of(vectors=vectors[row], speakers=speakers[row]) for row in rows]))


def deviations(vectors, each):
    grouped = vectors.astype(float).reshape(-1, each, vectors.shape[1])
    return (grouped - grouped.mean(axis=1, keepdims=True)).reshape(vectors.shape)


@pytest.mark.parametrize(("speakers", "size", "degrees"), [(10, 300, 0.01), (100, 20, 0.01), (700, 500, 0.1)])
def test_nap_removes_the_leading_directions_within_speakers(speakers, size, degrees):
    vectors, labels = draw(speakers, 4, size)
    nap = fitted(Nap(rank=3), vectors, labels)
    axes = np.linalg.svd(deviations(vectors, 4), full_matrices=False)[2]
    assert np.degrees(subspace_angles(nap.state["directions"].T.astype(float), axes[:3].T)).max() < degrees
    np.testing.assert_allclose(nap.apply(axes[:6]), np.vstack([0 * axes[:3], axes[3:6]]), atol=1e-3)


def test_nap_removes_nothing_where_recordings_are_copies():
    vectors = np.repeat(np.eye(4, dtype=np.float32), 2, axis=0)
    np.testing.assert_array_equal(fitted(Nap(), vectors, np.repeat([1, 2, 3, 4], 2)).apply(vectors), vectors)


def test_rank_norm_by_hand():
    ranks = fitted(RankNorm(), [[3, 1], [1, 1], [2, 1], [9, 1]])
    assert ranks.apply(np.float32([[0, 1], [2.5, 1], [10, 2]])).tolist() == [[0, 0], [0.5, 0], [1, 1]]


def test_background_norm_by_hand_with_a_constant_dimension():
    assert fitted(BackgroundNorm(), [[1, 0.1], [5, 0.1]]).apply(np.float32([[7, 3]])).tolist() == [[2, 0]]


def test_length_norm_and_cosine_by_hand():
    centred = fitted(LengthNorm(), [[0, 2], [2, 0]]).apply(np.float32([[4, 5], [1, 1]]))
    np.testing.assert_allclose(centred, [[0.6, 0.8], [0, 0]])
    assert not LengthNorm(center=False).needs()
    np.testing.assert_allclose(LengthNorm(center=False).apply(np.float32([[3, 4]])), [[0.6, 0.8]])
    models = Cosine().enroll(Batch.of(vectors=[[3, 4]]))
    np.testing.assert_allclose(Cosine().score_block(models, Batch.of(vectors=[[2, 0], [0, 0]])), [[0.6, 0]])


def test_lda_equals_scikit_learns():
    vectors, labels = draw(100, 4, 10)
    found = fitted(Lda(rank=4, shrinkage=0), vectors, labels).apply(vectors)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(vectors.astype(float), labels).transform(vectors)[:, :4]
    np.testing.assert_allclose(np.abs(found), np.abs(expected - expected.mean(axis=0)), atol=1e-3)


def test_wccn_whitens_the_variation_within_speakers():
    vectors, labels = draw(100, 4, 10)
    rest = deviations(fitted(Wccn(shrinkage=0), vectors, labels).apply(vectors), 4)
    np.testing.assert_allclose(rest.T @ rest / 400, np.eye(10), atol=1e-6)


@pytest.mark.parametrize("size", [1, 100, 5000])
@pytest.mark.parametrize("transform", [Lda, Wccn])
def test_auto_options_fit_a_dozen_speakers_at_any_size(transform, size):
    vectors, labels = draw(12, 2, size)
    found = fitted(transform(), vectors, labels).apply(vectors)
    assert 0 < np.abs(found).max() < 1000


@pytest.mark.parametrize(
    ("component", "speakers", "each", "message"),
    [
        (Nap(rank=10), 3, 2, r"rank = 10, but the limit is 3 \(6 recordings minus 3 speakers"),
        (Lda(rank=3), 3, 2, "rank = 3, but the limit is 2"),
        (Plda(rank=3), 3, 2, "rank = 3, but the limit is 2"),
        (Wccn(shrinkage=0), 3, 2, "vectors of 20 values need"),
        (Lda(), 1, 5, "at least 2 speakers"),
        *((kind(), 5, 1, "each of the 5 speakers .* has one") for kind in (Nap, Lda, Wccn, Plda)),
    ],
)
def test_too_little_data_is_refused_with_the_limit(component, speakers, each, message):
    with pytest.raises(InputError, match=message):
        fitted(component, *draw(speakers, each, 20))


def test_copies_of_one_recording_are_refused():
    with pytest.raises(InputError, match="all the same"):
        fitted(Plda(), np.repeat(np.eye(4), 2, axis=0), np.repeat([1, 2, 3, 4], 2))

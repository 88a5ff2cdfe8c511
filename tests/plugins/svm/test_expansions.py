import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

from evalkit.components import Batch
from evalkit.errors import InputError
from evalkit_plugins.mixtures.gmm import Gmm
from evalkit_plugins.svm import Glds, Supervector


def test_glds_by_hand():
    assert Glds(degree=2).embed(np.float32([[1, 2], [3, 4]])).tolist() == [1, 2, 3, 5, 7, 10]


@pytest.mark.parametrize(
    ("dimensions", "degree", "size"), [(24, 4, 20_475), (5, 1, 6), (5, 3, 56), (3, 5, 56), (3, 8, 165), (1, 4, 5)]
)
def test_glds_equals_a_naive_expansion(dimensions, degree, size):
    frames = np.random.default_rng(0).standard_normal((600, dimensions), np.float32)
    vector = Glds(degree=degree).embed(frames)
    assert vector.shape == (size,)
    expected = PolynomialFeatures(degree).fit_transform(frames.astype(float)).mean(axis=0)
    np.testing.assert_allclose(vector, expected, rtol=1e-5, atol=1e-5)


def test_glds_refuses_an_expansion_past_the_limit():
    with pytest.raises(InputError, match="8,259,888 values, and the limit is 1,000,000"):
        Glds(degree=5).embed(np.zeros((2, 60), np.float32))


def test_supervector_by_hand():
    ubm = Gmm(components=2).bind({"weights": np.array([0.25, 0.75]), "variances": np.array([[4.0], [3.0]])})
    batch = Batch.of(statistics={"counts": np.array([[8.0, 2.0]]), "sums": np.array([[[32.0], [-10.0]]])})
    assert Supervector().bind(ubm=ubm).embed_batch(batch).tolist() == [[2, -1]]
    assert Supervector(scale=True).bind(ubm=ubm).embed_batch(batch).tolist() == [[0.5, -0.5]]

import numpy as np
import pytest

from evalkit.kernels.searches import count_below, nearest_weights, top_moments


@pytest.mark.parametrize("size", [1, 2, 3, 8, 9, 100])
def test_count_below_equals_searchsorted(size):
    rng = np.random.default_rng(size)
    references = np.sort(rng.integers(0, 20, (5, size))).astype(np.float32)
    values = rng.integers(-2, 23, (5, 70)).astype(np.float32)
    expected = [np.searchsorted(*pair) for pair in zip(references, values, strict=True)]
    np.testing.assert_array_equal(count_below(references, values), expected)


def nearest(corners, targets, allowed=None):
    corners, targets = np.float32(corners), np.float32(targets)
    allowed = np.ones((len(targets), len(corners)), bool) if allowed is None else np.array(allowed)
    return nearest_weights(corners @ corners.T, targets @ corners.T, allowed, 1e-8)


def test_nearest_points_of_a_triangle():
    triangle = [[0, 0], [4, 0], [0, 4]]
    weights = nearest(triangle, [[1, -3], [9, -1], [4, 4], [1, 1]])
    np.testing.assert_allclose(weights, [[0.75, 0.25, 0], [0, 1, 0], [0, 0.5, 0.5], [0.5, 0.25, 0.25]], atol=1e-7)
    np.testing.assert_allclose(nearest(triangle, [[0, 0]], [[False, True, True]]), [[0, 0.5, 0.5]])


@pytest.mark.parametrize("size", [3, 30, 500])
def test_no_corner_lies_beyond_the_nearest_point(size):
    rng = np.random.default_rng(size)
    corners = np.repeat(rng.standard_normal((50, size)), 2, axis=0)  # copies have no curvature between them
    targets = 2 * rng.standard_normal((20, size))
    weights = nearest(corners, targets)
    points = weights @ corners
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(1), 1)
    assert np.einsum("td,tcd->tc", targets - points, corners - points[:, None]).max() < 1e-5 * size


def test_wrong_arguments_raise():
    with pytest.raises(ValueError, match="no allowed corner"):
        nearest([[0], [1]], [[2]], [[False, False]])
    with pytest.raises(ValueError, match="shape"):
        nearest([[0], [1]], [[2]], [[True]])
    with pytest.raises(ValueError, match="row of references"):
        count_below(np.ones((2, 3), np.float32), np.ones((3, 3), np.float32))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 2, 31, 64, 1001])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_top_moments_agree_with_sorting(dtype, size, decimals):
    rng = np.random.default_rng(size)
    scores = (rng.standard_normal((20, size)).round(decimals) + np.arange(20)[:, None] ** 3).astype(dtype)
    scores[:, 1:][rng.random((20, size - 1)) < 0.2] = np.nan
    for top in {1, 2, size // 3 + 1, size, size + 5}:
        highest = [np.sort(row[~np.isnan(row)].astype(np.float64))[-top:] for row in scores]
        counts, means, deviations = top_moments(scores, top)
        assert counts.tolist() == list(map(len, highest))
        np.testing.assert_allclose(means, list(map(np.mean, highest)), rtol=1e-13, atol=1e-13)
        np.testing.assert_allclose(deviations, list(map(np.std, highest)), rtol=1e-9, atol=1e-11)


def test_top_moments_by_hand():
    counts, means, deviations = top_moments(np.array([[1, 5, np.nan, 3], [2, 2, 2, 7], [np.nan] * 4]), 2)
    assert (counts.tolist(), means[:2].tolist(), deviations[:2].tolist()) == ([2, 2, 0], [4, 4.5], [1, 2.5])

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from evalkit import kernels
from tests.kernels import oracles

# components, dimensions, frames
SIZES = [
    (1, 1, 1),
    (7, 1, 70),
    (7, 3, 0),
    (1, 200, 17),
    (7, 200, 65),
    (2048, 2, 1),
    (2048, 13, 70),
    (64, 15, 130),
    (33, 16, 64),
    (13, 24, 4500),
    (512, 36, 200),
    (50, 60, 129),
    (9, 79, 63),
]
sizes = pytest.mark.parametrize(("components", "dims", "count"), SIZES)


def problem(components, dims, count, shift=0.0):
    """Overlapping components at any dimension, so that posteriors are neither 0 nor 1."""
    rng = np.random.default_rng(components * dims + count)
    spread = min(1, 2 / np.sqrt(dims))
    means = shift + spread * rng.normal(size=(components, dims))
    ubm = rng.dirichlet(np.full(components, 5.0)), means, np.exp(0.3 * spread * rng.normal(size=means.shape))
    frames = (shift + rng.normal(size=(count, dims))).astype(np.float32)
    return ubm, frames, (0.3 * spread * rng.normal(size=(3, components, dims))).astype(np.float32)


def test_one_standard_gaussian_by_hand():
    gaussian = kernels.Gaussians([1.0], [[0.0]], [[1.0]])
    assert_allclose(gaussian.log_likelihoods([[0.0], [2.0]]), [-0.9189385, -2.9189385], rtol=1e-6)
    # Moving the mean to 1 gains x - 1/2 at x.
    assert_allclose(gaussian.llr([[0.0], [2.0]], gaussian.pack_speakers([[[1.0]]])), [0.5], rtol=1e-6)


def test_two_centroids_by_hand():
    codebook, frames = kernels.Codebook([[0.0], [10.0]]), [[1.0], [3.0], [8.0]]
    nearest, distances = codebook.nearest(frames)
    assert (nearest.tolist(), distances.tolist()) == ([0, 0, 1], [1, 9, 4])
    assert_allclose(codebook.distortion_gain(frames, codebook.pack_speakers([[[2.0], [0.0]]])), [(14 - 6) / 3])


@sizes
def test_log_likelihoods_and_statistics(components, dims, count):
    ubm, frames, _ = problem(components, dims, count)
    gaussians, densities = kernels.Gaussians(*ubm), oracles.log_densities(frames, *ubm)
    assert_allclose(gaussians.log_likelihoods(frames), logsumexp(densities, axis=1), rtol=2e-6, atol=2e-6)
    expected = oracles.moments(frames, softmax(densities, axis=1), ubm[1])
    found = gaussians.statistics(frames, squares=True, threshold=0)
    for got, want in zip(found[:3], expected, strict=True):
        assert_allclose(got, want, atol=1e-4 * np.abs(want).max())
    assert_allclose(found.fit, logsumexp(densities, axis=1).sum(), rtol=2e-6)
    pruned = gaussians.statistics(frames)
    assert pruned.squares is None
    assert_allclose(pruned.counts, expected[0], rtol=1e-4, atol=1e-5 * count)
    assert_allclose(pruned.sums, expected[1], atol=1e-4 * max(count, np.abs(expected[1]).max()))


@sizes
@pytest.mark.parametrize("top", [None, 1, 5, 6, 20])
def test_llr(components, dims, count, top):
    (weights, means, variances), frames, offsets = problem(components, dims, count)
    gaussians, rows = kernels.Gaussians(weights, means, variances), [2, 0]
    expected = [
        oracles.llr(frames, (weights, means, variances), (weights, means + offsets[row], variances), top)
        for row in rows
    ]
    assert_allclose(gaussians.llr(frames, gaussians.pack_speakers(offsets), rows, top), expected, atol=3e-5)


@pytest.mark.parametrize("top", [None, 5])
@pytest.mark.parametrize("dims", [3, 36])
@pytest.mark.parametrize(("new_weights", "new_variances"), [(True, False), (False, True), (True, True)])
def test_llr_with_adapted_weights_and_variances(dims, top, new_weights, new_variances):
    ubm, frames, offsets = problem(16, dims, 100)
    weights = ubm[0][::-1] if new_weights else ubm[0]
    variances = ubm[2] * np.exp(offsets[1]) if new_variances else ubm[2]
    gaussians = kernels.Gaussians(*ubm)
    packed = gaussians.pack_speakers(
        offsets[:1], weights[None] if new_weights else None, variances[None] if new_variances else None
    )
    expected = oracles.llr(frames, ubm, (weights, ubm[1] + offsets[0], variances), top)
    assert_allclose(gaussians.llr(frames, packed, top=top), [expected], atol=1e-5)


@sizes
def test_codebook(components, dims, count):
    (_, centroids, _), frames, offsets = problem(components, dims, count)
    codebook, distances = kernels.Codebook(centroids), oracles.squared_distances(frames, centroids)
    nearest, smallest = codebook.nearest(frames)
    assert_allclose(smallest, distances.min(axis=1), rtol=1e-5, atol=1e-5)
    assert_allclose(distances[np.arange(count), nearest], distances.min(axis=1), rtol=1e-6, atol=1e-6)
    found = codebook.statistics(frames, squares=True)
    for got, want in zip(found[:3], oracles.moments(frames, np.eye(components)[nearest], centroids), strict=True):
        assert_allclose(got, want, atol=1e-5 * max(1, np.abs(want).max()))
    assert_allclose(-found.fit, distances.min(axis=1).sum(), rtol=1e-5, atol=1e-5)
    adapted = [oracles.squared_distances(frames, centroids + offset).min(axis=1).sum() for offset in offsets]
    expected = (distances.min(axis=1).sum() - np.array(adapted)) / max(count, 1)
    assert_allclose(codebook.distortion_gain(frames, codebook.pack_speakers(offsets)), expected, atol=1e-5)


@pytest.mark.parametrize("dims", [1, 8, 37])
def test_centroids_too_alike_for_16_bits_are_still_told_apart(dims):
    """Twins a ten-thousandth apart, and one far centroid that takes most of the integers' range."""
    rng = np.random.default_rng(dims)
    centroids = rng.normal(size=(40, dims))
    centroids = np.concatenate([centroids, centroids + 1e-4 * rng.normal(size=(40, dims)), np.full((1, dims), 30)])
    frames = rng.normal(size=(500, dims)).astype(np.float32)
    distances = oracles.squared_distances(frames, centroids)
    nearest, _ = kernels.Codebook(centroids).nearest(frames)
    assert_allclose(distances[np.arange(500), nearest], distances.min(axis=1), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("top", [None, 5])
def test_features_with_a_mean_of_ten_thousand_stay_accurate(top):
    ubm, frames, offsets = problem(8, 12, 100, shift=10_000)
    gaussians = kernels.Gaussians(*ubm)
    assert_allclose(gaussians.log_likelihoods(frames), logsumexp(oracles.log_densities(frames, *ubm), 1), rtol=2e-6)
    expected = oracles.llr(frames, ubm, (ubm[0], ubm[1] + offsets[0], ubm[2]), top)
    assert_allclose(gaussians.llr(frames, gaussians.pack_speakers(offsets), [0], top), [expected], atol=1e-5)


@pytest.mark.parametrize("top", [None, 5])
def test_a_frame_a_thousand_deviations_away_stays_accurate(top):
    ubm, frames, offsets = problem(8, 12, 10)
    frames[3] = 1000
    gaussians = kernels.Gaussians(*ubm)
    assert_allclose(gaussians.log_likelihoods(frames), logsumexp(oracles.log_densities(frames, *ubm), 1), rtol=2e-6)
    assert_allclose(gaussians.statistics(frames).counts.sum(), 10, rtol=1e-4)
    expected = oracles.llr(frames, ubm, (ubm[0], ubm[1] + offsets[0], ubm[2]), top)
    assert_allclose(gaussians.llr(frames, gaussians.pack_speakers(offsets), [0], top), [expected], rtol=2e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_frames_that_overflow_index_nothing_out_of_bounds(value):
    ubm, frames, offsets = problem(7, 20, 30)
    frames[::2] = value
    gaussians, codebook = kernels.Gaussians(*ubm), kernels.Codebook(ubm[1])
    for top in (2, 6):
        assert gaussians.llr(frames, gaussians.pack_speakers(offsets), top=top).shape == (3,)
    assert set(codebook.nearest(frames)[0]) <= set(range(7))
    assert codebook.statistics(frames).counts.sum() == 30


def test_any_memory_order_and_float_type_give_the_same():
    ubm, frames, _ = problem(7, 5, 40)
    gaussians = kernels.Gaussians(*ubm)
    for variant in (np.asfortranarray(frames), frames.astype(np.float64), np.repeat(frames, 2, axis=0)[::2]):
        assert np.array_equal(gaussians.log_likelihoods(variant), gaussians.log_likelihoods(frames))


def test_wrong_arguments_are_python_errors():
    ubm, frames, offsets = problem(7, 20, 10)
    gaussians = kernels.Gaussians(*ubm)
    packed = gaussians.pack_speakers(offsets)
    with pytest.raises(ValueError, match=r"frames must have shape \(any, 20\), not \(10, 19\)"):
        gaussians.statistics(frames[:, 1:])
    with pytest.raises(TypeError, match="complex"):
        gaussians.log_likelihoods(frames.astype(complex))
    with pytest.raises(IndexError):
        gaussians.llr(frames, packed, [3])
    with pytest.raises(ValueError, match="pack_speakers"):
        gaussians.llr(frames, offsets)
    with pytest.raises(ValueError, match="variances must be finite and positive"):
        kernels.Gaussians(ubm[0], ubm[1], 0 * ubm[2])


def sparse_problem(dims, scales=1):
    """Components far enough apart that a frame has few, as in speech."""
    rng = np.random.default_rng(dims)
    means, variances = 6 / np.sqrt(dims) * rng.normal(size=(301, dims)), np.exp(0.5 * rng.normal(size=(301, dims)))
    frames = means[rng.integers(301, size=333)] + rng.normal(size=(333, dims))
    frames[7] *= 30
    return (rng.dirichlet(np.ones(301)), means * scales, variances * scales**2), (frames * scales).astype(np.float32)


@pytest.mark.parametrize("dims", [13, 36, 61])
@pytest.mark.parametrize("unlike_units", [False, True])
def test_statistics_and_top_scores_from_a_shortlist(dims, unlike_units):
    scales = np.geomspace(1e-3, 1e3, dims) if unlike_units else np.ones(dims)
    ubm, frames = sparse_problem(dims, scales)
    gaussians, densities = kernels.Gaussians(*ubm), oracles.log_densities(frames, *ubm)
    posteriors = softmax(densities, axis=1)
    assert (posteriors > 1e-5).mean() < 0.1
    counts, sums, squares = oracles.moments(frames, posteriors, ubm[1])
    found = gaussians.statistics(frames, squares=True)
    assert_allclose(found.counts, counts, atol=5e-4)
    assert_allclose(found.sums / scales, sums / scales, rtol=1e-4, atol=3e-3)
    assert_allclose(found.squares / scales**2, squares / scales**2, rtol=2e-4, atol=2e-2)
    assert_allclose(found.fit, logsumexp(densities, axis=1).sum(), rtol=2e-6)
    offsets = 0.2 * scales * np.random.default_rng(0).normal(size=ubm[1].shape)
    expected = oracles.llr(frames, ubm, (ubm[0], ubm[1] + offsets, ubm[2]), 5)
    assert_allclose(gaussians.llr(frames, gaussians.pack_speakers(offsets[None]), top=5), [expected], atol=3e-5)


def highest_of(found, count):
    return np.sort(np.where(np.isnan(found), -np.inf, found))[:, -count:]


@pytest.mark.parametrize(
    ("rows", "dims", "count"), [(1, 1, 1), (5, 2, 9), (700, 3, 1), (700, 64, 30), (2000, 193, 100)]
)
def test_highest_products(rows, dims, count):
    rng = np.random.default_rng(rows + dims)
    weights = (rng.normal(size=(rows, dims)) * np.exp(rng.normal(size=(rows, 1)))).astype(np.float32)
    biases, vectors = rng.normal(size=rows).astype(np.float32), rng.normal(size=(70, dims)).astype(np.float32)
    vectors[3] = 0
    expected = np.sort(vectors.astype(np.float64) @ weights.T + biases)[:, -count:]
    found = kernels.Products(weights, biases).highest(vectors, count)
    assert_allclose(highest_of(found, count), expected, rtol=1e-5, atol=1e-5)


def test_products_too_alike_for_16_bits_are_still_ranked():
    rng = np.random.default_rng(0)
    weights = (rng.normal(size=8) + 3e-5 * rng.normal(size=(600, 8))).astype(np.float32)
    vectors = rng.normal(size=(9, 8)).astype(np.float32)
    expected = np.sort(vectors.astype(np.float64) @ weights.T)[:, -4:]
    assert_allclose(highest_of(kernels.Products(weights, np.zeros(600)).highest(vectors, 4), 4), expected, atol=2e-6)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from evalkit import Batch, Dataset, component, train
from evalkit.components import Pass


def clouds(count=3000, dims=5, seed=0):
    rng = np.random.default_rng(seed)
    centres = 1.5 * rng.normal(size=(6, dims))
    return (centres[rng.integers(6, size=count)] + rng.normal(size=(count, dims))).astype(np.float32)


def one_step(name, frames, step, **options):
    ubm = component(name, components=8, early_frames=None, **options)
    ubm = ubm.bind(ubm.start(Dataset.of([frames])))
    return ubm.state, ubm.update(ubm.accumulate(Batch.of(np.array_split(frames, 7)), step), step)


@pytest.mark.filterwarnings("ignore:Best performing initialization")
def test_an_em_step_is_scikit_learns():
    frames = clouds()
    before, after = one_step("gmm", frames, Pass("EM"))
    start = {
        "weights_init": before["weights"],
        "means_init": before["means"],
        "precisions_init": 1 / before["variances"],
    }
    reference = GaussianMixture(8, covariance_type="diag", max_iter=1, reg_covar=0, **start).fit(frames.astype(float))
    assert_allclose(after["weights"], reference.weights_, rtol=1e-4)
    assert_allclose(after["means"], reference.means_, atol=1e-4)
    assert_allclose(after["variances"], reference.covariances_, rtol=2e-4)
    assert_allclose(after["fit"], reference.lower_bound_, rtol=1e-6)


def test_a_kmeans_step_is_scikit_learns():
    frames = clouds()
    before, after = one_step("vq", frames, Pass("k-means", 19))
    reference = KMeans(8, init=before["means"], n_init=1, max_iter=1).fit(frames.astype(float))
    assert_allclose(after["means"], reference.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("name", ["gmm", "vq"])
def test_more_iterations_never_fit_worse(name):
    frames = clouds()
    trained = [train(component(name, components=8, iterations=n), Dataset.of([frames])) for n in (1, 2, 4, 8)]
    assert np.all(np.diff([ubm.kernel.statistics(frames).fit for ubm in trained]) > 0)


@pytest.mark.parametrize("name", ["gmm", "vq"])
def test_early_iterations_on_fewer_frames_fit_as_well(name):
    frames, data = clouds(40_000), Dataset.of(np.array_split(clouds(40_000), 30))
    quick, full = (train(component(name, components=8, early_frames=n), data) for n in (200, None))
    assert quick.kernel.statistics(frames).fit == pytest.approx(full.kernel.statistics(frames).fit, rel=0.01)


def test_the_seed_decides_the_start():
    means = [train(component("vq", components=8), Dataset.of([clouds()], seed=s)).state["means"] for s in (1, 1, 2)]
    assert np.array_equal(means[0], means[1])
    assert not np.array_equal(means[0], means[2])


def test_an_empty_component_takes_half_of_the_largest():
    frames = np.concatenate([clouds(200, 1), clouds(200, 1) + 100])
    ubm = component("vq", components=2)
    ubm = ubm.bind(ubm.start(Dataset.of([frames])) | {"means": np.array([[50.0], [9999.0]])})
    for step in ubm.passes():
        ubm = ubm.bind(ubm.update(ubm.accumulate(Batch.of([frames]), step), step))
    assert_allclose(np.sort(ubm.state["means"][:, 0]), frames[:200].mean() + np.array([0, 100]), atol=1e-3)


def test_identical_frames_get_floored_variances_and_the_right_likelihood():
    frames = np.full((100, 3), 7.0)
    ubm = train(component("gmm", components=8), Dataset.of([frames]))
    assert_allclose(ubm.state["variances"], 0.01)
    assert_allclose(ubm.kernel.log_likelihoods(frames), -1.5 * np.log(2 * np.pi * 0.01), atol=0.02)


def test_training_does_not_depend_on_where_the_features_lie():
    frames = np.round(clouds() * 256) / 256  # exact in float32 at 10,000 too
    near, far = (train(component("gmm", components=6), Dataset.of([frames + shift])) for shift in (0, 10_000))
    assert_allclose(far.state["means"] - 10_000, near.state["means"], atol=1e-3)
    assert_allclose(far.kernel.log_likelihoods(frames + 10_000), near.kernel.log_likelihoods(frames), atol=1e-2)


def test_map_by_hand():
    """Four frames 1, 1, 3, 3 by the first of two far-apart components, at relevance 4: halfway."""
    state = {"weights": np.array([0.5, 0.5]), "means": np.array([[0.0], [50.0]]), "variances": np.ones((2, 1))}
    state["global_variance"] = np.ones(1)
    speaker = Batch.of([[[1.0], [1.0], [3.0], [3.0]]])
    backend = component("map", relevance=4, adapt_weights=True, adapt_variances=True)
    model = backend.bind(ubm=component("gmm").bind(state)).enroll(speaker)
    assert_allclose(model["offsets"], [[[1], [0]]], atol=1e-5)
    assert_allclose(model["weights"], [[0.6, 0.4]], atol=1e-6)  # 0.75 and 0.5, rescaled
    assert_allclose(model["variances"], [[[2], [1]]], atol=1e-4)  # (5 + 1) / 2 - 1
    codebook = component("map", relevance=4).bind(ubm=component("vq").bind(state))
    assert_allclose(codebook.enroll(speaker)["offsets"], [[[1], [0]]], atol=1e-6)


@pytest.mark.parametrize("name", ["gmm", "vq"])
def test_frames_of_another_size_are_a_python_error(name):
    ubm = train(component(name, components=4), Dataset.of([clouds()]))
    with pytest.raises(ValueError, match=r"frames must have shape \(any, 5\), not \(3000, 6\)"):
        ubm.statistics(clouds(dims=6))

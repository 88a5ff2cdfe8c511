"""scikit-learn, in float32 where it can be."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import sklearn
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

from . import harness
from .harness import CHECKED, CORES, Answers, Array, Data

BLOCK = 1000  # frames: few enough to stay in cache, and enough to hide a call's checks


def kmeans(data: Data) -> Answers:
    frames, first = np.array(data.frames), data.first_centroids
    model = KMeans(len(first), init=first, n_init=1, max_iter=harness.ITERATIONS, tol=0, copy_x=False)
    found = harness.timed(lambda: model.fit(frames).cluster_centers_)
    return found.answers(harness.distortion(data, found.output))


def adapt(data: Data) -> Answers:
    enrolments, gmm = data.enrolments, GaussianMixture(len(data.means), covariance_type="diag")
    gmm.weights_, gmm.means_ = data.weights.astype(np.float32), data.means.astype(np.float32)
    gmm.precisions_cholesky_ = (data.variances**-0.5).astype(np.float32)

    def offsets(model: int) -> Array:
        counts, sums = np.zeros((len(gmm.means_), 1)), np.zeros(gmm.means_.shape)
        for frames in harness.blocks(enrolments[model], BLOCK):
            posteriors = gmm.predict_proba(frames)
            counts[:, 0] += posteriors.sum(axis=0)
            sums += posteriors.T @ frames
        return (sums - counts * gmm.means_) / (counts + harness.RELEVANCE)

    found = harness.timed_each(offsets, len(enrolments), share=0.15, keep=CHECKED)
    return found.answers({"offsets": np.array(found.output)})


def svm(data: Data) -> Answers:
    """The impostors' kernel is computed once, and libsvm, which releases the GIL, runs on both cores."""
    impostors, targets = data.impostors, data.targets
    labels = np.append(np.zeros(len(impostors)), 1)

    def train() -> tuple[Array, Array]:
        shared, cross, own = impostors @ impostors.T, targets @ impostors.T, np.einsum("ij,ij->i", targets, targets)
        scale = shared.diagonal().mean()
        weights, biases = np.zeros((len(targets), len(labels)), np.float32), np.zeros(len(targets))

        def fit(core: int) -> None:
            kernel = np.pad(shared / scale, (0, 1)).astype(np.float64)
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                for target in harness.part(range(len(targets)), core):
                    kernel[-1] = kernel[:, -1] = np.append(cross[target], own[target]) / scale
                    machine = SVC(C=harness.SVM_COST, kernel="precomputed").fit(kernel, labels)
                    weights[target, machine.support_] = machine.dual_coef_[0] / scale
                    biases[target] = machine.intercept_[0]

        list(pool.map(fit, range(CORES)))
        return weights[:, :-1] @ impostors + weights[:, -1:] * targets, biases

    with ThreadPoolExecutor(CORES) as pool:
        found = harness.timed(train)
    normals, biases = found.output
    return found.answers({"SVM scores": normals @ data.test_vectors.T + biases[:, None]})


if __name__ == "__main__":
    sklearn.set_config(assume_finite=True)
    harness.main([kmeans, adapt, svm], lambda data: harness.versions("scikit-learn", "numpy"))

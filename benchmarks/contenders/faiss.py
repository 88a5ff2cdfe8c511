"""faiss: k-means on its own two threads, and VQ scoring on two processes."""

import faiss
import numpy as np

from . import harness
from .harness import CORES, Answers, Array, Data


def kmeans(data: Data) -> Answers:
    frames, first = data.frames, data.first_centroids
    faiss.omp_set_num_threads(CORES)

    def train() -> Array:
        model = faiss.Kmeans(first.shape[1], len(first), niter=harness.ITERATIONS, max_points_per_centroid=len(frames))
        model.train(frames, init_centroids=first)
        return model.centroids

    found = harness.timed(train)
    return found.answers(harness.distortion(data, found.output))


def vq(data: Data) -> Answers:
    tests, trials, centroids = data.tests, data.trials, data.centroids.astype(np.float32)
    codebooks = centroids + data.centroid_offsets
    faiss.omp_set_num_threads(1)
    faiss.cvar.distance_compute_blas_threshold = 20  # else a test is too small for its faster path

    def score(test: int) -> Array:
        books = [centroids, *(codebooks[model] for model in trials[test])]
        errors = np.array([faiss.knn(tests[test], book, 1)[0].mean(dtype=np.float64) for book in books])
        return errors[0] - errors[1:]

    found = harness.timed_each(score, len(tests), share=0.1)
    return found.answers({"scores": np.array(found.output)})


if __name__ == "__main__":
    harness.main([kmeans, vq], lambda data: f"faiss {faiss.__version__}")

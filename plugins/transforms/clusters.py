"""Speakers for vectors that have no labels."""

import numpy as np

from evalkit.components import Array
from evalkit.components.background import Speakers

from .scaling import unit_length

CUTS = 24


def likely_speakers(vectors: Array) -> Array:
    """(examples,) Clusters by average linkage on centred cosines, cut where the mean silhouette is highest.

    That needs no threshold, and so suits any encoder.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if len(vectors) < 3:
        return np.arange(len(vectors))
    centred = unit_length(vectors - vectors.mean(axis=0))
    distances = np.maximum(1 - centred @ centred.T, 0)
    np.fill_diagonal(distances, 0)
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    counts = np.unique(np.geomspace(2, len(vectors) - 1, CUTS).round())
    cuts = [hierarchy.fcluster(tree, count, "maxclust") for count in counts]
    return max(cuts, key=lambda labels: silhouette(distances, labels))


def silhouette(distances: Array, labels: Array) -> float:
    """The mean of (b - a) / max(a, b), for the mean distances a to an example's cluster and b to the nearest other."""
    clusters = Speakers(labels)
    if len(clusters.sizes) < 2:
        return 0
    own = clusters.of_example, np.arange(len(labels))
    sums = clusters.sums(distances)
    companions = clusters.sizes[clusters.of_example] - 1
    inside = sums[own] / np.maximum(companions, 1)
    sums[own] = np.inf
    outside = (sums / clusters.sizes[:, None]).min(axis=0)
    return float(np.mean((companions > 0) * (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-12)))

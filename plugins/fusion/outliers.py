"""Weights for trials, so that no few speakers make most of a fit's loss."""

import numpy as np

from evalkit.components import Array
from evalkit.trials import Trials, find_units

FEWEST_SPEAKERS = 8


def speakers_of(trials: Trials | None) -> Array | None:
    """(2, trials) The numbers of the model's and the test's speaker. None if there are too few to tell outliers."""
    if trials is None or not trials.has_ids:
        return None
    speakers = np.array(find_units(trials).in_trials(trials))
    return speakers if np.count_nonzero(np.bincount(speakers[0])) >= FEWEST_SPEAKERS else None


def capped(losses: Array, labels: Array, speakers: Array, outlying: float) -> Array:
    """(trials,) Weights that bring the worst speakers' mean loss, in each class, down to that quantile of the others'.

    A trial between two speakers takes the lower of their weights.
    """
    weights = np.empty(len(losses))
    for of_class in (labels, ~labels):
        sides = speakers.compress(of_class, axis=1)
        counts = np.bincount(sides.ravel())
        means = np.bincount(sides.ravel(), np.tile(losses[of_class], 2)) / np.maximum(counts, 1)
        cap = np.quantile(means[counts > 0], 1 - outlying) + 1e-30  # a loss can round to 0
        weights[of_class] = np.minimum(*(cap / np.maximum(means, cap))[sides])
    return weights

"""Plain float64 NumPy twins of the ranking kernels and the metrics: slow, and easy to check by eye."""

import numpy as np


def rates(scores, labels, thresholds, weights=None):
    weights = np.ones(len(scores)) if weights is None else weights
    accepted = scores >= thresholds[:, None]
    return (
        ~accepted[:, labels] @ weights[labels] / weights[labels].sum(),
        accepted[:, ~labels] @ weights[~labels] / weights[~labels].sum(),
    )


def full_roc(scores, labels, weights=None):
    return rates(scores, labels, np.append(np.unique(scores), np.inf), weights)


def eer(scores, labels, weights=None):
    miss, fa = full_roc(scores, labels, weights)
    return np.interp(0, miss - fa, miss)


def min_dcf(scores, labels, weights=None):
    miss, fa = full_roc(scores, labels, weights)
    return (0.1 * miss + 0.99 * fa).min()


def cllr(scores, labels, weights):
    bits = np.log2(1 + np.exp(np.where(labels, -scores, scores)))
    return sum(np.average(bits[side], weights=weights[side]) for side in (labels, ~labels)) / 2


def speaker_trials(seed=0, speakers=12, count=600, separation=2.0):
    """Scores, labels, and the speaker of each trial's model and test."""
    random = np.random.default_rng(seed)
    model = random.integers(speakers, size=count)
    test = np.where(random.random(count) < 0.2, model, random.integers(speakers, size=count))
    labels = model == test
    return random.normal(size=count) + labels * random.normal(separation, 0.5, speakers)[model], labels, model, test

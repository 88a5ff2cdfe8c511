"""The numbers behind the plots. Each curve has a few hundred points, however many trials there are."""

from functools import partial
from statistics import NormalDist

import numpy as np

from evalkit.components import Array, Roc
from evalkit.cost import Cost

_DET_STEPS = np.array([NormalDist().cdf(deviate) for deviate in np.linspace(-5, 5, 801)])  # about a pixel apart
HISTOGRAM_BINS = 50
LLR_BIN, LLR_REACH = 0.05, 30  # losses are straight beyond that, and within 0.0001 bit of it in a bin


def probit(rates: Array | float) -> Array:
    """The normal deviate, held within ±5 so that rates of 0 and 1 stay finite. SciPy's is slow to import."""
    held = np.clip(rates, _DET_STEPS[0], _DET_STEPS[-1])
    return np.vectorize(NormalDist().inv_cdf, otypes=[float])(held)


def det(roc: Roc) -> tuple[Array, Array]:
    """(Pfa, Pmiss) wherever either crosses a step, so that ties' straight segments bend as they should."""
    steps = _DET_STEPS
    p_fa = np.concatenate([steps, np.interp(steps, roc.p_miss, roc.p_fa)])
    p_miss = np.concatenate([np.interp(steps, roc.p_fa[::-1], roc.p_miss[::-1]), steps])
    order = np.argsort(p_miss - p_fa)
    return p_fa[order], p_miss[order]


def cheapest(roc: Roc, cost: Cost) -> tuple[Array, Array]:
    """(Pfa, Pmiss) at the best threshold for each of the cost's priors."""
    best = [np.argmin(at.miss * roc.p_miss + at.false_alarm * roc.p_fa) for at in cost.points]
    return roc.p_fa[best], roc.p_miss[best]


def accepted(llrs: Array, labels: Array, thresholds: Array) -> tuple[Array, Array]:
    """The shares of non-target and of target trials at or above each threshold."""
    nontargets, targets = (
        1 - np.searchsorted(own, thresholds) / len(own) for own in (np.sort(llrs[~labels]), np.sort(llrs[labels]))
    )
    return nontargets, targets


def at_bayes_thresholds(roc: Roc, cost: Cost) -> tuple[Array, Array]:
    """(Pfa, Pmiss) for each of the cost's priors, from the ROC of LLRs."""
    p_fa = [roc.nontarget_mean(partial(np.less_equal, at.threshold)) for at in cost.points]
    p_miss = [roc.target_mean(partial(np.greater, at.threshold)) for at in cost.points]
    return np.array(p_fa), np.array(p_miss)


def tippett(llrs: Array, labels: Array, places: Array) -> tuple[Array, Array]:
    """The share of non-target trials at or above each place, and of target trials at or below it."""
    nontargets, targets = np.sort(llrs[~labels]), np.sort(llrs[labels])
    above = 1 - np.searchsorted(nontargets, places) / len(nontargets)
    return above, np.searchsorted(targets, places, side="right") / len(targets)


def pav(llrs: Array, labels: Array) -> tuple[Array, Array, Array]:
    """The pools of adjacent violators, rising: each one's lowest LLR, and its shares of non-targets and of targets.

    They are the segments of the ROC's convex hull, and the best monotonic calibration gives each its ratio of shares.
    """
    roc = Roc.of(llrs, labels)
    p_miss, p_fa = roc.hull
    corners = np.searchsorted(roc.p_miss - roc.p_fa, p_miss - p_fa)
    nontargets = np.abs(np.diff(p_fa))
    targets = np.diff(p_miss)
    has_trials = nontargets + targets > 0
    return roc.thresholds[corners[:-1]][has_trials], nontargets[has_trials], targets[has_trials]


def cross_entropy(llrs: Array, labels: Array, log_odds: Array) -> tuple[Array, Array, Array]:
    """The empirical cross-entropy in bits at each prior: of the LLRs, after PAV, and with every LR at 1."""
    prior = 1 / (1 + np.exp(-log_odds))

    def entropy(nontargets: tuple[Array, Array], targets: tuple[Array, Array]) -> Array:
        """Each class is some LLRs, and the share of it that has each."""
        false = np.logaddexp(0, log_odds[:, None] + nontargets[0]) @ nontargets[1]
        missed = np.logaddexp(0, -log_odds[:, None] - targets[0]) @ targets[1]
        return (prior * missed + (1 - prior) * false) / np.log(2)

    _, nontargets, targets = pav(llrs, labels)
    mixed = (nontargets > 0) & (targets > 0)  # a pool of one class costs nothing
    best = np.log(targets[mixed] / nontargets[mixed])
    neutral = np.zeros(1), np.ones(1)
    actual = entropy(_binned(llrs[~labels]), _binned(llrs[labels]))
    return actual, entropy((best, nontargets[mixed]), (best, targets[mixed])), entropy(neutral, neutral)


def _binned(llrs: Array) -> tuple[Array, Array]:
    """The mean of each narrow bin, and its share."""
    bins = ((llrs.clip(-LLR_REACH, LLR_REACH) + LLR_REACH) / LLR_BIN).astype(np.intp)
    shares = np.bincount(bins) / len(llrs)
    sums = np.bincount(bins, llrs / len(llrs))
    return sums[shares > 0] / shares[shares > 0], shares[shares > 0]


def bayes_error(llrs: Array, labels: Array, log_odds: Array) -> tuple[Array, Array]:
    """Each prior's error rate over that of deciding by the prior alone: at the Bayes threshold, and at the best."""
    prior = 1 / (1 + np.exp(-log_odds))
    miss, false_alarm = (weight / np.minimum(prior, 1 - prior) for weight in (prior, 1 - prior))
    p_fa, p_hit = accepted(llrs, labels, -log_odds)
    hull_miss, hull_fa = Roc.of(llrs, labels).hull
    least = (np.outer(miss, hull_miss) + np.outer(false_alarm, hull_fa)).min(1)
    return miss * (1 - p_hit) + false_alarm * p_fa, least


def span(scores: Array, labels: Array) -> tuple[float, float]:
    """A range that holds all but the outermost thousandth at each end of each class."""
    ends = np.array([np.quantile(scores[labels == label], [0.001, 0.999]) for label in (False, True)])
    low, high = float(ends.min()), float(ends.max())
    margin = 0.04 * (high - low) if high - low > 1e-9 * abs(high) else max(abs(high) / 10, 0.5)
    return low - margin, high + margin


def histogram(scores: Array, low: float, high: float) -> tuple[Array, Array]:
    """The outline of the bars, as percentages of the scores. The end bars take in what lies beyond them."""
    counts, edges = np.histogram(np.clip(scores, low, high), HISTOGRAM_BINS, (low, high))
    return np.repeat(edges, 2), np.pad(np.repeat(100 * counts / len(scores), 2), 1)

"""Metrics of scores as natural-log likelihood ratios (Brümmer and du Preez, 2006)."""

from functools import partial

import numpy as np

from evalkit.components import Array, Metric, Roc
from evalkit.cost import Cost


class ActDcf(Metric):
    """The detection cost of accepting the LLRs at or above the Bayes threshold."""

    name = "act_dcf"
    label = "actDCF"
    decimals = 4
    needs_llrs = True
    vectorized = True

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, float(np.mean([sum(at) for at in cost.points]))

    def measure(self, roc: Roc, cost: Cost) -> float | Array:
        costs = [
            at.miss * roc.target_mean(partial(np.greater, at.threshold))
            + at.false_alarm * roc.nontarget_mean(partial(np.less_equal, at.threshold))
            for at in cost.points
        ]
        return sum(costs) / len(costs)


def _bits(llrs: Array) -> Array:
    """log2(1 + exp(llr)), with no overflow."""
    return (np.maximum(llrs, 0) + np.log1p(np.exp(-np.abs(llrs)))) / np.log(2)


class Cllr(Metric):
    """The log-likelihood-ratio cost in bits: 0 is perfect, and LLRs that are all 0 cost 1."""

    name = "cllr"
    label = "Cllr"
    needs_llrs = True
    vectorized = True

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, np.inf

    def measure(self, roc: Roc, cost: Cost) -> float | Array:
        return (roc.target_mean(lambda llrs: _bits(-llrs)) + roc.nontarget_mean(_bits)) / 2


class MinCllr(Metric):
    """Cllr after the best monotonic calibration of the scores. Cllr minus this is the calibration loss."""

    name = "min_cllr"
    label = "minCllr"
    vectorized = True

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, 1

    def measure(self, roc: Roc, cost: Cost) -> Array:
        # A hull segment with shares t of the targets and n of the non-targets has the likelihood ratio t / n,
        # so it costs t log2((t + n) / t) + n log2((t + n) / n).
        shares = np.abs(np.diff(roc.hull))  # (class, ..., segments)
        odds = np.divide(shares.sum(0), shares, out=np.ones_like(shares), where=shares > 0)
        return (shares * np.log2(odds)).sum((0, -1)) / 2

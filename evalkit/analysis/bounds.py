"""How large a likelihood ratio some trials can support."""

import math

import numpy as np

from evalkit.components import Array

LN_10 = math.log(10)
BOUND_STEP = 0.01  # in log10


def elub(log10_lrs: Array, labels: Array) -> tuple[float, float]:
    """The empirical lower and upper bounds, in log10 (Vergeer and others, 2016).

    Each class gets one more trial, which misleads at any threshold. Deciding at the threshold t then costs
    Pmiss + t Pfa. The bounds are as far from LR = 1 as that stays no worse than deciding without the evidence.
    """
    targets = np.sort(np.append(log10_lrs[labels], -np.inf))
    nontargets = np.sort(np.append(log10_lrs[~labels], np.inf))
    steps = BOUND_STEP * np.arange(math.ceil(math.log10(len(labels) + 1) / BOUND_STEP) + 2)
    bounds = []
    for thresholds in (-steps, steps):
        p_miss = np.searchsorted(targets, thresholds, side="right") / len(targets)
        p_fa = 1 - np.searchsorted(nontargets, thresholds, side="right") / len(nontargets)
        worse = p_miss + 10**thresholds * p_fa > np.minimum(1, 10**thresholds)
        last_good = max(0, int(np.argmax(worse)) - 1)
        bounds.append(round(float(thresholds[last_good]), 2) + 0.0)  # never -0.0
    return bounds[0], bounds[1]

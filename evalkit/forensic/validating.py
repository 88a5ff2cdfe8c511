"""How good the validation's likelihood ratios are, and how large a one they support."""

import math

import numpy as np

from evalkit.analysis import Scored, evaluate
from evalkit.analysis.case import Range, Validation
from evalkit.components import Array
from evalkit.forensic.calibrating import EVEN_ODDS

LN_10 = math.log(10)
BOUND_STEP = 0.01  # in log10
_METRICS = ("cllr", "min_cllr", "eer")


def elub(log10_lrs: Array, labels: Array) -> Range:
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


def validate(scored: Scored, speakers: int, seed: int) -> tuple[Validation, list[str]]:
    """From leave-two-out LLRs; with the evaluation's notes."""
    llrs, labels = np.asarray(scored.llrs), scored.trials.labels
    results = evaluate([scored.changed(scores=llrs)], EVEN_ODDS, metrics=_METRICS, seed=seed)
    row, bounds = results.rows[0], elub(llrs / LN_10, labels)
    bounded = scored.changed(llrs=llrs.clip(*np.multiply(bounds, LN_10)))
    figures = {name: row.metrics[name] for name in _METRICS}
    figures["bounded_cllr"] = evaluate([bounded], EVEN_ODDS, resamples=0).rows[0].metrics["cllr"]
    validation = Validation.model_validate(
        {
            **figures,
            "intervals": row.intervals,
            "bounds": bounds,
            "misleading_same_speaker": np.mean(llrs[labels] < 0),
            "misleading_different_speaker": np.mean(llrs[~labels] > 0),
            "speakers": speakers,
            "targets": row.targets,
            "nontargets": row.nontargets,
            "trials": row.trials,
            "calibration": scored.calibration,
        }
    )
    return validation, results.notes

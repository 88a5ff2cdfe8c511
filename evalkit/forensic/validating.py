"""How good the validation's likelihood ratios are."""

import numpy as np

from evalkit.analysis import Scored, evaluate
from evalkit.analysis.bounds import LN_10, elub
from evalkit.analysis.case import Validation
from evalkit.forensic.calibrating import EVEN_ODDS

_METRICS = ("cllr", "min_cllr", "eer")


def validate(scored: Scored, speakers: int, seed: int) -> tuple[Validation, list[str]]:
    """From leave-two-out LLRs; with the evaluation's notes."""
    llrs = np.asarray(scored.llrs)
    labels = scored.trials.labels
    results = evaluate([scored.changed(scores=llrs)], EVEN_ODDS, metrics=_METRICS, seed=seed)
    row = results.rows[0]
    bounds = elub(llrs / LN_10, labels)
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

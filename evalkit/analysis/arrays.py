"""Evaluates plain arrays of scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evalkit.analysis.evaluation import evaluate
from evalkit.analysis.results import Results
from evalkit.analysis.scored import Scored
from evalkit.cost import Cost
from evalkit.trials import checks
from evalkit.trials.arrays import from_arrays


def evaluate_scores(
    scores: ArrayLike | Mapping[str, ArrayLike],
    labels: ArrayLike,
    model_speakers: ArrayLike | None = None,
    test_speakers: ArrayLike | None = None,
    cost: Cost | str | Mapping[str, Any] = "sre08",
    llr: bool = False,
    *,
    by: Mapping[str, ArrayLike] = {},
    metrics: Sequence[str] = (),
    baseline: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    at_fa: float | None = None,
    threshold: float | None = None,
    gate: bool = False,
) -> Results:
    """Results for one system's scores, or for {name: scores} of several systems on the same trials.

    Every array has a value per trial. Labels are True or 1 for a target, and False, 0 or -1 for a non-target.
    They may also be the words target, nontarget and spoof; or, for a countermeasure, bonafide and spoof.
    With both sides' speakers, the intervals resample speakers; without, single trials.
    `llr` says that the scores are natural-log likelihood ratios. `by` is {name: values} for a breakdown.
    """
    trials = from_arrays(labels, model_speakers, test_speakers, dict(by))
    notes = checks.of_outside_scores(trials)
    scored = []
    for name, values in (scores if isinstance(scores, Mapping) else {"scores": scores}).items():
        numbers = np.ascontiguousarray(values, np.float64)
        llrs = numbers if llr else None
        scored.append(Scored(system=name, condition="all", trials=trials, scores=numbers, llrs=llrs, notes=notes))
    return evaluate(
        scored,
        Cost.of(cost),
        metrics=metrics,
        by=list(by),
        baseline=baseline,
        resamples=resamples,
        seed=seed,
        at_fa=at_fa,
        threshold=threshold,
        gate=gate,
    )

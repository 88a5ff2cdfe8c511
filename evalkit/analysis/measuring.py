"""Measures one set of scores, and each of its resamples."""

import logging
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from evalkit.analysis.bootstrap import Resampled
from evalkit.analysis.contests import NONTARGETS
from evalkit.analysis.metrics import Chosen, applies, call_metric
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import Subset
from evalkit.components import Array, Metric, Roc
from evalkit.cost import Cost
from evalkit.trials import Trials

log = logging.getLogger(__name__)


@dataclass
class Measured:
    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    replicates: dict[str, Array] = field(default_factory=dict)
    """Each shown metric's value under each of the bootstrap's weightings; NaN in one that lacks a class."""
    inverted: bool = False


def measure(scored: Scored, subset: Subset, chosen: Chosen, cost: Cost) -> Measured:
    @cache
    def curves(llrs: bool, *opponents: tuple[str, float]) -> tuple[Roc, Resampled | None]:
        contest, bootstrap = subset.contest(dict(opponents))
        everywhere = np.asarray(scored.llrs if llrs else scored.scores)
        trials = scored.trials
        rows = subset.rows
        values = everywhere[contest.rows]

        def in_subset() -> tuple[Trials, Array]:
            return (trials if isinstance(rows, slice) else trials.take(rows)), everywhere[rows]

        def counted() -> Array:
            marks = np.zeros(len(trials), bool)
            marks[contest.rows] = True
            return marks[rows]

        roc = Roc.of(values, contest.labels, in_subset, contest.trial_shares)
        return roc, None if bootstrap is None else Resampled(bootstrap, values, roc, counted)

    found = Measured()
    if not subset.lacks(NONTARGETS):
        of_scores, _ = curves(False, *NONTARGETS.items())
        found.inverted = _looks_inverted(of_scores)
    for info, metric in chosen:
        if not applies(metric, scored):
            continue
        if reason := subset.lacks(metric.opponents()):
            found.undefined[info.name] = reason
            continue
        of_llrs = info.needs_llrs and scored.llrs is not scored.scores
        roc, resampled = curves(of_llrs, *metric.opponents().items())
        try:
            value = float(call_metric(metric, roc, cost, ()))
            if resampled is not None and info.shown:
                values = np.full(len(resampled.usable), np.nan)
                values[resampled.usable] = _measure_resamples(metric, resampled, cost)
                # Resample 0 differs from the exact value only by thinning and rounding, which this takes out.
                found.replicates[info.name] = values[1:] - values[0] + value
            found.values[info.name] = value
        except Exception as error:  # one broken plugin must not lose a finished run's other figures
            found.undefined[info.name] = f"the metric '{info.name}' failed: {error!r}"
            found.failed.append(info.name)
            log.warning("%s: %s", scored.system, found.undefined[info.name])
    return found


def _measure_resamples(metric: Metric, resampled: Resampled, cost: Cost) -> Array:
    if metric.vectorized:
        return call_metric(metric, resampled, cost, (resampled.count,))
    return np.array([call_metric(metric, resampled.single(index), cost, ()) for index in range(resampled.count)])


def _looks_inverted(roc: Roc) -> bool:
    """Whether a non-target outscores a target in about two pairs of three or more."""
    return bool(np.diff(roc.p_miss) @ (roc.p_fa[1:] + roc.p_fa[:-1]) / 2 > 0.65)

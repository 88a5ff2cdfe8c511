"""Chooses thresholds, and counts the errors at them: over all trials, in a group, and in the rest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.contests import ALL, Contest, Selection
from evalkit.analysis.intervals import Sample
from evalkit.analysis.questions import Questions
from evalkit.analysis.results import MetricInfo
from evalkit.analysis.scored import Account, Scored
from evalkit.analysis.subsets import Subset
from evalkit.components import Array
from evalkit.cost import Cost
from evalkit.trials import NONTARGET
from evalkit.trials.units import FEWEST_UNITS

THRESHOLD, MISS, FALSE_ALARM = "threshold", "p_miss", "p_fa"
COLUMNS = [
    MetricInfo(name=THRESHOLD, label="threshold", decimals=None, at_threshold=True),
    MetricInfo(name=MISS, label="miss", percent=True, decimals=2, at_threshold=True),
    MetricInfo(name=FALSE_ALARM, label="false alarm", percent=True, decimals=3, at_threshold=True),
]


@dataclass(frozen=True)
class Threshold:
    value: float
    chosen_on: str | None = None
    """The condition. None for one that the user gave."""
    of_system: str | None = None
    """The baseline, where it is every system's."""


@dataclass(frozen=True)
class Rate:
    value: float
    trials: int
    sample: Sample | None


def calibration_sources(scored: Sequence[Account]) -> dict[str, str]:
    """The other condition on which each one is calibrated, where there is one."""
    fitted = ((one.condition, (one.calibration or {}).get("fitted_on")) for one in scored)
    return {condition: source for condition, source in fitted if source not in (None, condition)}


def counterpart(one: Scored, scored: Sequence[Scored], sources: Mapping[str, str]) -> Scored | None:
    """The same system's scores on its calibration condition, if its options are the same there."""
    place = one.system, one.sweep, one.seed, one.options, sources.get(one.condition)
    for each in scored:
        if (each.system, each.sweep, each.seed, each.options, each.condition) == place:
            return each
    return None


def find_threshold(one: Scored, scored: Sequence[Scored], cost: Cost, questions: Questions) -> Threshold | None:
    """None for a blind list with no calibration condition."""
    if questions.at_fa is None:
        return None if questions.threshold is None else Threshold(questions.threshold)
    chooser = counterpart(one, scored, calibration_sources(scored)) or one
    if not len(chooser.trials.judged):
        return None
    contest = Contest.of(chooser.trials, ALL, cost)
    questions.require_nontargets(int(contest.counts[NONTARGET]), chooser.condition)
    return Threshold(lowest_threshold(chooser.scores[contest.rows], contest, questions.at_fa), chooser.condition)


def lowest_threshold(scores: Array, contest: Contest, rate: float) -> float:
    """One that accepts the most of these trials, with a false-alarm rate of at most `rate`."""
    nontargets = scores[~contest.labels]
    if contest.trial_shares is None:
        highest_rejected = len(nontargets) - 1 - math.floor(round(rate * len(nontargets), 6))
        rejected = np.partition(nontargets, highest_rejected)[highest_rejected]
    else:
        order = np.argsort(-nontargets)
        accepted = np.cumsum(contest.trial_shares[~contest.labels][order])
        rejected = nontargets[order[np.argmax(accepted / accepted[-1] > rate + 1e-12)]]
    return _shortest_between(float(rejected), float(scores.min(where=scores > rejected, initial=np.inf)))


def _shortest_between(low: float, high: float) -> float:
    """The number in (low, high] with the fewest digits, so that a table can print it exactly."""
    if math.isinf(high):
        high = low + max(abs(low), 1e-3) / 1000
    middle = low + (high - low) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((number for number in rounded if low < number <= high), high)


class Errors:
    """One system's errors at a threshold. Groups are resampled with the whole list, so that they can be compared."""

    def __init__(self, scored: Scored, whole: Subset, threshold: float) -> None:
        self._contest, self._bootstrap = whole.contest()
        self._count = len(scored.trials)
        self._wrong = (scored.scores[self._contest.rows] >= threshold) != self._contest.labels

    def rate(self, target: bool, rows: Selection = ALL, outside: bool = False) -> Rate | None:
        """Of one class's trials among these rows of the list, or outside them. None where there are none."""
        contest, bootstrap = self._contest, self._bootstrap
        marked = np.full(self._count, outside)
        marked[rows] = not outside
        of_class = contest.labels == target
        members, wrong = marked[contest.rows][of_class], self._wrong[of_class]
        if not members.any():
            return None
        shares = None if contest.trial_shares is None else contest.trial_shares[of_class][members]
        value = float(np.average(wrong[members], weights=shares))
        trials = int(members.sum())
        if bootstrap is None or (units := bootstrap.units_among(np.flatnonzero(of_class)[members])) < FEWEST_UNITS:
            return Rate(value, trials, None)
        errors, totals = (bootstrap.mean(each, target, ALL) for each in (wrong & members, members))
        values = np.full(len(bootstrap.usable), np.nan)
        values[bootstrap.usable] = np.divide(errors, totals, out=np.full_like(totals, np.nan), where=totals > 0)
        sample = bootstrap.sample(values[1:])
        return Rate(value, trials, Sample(sample.resampled, sample.left_out, units, units))

"""Which trials a figure counts, and how much each weighs.

A contest sets the targets against one or more other classes. Its trials may lie in strata, each with a fixed share of
its class's error rate: NIST's partitions have equal shares, and the a-DCF weighs each class by its cost.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.analysis.scored import Scored
from evalkit.components import Array, Roc
from evalkit.cost import Cost
from evalkit.trials import NONTARGET, SPOOF, TARGET, Trials
from evalkit.trials.breakdowns import Term, groups, has_columns

type Selection = Array | slice
ALL = slice(None)
NONTARGETS: Mapping[str, float] = {"nontarget": 1}
CLASSES = {"nontarget": NONTARGET, "spoof": SPOOF}


@dataclass(frozen=True)
class Contest:
    rows: Selection
    """Of the list."""
    labels: Array
    """(trials,) True for a target."""
    counts: Array
    """Of each class."""
    strata: Array | None = None
    """(trials,) Numbered from 0. None for one stratum."""
    shares: Array | None = None
    """(strata, label) Relative to the others that have trials of that class."""

    @classmethod
    def of(cls, trials: Trials, rows: Selection, cost: Cost, opponents: Mapping[str, float] = NONTARGETS) -> Contest:
        weights = np.zeros(4)
        weights[[TARGET, *(CLASSES[name] for name in opponents)]] = 1, *opponents.values()
        counted = (weights > 0)[trials.classes[rows]] & ~left_out(trials, cost)[rows]
        rows = rows if counted.all() else np.arange(len(trials))[rows][counted]
        classes = trials.classes[rows]
        counts = np.array([np.count_nonzero(classes == each) for each in (NONTARGET, TARGET, SPOOF)])
        partitions = _partitions(trials, cost)
        if partitions is None and len(opponents) == 1:
            return cls(rows, classes == TARGET, counts)
        codes = 2 * (0 if partitions is None else partitions[rows]) + (classes == SPOOF)
        present = np.bincount(codes) > 0
        strata = (np.cumsum(present) - 1)[codes]
        shares = np.zeros((np.count_nonzero(present), 2))
        for each in np.flatnonzero(weights):
            own = np.flatnonzero(np.bincount(strata[classes == each]))
            shares[own, int(each == TARGET)] = weights[each] / max(1, len(own))
        return cls(rows, classes == TARGET, counts, strata, shares)

    @cached_property
    def trial_shares(self) -> Array | None:
        if self.strata is None or self.shares is None:
            return None
        cells = 2 * self.strata + self.labels
        return self.shares.ravel()[cells] / np.bincount(cells)[cells]


def official_roc(scored: Scored, cost: Cost, llrs: bool = False) -> Roc:
    """The ROC behind a condition's EER and costs."""
    contest = Contest.of(scored.trials, ALL, cost)
    values = np.asarray(scored.llrs if llrs else scored.scores)
    return Roc.of(values[contest.rows], contest.labels, shares=contest.trial_shares)


def left_out(trials: Trials, cost: Cost) -> Array:
    """(trials,) Those that the cost's evaluation does not count."""
    outside = _having(trials, cost.without)
    if cost.without_nontargets and _is_equalised(trials, cost):
        outside |= _having(trials, cost.without_nontargets) & (trials.classes == NONTARGET)
    return outside


def cost_notes(trials: Trials, cost: Cost) -> list[str]:
    """Where the figures are not simply of all trials, or are not the evaluation's own."""
    notes = []
    if count := np.count_nonzero(left_out(trials, cost)):
        kinds = [f"trials with {name} {value}" for name, value in cost.without.items()]
        kinds += [f"non-targets with {name} {value}" for name, value in cost.without_nontargets.items()]
        notes.append(f"{count:,} trials are in no figure, since this cost leaves out {' and '.join(kinds)}.")
    if cost.countermeasure and not trials.countermeasure:
        notes.append(
            "This cost is for bona fide against spoof. Here minDCF and actDCF are of targets against non-targets, and "
            "are no ASVspoof figures: a-DCF is the one for verification, and needs spoof trials."
        )
    return notes


def _having(trials: Trials, values: Mapping[str, str]) -> Array:
    found = np.zeros(len(trials), bool)
    for name, value in values.items():
        if (column := trials.column(name)) is not None:
            found |= column.is_in([value, value.lower(), value.upper()]).fill_null(False).to_numpy()
    return found


def _is_equalised(trials: Trials, cost: Cost) -> bool:
    return bool(cost.equalise) and has_columns(trials, list(map(Term, cost.equalise)))


def _partitions(trials: Trials, cost: Cost) -> Array | None:
    """(trials,) A number for each combination of the columns that the cost equalises."""
    if not _is_equalised(trials, cost):
        return None
    numbers = np.empty(len(trials), np.int32)
    for number, (_, rows) in enumerate(groups(trials, [Term(name, ()) for name in cost.equalise])):
        numbers[rows] = number
    return numbers

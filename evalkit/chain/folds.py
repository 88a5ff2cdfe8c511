"""LLRs for trials that have no others to calibrate on: by cross-validation over their speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from evalkit.chain.calibration import Calibration
from evalkit.components import Array, Fuser, in_parallel
from evalkit.cost import Cost
from evalkit.trials import Trials
from evalkit.trials.units import FEWEST_UNITS, find_units

FEW_SPEAKERS = 60
FOLDS_OF_FEW, FOLDS_OF_MANY = 10, 4  # each fit leaves out two folds, which few speakers can less afford
TOO_FEW = f"Calibration by cross-validation needs {FEWEST_UNITS} speakers, with both classes of trial among any of them"

type Judged = tuple[Trials, Sequence[Array]] | None
"""The same trials with other scores, such as degraded ones, to which the weights are applied instead."""


@dataclass(frozen=True)
class Folds:
    of_models: Array
    of_tests: Array
    """(trials,) The fold of each side's speaker."""
    what: str

    @classmethod
    def of(cls, trials: Trials) -> Folds | None:
        """None where some fit would lack a class, or there are too few speakers."""
        judged, is_judged = trials.judged, trials.is_judged
        if not 0 < np.count_nonzero(judged.labels) < len(judged):
            return None
        if judged.has_ids:
            units = find_units(trials)
            numbers = np.stack(units.in_trials(trials))
            used = np.bincount(numbers[:, is_judged].ravel(), minlength=numbers.max() + 1) > 0
            numbers = (np.cumsum(used) - 1)[numbers]
            count = int(used.sum())
            what = units.describe(count)
        else:
            numbers = np.tile(np.argsort(np.argsort(trials.classes, kind="stable")), (2, 1))
            count = len(judged)
            what = "single trials"
        sides = (numbers % (FOLDS_OF_FEW if count <= FEW_SPEAKERS else FOLDS_OF_MANY)).astype(np.uint8)

        folds = cls(sides[0], sides[1], what)
        classes = (trials.labels[folds.without(pair) & is_judged] for pair in folds.pairs)
        usable = count >= FEWEST_UNITS and all(each.any() and not each.all() for each in classes)
        return folds if usable else None

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """Those that have trials."""
        numbers = range(max(self.of_models.max(), self.of_tests.max()) + 1)
        return [pair for pair in combinations_with_replacement(numbers, 2) if self.between(pair).any()]

    def between(self, pair: tuple[int, int]) -> Array:
        low, high = pair
        return ((self.of_models == low) & (self.of_tests == high)) | ((self.of_models == high) & (self.of_tests == low))

    def without(self, pair: tuple[int, int]) -> Array:
        low, high = pair
        return (self.of_models != low) & (self.of_models != high) & (self.of_tests != low) & (self.of_tests != high)

    def llrs(
        self, fuser: Fuser, trials: Trials, parts: Sequence[Array], cost: Cost, condition: str, judged: Judged = None
    ) -> Array:
        """(trials,) Each by weights that saw neither of its speakers."""
        judged_trials, judged_parts = judged or (trials, parts)

        def of_pair(pair: tuple[int, int]) -> Array:
            fitted, applied = np.flatnonzero(self.without(pair)), np.flatnonzero(self.between(pair))
            calibration = Calibration.fit(fuser, trials.take(fitted), [part[fitted] for part in parts], cost, condition)
            return calibration.apply(judged_trials.take(applied), [part[applied] for part in judged_parts])

        llrs = np.empty(len(trials))
        for pair, found in zip(self.pairs, in_parallel(of_pair, self.pairs), strict=True):
            llrs[self.between(pair)] = found
        return llrs


def cross_validate(
    fuser: Fuser,
    trials: Trials,
    parts: Sequence[Array],
    names: Sequence[str],
    cost: Cost,
    condition: str,
    judged: Judged = None,
) -> tuple[Array, dict[str, Any]] | None:
    """The LLRs, and their account for the results. That of a fusion shows the weights that all of the trials give."""
    if (folds := Folds.of(trials)) is None:
        return None
    account = {"fitted_on": condition, "parts": list(names)}
    if len(parts) > 1:
        account = Calibration.fit(fuser, trials, parts, cost, condition).describe(names)
    return folds.llrs(fuser, trials, parts, cost, condition, judged), {**account, "cross_validated": folds.what}


def unweighted(parts: Sequence[Array]) -> Array:
    """A fusion that needs no labels: the mean of the standardised scores."""
    return np.mean([(scores - scores.mean()) / (scores.std() or 1) for scores in parts], axis=0)

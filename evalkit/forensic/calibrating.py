"""Leave-two-out calibration: each trial's LLR comes from the trials that hold neither of its speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.analysis.intervals import Sample, t_quantile
from evalkit.analysis.results import CONFIDENCE
from evalkit.chain.calibration import Calibration
from evalkit.chain.folds import Folds
from evalkit.components import Array, Fuser, in_parallel
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.forensic.regression import Regression
from evalkit.trials import Trials
from evalkit.trials.units import find_units

EVEN_ODDS = Cost(p_target=0.5, c_miss=1, c_fa=1)  # a court's prior is unknown, and Cllr weighs the classes equally
FEWEST_SPEAKERS = 10
MOST_GROUPS = 100  # more speakers are left out in this many groups, which bounds the number of fits
SAME_LLRS = 1e-6


def speakers_of(trials: Trials, condition: str) -> tuple[Array, int]:
    """(2, trials) Each side's speaker, numbered from 0; and how many there are. Refuses too few to validate on."""
    if 0 < np.count_nonzero(trials.labels) < len(trials) and (units := find_units(trials)).source != "none":
        distinct, numbers = np.unique(units.in_trials(trials), return_inverse=True)
        numbers = numbers.reshape(2, -1)
        in_class = [len(np.unique(numbers[:, trials.labels == label])) for label in (True, False)]
        if min(in_class) >= FEWEST_SPEAKERS:
            return numbers, len(distinct)
    raise InputError(
        f"the condition '{condition}' cannot validate a case. That needs {FEWEST_SPEAKERS} or more known speakers with "
        "same-speaker and with different-speaker trials, and better 40."
    )


@dataclass(frozen=True)
class LeaveTwoOut:
    """The system's fuser, on labelled trials with each part's scores."""

    fuser: Fuser
    trials: Trials
    parts: Sequence[Array]
    condition: str

    @cached_property
    def whole(self) -> Calibration:
        """On all trials: a case's speakers are in none."""
        return Calibration.fit(self.fuser, self.trials, self.parts, EVEN_ODDS, self.condition)

    @property
    def speakers(self) -> int:
        return self._speakers[1]

    def llrs(self) -> Array:
        """(trials,)"""
        folds = self._folds  # first, since it refuses a list on which some fit would lack a class
        if self._regression is None:
            return folds.llrs(self.fuser, self.trials, self.parts, EVEN_ODDS, self.condition)
        regression, vector, singles = self._regression, self._vector, self._vectors_without_one
        first, second = folds.of_models, folds.of_tests
        codes = np.minimum(first, second) * MOST_GROUPS + np.maximum(first, second)
        order = np.argsort(codes, kind="stable")
        by_pair = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)

        def of_pair(own: Array) -> Array:
            one, other = first[own[0]], second[own[0]]
            if one == other:
                return regression.llrs(singles[one], self._scores[own])
            of_other = self._trials_of[other]
            of_other_alone = of_other[(first[of_other] != one) & (second[of_other] != one)]
            left_out = np.concatenate([self._trials_of[one], of_other_alone])
            fitted = regression.fit(left_out, start=singles[one] + singles[other] - vector)
            return regression.llrs(fitted, self._scores[own])

        llrs = np.empty(len(order))
        llrs[order] = np.concatenate(in_parallel(of_pair, by_pair))
        return llrs

    def weigh(self, trial: Trials, parts: Sequence[Array]) -> tuple[float, float]:
        """The LLR of a trial between other speakers, and half the width of its interval, by the jackknife."""

        def without(group: int) -> Array:
            if self._regression is not None:
                return self._regression.llrs(self._vectors_without_one[group], np.column_stack(parts))
            kept = self._folds.without((group, group))
            scores = [part[kept] for part in self.parts]
            fitted = Calibration.fit(self.fuser, self.trials.take(kept), scores, EVEN_ODDS, self.condition)
            return fitted.apply(trial, parts)

        count = len(self._trials_of)
        estimates = np.concatenate(in_parallel(without, range(count)))
        error = np.sqrt((count - 1) * estimates.var())
        degrees = Sample(np.empty(0), estimates, count, count).degrees
        return self.whole.apply(trial, parts).item(), float(t_quantile(1 - CONFIDENCE, degrees) * error)

    @cached_property
    def _speakers(self) -> tuple[Array, int]:
        return speakers_of(self.trials, self.condition)

    @cached_property
    def _folds(self) -> Folds:
        first, second = self._speakers[0] % MOST_GROUPS
        for label, name in ((True, "same"), (False, "different")):
            chosen = self.trials.labels == label
            if _two_are_in_all(first[chosen], second[chosen]):
                raise InputError(
                    f"the condition '{self.condition}' cannot validate a case: without two of its speakers, no "
                    f"{name}-speaker trial is left. Compare all speakers with each other."
                )
        return Folds(first, second, f"{self.speakers} speakers")

    @cached_property
    def _trials_of(self) -> list[Array]:
        """For each speaker, or group of them."""
        first, second = self._folds.of_models, self._folds.of_tests
        return [np.flatnonzero((first == one) | (second == one)) for one in range(min(self.speakers, MOST_GROUPS))]

    @cached_property
    def _scores(self) -> Array:
        return np.column_stack(self.parts).astype(np.float64)

    @cached_property
    def _regression(self) -> Regression | None:
        """A far quicker way to the same fits, if the fuser turns out to be that regression."""
        regression = Regression(self._scores, self.trials.labels)
        gaps = regression.llrs(regression.fit(), self._scores) - self.whole.apply(self.trials, self.parts)
        return regression if np.abs(gaps).max() < SAME_LLRS else None

    @cached_property
    def _vector(self) -> Array:
        assert self._regression is not None
        return self._regression.fit()

    @cached_property
    def _vectors_without_one(self) -> list[Array]:
        assert self._regression is not None
        return [self._regression.fit(trials, self._vector) for trials in self._trials_of]


def _two_are_in_all(first: Array, second: Array) -> bool:
    """Whether some two speakers take part in every one of these trials. One of them would be in the first."""
    for one in (first[0], second[0]):
        rest = np.array([first, second])[:, (first != one) & (second != one)]
        if not rest.size or any((rest == other).any(axis=0).all() for other in rest[:, 0]):
            return True
    return False

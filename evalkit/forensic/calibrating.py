"""Leave-two-out calibration: each trial's LLR comes from the trials that hold neither of its speakers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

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


def is_usual(fuser: Fuser) -> bool:
    """Whether the system leaves calibration to the default. A case then uses the field's own, logistic regression."""
    return fuser.default and all(value == type(fuser).model_fields[name].default for name, value in fuser)


def calibrate(fuser: Fuser, trials: Trials, parts: Sequence[Array], condition: str) -> LeaveTwoOut:
    """On targets and non-targets, with each part's scores."""
    return ByRegression(trials, parts, condition) if is_usual(fuser) else ByFuser(fuser, trials, parts, condition)


class LeaveTwoOut(ABC):
    def __init__(self, trials: Trials, condition: str) -> None:
        numbers, self.speakers = speakers_of(trials, condition)
        self._groups = min(self.speakers, MOST_GROUPS)
        self._first, self._second = numbers % self._groups
        for chosen, name in ((trials.labels, "same"), (~trials.labels, "different")):
            if _two_are_in_all(self._first[chosen], self._second[chosen]):
                raise InputError(
                    f"the condition '{condition}' cannot validate a case: without two of its speakers, no "
                    f"{name}-speaker trial is left. Compare all speakers with each other."
                )

    @abstractmethod
    def llrs(self) -> Array:
        """(trials,)"""

    @abstractmethod
    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        """The weights that all trials give, by the parts' names."""

    @abstractmethod
    def _llr(self, trial: Trials, parts: Sequence[Array], without: int | None) -> float:
        """Of another trial, by the fit without that speaker or group."""

    def weigh(self, trial: Trials, parts: Sequence[Array]) -> tuple[float, float]:
        """The LLR of a trial between other speakers, and half the width of its interval, by the jackknife."""
        count = self._groups
        estimates = np.array(in_parallel(partial(self._llr, trial, parts), range(count)))
        error = np.sqrt((count - 1) * estimates.var())
        degrees = Sample(np.empty(0), estimates, count, count).degrees
        return self._llr(trial, parts, None), float(t_quantile(1 - CONFIDENCE, degrees) * error)


class ByRegression(LeaveTwoOut):
    def __init__(self, trials: Trials, parts: Sequence[Array], condition: str) -> None:
        super().__init__(trials, condition)
        self._scores = np.column_stack(parts).astype(np.float64)
        self._regression = Regression(self._scores, trials.labels)
        self._trials_of = [np.flatnonzero((self._first == one) | (self._second == one)) for one in range(self._groups)]
        self._whole = self._regression.fit()
        self._without = [self._regression.fit(own, start=self._whole) for own in self._trials_of]

    def llrs(self) -> Array:
        codes = np.minimum(self._first, self._second) * self._groups + np.maximum(self._first, self._second)
        order = np.argsort(codes, kind="stable")
        by_pair = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        llrs = np.empty(len(order))
        llrs[order] = np.concatenate(in_parallel(self._of_pair, by_pair))
        return llrs

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        slopes, offset = self._regression.weights(self._whole)
        return {"weights": dict(zip(names, slopes.tolist(), strict=True)), "offset": offset}

    def _llr(self, trial: Trials, parts: Sequence[Array], without: int | None) -> float:
        vector = self._whole if without is None else self._without[without]
        return self._regression.llrs(vector, np.column_stack(parts)).item()

    def _of_pair(self, own: Array) -> Array:
        """The LLRs of all trials between some two speakers."""
        one, other = self._first[own[0]], self._second[own[0]]
        vector = self._without[one]
        if one != other:
            of_other = self._trials_of[other]
            of_other_alone = of_other[(self._first[of_other] != one) & (self._second[of_other] != one)]
            left_out = np.concatenate([self._trials_of[one], of_other_alone])
            vector = self._regression.fit(left_out, start=vector + self._without[other] - self._whole)
        return self._regression.llrs(vector, self._scores[own])


class ByFuser(LeaveTwoOut):
    """Any fuser, fitted afresh for each pair."""

    def __init__(self, fuser: Fuser, trials: Trials, parts: Sequence[Array], condition: str) -> None:
        super().__init__(trials, condition)
        self._fuser = fuser
        self._trials = trials
        self._parts = parts
        self._condition = condition
        self._folds = Folds(self._first, self._second, f"{self.speakers} speakers")

    def llrs(self) -> Array:
        return self._folds.llrs(self._fuser, self._trials, self._parts, EVEN_ODDS, self._condition)

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        account = self._fit(None).describe(names)
        return {key: value for key, value in account.items() if key not in ("fitted_on", "parts")}

    def _llr(self, trial: Trials, parts: Sequence[Array], without: int | None) -> float:
        return self._fit(without).apply(trial, parts).item()

    def _fit(self, without: int | None) -> Calibration:
        kept = np.ones(len(self._trials), bool) if without is None else self._folds.without((without, without))
        scores = [part[kept] for part in self._parts]
        return Calibration.fit(self._fuser, self._trials.take(kept), scores, EVEN_ODDS, self._condition)


def _two_are_in_all(first: Array, second: Array) -> bool:
    """Whether some two speakers take part in every one of these trials. One of them would be in the first."""
    for one in (first[0], second[0]):
        rest = np.array([first, second])[:, (first != one) & (second != one)]
        if not rest.size or any((rest == other).any(axis=0).all() for other in rest[:, 0]):
            return True
    return False

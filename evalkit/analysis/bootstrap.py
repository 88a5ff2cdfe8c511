"""Resamples speakers, and gives each resample's ROC without sorting again.

Each resample draws speakers with replacement. A trial within one speaker weighs as often as that speaker was drawn, and
any other by the product of its two speakers' counts. Systems on the same trials get the same draws, which makes their
differences paired.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from evalkit import _ranking
from evalkit.analysis.contests import ALL, Contest, Selection
from evalkit.analysis.intervals import Sample
from evalkit.components import Array, Roc, in_parallel
from evalkit.components.data import read_only
from evalkit.components.roc import Loss
from evalkit.trials import Trials
from evalkit.trials.units import FEWEST_UNITS, Units

MOST_UNITS = 2048
"""More are drawn in this many random groups. That estimates the same variance, in bounded time and memory."""
MOST_LEFT_OUT = 100
"""More are left out in this many groups."""
MOST_CORNERS = 1024
"""A longer ROC is thinned to about this many points for its resamples, most densely at its ends."""
PART_TRIALS, MOST_PARTS = 300_000, 8  # for threads


class TooFewUnits(Exception):
    """Resampling their trials instead would say nothing about other speakers."""


class _Stratum(NamedTuple):
    rows: Selection
    totals: Array
    """(label, weightings) The weight of its trials; 1 where there are none."""
    shares: Array
    """(label, weightings) Its share of each class's error rate."""


class Bootstrap:
    """Weightings of some trials of a list: as they are, then the resamples, then without each unit in turn."""

    def __init__(self, trials: Trials, contest: Contest, units: Units, resamples: int, seed: tuple[int, ...]) -> None:
        self.labels = np.ascontiguousarray(contest.labels, np.bool_)
        self.resamples = resamples
        random = np.random.default_rng([*seed, 0])
        self.of_speakers = trials.has_ids and units.source in ("stated", "ids")
        if trials.has_ids:
            first, second = (unit[contest.rows] for unit in units.in_trials(trials))
            present = np.zeros((2, max(first.max(initial=0), second.max(initial=0)) + 1), bool)  # (label, unit)
            for side in (first, second):
                present[self.labels.view(np.uint8), side] = True
            used = np.any(present, axis=0)
            self.count, self.fewest = int(used.sum()), int(present.sum(1).min())
            self.what = units.describe(self.count)
            row_of = np.zeros(used.shape, np.uint16)
            row_of[used] = _deal(self.count, random)
            self.first, self.second = row_of[first], row_of[second]
        else:
            self.count = len(self.labels)
            self.fewest = int(np.bincount(self.labels, minlength=2).min())
            self.what = "single trials (speakers unknown)"
            self.first = np.empty(self.count, np.uint16)
            self.first[np.argsort(self.labels, kind="stable")] = _deal(self.count, random)
            self.second = self.first.copy()
        if self.fewest < FEWEST_UNITS:
            raise TooFewUnits
        self.count = min(self.count, MOST_UNITS)
        self.second[self.second == self.first] = self.count  # the row of ones
        self.draws = _draw(self.count, resamples, seed)
        self._stratum_numbers = contest.strata
        groups: list[Selection] = [ALL]
        if contest.strata is not None:
            groups = [np.flatnonzero(contest.strata == number) for number in range(contest.strata.max() + 1)]
        totals = np.stack([self._class_weights(rows) for rows in groups])
        shares = (totals > 0) * (1.0 if contest.shares is None else contest.shares[:, :, None])
        # A resample that lacks a class has no ROC.
        self.usable = shares.sum(0).min(0) > 0
        self.draws = np.ascontiguousarray(self.draws[:, self.usable])
        totals = np.maximum(totals[..., self.usable], 1)
        shares = shares[..., self.usable]
        self._strata = list(map(_Stratum, groups, totals, shares / shares.sum(0), strict=True))

    def sample(self, values: Array) -> Sample:
        """From a metric's value under each weighting but the first."""
        return Sample(values[: self.resamples], values[self.resamples :], self.count, self.fewest)

    def units_among(self, rows: Array) -> int:
        """How many are in these trials. Where one side has fewer, its count, since those decide the rest."""
        first, second = self.first[rows], self.second[rows]
        second = np.where(second == self.count, first, second)
        return min(int(np.count_nonzero(np.bincount(side))) for side in (first, second))

    def _class_weights(self, rows: Selection) -> Array:
        """(label, weightings)"""
        first, second, labels = self.first[rows], self.second[rows], self.labels[rows]
        if not _fills_table(len(labels), self.draws):
            return self._weigh(rows, labels.astype(np.uint16), 2)
        sides = [(first[own], second[own]) for own in (~labels, labels)]
        return np.stack([_sums(*side, self.draws, np.ones(len(side[0]))) for side in sides])

    def _weigh(self, rows: Selection, cells: Array, count: int) -> Array:
        """(cells, weightings) Sums of whole numbers, so they are the same however the work is split."""
        first, second = self.first[rows], self.second[rows]

        def of_part(part: slice) -> Array:
            return _ranking.weigh_cells(first[part], second[part], self.draws, cells[part], count)

        size = max(PART_TRIALS, len(cells) // MOST_PARTS + 1)
        totals, *others = in_parallel(of_part, [slice(start, start + size) for start in range(0, len(cells), size)])
        return sum(others, totals)

    def rates(self, scores: Array, thresholds: Array) -> tuple[Array, Array]:
        """Pmiss and Pfa, each (resamples, thresholds). The last threshold is infinite."""
        cells = _ranking.cells(scores, self.labels.view(np.uint8), thresholds[:-1])
        errors, *others = (self._errors(stratum, cells, len(thresholds)) for stratum in self._strata)
        errors = sum(others, errors)
        return np.ascontiguousarray(errors[:, 1].T), np.ascontiguousarray(errors[:, 0].T)

    def _errors(self, stratum: _Stratum, cells: Array, points: int) -> Array:
        """(points, label, resamples) The stratum's part of Pfa and of Pmiss."""
        rejected = self._weigh(stratum.rows, cells[stratum.rows], 2 * points).reshape(points, 2, -1)
        for point in range(1, points):  # several times quicker than cumsum along the first axis
            rejected[point] += rejected[point - 1]
        np.subtract(stratum.totals[0], rejected[:, 0], out=rejected[:, 0])
        rejected /= stratum.totals
        rejected *= stratum.shares
        return rejected

    def mean(self, values: Array, target: bool, which: slice) -> Array:
        """Some resamples' weighted means of a value per trial of one class."""
        draws = np.ascontiguousarray(self.draws[:, which])
        of_class = np.flatnonzero(self.labels == target)
        values = np.broadcast_to(values, of_class.shape)
        counted = np.flatnonzero(values)
        trials = of_class[counted]
        values = values[counted].astype(np.float64)
        means = np.zeros(draws.shape[1])
        for number, (_, totals, shares) in enumerate(self._strata):
            own = ALL if self._stratum_numbers is None else self._stratum_numbers[trials] == number
            sums = _sums(self.first[trials[own]], self.second[trials[own]], draws, values[own])
            means += sums / totals[int(target), which] * shares[int(target), which]
        return means


def _fills_table(trials: int, draws: Array) -> bool:
    """Whether a matrix product over all pairs of units is quicker than a sum over the trials."""
    return 2 * trials > len(draws) ** 2


def _sums(first: Array, second: Array, draws: Array, values: Array) -> Array:
    """(weightings,) The sum of draws[first] * draws[second] * values."""
    if not _fills_table(len(values), draws):
        return _ranking.weigh_values(first, second, draws, values) if len(values) else np.zeros(draws.shape[1])
    size = len(draws)
    counts = draws.astype(np.float64)
    table = np.bincount(first.astype(np.intp) * size + second, values, size * size).reshape(size, size)
    return np.einsum("uw,uw->w", counts, table @ counts)


class Resampled(Roc):
    """One system's ROC in every resample."""

    def __init__(self, bootstrap: Bootstrap, scores: Array, roc: Roc, counted: Callable[[], Array]) -> None:
        """`counted` marks the bootstrap's trials among `roc.trials`."""
        self._counted = counted
        self._bootstrap = bootstrap
        self._scores = np.ascontiguousarray(scores, np.float64)
        self._roc = roc
        self.usable = bootstrap.usable
        self.count = bootstrap.draws.shape[1]
        super().__init__(self._thinned_corners, self._mean_loss, lambda: roc.scored, self._weights)

    def single(self, index: int) -> Roc:
        which = slice(index, index + 1)
        return Roc(
            corners=lambda: (self.thresholds, self.p_miss[index], self.p_fa[index]),
            mean=lambda loss, target: self._mean_loss(loss, target, which)[0],
            scored=lambda: self.scored,
            weights=lambda: self._weights(which)[0],
        )

    def _thinned_corners(self) -> tuple[Array, Array, Array]:
        thresholds = _thin(self._roc)
        return thresholds, *self._bootstrap.rates(self._scores, thresholds)

    def _mean_loss(self, loss: Loss, target: bool, which: slice = slice(None)) -> Array:
        return self._bootstrap.mean(loss(read_only(self._scores[self._bootstrap.labels == target])), target, which)

    def _weights(self, which: slice = slice(None)) -> Array:
        """(resamples, trials) A spoof counts as often as its model's speaker was drawn."""
        bootstrap = self._bootstrap
        judged = self._counted()
        models = self.trials.models
        once = len(bootstrap.draws) - 1
        of_model = np.full(len(models), once)
        of_model[models.index[judged]] = bootstrap.first
        first = of_model[models.index]
        second = np.full(len(judged), once)
        first[judged], second[judged] = bootstrap.first, bootstrap.second
        draws = bootstrap.draws[:, which].T.astype(np.float64)
        return draws[:, first] * draws[:, second]


def _deal(count: int, random: np.random.Generator) -> Array:
    """Each unit's row in the draws."""
    if count <= MOST_UNITS:
        return np.arange(count, dtype=np.uint16)
    return random.permutation(np.resize(np.arange(MOST_UNITS, dtype=np.uint16), count))


@lru_cache(maxsize=4)
def _draw(units: int, resamples: int, seed: tuple[int, ...]) -> Array:
    """(units + 1, weightings): how often each unit counts. The last row is ones."""
    picks = np.random.default_rng([*seed, 1]).integers(units, size=(resamples, units))
    picks += units * np.arange(resamples)[:, None]
    drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).T
    groups = min(units, MOST_LEFT_OUT)
    kept = np.arange(units)[:, None] % groups != np.arange(groups)
    return np.pad(np.hstack([drawn, kept]).astype(np.uint8), ((0, 1), (1, 0)), constant_values=1)


def _thin(roc: Roc) -> Array:
    """Thresholds at even steps of arcsin(sqrt(rate)), the scale on which a rate's sampling error is constant."""
    if len(roc.thresholds) <= MOST_CORNERS:
        return roc.thresholds
    place = (np.arcsin(np.sqrt(roc.p_miss)) - np.arcsin(np.sqrt(roc.p_fa))) * (MOST_CORNERS / np.pi)
    enters_a_step = np.diff(np.floor(place), prepend=-np.inf) > 0
    starts_a_long_segment = np.diff(place, append=np.inf) > 1
    return roc.thresholds[enters_a_step | starts_a_long_segment]

"""Each model's and each test's statistics against a normaliser's cohorts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from evalkit.chain.calls import calling, per_trial, recordings_of
from evalkit.chain.handles import Handle
from evalkit.chain.scoring import Batches, all_rows, score_all
from evalkit.chain.store import Step, Store
from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Normalizer, Scorer
from evalkit.components.data import read_only
from evalkit.errors import PluginError
from evalkit.hashing import digest

type AgainstCohort = Callable[[Batch], Array]
"""From tests to their scores, a row each."""
FEW_OF_A_COHORT = 1 / 8  # a scorer is asked for the highest scores alone if no more than this share of them count


@dataclass(frozen=True)
class Cohorts:
    """A normaliser with its data. Cohort scores are reduced batch by batch, and never held for all tests at once."""

    scorer: Handle[Scorer]
    normalizer: Handle[Normalizer]
    tests: Batches
    """The z-cohort."""
    models: Batches
    """The t-cohort."""
    statistics: Array | None = None
    """Of the t-cohort's models, against the z-cohort."""
    symmetric: bool = False
    """Whether an example has the same statistics as a model and as a test."""

    def of_models(self, store: Store, title: str, models: Batches) -> Array | None:
        if not (self.tests and models):
            return None
        cohort = self._z_cohort
        compute = partial(_model_statistics, self.scorer, cohort)
        return self._reduce(store, f"{title}: cohort scores of models", compute, cohort.key, models)

    def of_tests(self, store: Store, title: str, tests: Batches) -> Array | None:
        if not self.models:
            return None
        cohort = self._t_cohort
        compute = partial(_test_statistics, cohort, self.statistics)
        return self._reduce(store, f"{title}: cohort scores of tests", compute, cohort.key, tests)

    def normalise(self, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
        given = [None if values is None else read_only(values) for values in (of_models, of_tests)]
        with calling(normalizer := self.normalizer.get()):
            return per_trial(normalizer.apply(read_only(scores), *given), len(scores), "scores")

    @cached_property
    def _z_cohort(self) -> Handle[list[Batch]]:
        return Handle(digest("tests", [batch.key for batch in self.tests]), _copies, self.tests)

    @cached_property
    def _t_cohort(self) -> Handle[AgainstCohort]:
        members = all_rows(self.models)
        key = digest(self.scorer.key, self.normalizer.key, members.key)
        return Handle(key, _against_cohort, self.scorer, self.normalizer, members, sum(map(len, self.models)))

    def _reduce(self, store: Store, label: str, compute: partial[Arrays], cohort_key: str, batches: Batches) -> Array:
        step = Step("cohort statistics", self.normalizer, compute, (self.scorer.key, cohort_key))
        return np.concatenate([reading()["statistics"] for reading in store.per_batch(label, step, batches)])


def _copies(batches: Batches) -> list[Batch]:
    return [batch.copy() for batch in batches]


def _model_statistics(
    scorer: Handle[Scorer], cohort: Handle[list[Batch]], normalizer: Normalizer, models: Batch
) -> Arrays:
    scores = np.hstack([score_all(scorer.get(), models.arrays, tests) for tests in cohort.get()])
    model_speakers = models.speakers[:, None]
    test_speakers = np.concatenate([tests.speakers for tests in cohort.get()])
    scores[(model_speakers == test_speakers) & (model_speakers != UNKNOWN_SPEAKER)] = np.nan
    return {"statistics": normalizer.model_statistics(read_only(scores))}


def _highest_used(normalizer: Normalizer) -> int | None:
    with calling(normalizer):
        return normalizer.highest_used() if normalizer.keeps("highest_used", "test_statistics") else None


def _against_cohort(
    scorer: Handle[Scorer], normalizer: Handle[Normalizer], members: Handle[Arrays], size: int
) -> AgainstCohort:
    trained = scorer.get()
    cohort = members.get()
    count = _highest_used(normalizer.get())
    if not (count and count <= FEW_OF_A_COHORT * size and trained.keeps("highest", "score_block", "score_trials")):
        return lambda tests: score_all(trained, cohort, tests).T
    with calling(trained):
        highest = trained.highest(cohort, count)

    def only_highest(tests: Batch) -> Array:
        with calling(trained, recordings_of(tests)):
            scores = np.asarray(highest(tests), np.float64)
            if scores.ndim != 2 or len(scores) != len(tests) or (np.isfinite(scores).sum(axis=1) < count).any():
                raise PluginError(f"must give {count} finite scores of each test in `highest`")
        return scores

    return only_highest


def _test_statistics(
    cohort: Handle[AgainstCohort], of_cohort: Array | None, normalizer: Normalizer, tests: Batch
) -> Arrays:
    scores = read_only(cohort.get()(tests))
    return {"statistics": normalizer.test_statistics(scores, None if of_cohort is None else read_only(of_cohort))}

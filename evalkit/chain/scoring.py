"""Scores trials in blocks of models by tests, and normalises them against cohorts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from evalkit.chain.calls import calling, per_trial, recordings_of
from evalkit.chain.handles import Handle, load_rows
from evalkit.chain.store import Step, Store
from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Normalizer, Scorer
from evalkit.components.data import read_only
from evalkit.components.modelling import trials_by_test
from evalkit.errors import PluginError
from evalkit.hashing import digest

Batches = Sequence[Batch]
AgainstCohort = Callable[[Batch], Array]
"""From tests to their scores, a row each."""
FEW_OF_A_COHORT = 1 / 8  # a scorer is asked for the highest scores alone if no more than this share of them count
GROUP_BYTES = 800_000_000  # of models in memory at once; the tests are read again for each group
STORED_BLOCKS, STORED_FRAMES = 16, 500_000


class _Block(NamedTuple):
    tests: Batch
    trials: Array


def raw_scores(
    store: Store,
    label: str,
    scorer: Handle[Scorer],
    models: Batches,
    tests: Batches,
    model_rows: Array,
    test_rows: Array,
) -> Array:
    """(trials,) A block is the trials of one batch of tests. It is stored once its last group of models is done."""
    starts = np.cumsum([0, *map(len, tests)])
    batch_numbers = np.searchsorted(starts, test_rows, side="right") - 1
    test_rows = test_rows - starts[batch_numbers]
    inputs = digest(scorer.key, [batch.key for batch in models])
    scores, missing = np.empty(len(model_rows)), []
    for blocks in _stored_together([_Block(tests[number], trials) for number, trials in trials_by_test(batch_numbers)]):
        trials = np.concatenate([block.trials for block in blocks])
        keys = [(block.tests.key, len(block.trials)) for block in blocks]
        entry = store.entry("scores", digest(inputs, keys, model_rows[trials], test_rows[trials]))
        if store.has(entry, counted=("scores", len(trials))):
            scores[trials] = entry.read()["scores"]
        else:
            missing.append((blocks, trials, entry))

    for group, first, last in _groups(models) if missing else ():
        in_group = (first <= model_rows) & (model_rows < last)
        tasks, parts = [], []
        for blocks, trials, entry in missing:
            due = [(batch, own[in_group[own]]) for batch, own in blocks if in_group[own].any()]
            tasks += [
                partial(_score_task, scorer, group, batch, model_rows[own] - first, test_rows[own])
                for batch, own in due
            ]
            parts += [([own for _, own in due], trials, entry)] if due else []
        found = store.executor.map(label, tasks)
        for places, trials, entry in parts:
            for own in places:
                scores[own] = next(found)
            if model_rows[trials].max() < last:
                entry.write({"scores": scores[trials]})
        next(found, None)  # ends its progress
    return scores


def _stored_together(blocks: list[_Block]) -> Iterator[list[_Block]]:
    """Blocks that have few frames are quick, and a file for each would take as long as scoring them."""
    together: list[_Block] = []
    frames = 0
    for block in blocks:
        together.append(block)
        frames += sum(map(sum, block.tests.part_lengths))
        if len(together) == STORED_BLOCKS or frames >= STORED_FRAMES:
            yield together
            together, frames = [], 0
    if together:
        yield together


def score_trials(scorer: Scorer, models: Arrays, tests: Batch, model_rows: Array, test_rows: Array) -> Array:
    with calling(scorer, recordings_of(tests)):
        found = scorer.score_trials(models, tests, read_only(model_rows), read_only(test_rows))
        scores = np.asarray(found, np.float64)
    with calling(scorer):
        if scores.shape != model_rows.shape:
            raise PluginError(f"gave shape {scores.shape} for {len(model_rows)} trials")
        if not (finite := np.isfinite(scores)).all():
            raise _not_finite(tests, test_rows[~finite])
    return scores


def _score_all(scorer: Scorer, models: Arrays, tests: Batch) -> Array:
    """(models, tests)"""
    with calling(scorer, recordings_of(tests)):
        scores = np.asarray(scorer.score_all(models, tests), np.float64)
    with calling(scorer):
        if not (finite := np.isfinite(scores)).all():
            raise _not_finite(tests, np.flatnonzero(~finite.all(axis=0)))
    return scores


def _not_finite(tests: Batch, rows: Array) -> PluginError:
    return PluginError(f"gave NaN or infinity for {recordings_of(tests, np.unique(rows))}")


def _score_task(scorer: Handle[Scorer], models: Handle[Arrays], tests: Batch, rows: Array, test_rows: Array) -> Array:
    return score_trials(scorer.get(), models.get(), tests.copy(), rows, test_rows)


def _groups(models: Batches) -> Iterator[tuple[Handle[Arrays], int, int]]:
    """Models that fit in memory together, with the range of their rows."""
    one_model = sum(array[0].nbytes for array in models[0].copy().arrays.values())
    count = max(1, GROUP_BYTES // max(1, one_model * max(map(len, models))))
    starts = np.cumsum([0, *map(len, models)]).tolist()
    for first in range(0, len(models), count):
        last = min(first + count, len(models))
        yield _all_rows(models[first:last]), starts[first], starts[last]


def _all_rows(batches: Batches) -> Handle[Arrays]:
    return Handle(digest([batch.key for batch in batches]), load_rows, batches)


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
        members = _all_rows(self.models)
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
    scores = np.hstack([_score_all(scorer.get(), models.arrays, tests) for tests in cohort.get()])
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
    trained, cohort, count = scorer.get(), members.get(), _highest_used(normalizer.get())
    if not (count and count <= FEW_OF_A_COHORT * size and trained.keeps("highest", "score_block", "score_trials")):
        return lambda tests: _score_all(trained, cohort, tests).T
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

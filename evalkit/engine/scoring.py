"""Scores trials in blocks of models by tests, and normalises them against cohorts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Normalizer, Scorer
from evalkit.components.modelling import trials_by_test
from evalkit.engine.calls import calling, per_trial, recordings_of
from evalkit.engine.corpus import Chunk
from evalkit.engine.handles import Handle, load_rows
from evalkit.engine.keys import digest
from evalkit.engine.pipeline import Chunks, Pipeline
from evalkit.engine.steps import Compute
from evalkit.errors import InputError, PluginError

GROUP_BYTES = 256_000_000  # of models in memory at once
BLOCKS_PER_ENTRY = 64  # scores are saved this often


def score(pipeline: Pipeline, label: str, models: Chunks, tests: Chunks, model_rows: Array, test_rows: Array) -> Array:
    """(trials,) The rows count examples through the chunks."""
    models, tests = pipeline.models(models), pipeline.tests(tests)
    scores = _raw_scores(pipeline, label, models, tests, model_rows, test_rows)
    if pipeline.normalizer is None:
        return scores
    cohorts = Cohorts(pipeline)
    of_models, of_tests = cohorts.of_models(models), cohorts.of_tests(tests)
    return normalise(
        pipeline.normalizer.get(),
        scores,
        None if of_models is None else of_models[model_rows],
        None if of_tests is None else of_tests[test_rows],
    )


def normalise(normalizer: Normalizer, scores: Array, of_models: Array | None, of_tests: Array | None) -> Array:
    with calling(normalizer):
        return per_trial(normalizer.apply(scores, of_models, of_tests), len(scores), "scores")


def score_block(scorer: Scorer, models: Arrays, tests: Batch, model_rows: Array, test_rows: Array) -> Array:
    with calling(scorer, recordings_of(tests)):
        scores = np.asarray(scorer.score_trials(models, tests, model_rows, test_rows), np.float64)
    with calling(scorer):
        if scores.shape != model_rows.shape:
            raise PluginError(f"gave shape {scores.shape} for {len(model_rows)} trials")
        if not (finite := np.isfinite(scores)).all():
            raise PluginError(f"gave NaN or infinity for {recordings_of(tests, np.unique(test_rows[~finite]))}")
    return scores


def score_all(scorer: Scorer, models: Arrays, tests: Batch) -> Array:
    """(models, tests)"""
    shape = len(next(iter(models.values()))), len(tests)
    model_rows, test_rows = np.indices(shape).reshape(2, -1)
    return score_block(scorer, models, tests, model_rows, test_rows).reshape(shape)


def _raw_scores(
    pipeline: Pipeline, label: str, models: Chunks, tests: Chunks, model_rows: Array, test_rows: Array
) -> Array:
    steps, groups = pipeline.steps, list(_groups(models))
    held = [_all_rows(group) for group in groups]
    group, model_rows = _locate(model_rows, [sum(len(chunk.batch) for chunk in group) for group in groups])
    chunk, test_rows = _locate(test_rows, [len(chunk.batch) for chunk in tests])
    blocks = [(*divmod(block, len(tests)), trials) for block, trials in trials_by_test(group * len(tests) + chunk)]

    slabs = []
    for start in range(0, len(blocks), BLOCKS_PER_ENTRY):
        slab = blocks[start : start + BLOCKS_PER_ENTRY]
        keys = [digest(held[g].key, tests[c].key, model_rows[trials], test_rows[trials]) for g, c, trials in slab]
        slabs.append((slab, steps.cache.entry("scores", digest(pipeline.scorer.key, keys))))
    missing = [(slab, entry) for slab, entry in slabs if not steps.cache.has(entry)]
    tasks = [
        partial(_score_task, pipeline.scorer, held[g], tests[c].batch, model_rows[trials], test_rows[trials])
        for slab, _ in missing
        for g, c, trials in slab
    ]
    results = steps.executor.map(f"{pipeline.title}: scoring {label}", tasks)
    for slab, entry in missing:
        found = []
        for (g, _, _), scores in zip(slab, islice(results, len(slab)), strict=True):
            found.append(scores)
            if g:
                held[g - 1].free()
        entry.write({"scores": np.concatenate(found)})
    next(results, None)  # ends the progress bar

    scores = np.empty(len(model_rows))
    for slab, entry in slabs:
        scores[np.concatenate([trials for _, _, trials in slab])] = entry.read()["scores"]
    return scores


def _score_task(
    scorer: Handle[Scorer], models: Handle[Arrays], tests: Batch, model_rows: Array, test_rows: Array
) -> Array:
    return score_block(scorer.get(), models.get(), replace(tests), model_rows, test_rows)


def _groups(models: Chunks) -> Iterator[Chunks]:
    group: list[Chunk] = []
    held = 0
    for chunk in models:
        size = chunk.entry.size() if chunk.entry else 0
        if group and held + size > GROUP_BYTES:
            yield group
            group, held = [], 0
        group.append(chunk)
        held += size
    yield group


def _all_rows(chunks: Chunks) -> Handle[Arrays]:
    return Handle(digest([chunk.key for chunk in chunks]), load_rows, [chunk.batch for chunk in chunks])


def _locate(rows: Array, sizes: Sequence[int]) -> tuple[Array, Array]:
    """Which piece each row is in, and its row there."""
    starts = np.cumsum([0, *sizes])
    piece = np.searchsorted(starts, rows, side="right") - 1
    return piece, rows - starts[piece]


class Cohorts:
    """A normaliser's statistics. Cohort scores are reduced batch by batch, and never held for all tests at once."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        z_cohort, t_cohort = pipeline.cohorts.get("z-cohort"), pipeline.cohorts.get("t-cohort")
        self.tests = pipeline.tests(z_cohort) if z_cohort else None
        self.models = pipeline.models(t_cohort) if t_cohort else None
        self.model_statistics = self.of_models(self.models) if self.models else None

    def of_models(self, models: Chunks) -> Array | None:
        if self.tests is None:
            return None
        keys = [chunk.key for chunk in self.tests]
        cohort = Handle(digest("tests", keys), _copies, [chunk.batch for chunk in self.tests])
        return self._statistics("model", partial(_of_models, self._pipeline.scorer, cohort), models, cohort.key)

    def of_tests(self, tests: Chunks) -> Array | None:
        if self.models is None:
            return None
        cohort = _all_rows(self.models)
        compute = partial(_of_tests, self._pipeline.scorer, cohort, self.model_statistics)
        return self._statistics("test", compute, tests, cohort.key)

    def _statistics(self, side: str, compute: Compute, chunks: Chunks, cohort_key: str) -> Array:
        pipeline = self._pipeline
        assert pipeline.normalizer is not None
        label = f"{pipeline.title}: cohort scores of {side}s"
        try:
            found = pipeline.steps.derive(
                label, pipeline.normalizer, compute, chunks, "cohort-statistics", side, pipeline.scorer.key, cohort_key
            )
        except InputError as error:
            raise InputError(f"{pipeline.title}: {error}") from None
        return np.concatenate([entry.read()["statistics"] for _, entry in found])


def _copies(batches: Sequence[Batch]) -> list[Batch]:
    return [replace(batch) for batch in batches]


def model_statistics(scorer: Scorer, cohort: Sequence[Batch], normalizer: Normalizer, models: Batch) -> Array:
    scores = np.hstack([score_all(scorer, models.arrays, tests) for tests in cohort])
    speakers = models.speakers[:, None]
    scores[(speakers == np.concatenate([tests.speakers for tests in cohort])) & (speakers != UNKNOWN_SPEAKER)] = np.nan
    return normalizer.model_statistics(scores)


def test_statistics(
    scorer: Scorer, cohort: Arrays, of_cohort: Array | None, normalizer: Normalizer, tests: Batch
) -> Array:
    return normalizer.test_statistics(score_all(scorer, cohort, tests).T, of_cohort)


def _of_models(scorer: Handle[Scorer], cohort: Handle[list[Batch]], normalizer: Normalizer, models: Batch) -> Arrays:
    return {"statistics": model_statistics(scorer.get(), cohort.get(), normalizer, models)}


def _of_tests(
    scorer: Handle[Scorer], cohort: Handle[Arrays], of_cohort: Array | None, normalizer: Normalizer, tests: Batch
) -> Arrays:
    return {"statistics": test_statistics(scorer.get(), cohort.get(), of_cohort, normalizer, tests)}

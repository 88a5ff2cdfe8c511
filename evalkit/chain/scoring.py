"""Scores trials in blocks of models by tests."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evalkit.chain.calls import calling, recordings_of
from evalkit.chain.handles import Handle, load_rows
from evalkit.chain.store import Store
from evalkit.components import Array, Arrays, Batch, Scorer
from evalkit.components.data import read_only
from evalkit.components.modelling import trials_by_test
from evalkit.errors import PluginError
from evalkit.hashing import digest

type Batches = Sequence[Batch]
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
    scores = np.empty(len(model_rows))
    missing = []
    all_blocks = [_Block(tests[number], trials) for number, trials in trials_by_test(batch_numbers)]
    for blocks in _stored_together(all_blocks):
        trials = np.concatenate([block.trials for block in blocks])
        keys = [(block.tests.key, len(block.trials)) for block in blocks]
        entry = store.entry("scores", digest(inputs, keys, model_rows[trials], test_rows[trials]))
        if store.has(entry, counted=("scores", len(trials))):
            scores[trials] = entry.read()["scores"]
        else:
            missing.append((blocks, trials, entry))

    if not missing:
        return scores

    for group, first, last in _groups(models):
        in_group = (first <= model_rows) & (model_rows < last)
        tasks, parts = [], []
        for blocks, trials, entry in missing:
            due = [(batch, own[in_group[own]]) for batch, own in blocks if in_group[own].any()]
            for batch, own in due:
                tasks.append(partial(_score_task, scorer, group, batch, model_rows[own] - first, test_rows[own]))
            if due:
                parts.append(([own for _, own in due], trials, entry))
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
            together = []
            frames = 0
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


def score_all(scorer: Scorer, models: Arrays, tests: Batch) -> Array:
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
        yield all_rows(models[first:last]), starts[first], starts[last]


def all_rows(batches: Batches) -> Handle[Arrays]:
    return Handle(digest([batch.key for batch in batches]), load_rows, batches)

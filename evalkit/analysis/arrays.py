"""Evaluates plain arrays of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from evalkit.analysis.evaluation import evaluate
from evalkit.analysis.results import Results
from evalkit.analysis.trials import Scored, Trials
from evalkit.components import Array
from evalkit.cost import Cost
from evalkit.errors import InputError


def evaluate_scores(
    scores: ArrayLike | Mapping[str, ArrayLike],
    labels: ArrayLike,
    model_speakers: ArrayLike | None = None,
    test_speakers: ArrayLike | None = None,
    cost: Cost | str | Mapping[str, Any] = "sre08",
    llr: bool = False,
    *,
    by: Mapping[str, ArrayLike] = {},
    metrics: Sequence[str] = (),
    baseline: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> Results:
    """Results for one system's scores, or for {name: scores} of several systems on the same trials.

    Every array has a value per trial. Labels are True or 1 for a target, and False, 0 or -1 for a non-target.
    With both sides' speakers, the intervals resample speakers; without, single trials.
    `llr` says that the scores are natural-log likelihood ratios. `by` is {name: values} for a breakdown.
    """
    given = np.asarray(labels)
    if given.ndim != 1 or not len(given):
        raise InputError(f"labels must be a list with a value per trial, not an array of shape {given.shape}.")
    if given.dtype != bool and len(wrong := np.flatnonzero(~np.isin(given, (1, 0, -1)))):
        raise InputError(f"labels[{wrong[0]}] is {given.tolist()[wrong[0]]!r}. Use True or 1, and False, 0 or -1.")
    is_target = np.ascontiguousarray(given if given.dtype == bool else given == 1)

    if model_speakers is None and test_speakers is None:
        trials = Trials.anonymous(is_target)
    elif model_speakers is None or test_speakers is None:
        raise InputError("give both model_speakers and test_speakers, or neither.")
    else:
        models, model_index = _distinct(model_speakers, "model_speakers", len(given))
        tests, test_index = _distinct(test_speakers, "test_speakers", len(given))
        trials = Trials(models, tests, model_index, test_index, is_target, models, tests)
    columns = {}
    for name, values in by.items():
        distinct, index = _distinct(values, name, len(given))
        columns[name] = distinct.gather(index)
    trials = replace(trials, columns=pl.DataFrame(columns))

    scored = []
    for name, values in (scores if isinstance(scores, Mapping) else {"scores": scores}).items():
        numbers = np.ascontiguousarray(values, np.float64)
        scored.append(Scored(name, "all", trials, numbers, numbers if llr else None))
    return evaluate(
        scored, Cost.of(cost), metrics=metrics, by=list(by), baseline=baseline, resamples=resamples, seed=seed
    )


def _distinct(values: ArrayLike, name: str, count: int) -> tuple[pl.Series, Array]:
    """The distinct values as text, and each trial's index among them."""
    array = np.asarray(values)
    if array.shape != (count,):
        raise InputError(f"{name} has the shape {array.shape}, but there are {count:,} labels.")
    distinct, index = np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)
    return pl.Series(distinct.astype(str)), index.astype(np.int32)

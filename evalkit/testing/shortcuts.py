"""Whether a scorer's or a normaliser's optional, quicker ways give what the plain ones do."""

import numpy as np

from evalkit.chain.calls import calling
from evalkit.chain.trained import TrainedChain
from evalkit.components import Array, Batch, Normalizer
from evalkit.components.data import read_only

ROUNDING = 1e-4  # of the values' range
HIGHEST = 3


def of_scorer(chain: TrainedChain, examples: Batch) -> str | None:
    """The examples serve as models and as tests."""
    scorer = chain.scorer.get()
    models = chain.models([examples])[0].arrays
    tests = chain.tests([examples])[0]
    with calling(scorer):
        scores = scorer.score_all(models, tests)
        if chain.chain.symmetric and _differ(scores.T, scores):
            return "it says `symmetric = True`, but scores change when the enrolment and the test change places."
        model_rows, test_rows = map(read_only, np.indices(scores.shape).reshape(2, -1))
        if scorer.keeps("score_pairs", "score_block"):
            pairs = scorer.score_pairs(models, tests, model_rows, test_rows)
            if _differ(pairs, scores.ravel()):
                return "`score_pairs` gives other scores than `score_block`."
        if scorer.keeps("highest", "score_block", "score_trials"):
            found = scorer.highest(models, HIGHEST)(tests)
            if _differ(_highest(found, HIGHEST), _highest(scores.T, HIGHEST)):
                return "`highest` does not give each test's highest scores."
    return None


def of_normalizer(normalizer: Normalizer) -> str | None:
    with calling(normalizer):
        count = normalizer.highest_used()
        scores = read_only(np.random.default_rng(0).standard_normal((5, 50 + (count or 0))))
        if normalizer.symmetric:
            of_tests = normalizer.test_statistics(scores, None)
            if _differ(of_tests, normalizer.model_statistics(scores)):
                return "it says `symmetric = True`, but gives models and tests other statistics of the same scores."
        if count:
            few = read_only(np.pad(_highest(scores, count), ((0, 0), (1, 1)), constant_values=np.nan))
            if _differ(normalizer.test_statistics(few, None), normalizer.test_statistics(scores, None)):
                return "its statistics change when it gets only the scores that `highest_used` asks for, and NaN."
    return None


def _highest(rows: Array, count: int) -> Array:
    return -np.sort(-np.asarray(rows))[:, :count]  # NaN sorts last


def _differ(found: Array, expected: Array) -> bool:
    return np.shape(found) != np.shape(expected) or not np.abs(found - expected).max() <= ROUNDING * np.ptp(expected)

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.interval_coverage import World, simulate
from evalkit.analysis import Scored, bootstrap, evaluate, evaluate_scores
from evalkit.analysis.measuring import measure
from evalkit.analysis.metrics import choose_metrics
from evalkit.analysis.subsets import Subset
from evalkit.cost import Cost
from evalkit.trials import Side, Trials
from evalkit.trials.units import find_units
from tests.analysis import oracles


def trials_of(speakers=8, known=True):
    """Every model against three tests of every speaker."""
    model, test = np.indices((speakers, 3 * speakers), np.int32).reshape(2, -1)
    names = pl.Series([f"s{number}" for number in range(speakers)])
    tests = pl.Series([f"t{number}" for number in range(3 * speakers)])
    trials = Trials(Side("m" + names, model), Side(tests, test), (model == test // 3).astype(np.int8))
    return trials.with_column("speaker", names, names.gather(np.arange(len(tests)) // 3)) if known else trials


def row_of(trials):
    scores = np.random.default_rng(0).normal(size=len(trials)) + trials.labels
    return evaluate([Scored(system="a", condition="c", trials=trials, scores=scores)], Cost()).rows[0]


@pytest.mark.parametrize("count", [100, 2000])
def test_each_resample_is_the_metric_of_trials_weighted_by_their_speakers(count):
    scores, labels, model, test = oracles.speaker_trials(speakers=9, count=count)
    scored = evaluate_scores(scores.round(1), labels, model, test, llr=True, resamples=0).scored[0]
    subset = Subset(scored.trials, Cost(), {}, slice(None), find_units(scored.trials), 30, (0,))
    found = measure(scored, subset, choose_metrics([]), Cost()).replicates
    counts = subset.contest()[1].draws[:9, 1:].T.astype(int)
    assert (counts[:30].sum(1) == 9).all()
    assert np.array_equal(counts[30:], 1 - np.eye(9))
    weights = counts[:, model] * np.where(labels, 1, counts[:, test])
    for name, oracle in (("eer", oracles.eer), ("min_dcf", oracles.min_dcf), ("cllr", oracles.cllr)):
        expected = [oracle(scored.scores, labels, each) for each in weights]
        np.testing.assert_allclose(found[name], expected, atol=1e-12)
    repeated = np.repeat(np.arange(count), weights[0])
    whole = evaluate_scores(scored.scores[repeated], labels[repeated], llr=True, resamples=0).rows[0].metrics
    assert {name: values[0] for name, values in found.items()} == pytest.approx({name: whole[name] for name in found})


def test_thinning_a_long_roc_hardly_moves_the_intervals(monkeypatch):
    data = oracles.speaker_trials(speakers=50, count=30_000)
    thinned = evaluate_scores(*data, resamples=200).rows[0].intervals
    monkeypatch.setattr(bootstrap, "MOST_CORNERS", 30_000)
    exact = evaluate_scores(*data, resamples=200).rows[0].intervals
    assert thinned != exact
    for name, ends in exact.items():
        assert thinned[name] == pytest.approx(ends, abs=0.02 * np.ptp(ends))


def test_single_trials_in_random_groups_give_the_binomial_interval():
    labels = np.arange(40_000) < 20_000
    llrs = np.where(np.arange(40_000) % 10 == 0, -5.0, 5.0) * np.where(labels, 1, -1)
    cost = {"p_target": 0.5, "c_miss": 1, "c_fa": 1}
    row = evaluate_scores(llrs, labels, cost=cost, llr=True).rows[0]
    assert row.resampled == "single trials (speakers unknown)"
    assert np.ptp(row.intervals["act_dcf"]) == pytest.approx(2 * 1.96 * np.sqrt(0.1 * 0.9 / 40_000), rel=0.1)


def test_units_that_are_inferred_from_target_trials_are_not_called_speakers():
    stated, inferred = row_of(trials_of()), row_of(trials_of(known=False))
    assert (stated.resampled, inferred.resampled) == ("8 speakers", "8 groups that target trials link")
    assert inferred.intervals == stated.intervals
    assert row_of(replace(trials_of(), tests=trials_of(known=False).tests)).intervals == stated.intervals


def test_ids_name_the_speakers_only_if_every_label_agrees():
    trials = trials_of(known=False)
    paths = pl.Series([f"ms{number // 3}/{number}.wav" for number in range(24)])
    assert row_of(replace(trials, tests=replace(trials.tests, ids=paths))).resampled == "8 speakers (named in the ids)"
    assert "link" in row_of(replace(trials, tests=replace(trials.tests, ids=paths.reverse()))).resampled


def test_it_says_what_else_it_resampled():
    unrelated = np.random.default_rng(0).random(192) < 0.5
    assert row_of(replace(trials_of(known=False), classes=unrelated.astype(np.int8))).resampled == "32 models and tests"


@pytest.mark.parametrize("speakers", [5, 12])
def test_intervals_follow_the_seed_and_not_the_order(speakers):
    trials = trials_of(speakers)
    scores = np.random.default_rng(0).normal(size=len(trials)) + trials.labels
    backwards = trials.take(np.arange(len(trials))[::-1])

    def intervals(trials, scores, seed=0):
        return (
            evaluate([Scored(system="a", condition="c", trials=trials, scores=scores)], Cost(), seed=seed)
            .rows[0]
            .intervals
        )

    assert intervals(backwards, scores[::-1]) == intervals(trials, scores) != intervals(trials, scores, seed=1)


def test_a_small_simulation_keeps_the_promises():
    world = World(30, 10, 9, own=0.7, side=0.3, pair=0.3)
    for metric, figures in simulate(world, experiments=400, resamples=100).items():
        assert figures["coverage"] >= 0.93, metric
        assert figures["width / spread"] <= 1.2, metric
        assert figures["false alarms"] <= 0.07, metric
        assert figures["power"] >= 0.75, metric

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from evalkit.analysis import Results, evaluate, evaluate_scores
from evalkit.components import Metric
from evalkit.components.registry import Registry, installed
from evalkit.cost import PRESETS, Cost
from evalkit.errors import InputError
from tests.analysis.oracles import speaker_trials

SCORES, LABELS, MODEL, TEST = speaker_trials(count=2000)
NOISE = np.random.default_rng(1).normal(size=(3, 2000))


@pytest.fixture
def scored():
    return evaluate_scores(SCORES, LABELS, MODEL, TEST, resamples=0).scored[0]


@pytest.fixture
def registry(monkeypatch):
    copy = Registry()
    copy.entries = dict(installed().entries)
    monkeypatch.setattr("evalkit.analysis.metrics.installed", lambda: copy)
    return copy


def test_one_class_is_undefined_with_the_reason():
    row = evaluate_scores([1, 2], [1, 1]).rows[0]
    assert set(row.metrics.values()) == {None}
    assert row.undefined["eer"] == "there are no non-target trials"


def test_a_group_with_one_class_is_undefined_and_the_others_are_not():
    whole, both, only = evaluate_scores([1, 3, 0, 2, 5], [1, 1, 0, 0, 1], by={"room": list("aaaab")}).rows
    assert (whole.group, whole.targets, both.group, both.metrics["eer"]) == ({}, 3, {"room": "a"}, 0.5)
    assert (only.metrics["eer"], only.undefined["eer"]) == (None, "there are no non-target trials")


def test_by_looks_in_the_test_and_model_columns(scored):
    halves = pl.DataFrame({"half": ["x"] * 6 + [None] * 6})
    trials = replace(
        scored.trials,
        tests=replace(scored.trials.tests, columns=halves),
        models=replace(scored.trials.models, columns=halves),
    )
    rows = evaluate([scored.changed(trials=trials)], Cost(), by=["half", "model.half"], resamples=0).rows
    keep = (TEST < 6) & (MODEL < 6)
    assert [tuple(row.group.values()) for row in rows] == [(), ("", ""), ("", "x"), ("x", ""), ("x", "x")]
    assert rows[-1].metrics == evaluate_scores(SCORES[keep], LABELS[keep], resamples=0).rows[0].metrics


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"metrics": ["err"]}, "Did you mean 'eer'"),
        ({"metrics": ["miss_at_fa:rate=5"]}, "less than 1"),
        ({"by": ["speakr"]}, "Did you mean 'speaker'"),
        ({"baseline": "score"}, "Did you mean 'scores'"),
        ({"resamples": 10**9}, "100 to 10,000"),
    ],
)
def test_a_wrong_request_is_refused(scored, asked, message):
    with pytest.raises(InputError, match=message):
        evaluate([scored], Cost(), **asked)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([0, np.nan], [0, 1], "index 1"),
        ([0, 1], [0, 2], r"labels\[1\] is 2"),
        ([0], [0, 1], "2 trials"),
        ([], [], "shape"),
    ],
)
def test_bad_arrays_are_refused(scores, labels, message):
    with pytest.raises(InputError, match=message):
        evaluate_scores(scores, labels)


def test_distances_draw_a_warning_and_are_not_flipped(caplog):
    results = evaluate_scores(-SCORES, LABELS)
    assert results.rows[0].metrics["eer"] > 0.8
    assert "look inverted" in results.notes[0]
    assert "look inverted" in caplog.text
    assert not evaluate_scores(NOISE[0], LABELS, MODEL, TEST).notes


def test_llr_metrics_come_from_the_llrs_and_the_rest_from_the_scores(scored):
    assert "cllr" not in evaluate([scored], Cost(), resamples=0).rows[0].metrics
    metrics = evaluate([scored.changed(llrs=np.zeros(2000))], Cost(), resamples=0).rows[0].metrics
    assert metrics["cllr"] == pytest.approx(1)
    assert metrics["eer"] < 0.25


def test_paired_tests_find_a_worse_system_and_are_corrected():
    systems = {"base": SCORES, "worse": SCORES + 1.5 * NOISE[0], "same": 2 * SCORES}
    settings = {"labels": LABELS, "model_speakers": MODEL, "test_speakers": TEST, "metrics": ["eer"]}
    worse, same = evaluate_scores(systems, **settings).comparisons
    assert worse.significant and worse.interval[0] > 0
    assert (same.difference, same.p_value, same.family) == (0, 1, 2)
    (alone,) = evaluate_scores({"worse": systems["worse"], "base": SCORES}, baseline="base", **settings).comparisons
    assert worse.p_value == pytest.approx(2 * alone.p_value)
    assert np.ptp(worse.interval) / np.ptp(alone.interval) == pytest.approx(2.5931 / 2.2010, rel=1e-4)  # t, 11 degrees


def test_systems_are_paired_within_a_condition_and_sweep_point(scored):
    grid = [
        scored.changed(system=system, condition=condition, sweep={"n": n}, scores=SCORES + n * NOISE[0])
        for system in "ab"
        for condition in "xy"
        for n in (0, 1)
    ]
    comparisons = evaluate(grid, Cost(), metrics=["eer"], resamples=100).comparisons
    assert [(one.condition, one.sweep["n"], one.difference) for one in comparisons] == [
        (condition, n, 0) for condition in "xy" for n in (0, 1)
    ]


def test_repeats_share_a_row_with_their_spread(scored):
    repeats = [scored.changed(seed=seed, scores=SCORES + NOISE[seed]) for seed in range(3)]
    (row,) = evaluate(repeats, Cost(), resamples=100).rows
    each = [evaluate([one], Cost(), resamples=0).rows[0].metrics["eer"] for one in repeats]
    assert (row.seeds, row.repeats["eer"]) == ([0, 1, 2], each)
    assert (row.metrics["eer"], row.spread["eer"]) == pytest.approx((np.mean(each), np.std(each, ddof=1)))
    with pytest.raises(InputError, match="Rename one"):
        evaluate([scored, scored], Cost())


def test_a_plain_metric_gets_intervals_with_no_further_code(registry):
    @registry.register
    class Plain(Metric):
        name = "plain"

        def measure(self, roc, cost):
            return float(min(0.1 * roc.p_miss + 0.99 * roc.p_fa)) + float(roc.target_mean(np.ones_like)) - 1

    row = evaluate_scores(SCORES, LABELS, MODEL, TEST, resamples=100).rows[0]
    low, high = row.intervals["plain"]
    assert (low + high) / 2 == pytest.approx(row.metrics["min_dcf"])
    assert high - low == pytest.approx(np.ptp(row.intervals["min_dcf"]), rel=0.15)


def test_a_broken_metric_is_named_and_the_others_work(registry):
    @registry.register
    class Broken(Metric):
        name = "broken"

        def measure(self, roc, cost):
            return np.nan

    row = evaluate_scores([1, 3, 0, 2], [1, 1, 0, 0]).rows[0]
    assert (row.metrics["eer"], row.metrics["broken"]) == (0.5, None)
    assert "'broken' failed" in row.undefined["broken"]


def test_results_survive_json_and_a_newer_format_is_refused():
    results = evaluate_scores({"a": SCORES, "b": SCORES + NOISE[0]}, LABELS, cost="sre21", resamples=100)
    assert Results.from_json(results.to_json()) == results.model_copy(update={"scored": ()})
    saved = json.loads(results.to_json())
    assert saved["format"] == 1
    assert {"system", "condition", "sweep", "targets", "nontargets", "metrics", "intervals"} <= set(saved["results"][0])
    assert results.to_frame()["eer_low"].to_list() == [row.intervals["eer"][0] for row in results.rows]
    for text, message in (('{"format": 2}', "Upgrade"), ("[", "not valid JSON"), ('{"format": 1}', "damaged")):
        with pytest.raises(InputError, match=message):
            Results.from_json(text)


def test_costs():
    assert Cost.of("sre08").points == [pytest.approx((0.1, 0.99))]
    assert Cost.of("EVALITA").threshold == pytest.approx(np.log(0.1))
    assert Cost.of("p_target=0.01+0.05, c_miss=1, c_fa=1, normalize=true").points == Cost.of("sre21").points
    assert [point.false_alarm for point in Cost.of("sre16").points] == pytest.approx([99, 199])
    assert all(min(point) == 1 for name in PRESETS if (cost := Cost.of(name)).normalize for point in cost.points)
    for text, message in (("sre8", "Did you mean"), ("p_target=1", "less than 1"), ("p_target=0.1", "also give")):
        with pytest.raises(InputError, match=message):
            Cost.of(text)

"""Thresholds, seconds of speech and sweep points in runs."""

import json

import numpy as np
import pytest

import evalkit
from evalkit import InputError
from evalkit.trials import SECONDS

SMALL = {"ubm.components": 16}
RELEVANCE = {"backend.relevance": [1000, 8, 0.01]}


def overall(results, condition):
    return [row for row in results.rows if row.condition == condition and not row.group]


def test_a_threshold_is_chosen_on_dev_also_when_only_eval_is_compared(demo_protocol, cli):
    results = evalkit.run(demo_protocol, "gmm-ubm", settings=SMALL, at_fa=0.05, out="run", resamples=0)
    ((dev,), (judged,)) = overall(results, "dev"), overall(results, "eval")
    assert judged.operating_point.threshold == dev.operating_point.threshold
    assert judged.operating_point.chosen_on == "dev"
    outcome = cli("compare", "run", "--condition", "eval", "--at-fa", 0.05, "--json")
    (again,) = (row for row in json.loads(outcome.out)["results"] if row["condition"] == "eval")
    assert again["operating_point"] == judged.operating_point.model_dump()


def test_a_wrong_question_is_refused_before_any_work(tiny):
    for asked, message in (({"at_fa": 0.01}, "300 non-target"), ({"choose": True}, "--sweep"), ({"by": ["x"]}, "'x'")):
        with pytest.raises(InputError, match=message):
            tiny.run(**asked)
        assert tiny.steps == []


def test_trials_are_grouped_by_seconds_of_speech(demo_protocol):
    options = {"settings": SMALL, "conditions": ["dev"], "resamples": 0}
    trials = evalkit.run(demo_protocol, "gmm-ubm", **options).scored[0].trials
    for name, column in (("seconds", f"test.{SECONDS}"), ("enroll.seconds", f"model.{SECONDS}")):
        seconds = trials.column(column).to_numpy()
        edge = round(float(np.median(seconds)), 2)
        _, short, long = evalkit.run(demo_protocol, "gmm-ubm", by=[f"{name}:{edge}"], **options).rows
        assert short.targets + short.nontargets == np.sum(seconds < edge) > 0
        assert long.targets + long.nontargets == np.sum(seconds >= edge) > 0


@pytest.mark.parametrize(("baseline", "others"), [(None, [8, 0.01]), ("backend.relevance=8", [1000, 0.01])])
def test_sweep_points_are_compared_with_each_other(demo_protocol, baseline, others):
    options = {"settings": SMALL, "conditions": ["dev"], "metrics": ["eer"], "resamples": 100}
    results = evalkit.run(demo_protocol, "gmm-ubm", sweep=RELEVANCE, baseline=baseline, **options)
    eers = {row.sweep["backend.relevance"]: row.metrics["eer"] for row in results.rows}
    (base,) = eers.keys() - set(others)
    found = {each.sweep["backend.relevance"]: each.difference for each in results.comparisons}
    assert found == pytest.approx({point: eers[point] - eers[base] for point in others})


def test_only_the_point_that_is_best_on_dev_is_judged(demo_protocol):
    options = {"settings": SMALL, "sweep": RELEVANCE, "metrics": ["min_cllr"], "resamples": 0}
    results = evalkit.run(demo_protocol, "gmm-ubm", choose=True, **options)
    on_dev = overall(results, "dev")
    best = min(on_dev, key=lambda row: row.metrics["min_cllr"])
    assert len({row.metrics["min_cllr"] for row in on_dev}) == 3
    assert [row.sweep for row in overall(results, "eval")] == [best.sweep] == [each.sweep for each in results.choices]

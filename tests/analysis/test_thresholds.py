"""Thresholds, and the rates at them, against direct counts."""

import numpy as np
import pytest

from benchmarks.decision_levels import simulate
from benchmarks.interval_coverage import World
from evalkit.analysis import evaluate, evaluate_scores
from evalkit.cost import Cost
from evalkit.errors import InputError
from tests.analysis.oracles import speaker_trials


def counted(scores, labels, threshold):
    return np.mean(scores[labels] < threshold), np.mean(scores[~labels] >= threshold)


def rates(row):
    return row.operating_point.p_miss, row.operating_point.p_fa


def test_a_tie_is_never_split_to_reach_the_rate():
    nontargets = [0] * 26 + [1, 1, 1, 2]  # 10% is three of them, and the third highest is one of three equals
    row = evaluate_scores([*nontargets, 1, 1.5, 3], [0] * 30 + [1] * 3, at_fa=0.1).rows[0]
    assert 1 < row.operating_point.threshold <= 1.5
    assert rates(row) == pytest.approx((1 / 3, 1 / 30))


def test_a_score_at_the_threshold_is_accepted():
    assert rates(evaluate_scores([1, 2, 2, 3], [0, 0, 1, 1], threshold=2).rows[0]) == (0, 0.5)


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_and_each_groups_rates_are_a_direct_count(seed):
    scores, labels, model, test = speaker_trials(seed, count=900)
    random = np.random.default_rng([1, seed])
    scores, room, rate = scores.round(seed % 3), random.integers(3, size=900), random.choice([0.01, 0.05, 0.3])
    results = evaluate_scores(scores, labels, model, test, by={"room": room}, at_fa=rate, resamples=100)
    whole, *groups = results.rows
    threshold = whole.operating_point.threshold

    possible = [counted(scores, labels, each) for each in [*np.unique(scores), np.inf]]
    assert rates(whole) == pytest.approx(next(pair for pair in possible if pair[1] <= rate))
    assert rates(whole) == pytest.approx(counted(scores, labels, threshold))
    for number, row in enumerate(groups):
        inside = room == number
        own, rest = (counted(scores[rows], labels[rows], threshold) for rows in (inside, ~inside))
        assert (row.operating_point.threshold, *rates(row)) == pytest.approx((threshold, *own))
        differences = [each.difference for each in results.group_comparisons if each.group == row.group]
        assert differences == pytest.approx(np.subtract(own, rest))


def test_an_equalised_cost_equalises_the_rates():
    scores, labels, model, test = speaker_trials(count=3000)
    room = np.minimum(model, 1)
    scores += room
    cost = "p_target=0.01,c_miss=10,c_fa=1,equalise=room"
    row = evaluate_scores(scores, labels, model, test, cost, by={"room": room}, at_fa=0.05, resamples=0).rows[0]
    each = [counted(scores[room == one], labels[room == one], row.operating_point.threshold) for one in (0, 1)]
    assert rates(row) == pytest.approx(np.mean(each, 0))
    assert 0.045 < row.operating_point.p_fa <= 0.05


def test_a_rate_that_the_trials_cannot_support_is_refused_with_the_number_needed():
    scores, labels = np.arange(310), np.arange(310) >= 299
    with pytest.raises(InputError, match=r"needs at least 300 non-target trials, and 'all' has 299"):
        evaluate_scores(scores, labels, at_fa=0.01)
    assert rates(evaluate_scores(scores, scores >= 300, at_fa=0.01).rows[0]) == (0, 0.01)


def test_the_threshold_is_chosen_on_the_calibration_condition():
    (dev_scores, dev_labels, *_), (scores, labels, *_) = speaker_trials(1), speaker_trials(2)
    dev = evaluate_scores(dev_scores, dev_labels).scored[0].changed(condition="dev")
    judged = evaluate_scores(scores + 1, labels).scored[0].changed(condition="eval", calibration={"fitted_on": "dev"})
    on_dev, on_eval = (row.operating_point for row in evaluate([dev, judged], Cost(), at_fa=0.05).rows)
    assert (on_eval.threshold, on_eval.chosen_on, on_dev.chosen_on) == (on_dev.threshold, "dev", "dev")
    assert (on_eval.p_miss, on_eval.p_fa) == pytest.approx(counted(scores + 1, labels, on_dev.threshold))
    assert on_eval.p_fa > 0.2


def test_a_shifted_group_looks_the_same_by_eer_and_is_found_at_the_shared_threshold():
    scores, labels, model, test = speaker_trials(speakers=40, count=20_000)
    half = model % 2
    results = evaluate_scores(scores + 0.5 * half, labels, model, test, by={"half": half}, at_fa=0.02)
    _, low, high = results.rows
    assert low.intervals["eer"][0] < high.metrics["eer"] < low.intervals["eer"][1]
    assert high.operating_point.p_fa > 2.5 * low.operating_point.p_fa
    first, second = (each for each in results.group_comparisons if each.metric == "p_fa")
    assert second.significant and second.family == 1  # two groups make one test
    assert (first.difference, first.p_value) == (-second.difference, second.p_value)


def test_equal_systems_and_equal_groups_are_seldom_told_apart():
    levels = simulate(World(20, 8, 6, own=0.7, side=0.3, pair=0.3), experiments=100, resamples=100)
    assert max(level for name, level in levels.items() if name.startswith("Gate")) <= 0.05
    assert max(levels.values()) <= 0.1  # of 100 experiments at a level of 5%, more is a 1% chance

import itertools

import numpy as np
import pytest
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from evalkit.analysis import evaluate_scores
from tests.analysis import oracles

UNIT = {"p_target": 0.01, "c_miss": 1, "c_fa": 1}


def metrics(scores, labels, **settings):
    return evaluate_scores(scores, labels, llr=True, resamples=0, **settings).rows[0].metrics


def test_four_scores_by_hand():
    raw = metrics([1, 3, 0, 2], [1, 1, 0, 0], cost=UNIT)
    assert (raw["eer"], raw["eer_hull"], raw["min_dcf"], raw["min_cllr"]) == (0.5, 0.25, 0.005, 0.5)
    assert metrics([1, 3, 0, 2], [1, 1, 0, 0], cost=UNIT | {"normalize": True})["min_dcf"] == 0.5


def test_equal_scores_are_never_split():
    for targets in itertools.combinations(range(8), 4):
        found = metrics(np.zeros(8), np.isin(range(8), targets), cost="voxsrc")
        assert [found[name] for name in ("eer", "eer_hull", "min_dcf", "min_cllr")] == [0.5, 0.5, 1, 1]


def test_an_llr_at_the_threshold_is_accepted():
    even = {"p_target": 0.5, "c_miss": 1, "c_fa": 1}
    assert metrics([0, 0, 0, -1], [1, 1, 0, 0], cost=even)["act_dcf"] == 0.25


def test_several_priors_average_their_costs():
    scores, labels, *_ = oracles.speaker_trials(separation=4)
    both, first, second = (metrics(scores, labels, cost=cost) for cost in ("sre21", "voxceleb", "voxsrc"))
    for name in ("min_dcf", "act_dcf"):
        assert both[name] == pytest.approx((first[name] + second[name]) / 2)


def test_miss_at_a_false_alarm_rate():
    asked = [f"miss_at_fa:rate={rate}" for rate in (0, 0.24, 0.25, 0.5)]
    found = metrics([1.5, 2.5, 2.5, 9, 0, 1, 2, 3], [1, 1, 1, 1, 0, 0, 0, 0], metrics=asked)
    assert [found[name] for name in asked] == [0.75, 0.75, 0.25, 0]


def test_huge_llrs_give_a_finite_cllr():
    assert metrics([-1e4, -1e4], [1, 0])["cllr"] == pytest.approx(1e4 / np.log(2) / 2)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("decimals", [1, 12])
def test_random_scores_agree_with_llreval_and_the_oracles(seed, decimals):
    scores, labels, *_ = oracles.speaker_trials(seed, separation=seed / 2)
    scores = scores.round(decimals)
    found = metrics(scores, labels)
    hull_eer, cllr, min_cllr = scoreslabels_2_eer_cllr_mincllr(scores, labels.astype(int))
    assert (found["cllr"], found["min_cllr"]) == pytest.approx((cllr, min_cllr), abs=1e-10)
    assert found["eer_hull"] == pytest.approx(hull_eer, abs=1e-6)  # llreval finds it by a numerical search
    assert found["eer"] == pytest.approx(oracles.eer(scores, labels), abs=1e-12)
    assert found["min_dcf"] == pytest.approx(oracles.min_dcf(scores, labels), abs=1e-12)

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from evalkit.components import Evidence
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.trials import Side, Trials
from evalkit_plugins.fusion import Logistic
from evalkit_plugins.fusion.outliers import capped

RANDOM = np.random.default_rng(0)
LABELS = np.arange(3000) < 500
SCORES = RANDOM.normal(size=(3000, 2)) + LABELS[:, None] * [2, 1]


def llrs(scores, labels, on=None, cost="sre08", misleading=0):
    state = Logistic(misleading=misleading).fit(Evidence(scores), labels, Cost.of(cost))
    return Logistic().apply(state, Evidence(scores if on is None else on))


@pytest.mark.parametrize("cost", ["sre08", "evalita", "sre10"])
def test_it_agrees_with_scikit_learn(cost):
    prior = Cost.of(cost).effective_prior
    weights = 1e4 * np.where(LABELS, prior / 500, (1 - prior) / 2500)
    reference = LogisticRegression(alpha=1e-12, tol=1e-12, solver="newton-cg").fit(SCORES, LABELS, weights)
    expected = reference.decision_function(SCORES) - np.log(prior / (1 - prior))
    np.testing.assert_allclose(llrs(SCORES, LABELS, cost=cost), expected, atol=2e-3)


def test_repeating_the_non_targets_changes_nothing():
    rows = np.repeat(np.arange(3000), np.where(LABELS, 1, 10))
    np.testing.assert_allclose(llrs(SCORES[rows], LABELS[rows], on=SCORES), llrs(SCORES, LABELS), atol=1e-9)


def test_a_misleading_trial_is_one_more_of_each_class_spread_over_the_other():
    prior = Cost().effective_prior
    weights = np.where(LABELS, prior / 500, (1 - prior) / 2500)
    flipped = np.where(LABELS, (1 - prior) / 2500 / 500, prior / 500 / 2500)
    reference = LogisticRegression(alpha=1e-12, tol=1e-12, solver="newton-cg")
    reference.fit(np.vstack([SCORES, SCORES]), np.r_[LABELS, ~LABELS], 1e4 * np.r_[weights, flipped])
    expected = reference.decision_function(SCORES) - np.log(prior / (1 - prior))
    np.testing.assert_allclose(llrs(SCORES, LABELS, misleading=1), expected, atol=2e-3)


def test_separable_scores_give_ratios_near_the_numbers_of_trials():
    labels = np.arange(72) < 12
    evidence = Evidence(labels[:, None] * 5.0)
    found = np.exp(Logistic().apply(Logistic().fit(evidence, labels, Cost()), evidence))
    assert (found[0], found[-1]) == pytest.approx((60, 1 / 12), rel=1e-3)


def test_scale_offset_and_useless_parts_do_not_matter():
    expected = llrs(SCORES, LABELS)
    np.testing.assert_allclose(llrs(SCORES * [1e-6, 1e6] + [1, 1e8], LABELS), expected, atol=1e-6)
    np.testing.assert_allclose(llrs(np.column_stack([SCORES, SCORES, np.full(3000, 0.1)]), LABELS), expected, atol=1e-3)
    np.testing.assert_allclose(llrs(np.full((3000, 1), 0.1), LABELS), 0, atol=1e-9)


def test_durations_are_used_only_when_asked_for():
    seconds = RANDOM.uniform(2, 60, (3000, 2))
    evidence = Evidence(SCORES[:, :1] + np.log(seconds[:, 1:]), seconds)
    assert len(Logistic().fit(evidence, LABELS, Cost())["weights"]) == 1
    fuser = Logistic(durations=True)
    weights = fuser.describe(fuser.fit(evidence, LABELS, Cost()), ["a"])["weights"]
    assert weights == pytest.approx({"a": 2, "log enrolment seconds": 0, "log test seconds": -2}, abs=0.3)
    with pytest.raises(InputError, match="seconds of speech"):
        fuser.fit(Evidence(SCORES), LABELS, Cost())


def test_one_class_is_refused():
    with pytest.raises(InputError, match="500 target and 0 non-target"):
        llrs(SCORES[:500], LABELS[:500])


def among_speakers(failing):
    """24 speakers. The parts' true weights are 5 and 2, but the first misses all targets of `failing` speakers."""
    rng, labels = np.random.default_rng(0), np.arange(24_000) < 4_800
    models = np.arange(len(labels)) % 24
    tests = np.where(labels, models, (models + rng.integers(1, 24, len(labels))) % 24)
    scores = rng.normal(size=(len(labels), 2)) + labels[:, None] * [5, 2]
    scores[labels & (models < failing), 0] -= 7
    ids = [pl.Series(side).cast(str) for side in (models, tests)]
    trials = Trials(*(Side.of(side, speaker=side) for side in ids), labels.astype(np.int8))
    return Evidence(scores, trials=trials), labels


@pytest.mark.parametrize(
    ("failing", "outlying", "right"), [(0, 0, True), (0, 0.25, True), (2, 0, False), (2, 0.25, True)]
)
def test_two_outlying_speakers_do_not_decide_how_parts_are_weighed(failing, outlying, right):
    first, second = Logistic(outlying=outlying).fit(*among_speakers(failing), Cost())["weights"]
    assert (first / second == pytest.approx(5 / 2, rel=0.2)) == right


def test_outlying_speakers_still_count_in_the_calibration():
    evidence, labels = among_speakers(2)
    fused = Logistic().apply(Logistic().fit(evidence, labels, Cost()), evidence)
    again = Logistic().fit(Evidence(fused[:, None], trials=evidence.trials), labels, Cost())
    assert (again["weights"][0], again["offset"][0]) == pytest.approx((1, 0), abs=1e-4)


def test_the_worst_speaker_counts_as_the_next_one():
    speakers = np.array([[0, 1, 2, 3, 4, 0, 1], [0, 1, 2, 3, 4, 1, 2]])
    losses, labels = np.array([1, 1, 1, 2, 20, 3, 3.0]), np.arange(7) < 5
    assert capped(losses, labels, speakers, 0.25).tolist() == [1, 1, 1, 1, 0.1, 1, 1]

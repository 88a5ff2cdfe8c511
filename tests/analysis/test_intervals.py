"""Intervals and tests rest on the right units, and claim no more than those show."""

import numpy as np
import pytest
from scipy import stats

from evalkit import InputError, evaluate_scores
from evalkit.analysis.intervals import Sample, interval, t_quantile, t_tail


def matrix(speakers, tests=4, separation=2.0, seed=0):
    model, test = np.indices((speakers, speakers * tests)).reshape(2, -1)
    labels = model == test // tests
    return np.random.default_rng(seed).normal(size=(3, len(labels))) + separation * labels, labels, model, test // tests


@pytest.mark.parametrize("degrees", [3, 4.5, 39, 2047])
def test_students_t_agrees_with_scipy(degrees):
    for t in (0, 0.5, 2, 4.5):
        assert t_tail(-t, degrees) == pytest.approx(2 * stats.t.sf(t, degrees), rel=2e-3)
    assert t_quantile(0.05, degrees) == pytest.approx(stats.t.isf(0.025, degrees), rel=1e-3)


def test_an_interval_by_hand():
    """An error of 0.02 at 0.1 is 0.2222 in logits. Equal left-out values give 9 degrees, and t = 2.262."""
    resampled = np.array([-1, 1]) * 0.02 / np.sqrt(2) * np.sqrt(9 / 10)
    sample = Sample(resampled, left_out=np.tile([0.0, 1.0], 5), units=10, fewest_units=10)
    assert interval(0.1, sample, (0, 1)) == pytest.approx((0.06298, 0.15518), abs=1e-4)
    assert interval(0.1, sample, (0, np.inf)) == pytest.approx((0.06361, 0.15721), abs=1e-4)
    assert interval(0.1, sample, (-np.inf, np.inf)) == pytest.approx((0.05476, 0.14524), abs=1e-4)
    assert Sample(resampled, np.eye(10)[0], 10, 10).degrees == 3


def test_zero_errors_give_an_upper_bound():
    scores, *rest = matrix(20, separation=30)
    row = evaluate_scores(scores[0], *rest).rows[0]
    assert row.metrics["eer"] == 0
    assert row.intervals["eer"] == pytest.approx((0, 1 - 0.025 ** (1 / 20)))


def test_too_few_speakers_give_no_interval_and_no_p_value():
    scores, *rest = matrix(4, tests=200)
    results = evaluate_scores({"a": scores[0], "b": scores[1] + rest[0]}, *rest)
    assert (results.comparisons, results.rows[0].intervals) == ([], {})
    assert "they need 5 speakers" in results.notes[0]


def test_holms_correction_with_groups_in_a_family_of_their_own():
    scores, labels, *speakers = matrix(20)
    systems = {"a": scores[0], "b": scores[1] + 0.5 * labels, "c": scores[2] + 0.4 * labels}

    def p_values(names, **more):
        chosen = {name: systems[name] for name in names}
        return evaluate_scores(chosen, labels, *speakers, metrics=["eer"], **more).comparisons

    smaller, larger = sorted(p_values(names)[0].p_value for names in ("ab", "ac"))
    together = p_values("abc")
    assert sorted(each.p_value for each in together) == pytest.approx([2 * smaller, max(2 * smaller, larger)])
    assert all(each.significant == (each.interval[1] < 0) for each in together)
    grouped = p_values("abc", by={"take": np.arange(len(labels)) % 4})
    assert [each for each in grouped if not each.group] == together
    assert {each.family for each in grouped if each.group} == {8}


def test_given_speakers_are_checked_against_the_labels():
    scores, labels, model, test = matrix(8)
    with pytest.raises(InputError, match=r"32 trial\(s\) have a label that contradicts their speakers"):
        evaluate_scores(scores[0], labels, model, test + 100)


def test_a_text_dependent_list_is_resampled_by_speaker_and_not_by_phrase(cli, tmp_path):
    rng = np.random.default_rng(0)
    ids = [f"k{speaker}_{phrase}" for speaker in range(8) for phrase in range(6)]
    lines = [f"{a} {b}_t {rng.normal(2 * (a == b)):.3f} {a == b}" for a in ids for b in ids]
    (tmp_path / "scores").write_text("\n".join(lines))
    assert "resamples of 8 groups of ids" in cli("eval", "scores", "--table", "markdown").out


def test_a_breakdown_says_whose_column_it_took(tiny):
    notes = " ".join(tiny.run(by=["speaker"]).notes)
    assert "Groups are by the test's speaker. For the model's, give --by model.speaker." in notes


def test_a_sweep_gives_one_row_to_a_system_that_lacks_the_option(tiny):
    results = tiny.with_six_speakers().run(
        ["gmm-ubm", "vq-ubm", "glds-svm"], {"backend.degree": 1}, sweep={"ubm.components": [4, 8]}, resamples=100
    )
    assert [row.sweep for row in results.rows if row.system == "glds-svm"] == [{}]

"""One table of trials, whichever way they come in: its classes and columns, and who sees them."""

import json
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit import InputError
from evalkit.components import Fuser, Metric
from evalkit.protocol import load_protocol
from evalkit.trials import NONTARGET, SPOOF, TARGET, UNLABELLED
from evalkit.trials.reading import Meanings, load_key
from tests.tiny import PROTOCOL

ROWS = [("x", "x2", "target"), ("x", "y2", "nontarget"), ("y", "x3", "spoof"), ("y", "y3", "target")]


class SpoofMean(Metric):
    name = "spoof_mean"

    def measure(self, roc, cost):
        spoofs = roc.trials.classes == SPOOF
        return roc.weights[spoofs] @ roc.scores[spoofs] / max(1, roc.weights[spoofs].sum())


class WeightedTargetMean(Metric):
    name = "weighted"

    def measure(self, roc, cost):
        return np.average(roc.scores, weights=roc.weights * roc.trials.labels)


class TargetMean(Metric):
    name = "plain"

    def measure(self, roc, cost):
        return roc.target_mean(lambda scores: scores)


@pytest.fixture
def spoofed(tiny):
    """Model x's trials of z's recordings are spoofs, and each trial has a `room`."""

    def label(model, test):
        return "spoof" if (model, test[0]) == ("x", "z") else "target" if model == test[0] else "nontarget"

    rows = [f"{model} {test} {label(model, test)} room{test[1]}" for model, test in tiny.trials]
    tiny.write("trials.tsv", ["model recording label room", *rows])
    return tiny


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{0} {1} {2}"),
        ("", "{2} {0} {1}"),
        ("", "{0},{1},{2}"),
        ("", "{0} f {1} {2}"),
        ("Trials for March\nenroll;segment;Target Type\n", "{0};{1};{2}"),
        ("key\tfile2\tfile1\n", "{2}\t{1}\t{0}"),
    ],
)
def test_a_protocol_and_a_key_read_the_same_file_alike(tiny, header, line):
    (tiny.folder / "trials.tsv").write_text(header + "\n".join(line.format(*row) for row in ROWS))
    for trials in (
        load_key(tiny.folder / "trials.tsv", Meanings(), Path()),
        load_protocol(tiny.protocol).conditions["eval"].trials,
    ):
        assert trials.models.trial_ids.to_list() == ["x", "x", "y", "y"]
        assert trials.tests.trial_ids.to_list() == ["x2", "y2", "x3", "y3"]
        assert trials.classes.tolist() == [TARGET, NONTARGET, SPOOF, TARGET]


def test_a_run_folder_keeps_classes_speakers_seconds_paths_and_columns(spoofed, tmp_path):
    ran = spoofed.run(out=tmp_path / "run").scored[0].trials
    stored = evalkit.read_run(tmp_path / "run").scored[0].trials
    assert stored.classes[:6].tolist() == [TARGET, TARGET, NONTARGET, NONTARGET, SPOOF, SPOOF]
    assert stored.column("test.speaker")[:6].to_list() == [*"xxyyzz"]
    assert stored.column("room")[:2].to_list() == ["room2", "room3"]
    assert stored.column("model.paths")[0].to_list() == [str(spoofed.folder / "x1.wav")]
    assert 1 < stored.column("test.speech_seconds")[0] < 3
    assert sorted(stored.names()) == sorted(ran.names())
    assert all(stored.column(name).equals(ran.column(name)) for name in ran.names())


def test_spoofs_are_scored_and_counted_but_are_no_nontargets(spoofed, cli):
    results = spoofed.run(out="run")
    (row,), (scored,) = results.rows, results.scored
    assert (row.targets, row.nontargets, len(scored.scores)) == (6, 10, 18)
    assert results.rows[0].spoofs == 2
    judged = scored.trials.classes != SPOOF
    plain = evalkit.evaluate_scores(scored.scores[judged], scored.trials.labels[judged]).rows[0].metrics
    assert row.metrics.items() > plain.items()
    again = json.loads(cli("eval", "run/scores/gmm-ubm/eval.txt", "--key", "run/trials/eval/key.tsv", "--json").out)
    assert again["results"][0]["metrics"] == row.metrics
    assert again["results"][0]["spoofs"] == 2


def test_a_metric_sees_the_spoofs_of_its_own_group(spoofed, registry):
    evalkit.register(SpoofMean)
    results = spoofed.run(metrics=["spoof_mean"], by=["room"])
    second, third = results.scored[0].scores[4:6]
    assert [row.metrics["spoof_mean"] for row in results.rows] == pytest.approx([(second + third) / 2, second, third])


def test_a_metric_that_weighs_the_scores_gets_the_rocs_own_interval(registry):
    evalkit.register(WeightedTargetMean)
    evalkit.register(TargetMean)
    rng = np.random.default_rng(0)
    models, tests = rng.integers(12, size=(2, 900))
    scores = rng.normal(size=900) + (models == tests) * (1 + models / 4)
    row = evalkit.evaluate_scores(scores, models == tests, models, tests, metrics=["weighted", "plain"]).rows[0]
    low, high = row.intervals["plain"]
    assert high - low > 0.5
    assert row.intervals["weighted"] == pytest.approx((low, high))


def test_a_fuser_sees_columns_but_no_class_or_speaker_of_the_trials_that_it_is_applied_to(spoofed, registry):
    seen = {}

    @evalkit.register
    class Looking(Fuser):
        name = "looking"

        def fit(self, evidence, labels, cost):
            seen["fit"] = evidence.trials
            return {}

        def apply(self, state, evidence):
            seen["apply"] = evidence.trials
            return evidence.scores[:, 0]

    calibrated = (
        '[conditions.again]\nenroll="enroll.tsv"\ntrials="trials.tsv"\ncalibrate_on="eval"\nallow_leakage="eval"'
    )
    spoofed.protocol.write_text(PROTOCOL + calibrated)
    spoofed.run({"parts": ["gmm-ubm"], "fuser": "looking"})
    assert (len(seen["fit"]), len(seen["apply"])) == (16, 18)
    assert {"room", "test.speech_seconds", "model.paths", "speaker"} <= set(seen["fit"].names())
    assert set(seen["fit"].names()) - set(seen["apply"].names()) == {"speaker", "model.speaker", "test.speaker"}
    assert set(seen["apply"].classes) == {UNLABELLED}


def test_a_blind_list_is_scored_and_calibrated_on_another_condition(tiny, tmp_path):
    labelled = tiny.scores()
    tiny.write("blind.tsv", ["id path", "p p.wav", "q q.wav"])
    for blind, known in (("p", "y2"), ("q", "x3")):
        (tiny.folder / f"{blind}.wav").write_bytes((tiny.folder / f"{known}.wav").read_bytes())
    tiny.write("pairs.tsv", ["model recording", "x p", "x q"])
    tiny.protocol.write_text(
        PROTOCOL.replace("[background]", '[corpora.more]\nformat = "table"\npath = "blind.tsv"\n[background]')
        + '[conditions.blind]\nenroll = "enroll.tsv"\ntrials = "pairs.tsv"\n'
        + 'calibrate_on = "eval"\nallow_leakage = ["eval"]'
    )
    results = tiny.run(out=tmp_path / "run")
    assert results.rows[1].metrics["eer"] is None
    assert "2 unlabelled trials" in " ".join(results.notes)
    blind = evalkit.read_run(tmp_path / "run").scored[1]
    assert blind.trials.classes.tolist() == [UNLABELLED] * 2
    assert blind.scores == pytest.approx(labelled[[2, 1]], abs=1e-5)
    assert blind.llrs[1] > blind.llrs[0]


@pytest.mark.parametrize("way_in", ["protocol", "key"])
def test_a_repeated_trial_gets_one_message_on_either_way_in(tiny, cli, way_in):
    tiny.write_trials([*tiny.trials, ("x", "y2")])
    tiny.write("scores.txt", [f"{model} {test} 0.5" for model, test in tiny.trials])
    by_key = ["eval", tiny.folder / "scores.txt", "--key", tiny.folder / "trials.tsv"]
    said = cli(*(by_key if way_in == "key" else ["run", tiny.protocol, "-s", "gmm-ubm"])).err
    assert "trials.tsv, line 20: 1 trial(s) are listed more than once: 'x y2'" in said


def test_two_columns_that_could_each_be_the_label_are_refused(tmp_path):
    (tmp_path / "key").write_text("model test label truth\na b 1 0\na c 0 1\n")
    with pytest.raises(InputError, match="label and truth could each be the label"):
        load_key(tmp_path / "key", Meanings(), Path())

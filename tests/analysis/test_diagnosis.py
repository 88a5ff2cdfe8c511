"""`evalkit errors`, on scores with faults that were put there."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

import evalkit

SPEAKERS, TAKES = 12, 8


def write_scores(path="s.tsv", voices=None, enrolled=None, shift=lambda model, test: 0):
    """Test sNN-T is of session T // 4. `voices` and `enrolled` give some tests and models another's voice."""
    random, rows = np.random.default_rng(0), []
    for model in range(SPEAKERS):
        for speaker in range(SPEAKERS):
            for take in range(TAKES):
                same = (enrolled or {}).get(model, model) == (voices or {}).get((speaker, take), speaker)
                score = random.normal(5 * same) + shift(model, speaker)
                rows.append((f"s{model:02}", f"s{speaker:02}-{take}", score, int(model == speaker)))
    table = pl.DataFrame(rows, ["model", "test", "score", "label"], orient="row")
    table.write_csv(path, separator="\t")
    return table


def errors(cli, *arguments, reading=()):
    assert cli("eval", "s.tsv", "--resamples", 0, "--out", "run", *reading).status == 0
    outcome = cli("errors", "run", "--json", *arguments)
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def test_sound_labels_have_no_suspect(cli):
    write_scores()
    assert errors(cli)["suspects"] == []
    assert "No label is suspect" in cli("errors", "run").out


def test_wrong_labels_are_named_with_their_reason_and_nothing_is_changed(cli):
    table = write_scores(voices={(3, 1): 7, (5, 0): 99})
    found = errors(cli)
    assert [(each["recording"], each["reason"]) for each in found["suspects"]] == [
        ("s03-1", "fits s07, and not its own speaker s03"),
        ("s05-0", "does not fit its own speaker s05"),
    ]
    clean = table.filter(~pl.col("test").is_in(["s03-1", "s05-0"]))
    (without,) = (each for each in found["without"] if each["without"] == "suspects")
    assert without["left_out"] == 2 * SPEAKERS
    assert without["min_dcf"] == evalkit.evaluate_scores(clean["score"], clean["label"]).rows[0].metrics["min_dcf"]
    before = {path: path.read_bytes() for path in Path("run").rglob("*.*")}
    assert "s03-1" in cli("errors", "run").out
    assert {path: path.read_bytes() for path in Path("run").rglob("*.*")} == before


def test_a_wrong_enrolment_is_blamed_and_not_the_tests_that_it_rejects(cli):
    write_scores(enrolled={4: 9})
    (suspect,) = errors(cli)["suspects"]
    assert (suspect["recording"], suspect["fits"]) == ("s04", "s09")


def test_a_wrong_session_is_one_suspect(cli):
    table = write_scores(voices={(2, take): 6 for take in range(4)})
    tests = table["test"].unique().sort()
    sessions = [f"{test[:3]}/{int(test[-1]) // 4}" for test in tests]
    pl.DataFrame({"id": tests, "speaker": tests.str.head(3), "session": sessions}).write_csv("recordings.csv")
    (suspect,) = errors(cli, reading=["--speakers", "recordings.csv"])["suspects"]
    assert (suspect["kind"], suspect["name"], suspect["fits"]) == ("session", "s02/0", "s06")
    assert suspect["recordings"] == [f"s02-{take}" for take in range(4)]


def test_speakers_pairs_and_trials_are_a_direct_count(cli):
    table = write_scores(shift=lambda model, test: -3 * (model == test == 1) + 3 * ({model, test} == {8, 10}))
    found = errors(cli, "--threshold", 2.5, "--top", 3)
    misses = table.filter(pl.col("label") == 1, pl.col("score") < 2.5)
    alarms = table.filter(pl.col("label") == 0, pl.col("score") >= 2.5)
    worst = found["speakers"][0]
    assert (worst["speaker"], worst["misses"]) == ("s01", len(misses.filter(model="s01")))
    assert worst["miss_share"] == worst["misses"] / len(misses)
    between = alarms.filter(pl.concat_str("model", pl.col("test").str.head(3)).is_in(["s08s10", "s10s08"]))
    pair = found["pairs"][0]
    assert (pair["speaker"], pair["other"], pair["nontargets"]) == ("s08", "s10", 2 * TAKES)
    assert (pair["false_alarms"], pair["share"]) == (len(between), len(between) / len(alarms))
    expected = {"miss": misses["score"].sort(), "false alarm": alarms["score"].sort(descending=True)}
    for error, scores in expected.items():
        assert [each["score"] for each in found["trials"] if each["error"] == error] == scores.head(3).to_list()


def test_scores_without_ids_still_have_worst_trials():
    found = evalkit.diagnose(evalkit.evaluate_scores([3, 0.5, 1, 0, -1, 2], [1, 1, 0, 0, 0, 1]), threshold=0.75)
    assert (found.trials["score"].sort().to_list(), len(found.suspects)) == ([0.5, 1], 0)
    assert found.to_frame()["wrong"].to_list() == [False, True, True, False, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-s", "t"], "no system called 't'"),
        (["--condition", "al"], "Did you mean 'all'"),
        (["--listen", "a.html"], "audio"),
    ],
)
def test_a_wrong_request_is_refused(cli, arguments, message):
    write_scores()
    errors(cli)
    outcome = cli("errors", "run", *arguments)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_runs_worst_trials_can_be_heard(demo_protocol, cli):
    results = evalkit.run(demo_protocol, ["gmm-ubm", "vq-ubm"], settings={"ubm.components": 16}, out="run", resamples=0)
    found = evalkit.diagnose("run", conditions=["eval"], top=1)
    assert found.system == min(results.rows[1::2], key=lambda row: row.metrics["eer"]).system
    frame = found.to_frame()
    assert {"model.speaker", "test.gender", "test.paths", "llr"} <= set(frame.columns)
    miss = frame.filter(label="target").sort("score").row(0, named=True)

    outcome = cli("errors", "run", "--condition", "eval", "--top", 1, "--listen", "listen.html")
    assert miss["test.paths"][0] in outcome.out
    misses = Path("listen.html").read_text().partition("<h2>Misses")[2]
    _, test = re.findall(r"base64,([^\"]+)", misses)[:2]
    heard, stored = soundfile.read(io.BytesIO(base64.b64decode(test)))[0], soundfile.read(miss["test.paths"][0])[0]
    np.testing.assert_allclose(heard, stored[: len(heard)], atol=1e-4)
    assert len(heard) == min(len(stored), 15 * 8000)

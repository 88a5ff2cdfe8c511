"""Thresholds, breakdowns and the gate on the command line."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.analysis.oracles import speaker_trials

SCORES, LABELS, MODEL, TEST = speaker_trials(speakers=20, count=4000)
RANDOM = np.random.default_rng(1)
AGE, ROOM, NOISE = RANDOM.integers(20, 70, 4000), RANDOM.choice(["hall", "car"], 4000), RANDOM.normal(size=4000)


@pytest.fixture
def files(cli):
    ids = {"model": [f"s{each}" for each in MODEL], "test": [f"s{each}-{n}" for n, each in enumerate(TEST)]}
    key = {"label": np.where(LABELS, "target", "nontarget"), "age": AGE, "room": ROOM}
    pl.DataFrame(ids | key).write_csv("key.csv")
    for name, scores in {
        "old": SCORES,
        "noisy": SCORES + NOISE,
        "shifted": SCORES + 1,
        "better": SCORES + LABELS,
    }.items():
        pl.DataFrame(ids | {"score": scores}).write_csv(f"{name}.csv")
    return lambda *arguments: cli("eval", *arguments, "--key", "key.csv", "--resamples", 200)


def groups(files, *by):
    outcome = files("old.csv", *(word for each in by for word in ("--by", each)), "--json")
    assert outcome.status == 0, outcome.err
    rows = json.loads(outcome.out)["results"][1:]
    return {tuple(row["group"].values()): row["targets"] + row["nontargets"] for row in rows}


def test_commas_give_separate_breakdowns_and_repeats_cross_them(files):
    young, car = AGE < 40, ROOM == "car"
    assert groups(files, "room,age:40") == {
        ("car",): car.sum(),
        ("hall",): (~car).sum(),
        ("under 40",): young.sum(),
        ("40 or more",): (~young).sum(),
    }
    crossed = groups(files, "room", "age:40")
    assert (len(crossed), crossed["car", "under 40"]) == (4, (car & young).sum())


def test_many_numbers_are_cut_at_their_quartiles_unless_each_is_asked_for(files):
    assert list(groups(files, "age").values()) == pytest.approx([1000] * 4, abs=100)
    assert len(groups(files, "age:each")) == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--by", "age:50:30"], "rising order"),
        (["--by", "room:5"], "bins need numbers"),
        (["--at-fa", 1], "as 0.01 is for 1%"),
        (["--at-fa", 0.0001], "30,000 non-target trials"),
        (["--at-fa", 0.01, "--threshold", 0], "not both"),
        (["--threshold", "nan"], "finite"),
        (["--fail-if-worse"], "cannot compare anything"),
        (["--choose"], "needs a --sweep"),
    ],
)
def test_what_cannot_be_answered_is_refused(files, arguments, message):
    outcome = files("old.csv", *arguments)
    assert outcome.status == 2
    assert message in " ".join(outcome.err.split())


def test_the_printed_threshold_gives_the_printed_rates(files):
    outcome = files("old.csv", "--at-fa", 0.01, "--by", "room", "--table", "markdown")
    assert "on the same trials" in outcome.out
    point = json.loads(files("old.csv", "--at-fa", 0.01, "--json").out)["results"][0]["operating_point"]
    assert f"| {point['threshold']} |" in " ".join(outcome.out.split())
    again = json.loads(files("old.csv", "--threshold", point["threshold"], "--json").out)["results"][0]
    assert again["operating_point"] == point | {"chosen_on": None}
    (row,) = csv.DictReader(io.StringIO(files("old.csv", "--at-fa", 0.01, "--table", "csv").out))
    assert float(row["p_miss"]) == pytest.approx(np.mean(SCORES[LABELS] < float(row["threshold"])))


@pytest.mark.parametrize(
    ("new", "arguments", "status"),
    [
        ("noisy", [], 3),
        ("noisy", ["--metric", "min_dcf"], 3),
        ("noisy", ["--baseline", "noisy"], 0),
        ("better", [], 0),
        ("better", ["--at-fa", 0.01], 0),
        ("shifted", [], 0),
        ("shifted", ["--at-fa", 0.01], 3),
        ("shifted", ["--threshold", 1], 3),
    ],
)
def test_the_gate(files, new, arguments, status):
    outcome = files("old.csv", f"{new}.csv", "--fail-if-worse", *arguments, "--out", "run")
    assert outcome.status == status
    assert ("The gate fails" if status else "The gate passes") in outcome.out
    assert Path("run/report.html").exists()


def test_a_system_that_cannot_be_tested_does_not_pass_the_gate(cli):
    Path("old.txt").write_text("a a1 2 target\na b1 0 nontarget\nb b1 2 target\nb a1 0 nontarget\n")
    Path("new.txt").write_text("a a1 0 target\na b1 1 nontarget\nb b1 2 target\nb a1 1 nontarget\n")
    outcome = cli("eval", "old.txt", "new.txt", "--fail-if-worse")
    assert outcome.status == 2
    assert "cannot test new" in outcome.err

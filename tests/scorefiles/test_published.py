"""Other people's files as they are, against the figures that come with them."""

import json

import pytest


@pytest.fixture
def rows(cli, shared, monkeypatch):
    monkeypatch.chdir(shared / "samples/scores")
    return lambda *arguments: json.loads(cli("eval", *arguments, "--llr", "--resamples", 0, "--json").out)["results"]


def assert_digits(row, **published):
    for name, text in published.items():
        assert f"{row['metrics'][name]:.{len(text.partition('.')[2])}f}" == text, name


def test_radboud_at_evalita(rows):
    file = "evalita2009-radboud/ru.2009.table.gz"
    (whole,) = rows(file)
    assert (whole["targets"], whole["nontargets"]) == (15_252, 9_600)
    assert_digits(whole, min_dcf="0.034593062385", act_dcf="0.035877871755", eer="0.07770833", eer_hull="0.07738509")
    whole, *_, short, long = rows(file, "--cost", "evalita", "--by", "mcond", "--by", "tcond")
    assert_digits(whole, min_dcf="0.218430246853", act_dcf="0.230949424666", cllr="0.2898529", min_cllr="0.2713229")
    assert short["group"] == {"mcond": "TC6", "tcond": "TS1"}
    assert_digits(short, eer="0.06000", min_dcf="0.129891")
    assert_digits(long, eer="0.01652", min_dcf="0.034302")


def test_bob_measure(rows, cli):
    def pair(name):
        files = f"bob-measure/{name}-positives.hdf5", f"bob-measure/{name}-negatives.hdf5"
        return rows("--targets", files[0], "--nontargets", files[1], "--lr-scale", "ln")[0]

    assert_digits(pair("linsep"), eer="0.0000000", cllr="1.2097942", min_cllr="0.0000000")
    assert_digits(pair("nonsep"), eer_hull="0.1163636", cllr="3.61833", min_cllr="0.403062")
    refused = cli("eval", "bob-measure/dev-1.txt")
    assert refused.status == 2
    assert "54 of 1,000 scores" in refused.err


def test_bob_bio(rows):
    for row in rows("bob-bio-base/dev-4col.txt", "bob-bio-base/dev-5col.txt"):
        assert (row["targets"], row["nontargets"]) == (390, 520)
        assert_digits(row, eer="0.06730769")
    (row,) = rows("bob-bio-base/scores-dev-med.csv")
    assert (row["targets"], row["nontargets"]) == (5000, 5000)
    assert row["spoofs"] == 5_000

"""`eval` and `compare` on what `run` leaves."""

import csv
import json

import pytest


@pytest.fixture
def measure(cli):
    def results(*arguments):
        outcome = cli(*arguments, "--json", "--resamples", 100)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return results


@pytest.fixture
def tiny(tiny):
    return tiny.with_six_speakers()


def figures(results):
    return [(row["system"], row["group"], row["metrics"], row["intervals"]) for row in results["results"]]


def test_a_runs_scores_and_either_key_give_its_figures(tiny, measure, tmp_path):
    header, *lines = (tiny.folder / "trials.tsv").read_text().splitlines()
    tiny.write("trials.tsv", [f"{header} room", *(f"{line} {'ab'[n % 2]}" for n, line in enumerate(lines))])
    ran = json.loads(tiny.run(out=tmp_path / "x", by=["room", "set"], resamples=100).to_json())
    command = ("eval", "x/scores/gmm-ubm/eval.txt", "--key")
    for row in ran["results"]:  # the scores are not LLRs
        for name in ("cllr", "act_dcf"):
            del row["metrics"][name]
            row["intervals"].pop(name, None)
    assert figures(measure(*command, "x/trials/eval/key.tsv", "--by", "room", "--by", "set")) == figures(ran)
    assert figures(measure(*command, tiny.folder / "trials.tsv")) == figures(ran)[:1]


def test_compare_joins_namesakes_sweeps_and_a_score_file(tiny, measure, tmp_path):
    tiny.write("some.tsv", ["model test room", "x x2 a", "x y2 a"])
    tiny.protocol.write_text(
        tiny.protocol.read_text() + '[conditions.some]\nenroll = "enroll.tsv"\ntrials = "some.tsv"'
    )
    tiny.run(out=tmp_path / "one")
    tiny.run(out=tmp_path / "swept", settings={}, sweep={"ubm.components": [4, 8]}, conditions=["eval"])
    (tmp_path / "outside.txt").write_bytes((tmp_path / "one/scores/gmm-ubm/eval.txt").read_bytes())
    found = measure("compare", "one", "swept", "outside.txt", "--metric", "min_cllr", "--by", "room")
    same = [(pair["system"], pair["sweep"]) for pair in found["comparisons"] if pair["difference"] == 0]
    assert same == [("swept/gmm-ubm", {"ubm.components": 8}), ("outside", {})]
    assert [(row["system"], row["condition"]) for row in found["results"] if row["group"]] == [("one/gmm-ubm", "some")]
    assert "Not broken down by room" in found["notes"][-1]


def test_csv_has_the_difference_from_each_value_of_a_swept_baseline(tiny, cli, tmp_path):
    tiny.run(out=tmp_path / "one")
    tiny.run(out=tmp_path / "swept", settings={}, sweep={"ubm.components": [4, 8]})
    *_, row = csv.DictReader(cli("compare", "swept", "one", "--table", "csv").out.splitlines())
    same, other = (float(row[f"min_cllr_difference[ubm.components={size}]"]) for size in (8, 4))
    assert same == 0 != other
    assert "evalkit compare" in cli("eval", "one").err

import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def run(cli):
    """Two synthetic systems on development and evaluation trials, and a way to get a command's results."""
    random = np.random.default_rng(0)
    for part in ("dev", "eval"):
        trials = [(f"{part}{m} {part}{t}-{n}", m == t) for m in range(10) for t in range(10) for n in range(10)]
        Path(f"key.{part}").write_text("".join(f"{ids} {'non' * (not same)}target\n" for ids, same in trials))
        for system in "ab":
            lines = [f"{ids} {random.normal() + 2 * same}\n" for ids, same in trials]
            Path(f"{system}.{part}").write_text("".join(random.permutation(lines)))

    def results(command):
        outcome = cli(*command.split(), "--json", "--resamples", 100)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return results


def refusal(cli, command):
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    return outcome.err


FUSE = "fuse a.dev b.dev --key key.dev --apply a.eval --apply b.eval"


def test_fusion_is_fitted_on_one_list_and_applied_to_the_other(run):
    rows = {(row["system"], row["condition"]): row for row in run(f"{FUSE} --apply-key key.eval --llrs out")["results"]}
    fused = rows["fusion", "eval"]
    assert fused["metrics"]["eer"] < min(rows[part, "eval"]["metrics"]["eer"] for part in "ab")
    assert fused["calibration"].items() < rows["fusion", "dev"]["calibration"].items()
    assert fused["calibration"]["weights"] == pytest.approx({"a": 2, "b": 2}, abs=0.6)
    assert run("eval out --key key.eval --llr")["results"][0]["metrics"] == pytest.approx(fused["metrics"])


def test_weights_apply_to_scores_with_no_labels(run, cli):
    assert "--llrs" in refusal(cli, FUSE)
    assert {row["condition"] for row in run(f"{FUSE} --llrs blind")["results"]} == {"dev"}
    run(f"{FUSE} --apply-key key.eval --llrs keyed")
    assert sorted(Path("blind").read_text().splitlines()) == sorted(Path("keyed").read_text().splitlines())


def test_one_file_is_calibrated_by_cross_validation(run):
    (row,) = run("fuse a.dev --key key.dev --fuser logistic:prior=0.5")["results"]
    assert "cross_validated" in row["calibration"]
    assert row["metrics"]["min_cllr"] < row["metrics"]["cllr"] < 1.15 * row["metrics"]["min_cllr"]


def test_fuse_refuses_unequal_lists_and_keeps_other_files(run, cli):
    before = Path("b.eval").read_text()
    assert "it exists" in refusal(cli, f"{FUSE} --llrs b.eval")
    assert Path("b.eval").read_text() == before
    assert "Give one each" in refusal(cli, "fuse a.dev b.dev --key key.dev --apply a.eval")
    assert "no labels to fit on" in refusal(cli, "fuse a.dev b.dev")
    Path("a.eval").write_text("".join(Path("a.eval").read_text().splitlines(True)[:-1]))
    assert "only 999" in refusal(cli, f"{FUSE} --llrs out")


def test_compare_gives_what_one_evaluation_would(run):
    together = run("eval a.eval b.eval --key key.eval")
    run("eval a.eval --key key.eval --out first")
    run("eval b.eval --key key.eval --out second")
    for command in ("compare first second", "compare first b.eval", "compare a.eval second --key key.eval"):
        found = run(command)
        assert (found["results"], found["comparisons"]) == (together["results"], together["comparisons"])


def test_compare_finds_the_condition_and_tells_namesakes_apart(run):
    run(f"{FUSE} --apply-key key.eval --llrs out --out fused")
    run("eval a.eval --key key.eval --out plain")
    rows = run("compare plain fused out")["results"]
    assert [row["system"] for row in rows if row["condition"] == "eval"] == ["plain/a", "fused/a", "b", "fusion", "out"]


def test_compare_refuses_different_trials_labels_or_costs(run, cli):
    run("eval a.eval --key key.eval --out first")
    run("eval a.dev --key key.dev --out other")
    assert "different trials" in refusal(cli, "compare first other")
    assert "different trials" in refusal(cli, "compare first b.dev")
    Path("relabelled").write_text(Path("key.eval").read_text().replace("nontarget", "target", 1))
    run("eval b.eval --key relabelled --out second")
    assert "different trials or labels" in refusal(cli, "compare first second")
    run("eval b.eval --key key.eval --cost voxsrc --out costly")
    assert "different costs" in refusal(cli, "compare first costly")
    assert run("compare first costly --cost evalita")["cost"]["p_target"] == 0.5

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from evalkit.analysis import Scored
from evalkit.analysis.evaluation import evaluate
from evalkit.cost import Cost
from evalkit.report import write_run
from evalkit.trials import Side, Trials
from tests.report.synthetic import make_results


def store(llrs=(-2.25, -2.5), **changes):
    """EVALITA's cost has its Bayes threshold at ln 0.1 = -2.30, between these LLRs."""
    index, genders = np.array([0, 1], np.int32), pl.DataFrame({"gender": ["Female", "m"]})
    models = replace(Side(pl.Series(["QZ", "007"]), index, columns=genders), **changes)
    trials = Trials(models, Side(pl.Series(["qq:b", "zz"]), index), np.array([1, 0], np.int8))
    arrays = {"scores": np.array([9.0, 8]), "llrs": llrs and np.array(llrs)}
    scored = Scored(system="sys", condition="eval-tc3-ts2", trials=trials, **arrays)
    write_run(evaluate([scored], Cost.of("evalita"), resamples=0), Path("run"))


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("sre04", "tc3 n ts2 f QZ qq:b t -2.25\ntc3 n ts2 m 007 zz f -2.5\n"),
        ("sre08", "tc3 n ts2 f QZ qq b t -2.25\ntc3 n ts2 m 007 zz a f -2.5\n"),
        ("sre18", "modelid\tsegmentid\tside\tLLR\nQZ\tqq\tb\t-2.25\n007\tzz\ta\t-2.5\n"),
        ("sre21", "modelid\tsegmentid\tLLR\nQZ\tqq:b\t-2.25\n007\tzz\t-2.5\n"),
    ],
)
def test_submission_forms(cli, form, expected):
    store()
    assert cli("report", "run", "--nist", form).status == 0
    assert Path(f"run/nist-{form}/sys/eval-tc3-ts2.txt").read_text() == expected


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"llrs": None}, "calibrate_on"),
        ({"columns": pl.DataFrame()}, "'gender' column"),
        ({"ids": pl.Series(["a b", "c"])}, "cannot hold 'a b'"),
    ],
)
def test_a_submission_is_never_guessed(cli, changes, cause):
    store(**changes)
    outcome = cli("report", "run", "--nist", "sre08")
    assert (outcome.status, cause in outcome.err) == (2, True)
    assert not Path("run/nist-sre08").exists()


def test_eval_reproduces_a_run_from_its_files_and_its_submission(cli):
    results = make_results(["s"], ["eval"], resamples=0)
    write_run(results, Path("run"))
    cli("report", "run", "--nist", "sre08")
    for scores, metric in (("scores", "min_dcf"), ("llrs", "cllr"), ("nist-sre08", "act_dcf")):
        outcome = cli("eval", f"run/{scores}/s/eval.txt", "--key", "run/trials/eval/key.tsv", "--llr", "--json")
        assert json.loads(outcome.out)["results"][0]["metrics"][metric] == results.rows[0].metrics[metric]


def test_tables_and_plots_of_a_stored_run(cli):
    results = make_results(conditions=["eval"], sweeps=[{"rank": 1}, {"rank": 2}], resamples=0)
    write_run(results, Path("run"))
    text = cli("report", "run/results.json", "--table", "markdown", "--metric", "eer_hull").out
    assert f"{100 * results.rows[0].metrics['eer_hull']:.2f}" in text
    assert "minDCF" not in text
    assert cli("report", "run", "--plots", "svg", "--metric", "eer", "--at", "2", "--out", "paper").status == 0
    kinds = {path.name.removesuffix("-eval.svg") for path in Path("paper/plots").glob("*.svg")}
    assert kinds == {"det", "sweep", "histogram", "tippett", "ece", "pav", "bayes-error"}
    assert "rank=1" not in Path("paper/plots/det-eval.svg").read_text("utf-8")


def test_a_folder_that_holds_no_run(cli):
    outcome = cli("report", "nowhere")
    assert (outcome.status, outcome.out) == (2, "")
    assert "not a run folder" in outcome.err

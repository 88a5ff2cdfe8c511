import json
import subprocess
import sys
import tomllib

import numpy as np

import evalkit


def test_the_demo_runs_both_systems_on_voices_that_it_calls_synthetic(cli, tmp_path):
    outcome = cli("demo")
    assert outcome.status == 0
    assert "The voices are synthetic" in outcome.out
    assert max(map(len, outcome.out.splitlines())) <= 80
    results = json.loads((tmp_path / "evalkit-demo/run/results.json").read_text())["results"]
    assert {row["system"] for row in results} == {"gmm-ubm", "vq-ubm"}
    assert all(0.02 < row["metrics"]["eer"] < 0.3 for row in results)
    assert cli("check", "evalkit-demo/protocol.toml").status == 0


def test_json_is_alone_on_standard_output_and_score_files_reproduce_it(cli, tiny, tmp_path):
    outcome = cli("run", tiny.protocol, "-s", "gmm-ubm", "--set", "ubm.components=8", "--json")
    row = json.loads(outcome.out)["results"][0]
    assert json.loads(outcome.out) == json.loads((tmp_path / "runs/tiny/results.json").read_text())
    assert (row["targets"], row["nontargets"], row["sweep"], row["options"]["ubm"]["components"]) == (6, 12, {}, 8)
    lines = [line.split("\t") for line in (tmp_path / "runs/tiny/scores/gmm-ubm/eval.txt").read_text().splitlines()]
    assert [tuple(line[:2]) for line in lines] == tiny.trials
    again = evalkit.evaluate_scores(np.array([line[2] for line in lines], float), [m == t[0] for m, t in tiny.trials])
    assert again.rows[0].metrics == row["metrics"]


def test_wrong_input_is_one_message_and_status_2(cli, tiny):
    for arguments, message in [
        (["-s", "gmm-umb"], "Did you mean 'gmm-ubm'"),
        (["-s", "gmm-ubm", "-s", "gmm-ubm"], "two systems are called"),
        (["-s", "gmm-ubm", "--set", "ubm.components"], "write --set KEY=VALUE"),
        (["-s", "gmm-ubm", "--set", "ubm.components=many"], "components = 'many'"),
        (["-s", "gmm-ubm", "--sweep", "scorer.top=1,1"], "each once"),
        (["-s", "gmm-ubm", "--condition", "evil"], "Did you mean 'eval'"),
        (["-s", "gmm-ubm", "--cache", tiny.protocol], "not a folder"),
        (["-s", "gmm-ubm", "--plugin", "absent.py"], "failed to load"),
    ]:
        outcome = cli("run", tiny.protocol, *arguments)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert message in outcome.err


def test_control_characters_in_a_message_are_spelled_out(cli, tiny):
    tiny.write_trials([("x", "\x1b[2Jz9")])
    message = cli("run", tiny.protocol, "-s", "gmm-ubm").err
    assert "\\x1b[2Jz9" in message
    assert "\x1b" not in message


def test_results_display_in_a_notebook(tiny):
    assert "<table" in tiny.run()._repr_html_()


def test_plugins_and_show(cli):
    listing = cli("plugins").out
    assert all(word in listing for word in ("gmm-ubm", "nist-sre02", "mfcc", "min_dcf", "evalkit-speaker"))
    assert tomllib.loads(cli("show", "gmm-ubm").out)["ubm"] == {"use": "gmm", "components": 512}
    assert all(word in cli("show", "map").out for word in ("relevance", "16", "halfway"))
    assert "relevance" in cli("show", "backend:jfa").out
    assert "Did you mean 'mfcc'" in cli("show", "mfc").err


def test_help_imports_no_numeric_library():
    code = "import sys, evalkit.cli; print(sorted({'numpy', 'polars', 'pydantic', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"

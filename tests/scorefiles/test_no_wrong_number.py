"""Score files that could be misread give the right figure or a refusal, and lose no file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from evalkit import limits, report

RNG = np.random.default_rng(0)
TRIALS = [
    {"m": m, "t": 10 * t + k, "label": "target" if m == t else "nontarget", "s": RNG.normal(2.5 * (m == t) - 1)}
    for m in range(1, 9)
    for t in range(1, 9)
    for k in range(3)
]


def write(name, line, header=""):
    Path(name).write_text(header + "".join(line(**trial) + "\n" for trial in TRIALS))
    return name


def plain(name="scores", scale=1):
    return write(name, lambda m, t, s, label: f"m{m} t{t} {scale * s} {label}")


def metrics(cli, *arguments):
    outcome = cli("eval", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["results"][0]["metrics"]


@pytest.mark.parametrize(
    "line",
    [
        lambda m, t, s, label: f"m{m} t{t} {int(1e6 * s)} {t / 7:.2f} {label}",
        lambda m, t, s, label: f"m{m} t{t} {int(1e6 * s)} {300 + t} {label}",
        lambda m, t, s, label: f"{int(1e6 * s)} {m} {t} {label}",
        lambda m, t, s, label: f"m{m},t{t},{s:.4f},{label}".replace(".", ","),
    ],
)
def test_two_columns_that_could_be_the_score_are_refused(cli, line):
    assert "could each be the score" in cli("eval", write("scores", line)).err


def test_likelihood_ratios_on_any_scale_give_one_cllr_or_a_refusal(cli):
    expected = metrics(cli, plain(), "--llr")
    write("log10", lambda s, label, **_: f"{s / np.log(10)},{label}", "log10_lr,label\n")
    write("linear", lambda s, label, **_: f"{np.exp(s)},{label}", "score,label\n")
    assert metrics(cli, "log10", "--score-column", "log10_lr", "--llr") == pytest.approx(expected)
    assert metrics(cli, plain("tenths", 1 / np.log(10)), "--lr-scale", "log10") == pytest.approx(expected)
    assert metrics(cli, "linear", "--lr-scale", "linear") == pytest.approx(expected)
    assert "may be plain likelihood ratios" in cli("eval", "linear", "--llr").err
    assert "are above 0" in cli("eval", "scores", "--lr-scale", "linear").err


@pytest.mark.parametrize(
    ("line", "note"),
    [("t10 t10 9 target", "1 trial(s) are targets with one id on both sides"), ("m1 t10 9 target", "more than once")],
)
@pytest.mark.parametrize("command", ["eval", "fuse"])
def test_self_trials_and_repeats_are_counted(cli, command, line, note):
    Path("scores").write_text(Path(plain()).read_text() + line)
    assert note in " ".join(json.loads(cli(command, "scores", "--json").out)["notes"])


@pytest.mark.parametrize("names", [("gmm.dev", "svm.dev", "gmm.eval", "svm.eval"), "abcd"])
def test_files_to_apply_to_in_another_order_are_refused(cli, names):
    first, second, third, fourth = (plain(*pair) for pair in zip(names, (0.1, 5, 0.11, 5.1), strict=True))
    assert cli("fuse", first, second, "--apply", third, "--apply", fourth).status == 0
    assert "would get the weight of" in cli("fuse", first, second, "--apply", fourth, "--apply", third).err
    assert "the weights are fitted on" in cli("fuse", first, second, "--apply", first, "--apply", second).err


def test_a_metric_that_is_asked_for_and_cannot_be_given_is_an_error(cli, registry):
    assert cli("eval", plain(), "--metric", "cllr").status == 2
    Path("mine.py").write_text(
        "from evalkit.components import Metric\nclass M(Metric):\n name='m'\n def measure(self, roc, cost): 1/0"
    )
    outcome = cli("eval", "scores", "--plugin", "mine.py")
    assert (outcome.status, "EER" in outcome.out) == (1, True)
    assert "error: scores: the metric 'm' failed: ZeroDivisionError" in outcome.err


def test_a_false_alarm_rate_is_headed_as_a_percentage(cli):
    assert "at 1% FA" in cli("eval", plain(), "--metric", "miss_at_fa:rate=0.01").out


def test_out_never_moves_an_input(cli):
    assert "scores is an input" in cli("eval", plain(), "--out", ".").err
    assert Path("scores").is_file()


def test_folders_may_be_strings(cli):
    cli("eval", plain(), "--out", "run")
    results = report.read_run("run")
    report.write_run(results, "copy")
    assert report.save_plots(results, "plots", ["det"], "svg") == [Path("plots/det-all.svg")]
    assert report.read_run("copy").rows == results.rows


def test_results_and_plots_are_written_under_one_lock_and_before_any_printing(cli, monkeypatch):
    from filelock import FileLock, Timeout

    def save_plots(*arguments):
        with pytest.raises(Timeout):
            FileLock("run/.evalkit-lock", timeout=0).acquire()
        Path("drawn").touch()

    def closed_pipe(*arguments):
        raise BrokenPipeError(32, "")

    monkeypatch.setattr(report, "save_plots", save_plots)
    monkeypatch.setattr(report, "print_results", closed_pipe)
    monkeypatch.setattr(sys, "stderr", sys.stderr)  # click wraps both after a broken pipe
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    cli("eval", plain(), "--out", "run", "--plots", "svg")
    assert Path("drawn").exists()


@pytest.mark.parametrize(
    ("name", "shown", "environment"),
    [
        ("système李", "système李", {"PYTHONIOENCODING": "latin-1"}),
        ("système李", "système李", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}),
        (os.fsdecode(b"syst\xe8me"), r"syst\xe8me", {}),
    ],
    ids=["latin-1", "ascii", "not utf-8"],
)
def test_any_name_on_any_terminal(cli, name, shown, environment):
    command = [sys.executable, "-m", "evalkit", "eval", plain(name), "--json", "--out", "run"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True)
    assert json.loads(done.stdout)["results"][0]["system"] == shown, done.stderr


def test_too_many_lines_are_refused_before_most_are_held(cli, monkeypatch):
    from evalkit.tables import passages, text

    held = []
    numbered = text.lines_of
    monkeypatch.setattr(text, "lines_of", lambda *arguments: held.append(numbered(*arguments)) or held[-1])
    monkeypatch.setattr(passages, "_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(passages, "_FIRST_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(limits, "LIST_ROWS", 160)
    assert "over 160 lines, the limit" in cli("eval", plain()).err
    assert sum(map(len, held)) < 40

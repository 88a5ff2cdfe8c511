"""The verdict, the table for a paper, and plots to the user's wishes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit import report
from evalkit.report import curves
from evalkit.report.page import page
from evalkit.report.verdict import verdict
from tests.analysis.oracles import speaker_trials
from tests.report.synthetic import make_results


@pytest.fixture
def stored(cli):
    results = make_results(conditions=("dev", "eval", "eval-b"))
    report.write_run(results, "run")
    return results


def test_the_verdict_claims_only_what_the_tests_show():
    scores, labels, model, test = speaker_trials(count=3000)
    systems = {
        "base": scores,
        "same": 2 * scores,
        "good": scores + labels,
        "bad": scores - labels,
        "poor": scores - labels,
    }
    results = evalkit.evaluate_scores(systems, labels, model, test, resamples=100)
    (sentences,) = verdict(results)
    assert sentences.startswith(f"good has the lowest EER: {100 * results.rows[2].metrics['eer']:.2f}% (95% interval")
    assert sentences.endswith(
        "same is not shown to differ from base. good is significantly better than base. "
        "bad and poor are significantly worse than base."
    )
    assert verdict(report.narrow(results, systems=["base", "same"], intervals=False))[0].startswith(
        "base and same share"
    )


def test_the_page_opens_with_the_verdict_on_the_judged_conditions(stored):
    html = page(stored)
    assert re.findall(r'class="verdict">On (\S+),', html) == ["eval", "eval-b"]
    assert html.index('class="verdict"') < html.index("<table") < html.index("<nav") < html.index("<svg")
    assert "Speakers who carry the errors" in html


def test_a_papers_table_has_the_judged_conditions_as_columns(cli, stored):
    text = cli("report", "run", "--table", "paper", "--label", "tab:mine", "--name", "vq-ubm=V_Q & co").out
    assert (text.count(r"\begin{table}"), text.count(r"\label{tab:mine}")) == (1, 1)
    assert re.findall(r"multicolumn\{2\}\{c\}\{(.+?)\}", text) == ["eval", "eval-b"]
    (line,) = (line for line in text.splitlines() if line.startswith(r"V\_Q \& co"))
    figures = [(100 * row.metrics["eer"], row.metrics["min_dcf"]) for row in stored.rows[4:]]
    assert list(map(float, re.findall(r"\d+\.\d+", line))) == pytest.approx(np.ravel(figures), abs=0.006)


def test_a_stored_run_is_broken_down_without_a_change_to_its_own_figures(cli, stored):
    arguments = ["report", "run", "--by", "gender", "--condition", "eval"]
    text = cli(*arguments, "--table", "paper", "--name", "f=Female").out
    assert re.findall(r"multicolumn\{2\}\{c\}\{(.+?)\}", text) == ["Female", "m"]
    whole = cli("report", "run", "--condition", "eval", "--metric", "eer", "--table", "markdown").out
    broken_down = cli(*arguments, "--metric", "eer", "--table", "markdown").out
    assert {*whole.splitlines()} <= {*broken_down.splitlines()}
    assert "dev" not in re.findall(r"^\| (\S+)", whole, re.MULTILINE)


def test_figures_take_limits_and_a_size_and_show_groups_together():
    results = make_results(by=["gender"])
    drawing = report.Drawing(limits=(0.5, 30), size=(3, 2.5), together="groups")
    figure = report.figures(results, ["det"], drawing=drawing)["det-eval-groups"]
    assert tuple(figure.get_size_inches()) == (3, 2.5)
    assert figure.axes[0].get_xlim() == pytest.approx(curves.probit(np.array([0.005, 0.3])))
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels[:4] == ["gmm-ubm, gender=f", "gmm-ubm, gender=m", "vq-ubm, gender=f", "vq-ubm, gender=m"]
    female = figure.axes[0].lines[1]  # after the diagonal
    (row,) = (
        each
        for each in results.rows
        if (each.system, each.condition, each.group) == ("gmm-ubm", "eval", {"gender": "f"})
    )
    crossing = np.interp(0, *np.sort([female.get_ydata() - female.get_xdata()]), np.sort(female.get_ydata()))
    assert crossing == pytest.approx(curves.probit(np.array(row.metrics["eer"])), abs=0.15)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_systems_differ_by_line_style_as_well_as_colour():
    first, second = report.figures(make_results(), ["det"])["det-eval"].axes[0].lines[1:3]
    assert first.get_color() != second.get_color()
    assert first.get_linestyle() != second.get_linestyle()


def test_conditions_are_drawn_together(cli, stored):
    assert (
        cli("report", "run", "--kind", "det", "--together", "conditions", "-s", "vq-ubm", "--plots", "svg").status == 0
    )
    picture = Path("run/plots/det-conditions.svg").read_text()
    assert re.findall(r">(\S+-ubm, \S+)<", picture) == ["vq-ubm, dev", "vq-ubm, eval", "vq-ubm, eval-b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--limits", "40,1"], "two percentages"),
        (["--size", "3"], "two numbers"),
        (["--together", "groups"], "Add --by"),
        (["-s", "gmm"], "Did you mean 'gmm-ubm'"),
        (["--name", "vq-ubm=gmm-ubm"], "same name"),
        (["--table", "paper", "--label", "a}b"], "LaTeX label"),
    ],
)
def test_a_wrong_wish_is_refused(cli, stored, arguments, message):
    outcome = cli("report", "run", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_version(cli):
    assert cli("--version").out == f"evalkit {evalkit.__version__}\n"


def test_a_runs_cost_also_decides_its_calibration(cli, tiny):
    def run(*arguments):
        outcome = cli("run", tiny.protocol, "-s", "gmm-ubm", "--set", "ubm.components=8", "--json", *arguments)
        return json.loads(outcome.out)

    tiny.with_six_speakers()
    usual, given = run(), run("--cost", "evalita")
    tiny.protocol.write_text('cost = "evalita"\n' + tiny.protocol.read_text())
    assert given["results"] == run()["results"]
    assert given["results"][0]["metrics"]["cllr"] != usual["results"][0]["metrics"]["cllr"]

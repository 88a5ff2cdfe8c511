import csv
import io
import re
import sys
from dataclasses import replace

import polars as pl
import pytest

from evalkit.analysis.evaluation import evaluate
from evalkit.analysis.results import Comparison, MetricInfo, Results, Row
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.report import narrow, print_results, results_html
from evalkit.report.page import page
from tests.report.synthetic import make_results, make_scored, make_trials

TEXT_STYLES = ("full", "markdown", "latex")
FIVE = ("jfa", "gsv-svm", "glds-svm", "qut-fusion", "ivector-plda")
# Metrics that no plugin defines: the report must need nothing but their descriptions.
ERROR = MetricInfo(name="error", label="Error", percent=True, decimals=1, rule="Error: by hand.")
GAIN = MetricInfo(name="gain", label="Gain", lower_is_better=False, decimals=2)


@pytest.fixture
def printed(capsys, monkeypatch):
    def run(results, style="rich", columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_results(results, style)
        return capsys.readouterr().out

    return run


def by_hand(**changes):
    common = {"condition": "calls", "targets": 1200, "nontargets": 34000, "resampled": "40 speakers"}
    rows = [
        Row(system="old", metrics={"error": 0.125, "gain": 2.0}, intervals={"error": (0.1, 0.15)}, **common),
        Row(system="new", metrics={"error": 0.05, "gain": 1.5}, intervals={"error": (0.04, 0.07)}, **common),
    ]
    place = {"system": "new", "baseline": "old", "condition": "calls", "family": 2}
    pairs = [
        Comparison(metric="error", difference=-0.075, interval=(-0.1, -0.05), p_value=0.0004, **place),
        Comparison(metric="gain", difference=-0.5, interval=(-1.25, 0.25), p_value=0.2, **place),
    ]
    return Results(**{"rows": rows, "comparisons": pairs, "metrics": [ERROR, GAIN], "resamples": 500} | changes)


def test_the_terminal_table_by_hand(printed):
    assert printed(by_hand()) == (
        "  System       Error %       Gain\n"
        "─────────────────────────────────\n"
        "calls  1,200 target and 34,000 non-target trials\n"
        "  old     12.5 [10.0, 15.0]  2.00\n"
        "  new      5.0 [4.0, 7.0]    1.50\n"
        "─────────────────────────────────\n"
        "DCF: Cmiss 10, Cfa 1, Ptarget 0.01, not normalised. Error: by hand. 95%\n"
        "intervals: 500 resamples of 40 speakers.\n"
        "\n"
        "Difference from old\n"
        "System           Error %                      Gain\n"
        "─────────────────────────────────────────────────────────────\n"
        "new     -7.5 [-10.0,-5.0] p<.001*  -0.50 [-1.25,+0.25] p=.200\n"
        "─────────────────────────────────────────────────────────────\n"
        "Negative is better, except for Gain. Paired 95% intervals and p-values,\n"
        "Bonferroni-corrected for 2 comparisons. * p < 0.05.\n"
        "\n"
        "On calls, new has the lowest Error: 5.0% (95% interval 4.0 to 7.0). new is\n"
        "significantly better than old.\n"
    )


def test_the_best_value_follows_each_metrics_direction(printed):
    assert re.findall(r"\*\*([\d.]+)\*\*", printed(by_hand(), "markdown")) == ["2.00", "5.0"]
    assert re.findall(r"textbf\{([\d.]+)\}", printed(by_hand(), "latex")) == ["2.00", "5.0"]
    assert re.findall(r'class="(better|worse)">([^<]+)', results_html(by_hand())) == [("better", "-7.5")]


def test_results_from_different_trials_are_not_ranked(printed):
    old, new = by_hand().rows
    rows = [old, new.model_copy(update={"trials": "other", "targets": 7})]
    text = printed(by_hand(rows=rows, comparisons=[]), "markdown")
    assert "**" not in text
    assert "old calls: 1,200 / 34,000; new calls: 7 / 34,000" in text


@pytest.fixture(scope="module")
def shapes():
    sweeps = [{"background.minutes": minutes} for minutes in (5, 20, 110)]
    return {
        "four conditions": make_results(FIVE, ["dev-long", "dev-short", "eval-long", "eval-short"]),
        "twelve conditions": make_results(FIVE, [f"tc{a}-ts{b}" for a in range(1, 7) for b in (1, 2)]),
        "sweep": make_results(sweeps=sweeps, seeds=(0, 1)),
        "groups": make_results(by=["gender"]),
        "one system": make_results(["gmm-ubm"]),
    }


@pytest.mark.parametrize("columns", [60, 80, 200])
def test_every_shape_fits_and_keeps_every_figure(shapes, printed, columns):
    for results in shapes.values():
        text = printed(results, columns=columns)
        assert max(map(len, text.splitlines())) <= columns
        words = text.split()
        for row in results.rows:
            assert row.system in words
            assert all(m.display(row.metrics[m.name]) in words for m in results.shown if m.name in row.metrics)


def test_five_systems_keep_all_their_intervals_at_80_columns(shapes, printed):
    results = shapes["four conditions"]
    table = printed(results).split("DCF: Cmiss")[0]
    assert table.count("\N{EN DASH}") == sum(len(row.intervals) for row in results.rows) == 80


@pytest.mark.parametrize("style", ["markdown", "latex"])
def test_documents_keep_every_interval(shapes, printed, style):
    results = narrow(shapes["twelve conditions"], ["eer"])
    numbers = set(re.findall(r"\d+\.\d+", printed(results, style)))
    assert {results.shown[0].display(end) for row in results.rows for end in row.intervals["eer"]} <= numbers


def test_a_grid_of_conditions_puts_test_conditions_side_by_side(shapes, printed):
    results = narrow(shapes["twelve conditions"], ["min_dcf", "eer"], intervals=False)
    lines = printed(results).splitlines()
    assert lines[0].replace("─", "").split() == ["ts1", "ts2"]
    short, long = (row.metrics for row in results.rows if row.system == "gsv-svm" and row.condition.startswith("tc3"))
    figures = [text for one in (short, long) for text in (f"{one['min_dcf']:.4f}", f"{100 * one['eer']:.2f}")]
    section = next(number for number, line in enumerate(lines) if line.startswith("tc3"))
    assert lines[section + 2].split() == ["gsv-svm", *figures]


def test_conditions_that_fill_no_grid_keep_their_names(printed):
    conditions = [f"tc{a}-ts{b}" for a in range(1, 5) for b in (1, 2)][:-1]
    text = printed(make_results(conditions=conditions, resamples=0))
    assert all(f"\n{condition}  " in text for condition in conditions)


@pytest.mark.parametrize("style", TEXT_STYLES)
def test_a_long_name_is_never_cut(printed, style):
    name = "verylong" * 15
    assert name in printed(make_results([name, "b"], ["dev"]), style)


@pytest.mark.parametrize("style", [*TEXT_STYLES, "csv", "html"])
def test_every_style_gives_reasons_marks_weights_and_notes(printed, style):
    trials = make_trials()
    trials = replace(trials, columns=pl.DataFrame({"kind": trials.labels.astype(str)}))
    fused = make_scored("fused", "dev", trials, fitted_on="dev", notes=("Twelve files were resampled.",))
    weights = {"fitted_on": "dev", "on_itself": True, "weights": {"one": 0.625, "two": 1.375}, "offset": 4.125}
    results = evaluate([fused.changed(calibration=weights)], Cost.of("voxsrc"), by=["kind"], resamples=100)
    text = " ".join((results_html(results) if style == "html" else printed(results, style)).split())
    for expected in (
        "Undefined: there are no target trials.",
        "fitted on these same trials",
        "Twelve files were resampled.",
        "Ptarget 0.05, normalised",
        "EER: on the interpolated ROC",
        "100 resamples of 12 speakers",
        *("0.625", "1.375", "4.125"),
    ):
        assert expected in text


def test_values_that_the_data_decided_are_merged_where_they_agree(printed):
    trials, resolved = make_trials(), {"f": {"rank": 43, "cohort": 90}, "m": {"rank": 45, "cohort": 90}}
    scored = [make_scored("jfa", name, trials, resolved=resolved) for name in ("a", "b")]
    scored.append(make_scored("jfa", "c", trials, resolved={"": {"rank": 7, "cohort": 90}}))
    text = printed(evaluate(scored, Cost(), resamples=0), "full")
    assert "  jfa  cohort 90\n" in text
    assert "  jfa on a, b  rank 43 (f), 45 (m)\n  jfa on c     rank 7\n" in text


def test_csv_has_all_digits_and_the_paired_tests(shapes, printed):
    results = shapes["groups"]
    records = list(csv.DictReader(io.StringIO(printed(results, "csv"))))
    assert list(records[0])[:3] == ["system", "condition", "by_gender"]
    assert [float(record["eer"]) for record in records] == [row.metrics["eer"] for row in results.rows]
    tested = [float(record["eer_difference_p"]) for record in records if record["baseline"]]
    assert sorted(tested) == sorted(pair.p_value for pair in results.comparisons if pair.metric == "eer")


def test_an_ascii_terminal_still_gets_the_table(shapes, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    print_results(shapes["sweep"])
    sys.stdout.seek(0)
    text = sys.stdout.read()
    assert shapes["sweep"].shown[0].display(shapes["sweep"].rows[0].metrics["eer"]) in text
    assert "\\u" not in text


def test_unknown_choices_are_refused():
    with pytest.raises(InputError, match="Did you mean 'markdown'"):
        print_results(by_hand(), "markdwn")
    with pytest.raises(InputError, match="Did you mean 'gain'"):
        narrow(by_hand(), ["gian"])


def test_training_sizes_are_left_to_the_page(printed):
    resolved = {"all": {"ubm examples": 18, "t-cohort examples": 9}}
    results = evaluate([make_scored("jfa", "a", make_trials(), resolved=resolved)], Cost(), resamples=0)
    assert "t-cohort examples 9" in (text := printed(results, "full"))
    assert "t-cohort" not in printed(results)
    assert "ubm examples" not in text
    assert "ubm examples 18" in page(results)

import re
import subprocess
import sys
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest

from evalkit.analysis.evaluation import evaluate
from evalkit.components import Roc
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.report import curves, save_plots, write_run
from evalkit.report.charts import make_charts
from evalkit.report.page import page
from evalkit.trials import Trials
from tests.report.synthetic import make_results, make_scored, make_trials
from tests.report.test_text import Page

NORMAL = NormalDist()


@pytest.fixture(scope="module")
def gaussians():
    """Unit Gaussians 2 apart, whose curves are known in closed form."""
    return make_scored("s", "c", Trials.anonymous(np.arange(400_000) % 2 == 0), separation=2, fitted_on="dev")


@pytest.fixture(scope="module")
def sweep():
    points = [{"background.minutes": minutes} for minutes in (110, 5, 10, 20, 40)]
    return make_results(conditions=["eval"], sweeps=points, seeds=(0, 1), metrics=["eer", "min_dcf"])


def shaped(panel, shape):
    return [trace for trace in panel.traces if trace.style.shape == shape]


def test_probit():
    rates = [1e-5, 0.001, 0.025, 0.5, 0.9]
    assert curves.probit(rates) == pytest.approx([NORMAL.inv_cdf(rate) for rate in rates], abs=1e-3)


def test_the_det_of_gaussians_is_a_straight_line(gaussians):
    x, y = map(curves.probit, curves.det(Roc.of(gaussians.scores, gaussians.trials.labels)))
    middle = (x > -2.5) & (y > -2.5)
    assert middle.sum() > 200
    assert np.abs(x + y + 2)[middle].max() < 0.03
    assert len(x) < 2000


def test_the_det_of_equal_scores_is_the_chance_line():
    p_fa, p_miss = curves.det(Roc.of(np.zeros(8), np.arange(8) < 4))
    assert p_fa + p_miss == pytest.approx(1)


def test_the_bayes_error_of_true_llrs(gaussians):
    actual, least = curves.bayes_error(gaussians.llrs, gaussians.trials.labels, np.array([-2.0, 0.0]))
    # LLRs are N(±2, 4). At prior log odds -2 the threshold is 2, and a false alarm costs e^2 misses.
    expected = [0.5 + np.exp(2) * NORMAL.cdf(-2), 2 * NORMAL.cdf(-1)]
    assert actual == pytest.approx(expected, abs=0.01)
    assert least == pytest.approx(expected, abs=0.01)
    shifted, unchanged = curves.bayes_error(gaussians.llrs + 2, gaussians.trials.labels, np.array([0.0]))
    assert (shifted[0], unchanged[0]) == pytest.approx((0.5 + NORMAL.cdf(-2), least[1]), abs=0.01)


def test_tippett_curves_cross_and_are_in_decades(gaussians):
    (chart,) = make_charts(evaluate([gaussians], Cost(), resamples=0), ["tippett"])
    heights = [np.interp(1, line.x, line.y) for line in shaped(chart.panels[0], "line")]
    nontargets_above, targets_below = NORMAL.cdf((-2 - np.log(10)) / 2), NORMAL.cdf((np.log(10) - 2) / 2)
    assert heights == pytest.approx([100 * nontargets_above, 100 * targets_below], abs=0.5)


def test_the_ece_plot_has_cllr_at_even_odds_and_the_pav_plot_shows_a_shift(gaussians):
    results = evaluate([gaussians.changed(llrs=gaussians.llrs + np.log(10))], Cost(), resamples=0)
    ece, pav = (chart.panels[0] for chart in make_charts(results, ["ece", "pav"]))
    expected = [1, results.rows[0].metrics["min_cllr"], results.rows[0].metrics["cllr"]]
    assert [np.interp(0, trace.x, trace.y) for trace in ece.traces] == pytest.approx(expected, abs=1e-4)
    (steps,) = shaped(pav, "line")
    assert np.interp([0, 1, 2], steps.x, steps.y) == pytest.approx([-1, 0, 1], abs=0.1)


def test_the_det_weighs_trials_as_the_table_does():
    trials = make_trials(30, 10)
    rare = np.arange(len(trials)) % 7 == 0
    trials = replace(trials, columns=pl.DataFrame({"source": np.where(rare, "rare", "usual")}))
    scored = make_scored("s", "c", trials, fitted_on="dev")
    scored = scored.changed(scores=scored.llrs + 3 * rare, llrs=scored.llrs + 3 * rare)
    costs = []
    for cost in (Cost(), Cost(equalise=("source",))):
        results = evaluate([scored], cost, resamples=0)
        (chart,) = make_charts(results, ["det"])
        for shape, metric in (("circle", "min_dcf"), ("square", "act_dcf")):
            (mark,) = shaped(chart.panels[0], shape)
            costs.append(0.99 * NORMAL.cdf(mark.x[0]) + 0.1 * NORMAL.cdf(mark.y[0]))
            assert costs[-1] == pytest.approx(results.rows[0].metrics[metric], rel=1e-3)
    assert costs[3] > 1.25 * costs[1]


def test_a_histogram_counts_every_score():
    _, heights = curves.histogram(np.array([-1e9, 0.5, 0.5, 1e9]), 0, 1)
    assert sorted(heights[1:-1:2][heights[1:-1:2] > 0]) == [25, 25, 50]


def test_operating_points_have_the_tables_costs():
    results = make_results(["s"], ["eval"], make_trials(30, 10), resamples=0)
    (chart,) = make_charts(results, ["det"])
    for shape, metric in (("circle", "min_dcf"), ("square", "act_dcf")):
        (mark,) = shaped(chart.panels[0], shape)
        cost = 0.99 * NORMAL.cdf(mark.x[0]) + 0.1 * NORMAL.cdf(mark.y[0])
        assert cost == pytest.approx(results.rows[0].metrics[metric], rel=1e-3)


def test_a_sweep_is_drawn_in_order_with_its_bands(sweep):
    (chart,) = make_charts(sweep, ["sweep"])
    assert [panel.y.label for panel in chart.panels] == ["EER %", "minDCF"]
    rows = sorted((row for row in sweep.rows if row.system == "gmm-ubm"), key=lambda row: [*row.sweep.values()])
    dots, band = shaped(chart.panels[0], "dot")[0], shaped(chart.panels[0], "area")[0]
    assert list(dots.x) == [5, 10, 20, 40, 110]
    assert list(dots.y) == pytest.approx([100 * row.metrics["eer"] for row in rows])
    assert [band.y[0], band.y[-1]] == pytest.approx([100 * end for end in rows[0].intervals["eer"]])


def test_a_grid_with_words_for_values():
    points = [{"kind": kind, "rank": rank} for kind in ("none", "z", "t") for rank in (1, 2)]
    (chart,) = make_charts(make_results(["s"], ["dev"], sweeps=points, resamples=0), ["sweep"])
    assert list(chart.panels[0].x.ticks.values()) == ["none", "z", "t"]
    assert list(chart.legend) == ["s, rank=1", "s, rank=2"]
    assert len(set(chart.legend.values())) == 2


@pytest.mark.parametrize("at", [["5,40"], ["40", "5"], ["background.minutes=5, 40"]])
def test_curves_at_chosen_sweep_values(sweep, at):
    (chart,) = make_charts(sweep, ["det"], at)
    labels = [f"{system}, background.minutes={value}" for system in ("gmm-ubm", "vq-ubm") for value in (5, 40)]
    assert list(chart.legend)[:-2] == labels
    assert len({chart.legend[label] for label in labels}) == 4


def test_bad_requests_are_refused(sweep, tmp_path):
    for request, cause in (
        ({"at": ["7"]}, "no sweep point has the value '7'"),
        ({"kinds": ["tippet"]}, "Did you mean 'tippett'"),
        ({"file_type": "jpg"}, "png, svg, pdf"),
    ):
        with pytest.raises(InputError, match=cause):
            save_plots(sweep, tmp_path, **request)


@pytest.mark.parametrize(("file_type", "magic"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_files_are_repeatable(sweep, tmp_path, file_type, magic):
    for _ in range(2):
        assert save_plots(sweep, tmp_path, ["det"], file_type) == [tmp_path / f"det-eval.{file_type}"]
    assert (tmp_path / f"det-eval.{file_type}").read_bytes().startswith(magic)
    assert not (tmp_path / "earlier").exists()


def test_a_plot_that_cannot_be_drawn_says_why(tmp_path, caplog):
    assert save_plots(make_results(conditions=["dev"], resamples=0), tmp_path, ["tippett"]) == []
    assert "needs calibrated LLRs" in caplog.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [0, 1, -1, 1e-300, 1e300])
@pytest.mark.parametrize("offset", [0, 1e16])
def test_degenerate_scores_give_a_finite_page(scale, offset):
    trials = make_trials(3, 2)
    scores = offset + scale * trials.labels.astype(float)
    results = evaluate([make_scored("s", "c", trials).changed(scores=scores, llrs=scores)], Cost(), resamples=0)
    html = page(results)
    assert html.count('class="plot"') == 6
    assert not re.search(r"\b(nan|inf)\b", html)


def test_a_condition_with_one_class_has_a_page_without_curves():
    trials = Trials.anonymous(np.ones(4, bool))
    html = page(evaluate([make_scored("s", "c", trials)], Cost()))
    assert "no non-target trials" in html
    assert 'class="plot"' not in html


def test_the_page_refers_to_nothing_outside_itself(sweep):
    html = page(sweep)
    parsed = Page(html)
    assert not parsed.tags & {"script", "link", "img", "iframe", "object", "embed", "use", "image"}
    assert not parsed.attributes & {"src", "xlink:href", "srcset", "data"}
    assert {*re.findall(r'href="([^"]*)', html)} == {f"#{name}" for name in re.findall(r' id="([^"]*)', html)}
    assert not re.search(r"url\(|@import|https?:", html)
    assert {"Detection error trade-off, first seed", "Metrics against the swept value", "Provenance"} <= {*parsed.texts}


def test_the_page_stays_small_for_many_trials(gaussians):
    assert len(page(evaluate([gaussians], Cost(), resamples=0))) < 60_000


def test_writing_a_run_needs_no_matplotlib(sweep, tmp_path):
    write_run(sweep, tmp_path / "run")
    script = (
        "import sys; from pathlib import Path; from evalkit.report import read_run, write_run\n"
        "write_run(read_run(Path('run')), Path('copy')); print('matplotlib' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "False\n"
    assert (tmp_path / "copy/report.html").read_bytes() == (tmp_path / "run/report.html").read_bytes()

"""Results as HTML: a fragment for notebooks, and the page that every run leaves.

The page's charts are SVG from a template. Every run pays for them, and Matplotlib would take longer than a warm run.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evalkit.analysis.results import Results, Row
from evalkit.components import Array
from evalkit.components.parallel import with_threads
from evalkit.diagnosis import diagnose
from evalkit.report.charts import PLOT_KINDS, make_charts
from evalkit.report.choosing import judged_rows
from evalkit.report.details import decided, options, provenance, training_sizes, weight_tables
from evalkit.report.drawing import Axis, Panel, Trace
from evalkit.report.errors import summarize_errors
from evalkit.report.nist import FORMS
from evalkit.report.plots import PLOT_FILE
from evalkit.report.summary import summarize
from evalkit.report.table import Summary
from evalkit.report.wording import grouped
from evalkit.runs.folder import write_folder
from evalkit.text import printable

if TYPE_CHECKING:
    from jinja2 import Environment

# The side of a panel's square plotting area, in the SVG's units.
_SIDE = 280
_MOST_EXAMINED = 100_000
"""The errors of more trials are examined only on request, since that would slow every run."""


def results_html(results: Results) -> str:
    """The tables and notes, with their own styles, to embed in a notebook or page."""
    return templates().get_template("tables.html.jinja").render(summary=summarize(results))


def page(results: Results) -> str:
    """One file that needs no other, and no script."""
    rows = [row for row in results.rows if not row.group]
    counts = dict.fromkeys((row.condition, row.targets, row.nontargets, row.resampled, row.trials) for row in rows)
    judged = [row for row in judged_rows(results) if not row.group]
    first = {row.condition for row in judged}
    charts = sorted(make_charts(results), key=lambda chart: chart.condition not in first)
    details = *decided(rows), training_sizes(rows), options(rows), provenance(results)
    return (
        templates()
        .get_template("page.html.jinja")
        .render(
            systems=list(dict.fromkeys(row.system for row in rows)),
            summary=summarize(results, details=False),
            charts=grouped(charts, lambda chart: PLOT_KINDS[chart.kind]),
            errors=_errors(results, judged),
            weights=weight_tables(rows),
            repeated=any(row.spread for row in rows),
            counts=counts,
            details=[each for each in details if each.entries],
        )
    )


def _errors(results: Results, judged: Sequence[Row]) -> Summary | None:
    """Of the best system on the first judged condition."""
    if not judged or not results.scored or judged[0].targets + judged[0].nontargets > _MOST_EXAMINED:
        return None
    return summarize_errors(diagnose(results, conditions=[judged[0].condition]), with_trials=False)


@with_threads()
def write_run(results: Results, out: str | Path) -> None:
    """Write a run folder that stands alone. An earlier, different run in it moves to `out/earlier/N`."""

    def derived() -> list[str]:
        """Plots and submissions, which would mislead beside the results of another run."""
        plots = [f"plots/{path.name}" for path in Path(out, "plots").glob("*") if PLOT_FILE.fullmatch(path.name)]
        return [*plots, *(f"nist-{form}" for form in FORMS)]

    write_folder(results, Path(out), partial(page, results), derived)


def _across(values: Array | float, axis: Axis) -> Array:
    return np.round(_SIDE * (np.asarray(values) - axis.low) / (axis.high - axis.low), 1)


def _points(trace: Trace, panel: Panel) -> list[list[float]]:
    """In the SVG's units, without the points that lie far outside it or within a level or upright stretch."""
    x, y = _across(np.asarray(trace.x), panel.x), _SIDE - _across(np.asarray(trace.y), panel.y)
    points = np.column_stack([x, y]).clip(-10 * _SIDE, 11 * _SIDE).round(1)
    if trace.style.shape in ("line", "guide") and len(points) > 2:
        sides = np.where((points < 0) | (points > _SIDE), np.copysign(np.inf, points), points)
        inner = ((sides[:-2] == sides[1:-1]) & (sides[1:-1] == sides[2:])).any(1)
        points = points[np.r_[True, ~inner, True]]
    return list(points.tolist())


@cache
def templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("evalkit.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(side=_SIDE, across=_across, points=_points, path=_path)
    return environment


def _path(points: list[list[float]]) -> str:
    return " ".join([f"{x},{y}" for x, y in points])

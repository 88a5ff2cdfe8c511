"""Results as HTML: a fragment for notebooks, and the page that every run leaves."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evalkit.analysis.results import Results, Row
from evalkit.components.parallel import with_threads
from evalkit.diagnosis import diagnose
from evalkit.report.charts import PLOT_KINDS, make_charts
from evalkit.report.choosing import judged_rows
from evalkit.report.details import decided, options, provenance, training_sizes, weight_tables
from evalkit.report.errors import summarize_errors
from evalkit.report.nist import FORMS
from evalkit.report.plots import PLOT_FILE
from evalkit.report.summary import summarize
from evalkit.report.table import Summary
from evalkit.report.templating import templates
from evalkit.report.wording import grouped
from evalkit.runs.folder import write_folder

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

"""The one table of a paper: a line for each system."""

from dataclasses import replace

from evalkit.analysis.results import CONFIDENCE, Results, Row
from evalkit.report.cells import best_value, figure_cell
from evalkit.report.choosing import judged_rows
from evalkit.report.table import Column, Line, ResultTable
from evalkit.report.wording import SELF_CALIBRATED, grouped, point_label, self_calibrated
from evalkit.text import settings


def paper_table(results: Results) -> ResultTable:
    rows = judged_rows(results) or results.rows
    breakdown = next((list(row.group) for row in rows if row.group), [])
    rows = [row for row in rows if list(row.group) == breakdown]
    conditions = dict.fromkeys(row.condition for row in rows)
    significant = {
        (point_label(each), each.condition, settings(each.group), each.metric): each.baseline
        for each in results.comparisons
        if each.significant
    }

    def heading(row: Row) -> str:
        return ", ".join([*([row.condition] if len(conditions) > 1 else []), *row.group.values()])

    lines: dict[str, Line] = {}
    baselines: dict[str, None] = {}
    reasons = list(dict.fromkeys(why for row in rows for why in row.undefined.values()))
    for title, rivals in grouped(rows, heading).items():
        for metric in results.shown:
            best = best_value(rivals, metric) if len({row.trials for row in rivals}) == 1 else ""
            for row in (row for row in rivals if metric.name in row.metrics):
                name = point_label(row)
                cell = figure_cell(row, metric, best, reasons)
                if baseline := significant.get((name, row.condition, settings(row.group), metric.name)):
                    cell = replace(cell, p_value="*")
                    baselines[baseline] = None
                line = lines.setdefault(name, Line("", (name,), {}))
                line.cells[Column(metric.heading, title)] = cell
    columns = [Column(metric.heading, title) for title in grouped(rows, heading) for metric in results.shown]
    columns = [column for column in columns if any(column in line.cells for line in lines.values())]
    table = ResultTable("", "", ("System",), columns, [*lines.values()])

    where = f" on {next(iter(conditions))}" if len(conditions) == 1 and "all" not in conditions else ""
    sentences = [f"Results{where}{' by ' + ' and '.join(breakdown) if breakdown else ''}."]
    sentences += [results.model_copy(update={"rows": rows}).caption, table.bold_note]
    if baselines:
        sentences.append(f"* Differs from {', '.join(baselines)} (paired test, corrected p < {1 - CONFIDENCE:.2g}).")
    if any(row.spread for row in rows):
        sentences.append("Mean ± standard deviation over seeds.")
    shown = [row for row in results.rows if row.condition in conditions]
    if fitted := dict.fromkeys(row.system for row in shown if self_calibrated(row)):
        sentences.append(f"{', '.join(fitted)}: {SELF_CALIBRATED}")
    sentences += [f"({number}) Undefined: {why.rstrip('.')}." for number, why in enumerate(reasons, 1)]
    return replace(table, caption=" ".join(filter(None, sentences)))

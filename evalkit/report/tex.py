"""Results as LaTeX: every table, or one that is fit for a paper."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalkit.analysis.results import CONFIDENCE, GRID, Results, Row
from evalkit.errors import InputError
from evalkit.report.choosing import judged_rows, narrow
from evalkit.report.grid import Grid, layouts
from evalkit.report.markup import full_caption
from evalkit.report.robustness import robustness_table
from evalkit.report.summary import best_value, figure_cell, summarize
from evalkit.report.table import Cell, Column, Line, ResultTable
from evalkit.report.wording import SELF_CALIBRATED, grouped, point_label, self_calibrated
from evalkit.text import latex, settings

_ONE_COLUMN_CHARACTERS = 66
"""Of a two-column paper, with intervals in the script size."""
_MOST_PAPER_METRICS = 3
LABEL = "tab:results"
_PACKAGES = r"% Needs \usepackage{booktabs,graphicx}."
# About what a page of the article class holds in its footnote size.
_LATEX_CHARACTERS = 80
_LATEX_ROWS = 44
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def to_latex(results: Results) -> str:
    summary = summarize(results)
    lines = [_PACKAGES]
    for table in summary.tables:
        pieces = [piece for grid in layouts(table, _LATEX_CHARACTERS)[0] for piece in _tabulars(grid)]
        for number, tabular in enumerate(pieces):
            caption = "Continued." if number else full_caption(table)
            caption = f"{table.title}. {caption}" if table.title else caption
            lines += [r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{latex(caption)}}}"]
            lines += [_SHRINK_TO_FIT + "{%", *tabular, r"\end{table}", ""]
    for title, entries in summary.listings:
        items = [rf"\item {latex(f'{label}: {text}')}" for label, text in entries]
        lines += [rf"\noindent\textbf{{{title}}}", r"\begin{itemize}", *items, r"\end{itemize}", ""]
    lines += [rf"\noindent Note: {latex(note)}\par" for note in summary.notes]
    return "\n".join(lines).rstrip() + "\n"


def to_paper(results: Results, label: str = LABEL) -> str:
    """One float: a line for each system, and the judged conditions or the first breakdown's groups as columns."""
    if not re.fullmatch(r"[\w:.-]+", label, re.ASCII):
        raise InputError(f"a LaTeX label has only letters, digits and the signs :._- and '{label}' has others.")
    if len(results.shown) > _MOST_PAPER_METRICS:
        results = narrow(results, [metric.name for metric in results.shown[:2]])
    table = robustness_table(results) if GRID in results.provenance else _paper_table(results)
    table = replace(table, caption=" ".join([table.caption, *results.notes]))
    grid = Grid(table, room=1000, stacked=True, tight=False)
    environment = "table" if grid.width <= _ONE_COLUMN_CHARACTERS else "table*"
    lines = [_PACKAGES]
    for number, tabular in enumerate(_tabulars(grid)):
        caption = r"\caption{Continued.}" if number else rf"\caption{{{latex(table.caption)}}}\label{{{label}}}"
        lines += [rf"\begin{{{environment}}}[t]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}", caption]
        lines += [r"\smallskip", _SHRINK_TO_FIT + "{%", *tabular, rf"\end{{{environment}}}"]
    return "\n".join(lines) + "\n"


def _paper_table(results: Results) -> ResultTable:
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
                name, cell = point_label(row), figure_cell(row, metric, best, reasons)
                if baseline := significant.get((name, row.condition, settings(row.group), metric.name)):
                    cell, baselines[baseline] = replace(cell, p_value="*"), None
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
    if fitted := dict.fromkeys(
        row.system for row in results.rows if self_calibrated(row) and row.condition in conditions
    ):
        sentences.append(f"{', '.join(fitted)}: {SELF_CALIBRATED}")
    sentences += [f"({number}) Undefined: {why.rstrip('.')}." for number, why in enumerate(reasons, 1)]
    return replace(table, caption=" ".join(filter(None, sentences)))


def _tabulars(grid: Grid) -> Iterator[list[str]]:
    """One for each page, since LaTeX lets a longer one run off the paper."""
    table = grid.table
    labels = [table.section_heading, *table.label_headings]

    def row(names: Iterable[str], cells: Iterable[str]) -> str:
        return " & ".join([*map(latex, names), *cells][0 if table.section_heading else 1 :]) + r" \\"

    edge = len(labels) - (not table.section_heading)
    head = [rf"\begin{{tabular}}{{{'l' * edge}{'c' * len(table.columns)}}}", r"\toprule"]
    if table.groups:
        spans = [rf"\multicolumn{{{len(own)}}}{{c}}{{{latex(name)}}}" for name, own in table.groups.items()]
        head.append(row([""] * len(labels), spans))
        for own in table.groups.values():
            head.append(rf"\cmidrule(lr){{{edge + 1}-{edge + len(own)}}}")
            edge += len(own)
    head.append(row(labels, (latex(column.heading) for column in table.columns)))

    pages: list[list[str]] = [[]]
    for section, lines in table.sections.items():
        body = []
        for number, line in enumerate(lines):
            cells = [line.cell(column) for column in table.columns]
            body.append(row(["" if number else section, *line.labels], (_latex_cell(c, grid.stacked) for c in cells)))
            if grid.stacked and any(cell.interval for cell in cells):
                body.append(row([""] * len(labels), (_small(cell.compact) for cell in cells)))
        for start in range(0, len(body), _LATEX_ROWS):
            chunk = body[start : start + _LATEX_ROWS]
            if len(pages[-1]) + len(chunk) > _LATEX_ROWS:
                pages.append([])
            pages[-1] += [r"\midrule", *chunk]
    for page in pages:
        yield [*head, *page, r"\bottomrule", r"\end{tabular}}"]


def _latex_cell(cell: Cell, stacked: bool) -> str:
    value = rf"\textbf{{{_number(cell.value)}}}" if cell.tone else _number(cell.value)
    interval = "" if stacked else _small(cell.bracketed)
    if cell.p_value == "*":
        return " ".join(filter(None, [value + r"\rlap{$^*$}", latex(cell.spread), interval]))
    return " ".join(filter(None, [value, latex(cell.spread), interval, latex(cell.p_value)]))


def _number(text: str) -> str:
    return latex(text).replace("-", "$-$").replace("\N{EN DASH}", "--")


def _small(interval: str) -> str:
    return interval and rf"{{\scriptsize {_number(interval)}}}"

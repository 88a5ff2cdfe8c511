"""Results as LaTeX: every table, or one that is fit for a paper."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalkit.analysis.results import GRID, Results
from evalkit.errors import InputError
from evalkit.report.aligned import Aligned, alignments
from evalkit.report.choosing import narrow
from evalkit.report.markdown import full_caption
from evalkit.report.paper import paper_table
from evalkit.report.robustness import robustness_table
from evalkit.report.summary import summarize
from evalkit.report.table import Cell
from evalkit.text import latex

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
        pieces = [piece for aligned in alignments(table, _LATEX_CHARACTERS)[0] for piece in _tabulars(aligned)]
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
    table = robustness_table(results) if GRID in results.provenance else paper_table(results)
    table = replace(table, caption=" ".join([table.caption, *results.notes]))
    aligned = Aligned(table, room=1000, stacked=True, tight=False)
    environment = "table" if aligned.width <= _ONE_COLUMN_CHARACTERS else "table*"
    lines = [_PACKAGES]
    for number, tabular in enumerate(_tabulars(aligned)):
        caption = r"\caption{Continued.}" if number else rf"\caption{{{latex(table.caption)}}}\label{{{label}}}"
        lines += [rf"\begin{{{environment}}}[t]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}", caption]
        lines += [r"\smallskip", _SHRINK_TO_FIT + "{%", *tabular, rf"\end{{{environment}}}"]
    return "\n".join(lines) + "\n"


def _tabulars(aligned: Aligned) -> Iterator[list[str]]:
    """One for each page, since LaTeX lets a longer one run off the paper."""
    table = aligned.table
    labels = [table.section_heading, *table.label_headings]

    def row(names: Iterable[str], cells: Iterable[str]) -> str:
        return " & ".join([*map(latex, names), *cells][0 if table.section_heading else 1 :]) + r" \\"

    edge = len(labels if table.section_heading else table.label_headings)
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
            body.append(
                row(["" if number else section, *line.labels], (_latex_cell(c, aligned.stacked) for c in cells))
            )
            if aligned.stacked and any(cell.interval for cell in cells):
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

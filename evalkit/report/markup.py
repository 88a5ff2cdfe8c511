"""Results as Markdown, LaTeX and CSV."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from evalkit.analysis.results import Comparison, Results, Row
from evalkit.report.grid import Grid, layouts
from evalkit.report.summary import summarize
from evalkit.report.table import Cell, ResultTable
from evalkit.report.wording import SELF_CALIBRATED, grouped, self_calibrated
from evalkit.text import latex, markdown, settings, spreadsheet

# About what a page of the article class holds in its footnote size.
_LATEX_CHARACTERS = 80
_LATEX_ROWS = 44
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def to_markdown(results: Results) -> str:
    summary = summarize(results)
    blocks = []
    for table in summary.tables:
        blocks += [table.title and f"**{markdown(table.title)}**", _markdown_table(table), markdown(_caption(table))]
    for title, entries, _ in summary.listings:
        blocks += [f"**{title}**", "\n".join(f"- {markdown(f'{label}: {text}')}" for label, text in entries)]
    blocks += [f"Note: {markdown(note)}" for note in summary.notes]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_table(table: ResultTable) -> str:
    def cell(cell: Cell) -> str:
        value = f"**{cell.value}**" if cell.tone else cell.value
        return " ".join(filter(None, [value, cell.spread, cell.bracketed, markdown(cell.p_value)]))

    labels = [table.section_heading, *table.label_headings]
    rows = [[*map(markdown, labels), *(markdown(f"{c.group} {c.heading}".strip()) for c in table.columns)]]
    for section, lines in table.sections.items():
        for number, line in enumerate(lines):
            names = ["" if number else section, *line.labels]
            rows.append([*map(markdown, names), *(cell(line.cell(column)) for column in table.columns)])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width if n < len(labels) else "-" * (width - 1) + ":" for n, width in enumerate(widths)])
    pads = [str.ljust] * len(labels) + [str.rjust] * len(table.columns)
    padded = ([pad(text, width) for pad, text, width in zip(pads, row, widths, strict=True)] for row in rows)
    return "\n".join(f"| {' | '.join(row[0 if table.section_heading else 1 :])} |" for row in padded)


def _caption(table: ResultTable) -> str:
    """With the sections' remarks, for which these tables have no room."""
    alike = grouped(table.remarks, table.remarks.__getitem__)
    remarks = [f"{'; '.join(sections)}: {remark}." for remark, sections in alike.items()]
    return " ".join(filter(None, [table.caption, table.bold_note, *remarks]))


def to_latex(results: Results) -> str:
    summary = summarize(results)
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in summary.tables:
        pieces = [piece for grid in layouts(table, _LATEX_CHARACTERS)[0] for piece in _tabulars(grid)]
        for number, tabular in enumerate(pieces):
            caption = "Continued." if number else _caption(table)
            caption = f"{table.title}. {caption}" if table.title else caption
            lines += [r"\begin{table}[htbp]", r"\centering\footnotesize", rf"\caption{{{latex(caption)}}}"]
            lines += [_SHRINK_TO_FIT + "{%", *tabular, r"\end{table}", ""]
    for title, entries, _ in summary.listings:
        items = [rf"\item {latex(f'{label}: {text}')}" for label, text in entries]
        lines += [rf"\noindent\textbf{{{title}}}", r"\begin{itemize}", *items, r"\end{itemize}", ""]
    lines += [rf"\noindent Note: {latex(note)}\par" for note in summary.notes]
    return "\n".join(lines).rstrip() + "\n"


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
    return " ".join(filter(None, [value, latex(cell.spread), interval, latex(cell.p_value)]))


def _number(text: str) -> str:
    return latex(text).replace("-", "$-$").replace("\N{EN DASH}", "--")


def _small(interval: str) -> str:
    return interval and rf"{{\scriptsize {_number(interval)}}}"


def to_csv(results: Results) -> str:
    """For programs and spreadsheets: a line per result, every metric, all digits, and rates as fractions."""
    pairs = grouped(results.comparisons, _place)
    extras = [_csv_extras(row, pairs.get(_place(row), []), results) for row in results.rows]
    against_rest = grouped(results.group_comparisons, _place)
    for row, own in zip(results.rows, extras, strict=True):
        for pair in (each for each in against_rest.get(_place(row), []) if each.sweep == row.sweep):
            own |= _csv_difference(f"{pair.metric}_minus_rest", pair)
    more = pl.DataFrame(extras, infer_schema_length=None)
    frame = results.to_frame()
    groups = dict.fromkeys(f"by_{column}" for row in results.rows for column in row.group)
    names = [*dict.fromkeys(["system", "condition", *(key for row in results.rows for key in row.sweep), *groups])]
    last = ["notes", "caption"]
    columns = frame.hstack(more).to_dict()
    frame = pl.DataFrame([columns[name] for name in (*names, *(n for n in columns if n not in names + last), *last)])
    texts = {}
    for column in frame:
        if column.dtype.is_nested():
            texts[column.name] = [value if value is None else spreadsheet(str(value)) for value in column.to_list()]
        elif column.dtype == pl.String:
            texts[column.name] = [spreadsheet(value) if value else None for value in column]
    frame = frame.with_columns(pl.Series(name, values, pl.String) for name, values in texts.items())
    return frame.rename(spreadsheet).write_csv()


def _place(place: Row | Comparison) -> tuple[str, ...]:
    return place.system, place.condition, settings(place.group)


def _csv_difference(name: str, pair: Comparison) -> dict[str, float]:
    low, high = pair.interval
    return {name: pair.difference, f"{name}_low": low, f"{name}_high": high, f"{name}_p": pair.p_value}


def _csv_extras(row: Row, pairs: list[Comparison], results: Results) -> dict[str, Any]:
    extras: dict[str, Any] = {}
    for pair in pairs:
        if pair.sweep | row.sweep != pair.sweep:
            continue
        # An option swept in the baseline alone gives this row a difference from each of its values.
        theirs = settings({key: value for key, value in pair.sweep.items() if key not in row.sweep})
        name = f"{pair.metric}_difference" + (f"[{theirs}]" if theirs else "")
        extras |= {"baseline": pair.baseline, **_csv_difference(name, pair)}
    if row.operating_point:
        extras["threshold_chosen_on"] = row.operating_point.chosen_on
    if row.calibration:
        extras["calibration"] = settings(row.calibration)
    notes = [SELF_CALIBRATED] if self_calibrated(row) else []
    notes += [f"Undefined: {why.rstrip('.')}." for why in dict.fromkeys(row.undefined.values())]
    return extras | {"notes": " ".join(notes), "caption": " ".join([results.caption, *results.notes])}

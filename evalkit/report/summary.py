"""Lays results out as tables, listings and notes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalkit.analysis.results import CONFIDENCE, GRID, Comparison, MetricInfo, Results, Row
from evalkit.errors import first_few
from evalkit.report import decisions
from evalkit.report.cells import best_value, difference_cell, figure_cell
from evalkit.report.details import decided, weight_tables
from evalkit.report.robustness import robustness_table
from evalkit.report.table import Cell, Column, Line, ResultTable, Summary
from evalkit.report.verdict import verdict
from evalkit.report.wording import MARK, SELF_CALIBRATED, cross_validated, grouped, self_calibrated, system_label
from evalkit.text import settings, show

type Placed = Row | Comparison

_FOLD_FROM_CONDITIONS = 6
_FOLD_MOST_GROUPS = 4


def summarize(results: Results, details: bool = True) -> Summary:
    """The `details` are the weights, and the values that the data decided."""
    usual = _Arrangement(results, at_threshold=False)
    at_threshold = _Arrangement(results, at_threshold=True)
    if GRID in results.provenance:
        tables = [robustness_table(results), *_grid_breakdowns(results, usual)]
    else:
        tables = [*_figures(results, usual, at_threshold), *_differences(results, usual, at_threshold)]
    tables = [table for table in tables if table.lines]
    listings = decisions.choices(results)
    if details:
        whole = [row for row in results.rows if not row.group]
        tables += weight_tables(whole)
        listings += decided(whole)
    return Summary(tables, listings, results.notes, verdict(results))


def _figures(results: Results, usual: _Arrangement, at_threshold: _Arrangement) -> Iterator[ResultTable]:
    for by, rows in grouped(results.rows, lambda row: tuple(row.group)).items():
        table = usual.figures(rows, _title(by))
        yield table if by else replace(table, caption=f"{results.caption} {table.caption}".strip())
        if any(row.operating_point for row in rows):
            table = at_threshold.figures(rows, f"At the threshold{_by(by)}")
            yield replace(table, caption=f"{decisions.threshold_caption(results, rows)} {table.caption}".strip())


def _differences(results: Results, usual: _Arrangement, at_threshold: _Arrangement) -> Iterator[ResultTable]:
    for by, pairs in grouped(results.group_comparisons, lambda pair: tuple(pair.group)).items():
        yield replace(at_threshold.differences(pairs, ""), title=f"Each group minus the other trials{_by(by)}")
    for (_, by), pairs in grouped(results.comparisons, lambda pair: (pair.baseline, tuple(pair.group))).items():
        yield replace(usual.differences(pairs, _by(by)), minor=bool(by))
        yield replace(at_threshold.differences(pairs, f" at the threshold{_by(by)}"), minor=bool(by))


def _grid_breakdowns(results: Results, usual: _Arrangement) -> list[ResultTable]:
    by_columns = grouped(results.rows, lambda row: tuple(row.group))
    return [usual.figures(rows, _title(by)) for by, rows in by_columns.items() if by]


def _title(columns: Sequence[str]) -> str:
    return f"By {' and '.join(columns)}" if columns else ""


def _by(columns: Sequence[str]) -> str:
    return f", by {' and '.join(columns)}" if columns else ""


class _Arrangement:
    """Decides once where systems, conditions and sweep points go, so that all tables agree."""

    def __init__(self, results: Results, at_threshold: bool) -> None:
        self.metrics = [metric for metric in results.shown if metric.at_threshold == at_threshold]
        self.at_threshold = at_threshold
        self.swept = list(dict.fromkeys(key for row in results.rows for key in row.sweep))
        self.systems = list(dict.fromkeys(row.system for row in results.rows))
        self.conditions = list(dict.fromkeys(row.condition for row in results.rows))
        self.folded = _fold(self.conditions)
        self.labels = {_identity(row): system_label(row) for row in results.rows if not row.group}

    def figures(self, rows: Sequence[Row], title: str) -> ResultTable:
        reasons = list(dict.fromkeys(row.undefined.get(name, "") for row in rows for name in self._undefined(row)))
        cells = []
        for rivals in grouped(rows, lambda row: (row.condition, settings(row.group), row.trials)).values():
            for metric in self.metrics:
                best = best_value(rivals, metric)
                cells += [(row, metric, figure_cell(row, metric, best, reasons)) for row in rivals]
        table = self._arrange(title, [(row, metric, cell) for row, metric, cell in cells if cell.value])
        table = table if rows[0].group else _flattened(table)  # groups differ in size, so each shows its counts

        sentences = []
        if seeds := sorted({len(row.seeds) for row in rows if row.spread}):
            sentences.append(f"Mean ± standard deviation over {' or '.join(map(str, seeds))} seeds.")
        if any(self_calibrated(row) for row in rows):
            sentences.append(f"{MARK} {SELF_CALIBRATED}")
        folded = dict.fromkeys(row.condition for row in rows if cross_validated(row))
        if folded and not self.at_threshold:
            sentences.append(f"Calibrated by cross-validation over speakers: {first_few(folded)}.")
        sentences += [f"({number}) Undefined: {why.rstrip('.')}." for number, why in enumerate(reasons, 1)]
        counts = grouped(rows, self._section)
        if table.section_heading and all(len({_counts(row) for row in own}) == 1 for own in counts.values()):
            each = " each" if self.folded else ""
            table = replace(table, remarks={section: _counts(own[0]) + each for section, own in counts.items()})
        else:
            sentences.insert(0, _count_sentence(rows))
        return replace(table, caption=" ".join(sentences))

    def differences(self, pairs: Sequence[Comparison], by: str) -> ResultTable:
        cells: list[tuple[Comparison, MetricInfo, Cell]] = [
            (pair, metric, difference_cell(pair, metric))
            for pair in pairs
            for metric in self.metrics
            if metric.name == pair.metric
        ]
        table = self._arrange(f"Difference from {pairs[0].baseline}{by}", cells)
        if not by and len(self.conditions) == 1:
            table = replace(table, section_heading="", lines=[line._replace(section="") for line in table.lines])
        table = _flattened(table)
        if len(names := {line.labels[0] for line in table.lines}) == 1 and len(table.label_headings) > 1:
            lines = [line._replace(labels=line.labels[1:]) for line in table.lines]
            title = f"{names.pop()} minus {pairs[0].baseline}{by}"
            table = replace(table, title=title, label_headings=table.label_headings[1:], lines=lines)
        compared = dict.fromkeys(metric for _, metric, _ in cells)
        higher = [metric.label for metric in compared if not metric.lower_is_better]
        direction = "Negative is better" + (f", except for {', '.join(higher)}." if higher else ".")
        families = " or ".join(map(str, sorted({pair.family for pair, _, _ in cells})))
        correction = "" if families == "1" else f", {pairs[0].correction}-corrected for {families} comparisons"
        caption = f"{direction} Paired {CONFIDENCE:.0%} intervals and p-values{correction}. * p < {1 - CONFIDENCE:.2g}."
        return replace(table, caption=caption)

    def _undefined(self, row: Row) -> list[str]:
        return [metric.name for metric in self.metrics if row.metrics.get(metric.name, 0) is None]

    def _section(self, place: Placed) -> str:
        condition = self.folded[place.condition][0] if self.folded else place.condition
        implied = place.group and len(self.conditions) == 1
        return ", ".join(filter(None, ["" if implied else condition, settings(place.group)]))

    def _arrange(self, title: str, cells: Sequence[tuple[Placed, MetricInfo, Cell]]) -> ResultTable:
        lines: dict[tuple[str, tuple[str, ...]], Line] = {}
        sections = list(dict.fromkeys(self._section(place) for place, _, _ in cells))
        order = {section: number for number, section in enumerate(sections)}
        for place, metric, cell in sorted(cells, key=lambda c: (order[self._section(c[0])], self._rank(c[0]))):
            system = self.labels.get(_identity(place), place.system)
            labels = (system, *(show(place.sweep[key]) if key in place.sweep else "" for key in self.swept))
            line = lines.setdefault((self._section(place), labels), Line(self._section(place), labels, {}))
            line.cells[Column(metric.heading, self.folded[place.condition][1] if self.folded else "")] = cell
        used = {column for line in lines.values() for column in line.cells}
        groups = dict.fromkeys(group for _, group in self.folded.values()) or [""]
        columns = [Column(metric.heading, group) for group in groups for metric in self.metrics]
        only_groups = len(self.conditions) == 1 and any(place.group for place, _, _ in cells)
        heading = "Condition" if any(sections) else ""
        if only_groups:
            heading = "Group"
        columns = [column for column in columns if column in used]
        return ResultTable(title, heading, ("System", *self.swept), columns, [*lines.values()])

    def _rank(self, place: Placed) -> int:
        return self.systems.index(place.system)


def _flattened(table: ResultTable) -> ResultTable:
    """Sections of one line each become a column of labels: a heading over every line would double the height."""
    if not len(table.sections) == len(table.lines) > 1:
        return table
    lines = [Line("", (line.labels[0], line.section, *line.labels[1:]), line.cells) for line in table.lines]
    system, *others = table.label_headings
    return replace(table, section_heading="", label_headings=(system, table.section_heading, *others), lines=lines)


def _identity(place: Placed) -> tuple[str, str, str]:
    return place.system, place.condition, settings(place.sweep)


def _fold(conditions: Sequence[str]) -> dict[str, tuple[str, str]]:
    """Many conditions named like 'tc1-ts1' become sections (tc1) by column groups (ts1), if they fill that grid."""
    found = [re.fullmatch(r"(.+)[-_/](.+)", condition) for condition in conditions]
    parts = {match[0]: (match[1], match[2]) for match in found if match}
    if len(parts) < max(len(conditions), _FOLD_FROM_CONDITIONS):
        return {}
    sections, groups = (set(side) for side in zip(*parts.values(), strict=True))
    full = len(set(parts.values())) == len(parts) == len(sections) * len(groups)
    return parts if full and 1 < len(groups) <= _FOLD_MOST_GROUPS else {}


def _counts(row: Row) -> str:
    if row.countermeasure:
        return f"{row.targets:,} bona fide and {row.nontargets:,} spoof trials"
    if row.spoofs:
        return f"{row.targets:,} target, {row.nontargets:,} non-target and {row.spoofs:,} spoof trials"
    return f"{row.targets:,} target and {row.nontargets:,} non-target trials"


def _count_sentence(rows: Sequence[Row]) -> str:
    by_count = grouped(rows, lambda row: f"{row.targets:,} / {row.nontargets:,}")
    if len(by_count) == 1:
        return f"{_counts(rows[0])}{' each' if len(rows) > 1 else ''}."

    def place(row: Row) -> str:
        return " ".join(filter(None, [row.condition, settings(row.group)]))

    uneven = {name for name, own in grouped(rows, place).items() if len({_counts(row) for row in own}) > 1}
    listed = []
    for count, alike in by_count.items():
        names = (f"{row.system} {place(row)}".strip() if place(row) in uneven else place(row) for row in alike)
        listed.append(f"{', '.join(dict.fromkeys(names))}: {count}")
    return f"Target / non-target trials in {'; '.join(listed)}."

"""A robustness run as one table, a sentence for each system, and a figure with a panel for each kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalkit.analysis.results import CLEAN, CONFIDENCE, GRID, KIND, LEVEL, MetricInfo, Results, Row
from evalkit.errors import first_few
from evalkit.report.table import Cell, Column, Line, ResultTable
from evalkit.report.wording import grouped
from evalkit.text import settings, show


def robustness_table(results: Results) -> ResultTable:
    rows = [row for row in results.rows if not row.group]
    tests = {(each.system, settings(each.sweep), each.metric): each for each in results.comparisons if not each.group}
    lines: dict[str, Line] = {}
    for row in rows:
        labels = row.sweep[KIND], show(row.sweep.get(LEVEL, ""))
        line = lines.setdefault(settings(row.sweep), Line("", labels, {}))
        for metric in results.shown:
            if (value := row.metrics.get(metric.name)) is None:
                continue
            cell = Cell(metric.display(value))
            if test := tests.get((row.system, settings(row.sweep), metric.name)):
                low, high = (metric.display(end, signed=True) for end in test.interval)
                cell = replace(cell, interval=(low, high), p_value="*" if test.significant else "")
            elif row.sweep[KIND] == CLEAN and (ends := row.intervals.get(metric.name)):
                cell = replace(cell, interval=(metric.display(ends[0]), metric.display(ends[1])))
            line.cells[Column(metric.heading, row.system)] = cell
    columns = [*dict.fromkeys(column for line in lines.values() for column in line.cells)]
    caption = f"Tests of {rows[0].condition} on the grid '{results.provenance[GRID]}'. {results.caption}"
    if tests:
        caption += (
            " A signed interval is that of the change from clean, paired and Holm-corrected for "
            f"{max(each.family for each in tests.values())} comparisons. * p < {1 - CONFIDENCE:.2g}."
        )
    return ResultTable("", "", ("Degradation", "Level"), columns, [*lines.values()], caption=caption)


def weaknesses(results: Results, metric: MetricInfo) -> Iterator[str]:
    """Each system's worst point, and the kinds that are shown to harm it."""
    sign = 1 if metric.lower_is_better else -1
    rows = [row for row in results.rows if not row.group and row.metrics.get(metric.name) is not None]
    losses = [each for each in results.comparisons if each.metric == metric.name and sign * each.difference > 0]
    for system, (clean, *degraded) in grouped(rows, lambda row: row.system).items():
        worst = max(degraded or [clean], key=lambda row: sign * (row.metrics[metric.name] or 0))
        before, after = (metric.with_unit(row.metrics[metric.name] or 0) for row in (clean, worst))
        harmful = dict.fromkeys(
            _bare(each.sweep[KIND]) for each in losses if each.system == system and each.significant
        )
        sentence = f"The {metric.label} of {system} goes from {before} on clean tests to {after} at worst, with "
        sentence += f"{worst.sweep[KIND]} at {show(worst.sweep.get(LEVEL, CLEAN))}."
        yield sentence + (f" It is significantly harmed by {first_few(harmful, 12)}." if harmful else "")


def by_kind(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Each kind's rows, after the clean ones."""
    kinds = grouped(rows, lambda row: row.sweep[KIND])
    clean = kinds.pop(CLEAN, [])
    return {kind: clean + own for kind, own in kinds.items()}


def _bare(kind: str) -> str:
    """Without its unit."""
    return kind.partition(" (")[0]

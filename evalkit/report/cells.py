"""A figure, or a difference, as a table's cell."""

from collections.abc import Sequence
from dataclasses import replace

from evalkit.analysis.results import Comparison, MetricInfo, Row
from evalkit.report.table import Cell


def best_value(rivals: Sequence[Row], metric: MetricInfo) -> str:
    """The best value as printed, or nothing where no value is worse."""
    values = [value for row in rivals if (value := row.metrics.get(metric.name)) is not None]
    if metric.decimals is None or len({metric.display(value) for value in values}) < 2:
        return ""
    return metric.display(min(values) if metric.lower_is_better else max(values))


def figure_cell(row: Row, metric: MetricInfo, best: str, reasons: list[str]) -> Cell:
    if metric.name not in row.metrics:
        return Cell()
    if (value := row.metrics[metric.name]) is None:
        return Cell(f"n/a ({reasons.index(row.undefined.get(metric.name, '')) + 1})")
    ends = row.intervals.get(metric.name)
    return Cell(
        metric.display(value),
        spread=f"±{metric.display(row.spread[metric.name])}" if metric.name in row.spread else "",
        interval=(metric.display(ends[0]), metric.display(ends[1])) if ends else None,
        tone="best" if metric.display(value) == best else "",
    )


def difference_cell(pair: Comparison, metric: MetricInfo) -> Cell:
    low, high = (metric.display(end, signed=True) for end in pair.interval)
    p_value = f"p={pair.p_value:.3f}".replace("=0.", "=.").replace("1.000", "1.00")
    if pair.p_value < 0.001:
        p_value = "p<.001"
    cell = Cell(metric.display(pair.difference, signed=True), interval=(low, high), p_value=p_value)
    if not pair.significant:
        return cell
    is_better = (pair.difference < 0) == metric.lower_is_better
    return replace(cell, p_value=f"{p_value}*", tone="better" if is_better else "worse")

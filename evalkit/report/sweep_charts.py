"""Charts of metrics against a swept value, or against the levels of a robustness grid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalkit.analysis.results import CLEAN, CONFIDENCE, LEVEL, MetricInfo, Row
from evalkit.report.drawing import (
    WORDS_ONLY,
    Axis,
    Drawn,
    Panel,
    Style,
    Trace,
    nth_style,
)
from evalkit.report.robustness import by_kind
from evalkit.report.wording import curve_label, grouped
from evalkit.text import settings, show


def sweep_panels(rows: Sequence[Row], metrics: Sequence[MetricInfo], systems: list[str]) -> Drawn:
    """Along the swept option that has the most values. Any others make further lines."""
    values = grouped((item for row in rows for item in row.sweep.items()), lambda item: item[0])
    if not values:
        return [], {}
    key = max(values, key=lambda key: len({show(value) for _, value in values[key]}))
    x, places = _swept_axis(key, {show(value): value for _, value in values[key]})

    def others(row: Row) -> dict[str, Any]:
        return {name: value for name, value in row.sweep.items() if name != key}

    lines = grouped(rows, lambda row: curve_label(row, others(row)))
    variants = list(dict.fromkeys(settings(others(row)) for row in rows))
    legend = {
        label: nth_style(systems.index(own[0].system), variants.index(settings(others(own[0]))))
        for label, own in lines.items()
    }
    panels = []
    for metric in metrics:
        traces = []
        for label, own in lines.items():
            # A system that lacks the swept option is a level line.
            stops = [(places[show(row.sweep[key])], row) for row in own if key in row.sweep]
            stops = sorted(stops, key=lambda stop: stop[0]) or [(x.low, own[0]), (x.high, own[0])]
            traces += _swept_traces(stops, metric, legend[label], dots=key in own[0].sweep)
        if traces:
            heights = np.concatenate([trace.y for trace in traces])
            margin = 0.08 * max(np.ptp(heights), 0.01 * np.abs(heights).max()) or 0.5
            y = Axis.linear(metric.heading, heights.min() - margin, heights.max() + margin)
            panels.append(Panel("", x, y, sorted(traces, key=lambda trace: trace.style.shape != "area")))
    if any(row.intervals for row in rows):
        legend[f"{CONFIDENCE:.0%} interval"] = Style(shape="area")
    if any(row.spread for row in rows):
        legend["bars: ± standard deviation over seeds"] = WORDS_ONLY
    return panels, legend


def grid_panels(rows: Sequence[Row], metric: MetricInfo, systems: list[str]) -> Drawn:
    """A panel for each kind of degradation, from clean to its worst level. All share one scale."""
    legend = {system: nth_style(number, number) for number, system in enumerate(systems)}
    drawn = []
    for kind, own in by_kind(rows).items():
        levels = list(dict.fromkeys(row.sweep.get(LEVEL, CLEAN) for row in own))
        x = Axis(kind, -0.3, len(levels) - 0.7, {place: show(level) for place, level in enumerate(levels)})
        traces = []
        for system, line in grouped(own, lambda row: row.system).items():
            stops = [(float(levels.index(row.sweep.get(LEVEL, CLEAN))), row) for row in line]
            traces += _swept_traces(stops, metric, legend[system], dots=True)
        drawn.append((x, sorted(traces, key=lambda trace: trace.style.shape != "area")))
    top = max((max(trace.y) for _, traces in drawn for trace in traces), default=1)
    y = Axis.linear(metric.heading, 0, 1.05 * top)
    if any(row.intervals for row in rows):
        legend[f"{CONFIDENCE:.0%} interval"] = Style(shape="area")
    return [Panel("", x, y, traces) for x, traces in drawn], legend


def _swept_axis(key: str, values: dict[str, Any]) -> tuple[Axis, dict[str, float]]:
    """Linear; logarithmic for numbers that grow by a steady factor or span a wide range; else evenly spaced."""
    numeric = all(type(value) in (int, float) for value in values.values())
    places = np.array(list(values.values()) if numeric else range(len(values)), float)
    logarithmic = numeric and len(places) > 2 and places.min() > 0
    if logarithmic:
        factors = np.diff(np.log(np.sort(places)))
        logarithmic = places.max() > 50 * places.min() or np.allclose(factors, factors[0])
    places = np.log(places) if logarithmic else places
    margin = (0.05 if numeric else 0.15) * np.ptp(places) or 0.5
    axis = Axis.linear(key, places.min() - margin, places.max() + margin)
    if logarithmic or not numeric or len(places) < 3:
        ticks = sorted(zip(places, values, strict=True))
        axis = axis._replace(ticks=dict(ticks[:: 1 + len(ticks) // 9 if numeric else 1]))
    return axis, dict(zip(values, places, strict=True))


def _swept_traces(stops: Sequence[tuple[float, Row]], metric: MetricInfo, style: Style, dots: bool) -> list[Trace]:
    scale = 100 if metric.percent else 1
    name = metric.name
    known = [(x, scale * value, row) for x, row in stops if (value := row.metrics.get(name)) is not None]
    if not known:
        return []
    line = Trace([x for x, _, _ in known], [y for _, y, _ in known], style)
    traces = [line, line._replace(style=style._replace(shape="dot"))] if dots else [line]
    if band := [(x, *row.intervals[name]) for x, _, row in known if name in row.intervals]:
        places, low, high = np.array(band).T
        traces.append(Trace(np.r_[places, places[::-1]], scale * np.r_[low, high[::-1]], style._replace(shape="area")))
    for x, y, row in known:
        if spread := scale * row.spread.get(name, 0):
            traces.append(Trace([x, x], [y - spread, y + spread], Style(style.color)))
    return traces

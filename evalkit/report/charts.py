"""Turns results into charts: one of each kind for each condition."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evalkit.analysis.contests import official_roc
from evalkit.analysis.results import CLEAN, CONFIDENCE, GRID, LEVEL, MetricInfo, Results, Row
from evalkit.analysis.scored import Scored
from evalkit.components import Array
from evalkit.cost import Cost
from evalkit.errors import InputError, suggest
from evalkit.report import curves, ratios
from evalkit.report.drawing import COLORS, DASHES, GREY, GUIDE, USUAL, Axis, Chart, Drawing, Panel, Style, Trace
from evalkit.report.ratios import Ratios
from evalkit.report.robustness import by_kind
from evalkit.report.wording import MARK, grouped, system_label
from evalkit.text import settings, show

PLOT_KINDS = {
    "sweep": "Metrics against the swept value",
    "det": "Detection error trade-off",
    "histogram": "Score distributions",
    "tippett": "Tippett plots",
    "ece": "Empirical cross-entropy",
    "pav": "Calibration, against the best monotonic one (PAV)",
    "bayes-error": "Normalised Bayes error",
}
_DEFAULT_POINTS = 3
_DET_PERCENTS = (0.001, 0.01, 0.1, 1, 2, 5, 10, 20, 40, 60, 80, 95, 99.9)
_WORDS = Style("none")

Drawn = tuple[list[Panel], dict[str, Style]]


class _Series(NamedTuple):
    label: str
    style: Style
    scored: Scored


def make_charts(
    results: Results, kinds: Sequence[str] = (), at: Sequence[str] = (), drawing: Drawing = USUAL
) -> Iterator[Chart]:
    """Charts of these kinds, or of all, wherever the results allow them.

    Curves are those of the first seed, at the sweep points that have the values `at`; by default, three of them.
    """
    rows = [row for row in results.rows if not row.group]
    points, systems = _chosen_points(rows, at), list(dict.fromkeys(row.system for row in rows))
    if drawing.together == "groups" and all(row.members.rows is None for row in results.rows):
        raise InputError("there are no groups to draw together. Add --by COLUMN.")
    curves_of = _CURVES | {"det": partial(_det, limits=drawing.limits)}
    for kind in kinds or PLOT_KINDS:
        together = None if kind == "sweep" else drawing.together
        drawn = [row for row in results.rows if bool(row.group) == (together == "groups")]
        plots = {"": drawn} if together == "conditions" else grouped(drawn, lambda row: row.condition)
        for condition, own in plots.items():
            if kind == "sweep" and GRID in results.provenance:
                panels, legend = _grid(own, results.shown[0], systems)
            elif kind == "sweep":
                panels, legend = _sweep(own, results.shown, systems)
            else:
                series = _series(results, own, systems, points)
                series = [one for one in series if kind in ("det", "histogram") or one.scored.llrs is not None]
                panels, legend = curves_of[kind](series, results.cost) if series else ([], {})
            if panels:
                marked = kind != "histogram" and any(MARK in label for label in legend)
                legend |= {f"{MARK} fitted on these trials": _WORDS} if marked else {}
                yield Chart(kind, condition, panels, legend)


def _chosen_points(rows: Sequence[Row], at: Sequence[str]) -> list[str]:
    points = {settings(row.sweep): row.sweep for row in rows if row.sweep}
    if not at:
        picks = np.linspace(0, len(points) - 1, min(len(points), _DEFAULT_POINTS)).astype(int)
        return [list(points)[pick] for pick in picks]
    swept = {(key, show(value)) for point in points.values() for key, value in point.items()}
    wanted: dict[str, set[str]] = {}
    for word in _words(at, {value for _, value in swept}):
        matches = [(key, value) for key, value in swept if word in (value, f"{key}={value}")]
        if not matches:
            known = suggest(word, [f"{key}={value}" for key, value in swept]) if swept else "This run has no sweep."
            raise InputError(f"no sweep point has the value '{word}'. {known}")
        for key, value in matches:
            wanted.setdefault(key, set()).add(value)
    return [name for name, point in points.items() if all(show(point.get(k)) in v for k, v in wanted.items())]


def _words(at: Sequence[str], values: set[str]) -> Iterator[str]:
    """'key=1,2' gives 'key=1' and 'key=2'. A swept value that holds commas stays whole."""
    for text in at:
        key, equals, listed = ("", "", text) if text in values else text.rpartition("=")
        yield from (key + equals + word.strip() for word in ([listed] if listed in values else listed.split(",")))


def _style(color: int, dash: int = 0) -> Style:
    """Once the colours run out, the dashes change."""
    return Style(COLORS[color % len(COLORS)], DASHES[(dash + color // len(COLORS)) % len(DASHES)])


def _label(row: Row, sweep: dict[str, Any]) -> str:
    return ", ".join(filter(None, [system_label(row), settings(sweep)]))


def _series(results: Results, rows: Sequence[Row], systems: list[str], points: list[str]) -> list[_Series]:
    """Systems differ by their dashes, so that they stay apart in grey, and by colour unless something else does."""
    several = len({row.condition for row in rows}) > 1
    rows = [row for row in rows if row.targets and row.nontargets and settings(row.sweep) in ("", *points)]
    places = [", ".join(filter(None, [row.condition * several, settings(row.group)])) for row in rows]
    variants = [(place, settings(row.sweep) * bool(points[1:])) for place, row in zip(places, rows, strict=True)]
    distinct, series = list(dict.fromkeys(variants)), []
    for row, place, variant in zip(rows, places, variants, strict=True):
        if found := results.scored_for(row):
            system = systems.index(row.system)
            color = distinct.index(variant) if distinct[1:] else system
            style = _style(color, system if systems[1:] else color)
            scored = found[0]
            if row.group:
                scored = scored.keeping(np.isin(np.arange(len(scored.trials)), row.members.rows))
            series.append(_Series(", ".join(filter(None, [_label(row, row.sweep), place])), style, scored.judged()))
    return series


def _det(series: Sequence[_Series], cost: Cost, limits: tuple[float, float] | None = None) -> Drawn:
    lines, marks, equal = [], [], []
    legend = {one.label: one.style for one in series} | {"least cost": Style(shape="circle")}
    for _, style, scored in series:
        roc = official_roc(scored, cost)
        x, y = map(curves.probit, curves.det(roc))
        lines.append(Trace(x, y, style))
        equal.append(x[np.argmin(np.abs(x - y))])
        marks.append((*curves.cheapest(roc, cost), style._replace(shape="circle")))
        if scored.llrs is not None:
            decided = curves.at_bayes_thresholds(official_roc(scored, cost, llrs=True), cost)
            marks.insert(0, (*decided, style._replace(shape="square")))
            legend["Bayes threshold"] = Style(shape="square")

    # The axes run from 0.1% to 60%, and further where an operating point or an equal error rate needs it.
    rates = np.concatenate([rate for p_fa, p_miss, _ in marks for rate in (p_fa, p_miss)])
    needed = np.concatenate([curves.probit(rates[(rates > 0) & (rates < 1)]), [z for z in equal if abs(z) < 5]])
    ticks = curves.probit(np.array(_DET_PERCENTS) / 100)
    first = np.clip(np.searchsorted(ticks, needed.min(initial=0)) - 1, 0, _DET_PERCENTS.index(0.1))
    last = np.clip(np.searchsorted(ticks, needed.max(initial=0)), _DET_PERCENTS.index(60), len(ticks) - 1)
    low, high = (ticks[first], ticks[last]) if limits is None else curves.probit(np.array(limits) / 100)
    crowded = (0.01, 2, 10, 60) if high - low > 6 else (2, 10, 60) if high - low > 4.8 else ()
    marked = zip(ticks, _DET_PERCENTS, strict=True)
    labels = {tick: f"{percent:g}" for tick, percent in marked if low <= tick <= high and percent not in crowded}
    points = [Trace(curves.probit(x).clip(low, high), curves.probit(y).clip(low, high), style) for x, y, style in marks]
    axes = Axis("False-alarm rate (%)", low, high, labels), Axis("Miss rate (%)", low, high, labels)
    return [Panel("", *axes, [Trace([low, high], [low, high], GUIDE), *lines, *points])], legend


def _histogram(series: Sequence[_Series], cost: Cost) -> Drawn:
    legend = {"non-targets": Style(COLORS[1], shape="area"), "targets": Style(COLORS[0], shape="area")}
    panels = []
    for label, _, scored in series:
        labels, traces = scored.trials.labels, []
        low, high = curves.span(scored.scores, labels)
        for chosen, style in zip((~labels, labels), legend.values(), strict=True):
            outline = curves.histogram(scored.scores[chosen], low, high)
            traces += [Trace(*outline, style), Trace(*outline, Style(style.color))]
        top = 1.05 * max(max(trace.y) for trace in traces)
        panels.append(Panel(label, Axis.linear("Score", low, high), Axis.linear("Share of class (%)", 0, top), traces))
    return panels, legend


def _llrs(one: _Series) -> tuple[Array, Array]:
    return np.asarray(one.scored.llrs), one.scored.trials.labels


def _of_ratios(draw: Callable[[Sequence[Ratios]], Panel], key: dict[str, Style]) -> Callable[..., Drawn]:
    """A chart of one panel. `key` is what its legend says besides the systems' names."""

    def chart(series: Sequence[_Series], cost: Cost) -> Drawn:
        panel = draw([Ratios(*_llrs(one), one.style) for one in series])
        return [panel], {one.label: one.style for one in series} | key

    return chart


def _bayes_error(series: Sequence[_Series], cost: Cost) -> Drawn:
    operating = [-at.threshold for at in cost.points]
    log_odds = np.linspace(min(-7, min(operating) - 1), max(7, max(operating) + 1), 281)
    traces = [Trace([at, at], [0, 2], Style(GREY, DASHES[1], "guide")) for at in operating]
    traces.append(Trace(log_odds[[0, -1]], [1, 1], GUIDE))
    for one in series:
        actual, least = curves.bayes_error(*_llrs(one), log_odds)
        traces += [Trace(log_odds, least, one.style._replace(shape="guide")), Trace(log_odds, actual, one.style)]
    legend = {one.label: one.style for one in series}
    legend |= {"thin: at the best threshold": GUIDE, "the cost's prior": traces[0].style}
    x = Axis.linear("Prior log odds", log_odds[0], log_odds[-1])
    return [Panel("", x, Axis.linear("Normalised Bayes error", 0, 1.25), traces)], legend


_CURVES: dict[str, Callable[[Sequence[_Series], Cost], Drawn]] = {
    "det": _det,
    "histogram": _histogram,
    "tippett": _of_ratios(ratios.tippett, {"rising: targets at or below; falling: non-targets at or above": _WORDS}),
    "ece": _of_ratios(ratios.cross_entropy, {"thin: after PAV": GUIDE, "every LR at 1": ratios.NEUTRAL}),
    "pav": _of_ratios(ratios.pav, {"perfect calibration": GUIDE}),
    "bayes-error": _bayes_error,
}


def _sweep(rows: Sequence[Row], metrics: Sequence[MetricInfo], systems: list[str]) -> Drawn:
    """Along the swept option that has the most values. Any others make further lines."""
    values = grouped((item for row in rows for item in row.sweep.items()), lambda item: item[0])
    if not values:
        return [], {}
    key = max(values, key=lambda key: len({show(value) for _, value in values[key]}))
    x, places = _swept_axis(key, {show(value): value for _, value in values[key]})

    def others(row: Row) -> dict[str, Any]:
        return {name: value for name, value in row.sweep.items() if name != key}

    lines = grouped(rows, lambda row: _label(row, others(row)))
    variants = list(dict.fromkeys(settings(others(row)) for row in rows))
    legend = {
        label: _style(systems.index(own[0].system), variants.index(settings(others(own[0]))))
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
        legend["bars: ± standard deviation over seeds"] = _WORDS
    return panels, legend


def _grid(rows: Sequence[Row], metric: MetricInfo, systems: list[str]) -> Drawn:
    """A panel for each kind of degradation, from clean to its worst level. All share one scale."""
    legend = {system: _style(number, number) for number, system in enumerate(systems)}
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
    scale, name = 100 if metric.percent else 1, metric.name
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

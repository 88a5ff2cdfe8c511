"""Turns results into charts: one of each kind for each condition."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evalkit.analysis.contests import official_roc
from evalkit.analysis.results import GRID, Results, Row
from evalkit.analysis.scored import Scored
from evalkit.components import Array
from evalkit.cost import Cost
from evalkit.errors import InputError, suggest
from evalkit.report import curves, ratios
from evalkit.report.drawing import (
    COLORS,
    DASHES,
    GREY,
    GUIDE,
    USUAL,
    WORDS_ONLY,
    Axis,
    Chart,
    Drawing,
    Drawn,
    Panel,
    Style,
    Trace,
    nth_style,
)
from evalkit.report.ratios import Ratios
from evalkit.report.sweep_charts import grid_panels, sweep_panels
from evalkit.report.wording import MARK, curve_label, grouped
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
_LABELLED_UP_TO = {0.01: 6, 2: 4.8, 10: 4.8, 60: 4.8}  # on a longer axis, in deviates, these would crowd the others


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
    points = _chosen_points(rows, at)
    systems = list(dict.fromkeys(row.system for row in rows))
    if drawing.together == "groups" and all(row.members.rows is None for row in results.rows):
        raise InputError("there are no groups to draw together. Add --by COLUMN.")
    curves_of = _CURVES | {"det": partial(_det, limits=drawing.limits)}
    for kind in kinds or PLOT_KINDS:
        together = None if kind == "sweep" else drawing.together
        drawn = [row for row in results.rows if bool(row.group) == (together == "groups")]
        plots = {"": drawn} if together == "conditions" else grouped(drawn, lambda row: row.condition)
        for condition, own in plots.items():
            if kind == "sweep" and GRID in results.provenance:
                panels, legend = grid_panels(own, results.shown[0], systems)
            elif kind == "sweep":
                panels, legend = sweep_panels(own, results.shown, systems)
            else:
                series = _series(results, own, systems, points)
                series = [one for one in series if kind in ("det", "histogram") or one.scored.llrs is not None]
                panels, legend = curves_of[kind](series, results.cost) if series else ([], {})
            if panels:
                if kind != "histogram" and any(MARK in label for label in legend):
                    legend[f"{MARK} fitted on these trials"] = WORDS_ONLY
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


def _series(results: Results, rows: Sequence[Row], systems: list[str], points: list[str]) -> list[_Series]:
    """Systems differ by their dashes, so that they stay apart in grey, and by colour unless something else does."""
    several = len({row.condition for row in rows}) > 1
    rows = [row for row in rows if row.targets and row.nontargets and settings(row.sweep) in ("", *points)]
    places = [", ".join(filter(None, [row.condition if several else "", settings(row.group)])) for row in rows]
    variants = [
        (place, settings(row.sweep) if len(points) > 1 else "") for place, row in zip(places, rows, strict=True)
    ]
    distinct = list(dict.fromkeys(variants))
    series = []
    for row, place, variant in zip(rows, places, variants, strict=True):
        if found := results.scored_for(row):
            system = systems.index(row.system)
            color = distinct.index(variant) if len(distinct) > 1 else system
            style = nth_style(color, system if len(systems) > 1 else color)
            scored = found[0]
            if row.group:
                scored = scored.keeping(np.isin(np.arange(len(scored.trials)), row.members.rows))
            series.append(
                _Series(", ".join(filter(None, [curve_label(row, row.sweep), place])), style, scored.judged())
            )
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
    crowded = [percent for percent, span in _LABELLED_UP_TO.items() if high - low > span]
    marked = zip(ticks, _DET_PERCENTS, strict=True)
    labels = {tick: f"{percent:g}" for tick, percent in marked if low <= tick <= high and percent not in crowded}
    points = [Trace(curves.probit(x).clip(low, high), curves.probit(y).clip(low, high), style) for x, y, style in marks]
    axes = Axis("False-alarm rate (%)", low, high, labels), Axis("Miss rate (%)", low, high, labels)
    return [Panel("", *axes, [Trace([low, high], [low, high], GUIDE), *lines, *points])], legend


def _histogram(series: Sequence[_Series], cost: Cost) -> Drawn:
    legend = {"non-targets": Style(COLORS[1], shape="area"), "targets": Style(COLORS[0], shape="area")}
    panels = []
    for label, _, scored in series:
        labels = scored.trials.labels
        traces = []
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
    "tippett": _of_ratios(
        ratios.tippett, {"rising: targets at or below; falling: non-targets at or above": WORDS_ONLY}
    ),
    "ece": _of_ratios(ratios.cross_entropy, {"thin: after PAV": GUIDE, "every LR at 1": ratios.NEUTRAL}),
    "pav": _of_ratios(ratios.pav, {"perfect calibration": GUIDE}),
    "bayes-error": _bayes_error,
}

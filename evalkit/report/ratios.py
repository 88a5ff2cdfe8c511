"""The plots by which likelihood ratios are validated, for runs and for a case alike. Their axes are in log10."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalkit.components import Array
from evalkit.report import curves
from evalkit.report.drawing import DASHES, GREY, GUIDE, Axis, Panel, Style, Trace

LN_10 = np.log(10)
NEUTRAL = Style(GREY, DASHES[1], "guide")
_LR_LABEL = "log10 likelihood ratio"


class Ratios(NamedTuple):
    llrs: Array
    """Natural logarithms."""
    labels: Array
    style: Style
    of_nontargets: Style | None = None
    """Where their curve has a style of its own."""


def tippett(series: Sequence[Ratios], including: Sequence[float] = ()) -> Panel:
    """The two curves cross at the equal error rate. `including` has log10 LRs that the axis must reach."""
    low, high = _span(series, including)
    places = np.linspace(low, high, 400)
    traces = [Trace([0, 0], [0, 100], GUIDE)]
    for one in series:
        nontargets, targets = curves.tippett(one.llrs, one.labels, LN_10 * places)
        traces.append(Trace(places, 100 * nontargets, one.of_nontargets or one.style))
        traces.append(Trace(places, 100 * targets, one.style))
    return Panel("", Axis.linear(_LR_LABEL, low, high), Axis.linear("Cumulative share of trials (%)", -1, 101), traces)


def cross_entropy(series: Sequence[Ratios]) -> Panel:
    """At even odds, its curves are Cllr and minCllr."""
    log10_odds = np.linspace(-3, 3, 61)
    traces = []
    for one in series:
        actual, least, neutral = curves.cross_entropy(one.llrs, one.labels, LN_10 * log10_odds)
        traces += [Trace(log10_odds, least, one.style._replace(shape="guide")), Trace(log10_odds, actual, one.style)]
    axes = Axis.linear("log10 prior odds", -3, 3), Axis.linear("Empirical cross-entropy (bits)", 0, 1.05)
    return Panel("", *axes, [Trace(log10_odds, neutral, NEUTRAL), *traces])


def pav(series: Sequence[Ratios]) -> Panel:
    """Over the LRs at which both classes occur. Beyond them PAV gives 0 or infinity, so the steps leave the plot."""
    steps = []
    for one in series:
        starts, nontargets, targets = curves.pav(one.llrs, one.labels)
        with np.errstate(divide="ignore"):
            best = np.log10(targets) - np.log10(nontargets)
        steps.append((np.append(starts, one.llrs.max()) / LN_10, best))
    shown = [each for edges, best in steps for each in (edges[1:-1], best[np.isfinite(best)])]
    reach = np.concatenate([[-1, 1], *shown]).clip(-10, 10)
    low, high = reach.min() - 0.5, reach.max() + 0.5
    traces = [Trace([low, high], [low, high], GUIDE)]
    for one, (edges, best) in zip(series, steps, strict=True):
        x = np.repeat(edges, 2)[1:-1]
        y = np.repeat(best, 2)
        traces.append(Trace(x.clip(low - 1, high + 1), y.clip(low - 1, high + 1), one.style))
    return Panel("", Axis.linear(_LR_LABEL, low, high), Axis.linear(f"{_LR_LABEL} after PAV", low, high), traces)


def _span(series: Sequence[Ratios], including: Sequence[float]) -> tuple[float, float]:
    ends = [end / LN_10 for one in series for end in curves.span(one.llrs, one.labels)]
    ends += [place + margin for place in including for margin in (-0.2, 0.2)]
    return min(ends), max(ends)

"""The HTML templates, and what they need to draw a chart as SVG.

Every run pays for its page's charts, and Matplotlib would take longer than a warm run.
"""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from evalkit.components import Array
from evalkit.report.drawing import Axis, Panel, Trace
from evalkit.text import printable

if TYPE_CHECKING:
    from jinja2 import Environment

_SIDE = 280  # of a panel's square plotting area, in the SVG's units


def _across(values: Array | float, axis: Axis) -> Array:
    return np.round(_SIDE * (np.asarray(values) - axis.low) / (axis.high - axis.low), 1)


def _points(trace: Trace, panel: Panel) -> list[list[float]]:
    """In the SVG's units, without the points that lie far outside it or within a level or upright stretch."""
    x = _across(np.asarray(trace.x), panel.x)
    y = _SIDE - _across(np.asarray(trace.y), panel.y)
    points = np.column_stack([x, y]).clip(-10 * _SIDE, 11 * _SIDE).round(1)
    if trace.style.shape in ("line", "guide") and len(points) > 2:
        sides = np.where((points < 0) | (points > _SIDE), np.copysign(np.inf, points), points)
        inner = ((sides[:-2] == sides[1:-1]) & (sides[1:-1] == sides[2:])).any(1)
        points = points[np.r_[True, ~inner, True]]
    return list(points.tolist())


@cache
def templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("evalkit.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(side=_SIDE, across=_across, points=_points, path=_path)
    return environment


def _path(points: list[list[float]]) -> str:
    return " ".join([f"{x},{y}" for x, y in points])

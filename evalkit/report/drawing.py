"""What a plot holds, in its axes' own coordinates. Matplotlib draws it into files, and a template into report.html."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from evalkit.components import Array
from evalkit.errors import InputError

# Okabe and Ito's colours, which stay apart under colour blindness, less the pale yellow.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
GREY = "#777777"
DASHES = ((), (5, 2), (1, 1.6), (6, 2, 1, 2))


class Style(NamedTuple):
    color: str = GREY
    dash: tuple[float, ...] = ()
    """Lengths of strokes and gaps, in line widths."""
    shape: Literal["line", "guide", "area", "dot", "circle", "square"] = "line"


GUIDE = Style(shape="guide")


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """The user's wishes for plots."""

    limits: tuple[float, float] | None = None
    """Of a DET plot's axes, in percent."""
    size: tuple[float, float] | None = None
    """Each panel's width and height, in inches."""
    together: str | None = None
    """With 'conditions' or 'groups', one plot has the curves of all."""

    def __post_init__(self) -> None:
        if self.limits and not 0 < self.limits[0] < self.limits[1] < 100:
            raise InputError("a DET plot's limits are two percentages, above 0 and under 100, as in 0.1,40.")
        if self.size and not all(1 <= side <= 30 for side in self.size):
            raise InputError("a plot's size is its width and height, from 1 to 30 inches, as in 3.3,3.")
        if self.together not in (None, "conditions", "groups"):
            raise InputError(f"plots can show 'conditions' or 'groups' together, not '{self.together}'.")


USUAL = Drawing()


class Trace(NamedTuple):
    x: Array | Sequence[float]
    y: Array | Sequence[float]
    style: Style


class Axis(NamedTuple):
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def linear(cls, label: str, low: float, high: float) -> Self:
        """With at most eight ticks, at round numbers."""
        high = high if high > low else low + 1
        power = 10.0 ** math.floor(math.log10((high - low) / 7))
        step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 7.5)
        places = step * np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        return cls(label, low, high, {place: f"{place:z.10g}".replace("-", "\N{MINUS SIGN}") for place in places})


@dataclass(frozen=True)
class Panel:
    title: str
    x: Axis
    y: Axis
    traces: list[Trace]


@dataclass(frozen=True)
class Chart:
    kind: str
    condition: str
    panels: list[Panel]
    legend: dict[str, Style]


WORDS_ONLY = Style("none")
type Drawn = tuple[list[Panel], dict[str, Style]]
"""A chart's panels, and its legend."""


def nth_style(color: int, dash: int = 0) -> Style:
    """Once the colours run out, the dashes change."""
    return Style(COLORS[color % len(COLORS)], DASHES[(dash + color // len(COLORS)) % len(DASHES)])

"""From a metric's resamples to its interval: Student's t, on a scale on which the metric has no bounds."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from evalkit.analysis.results import CONFIDENCE
from evalkit.components import Array

FEWEST_DEGREES = 3


@dataclass(frozen=True)
class Sample:
    """What the bootstrap found of one metric."""

    resampled: Array
    """NaN in a resample that lacks a class."""
    left_out: Array
    """Without each unit, or each group of units."""
    units: int
    fewest_units: int
    """In either class of trial."""

    @property
    def error(self) -> float:
        return standard_error(self.resampled, self.units)

    @property
    def degrees(self) -> float:
        """A variance that rests on a few outlying speakers is less sure: 2 n / (kurtosis - 1), by Satterthwaite."""
        left_out = self.left_out[~np.isnan(self.left_out)]
        squares = (left_out - left_out.mean()) ** 2
        if not squares.var() > 0:
            return self.units - 1
        return float(np.clip(2 * len(squares) * squares.mean() ** 2 / squares.var(), FEWEST_DEGREES, self.units - 1))


def standard_error(resampled: Array, units: int) -> float:
    return math.sqrt(np.nanvar(resampled, ddof=1) * units / (units - 1))


def interval(value: float, sample: Sample, bounds: tuple[float, float]) -> tuple[float, float] | None:
    """None if no resample differed, and the metric's bounds do not say how far off the value could still be."""
    low, high = bounds
    reach = t_quantile(1 - CONFIDENCE, sample.degrees) * sample.error
    rounding = 1e-9 * (high - low if math.isfinite(high - low) else abs(value))
    if math.isfinite(high - low) and not low + rounding < value < high - rounding:
        # No unit differed from the bound. This share of all units still could, and at worst by the whole range.
        unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / sample.fewest_units)
        reach = max(reach, unseen * (high - low))
    elif reach <= rounding:
        return None
    elif math.isfinite(high - low):  # on the logit scale
        odds = (value - low) / (high - value)
        factor = _factor(reach / (value - low) + reach / (high - value))
        return high - (high - low) / (1 + odds / factor), high - (high - low) / (1 + odds * factor)
    elif math.isfinite(low) and value > low:  # on the logarithmic scale
        factor = _factor(reach / (value - low))
        return low + (value - low) / factor, low + (value - low) * factor
    return max(low, value - reach), min(high, value + reach)


def t_tail(t: float, degrees: float) -> float:
    """P(|T| > t)"""
    places, log_tails = _t_table(round(degrees, 1))
    return math.exp(np.interp(abs(t), places, log_tails))


def t_quantile(tail: float, degrees: float) -> float:
    """The t at which P(|T| > t) is `tail`."""
    places, log_tails = _t_table(round(degrees, 1))
    return float(np.interp(-math.log(tail), -log_tails, places))


@lru_cache(maxsize=256)
def _t_table(degrees: float) -> tuple[Array, Array]:
    """With t = sqrt(degrees) tan(a), the density of a is cos(a)^(degrees - 1). SciPy's is slow to import."""
    angles, step = np.linspace(0, np.pi / 2, 8192, endpoint=False, retstep=True)
    tails = np.logaddexp.accumulate((degrees - 1) * np.log(np.cos(angles + step / 2))[::-1])[::-1]
    return math.sqrt(degrees) * np.tan(angles), tails - tails[0]


def _factor(exponent: float) -> float:
    return math.exp(min(exponent, 50))

"""Metrics of how well scores separate targets from non-targets, whatever their scale."""

import numpy as np
from pydantic import Field

from evalkit.components import Array, Metric, Roc
from evalkit.cost import Cost


def _at(values: Array, point: Array) -> Array:
    return np.take_along_axis(values, point[..., None], -1)[..., 0]


def _crossing(p_miss: Array, p_fa: Array) -> Array:
    """Where the straight lines between these points meet Pmiss = Pfa."""
    after = np.argmax(p_miss >= p_fa, -1)  # never the first point, which is (0, 1)
    miss0, fa0, miss1, fa1 = (_at(rates, point) for point in (after - 1, after) for rates in (p_miss, p_fa))
    return miss0 + (miss1 - miss0) * (fa0 - miss0) / ((fa0 - miss0) + (miss1 - fa1))


class Eer(Metric):
    """Equal error rate: where the linearly interpolated ROC crosses Pmiss = Pfa."""

    name = "eer"
    label = "EER"
    rule = "EER: on the interpolated ROC."
    percent = True
    decimals = 2
    vectorized = True

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, 1

    def measure(self, roc: Roc, cost: Cost) -> Array:
        return _crossing(roc.p_miss, roc.p_fa)


class EerHull(Eer):
    """Equal error rate on the ROC's convex hull, as in BOSARIS. It is never above `eer`."""

    name = "eer_hull"
    label = "hull EER"
    rule = "Hull EER: on the ROC's convex hull."
    default = False

    def measure(self, roc: Roc, cost: Cost) -> Array:
        return _crossing(*roc.hull)


class MinDcf(Metric):
    """The detection cost at the best threshold. With several priors, the mean of each one's minimum."""

    name = "min_dcf"
    label = "minDCF"
    decimals = 4
    vectorized = True

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, float(np.mean([min(at) for at in cost.points]))

    def measure(self, roc: Roc, cost: Cost) -> Array:
        return np.mean([(at.miss * roc.p_miss + at.false_alarm * roc.p_fa).min(-1) for at in cost.points], 0)


class MissAtFa(Metric):
    """The lowest miss rate of any threshold that keeps false alarms at or below a given rate."""

    name = "miss_at_fa"
    percent = True
    decimals = 2
    default = False
    vectorized = True

    rate: float = Field(0.01, ge=0, lt=1)
    """The false-alarm rate, as a fraction."""

    def heading(self) -> str:
        return f"miss (at {100 * self.rate:g}% FA)"

    def bounds(self, cost: Cost) -> tuple[float, float]:
        return 0, 1

    def measure(self, roc: Roc, cost: Cost) -> Array:
        return _at(roc.p_miss, np.argmax(roc.p_fa <= self.rate, -1))

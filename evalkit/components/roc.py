"""The ROC that all metrics share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evalkit import _ranking
from evalkit.components.data import Array

Loss = Callable[[Array], Array]


@dataclass(frozen=True)
class Curve:
    """Error rates as the threshold rises, from (Pmiss 0, Pfa 1) to (1, 0). A point may repeat.

    Shapes are (points,), or (resamples, points) for a metric that is `vectorized`.
    """

    p_miss: Array
    p_fa: Array

    @cached_property
    def hull(self) -> "Curve":
        """The vertices of the convex hull: the ROC after the best monotonic calibration."""
        miss, fa = np.atleast_2d(self.p_miss), np.atleast_2d(self.p_fa)
        vertices = _ranking.hull(miss, fa)
        shape = (*self.p_miss.shape[:-1], -1)
        return Curve(*(np.take_along_axis(rates, vertices, -1).reshape(shape) for rates in (miss, fa)))


@dataclass(frozen=True)
class Roc(Curve):
    """The corners of one system's ROC. Equal scores are never split: they make one sloping segment."""

    thresholds: Array
    """(points,): each point accepts the scores at or above its threshold. The last is infinite."""
    mean: Callable[[Loss, bool], float | Array]
    """`mean(f, True)` is the mean of f(scores) over the target trials, `mean(f, False)` over the non-targets."""

    @classmethod
    def of(cls, scores: ArrayLike, labels: ArrayLike) -> Self:
        """From finite scores, and labels (True for a target) that hold both classes."""
        values, is_target = np.ascontiguousarray(scores, np.float64), np.ascontiguousarray(labels, np.bool_)
        thresholds, p_miss, p_fa = _ranking.corners(values, is_target.view(np.uint8))
        return cls(p_miss, p_fa, thresholds, lambda loss, target: float(np.mean(loss(values[is_target == target]))))

"""The ROC that all metrics share."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from evalkit import _ranking
from evalkit.components.data import Array

Loss = Callable[[Array], Array]


class Roc:
    """Error rates as the threshold rises, from (Pmiss 0, Pfa 1) to (1, 0), worked out when first asked for.

    The points are the curve's corners, and one may repeat. Equal scores are never split: they make one sloping
    segment. Rates have the shape (points,), or (resamples, points) for a metric that is `vectorized`.
    """

    def __init__(
        self, corners: Callable[[], tuple[Array, Array, Array]], mean: Callable[[Loss, bool], float | Array]
    ) -> None:
        self._find_corners, self._mean = corners, mean

    @classmethod
    def of(cls, scores: ArrayLike, labels: ArrayLike) -> Self:
        """From finite scores, and labels (True for a target) that hold both classes."""
        values, is_target = np.ascontiguousarray(scores, np.float64), np.ascontiguousarray(labels, np.bool_)
        return cls(
            lambda: _ranking.corners(values, is_target.view(np.uint8)),
            lambda loss, target: float(np.mean(loss(values[is_target == target]))),
        )

    @cached_property
    def _corners(self) -> tuple[Array, Array, Array]:
        return self._find_corners()

    @property
    def thresholds(self) -> Array:
        """(points,): each point accepts the scores at or above its threshold. The last is infinite."""
        return self._corners[0]

    @property
    def p_miss(self) -> Array:
        return self._corners[1]

    @property
    def p_fa(self) -> Array:
        return self._corners[2]

    @cached_property
    def hull(self) -> tuple[Array, Array]:
        """Pmiss and Pfa at the vertices of the convex hull: the ROC after the best monotonic calibration."""
        miss, fa = np.atleast_2d(self.p_miss), np.atleast_2d(self.p_fa)
        vertices = _ranking.hull(miss, fa)
        shape = (*self.p_miss.shape[:-1], -1)
        return np.take_along_axis(miss, vertices, 1).reshape(shape), np.take_along_axis(fa, vertices, 1).reshape(shape)

    def target_mean(self, loss: Loss) -> float | Array:
        """The mean of loss(scores) over the target trials."""
        return self._mean(loss, True)

    def nontarget_mean(self, loss: Loss) -> float | Array:
        """The mean of loss(scores) over the non-target trials."""
        return self._mean(loss, False)

"""The ROC that all metrics share."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from evalkit import _ranking
from evalkit.components.data import Array, read_only

if TYPE_CHECKING:
    from evalkit.trials import Trials

type Loss = Callable[[Array], Array]


class Roc:
    """Error rates as the threshold rises, from (Pmiss 0, Pfa 1) to (1, 0), worked out when first asked for.

    The points are the curve's corners, and one may repeat. Equal scores are never split: they make one sloping
    segment. Rates have the shape (points,), or (resamples, points) for a metric that is `vectorized`.
    """

    def __init__(
        self,
        corners: Callable[[], tuple[Array, Array, Array]],
        mean: Callable[[Loss, bool], float | Array],
        scored: Callable[[], tuple[Trials, Array]],
        weights: Callable[[], Array] | None = None,
    ) -> None:
        self._find_corners = corners
        self._mean = mean
        self._find_scored = scored
        self._find_weights = weights

    @classmethod
    def of(
        cls,
        scores: ArrayLike,
        labels: ArrayLike,
        scored: Callable[[], tuple[Trials, Array]] | None = None,
        shares: Array | None = None,
    ) -> Roc:
        """From finite scores, and labels (True for a target) that hold both classes.

        `shares` gives each trial's weight in its class's error rate. Without it, all weigh the same.
        """
        values = np.ascontiguousarray(scores, np.float64)
        is_target = np.ascontiguousarray(labels, np.bool_)

        def corners() -> tuple[Array, Array, Array]:
            thresholds, p_miss, p_fa = _ranking.corners(values, is_target.view(np.uint8))
            if shares is None:
                return thresholds, p_miss, p_fa
            cells = 2 * np.searchsorted(thresholds, values, side="right") + is_target
            rejected = np.bincount(cells, shares, 2 * len(thresholds)).reshape(-1, 2).cumsum(0)  # (points, label)
            rejected /= rejected[-1]
            return thresholds, rejected[:, 1].copy(), 1 - rejected[:, 0]

        def mean(loss: Loss, target: bool) -> float:
            chosen = is_target == target
            weights = None if shares is None else shares[chosen]
            return float(np.average(loss(read_only(values[chosen])), weights=weights))

        def anonymous() -> tuple[Trials, Array]:
            from evalkit.trials import Trials

            return Trials.anonymous(is_target), values

        return Roc(corners, mean, scored or anonymous)

    @cached_property
    def _corners(self) -> list[Array]:
        return [read_only(array) for array in self._find_corners()]

    @cached_property
    def scored(self) -> tuple[Trials, Array]:
        return self._find_scored()

    @property
    def trials(self) -> Trials:
        """The row's table of trials, with any spoofs and unlabelled ones."""
        return self.scored[0]

    @property
    def scores(self) -> Array:
        """(trials,)"""
        return read_only(self.scored[1])

    @property
    def weights(self) -> Array:
        """(trials,) How often each trial counts in this resample. A metric that reads `scores` must weigh them so."""
        return read_only(self._find_weights() if self._find_weights else np.ones(len(self.trials)))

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
        hull_miss, hull_fa = (read_only(np.take_along_axis(rate, vertices, 1).reshape(shape)) for rate in (miss, fa))
        return hull_miss, hull_fa

    def target_mean(self, loss: Loss) -> float | Array:
        """The mean of loss(scores) over the target trials."""
        return self._mean(loss, True)

    def nontarget_mean(self, loss: Loss) -> float | Array:
        """The mean of loss(scores) over the non-target trials."""
        return self._mean(loss, False)

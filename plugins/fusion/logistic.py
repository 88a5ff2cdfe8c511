"""Prior-weighted logistic regression (Brümmer et al., 2007).

With LLR = w . x + b and a prior P, it minimises
    P mean_targets softplus(-(LLR + logit P)) + (1 - P) mean_nontargets softplus(LLR + logit P),
so the sizes of the classes do not shift the result. Each class also gets one trial that is spread over the other's
scores. That keeps separable scores' likelihood ratios near the numbers of trials, which is all that those support.

A few speakers can make most of that loss, and would then decide how parts are weighed. So in a fusion their trials
count less, and only a common scale and the offset are then fitted to all trials alike.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from evalkit.components import Array, Arrays, Evidence, Fuser
from evalkit.cost import Cost
from evalkit.errors import InputError

from .outliers import capped, speakers_of

NEWTON_STEPS = 200
REWEIGHTINGS = 3
MANY_TRIALS, FEW_OF_A_CLASS = 30_000, 5_000
BLOCK_TRIALS = 32_768  # they stay in the processor's cache
SHORTEST_SECONDS = 0.1


class _Class(NamedTuple):
    inputs: Array
    """(inputs, trials)"""
    shares: Array

    def thinned(self) -> _Class:
        stride = len(self.shares) // FEW_OF_A_CLASS + 1
        return _Class(self.inputs[:, ::stride], self.shares[::stride])


class _Point(NamedTuple):
    loss: float
    vector: Array
    gradient: Array
    hessian: Array


class Logistic(Fuser):
    """A weighted sum of the scores plus an offset, by prior-weighted logistic regression."""

    name = "logistic"
    default = True

    prior: float | None = Field(None, gt=0, lt=1)
    """The target prior that the fit serves best; by default, the effective prior of the cost in force."""
    ridge: float = Field(1e-6, gt=0)
    """The penalty on the squared weights of standardised scores."""
    misleading: float = Field(1, ge=0)
    """Trials added to each class, with the scores of the other class."""
    outlying: float = Field(0.25, ge=0, le=0.5)
    """In weighing parts, this share of the speakers, the worst, count no more than the next one. 0 turns that off."""
    durations: bool = False
    """Also weigh the logarithms of the enrolment's and the test's seconds of speech."""

    def reads_seconds(self) -> bool:
        return self.durations

    def fit(self, evidence: Evidence, labels: Array, cost: Cost) -> Arrays:
        labels = np.asarray(labels, bool)
        targets = np.count_nonzero(labels)
        if not 0 < targets < len(labels):
            raise InputError(
                f"calibration needs both classes, but has {targets:,} target and {len(labels) - targets:,} "
                "non-target trials. Fit it on other trials."
            )
        prior = self.prior or cost.effective_prior
        inputs = self._inputs(evidence)
        shares = np.ones(len(labels))
        slopes, offset = self._regress(inputs, labels, shares, prior)
        speakers = speakers_of(evidence.trials) if self.outlying and evidence.scores.shape[1] > 1 else None
        if speakers is not None:
            for _ in range(REWEIGHTINGS):
                log_odds = inputs @ slopes + offset + np.log(prior / (1 - prior))
                losses = np.logaddexp(0, np.where(labels, -log_odds, log_odds))
                slopes, offset = self._regress(inputs, labels, capped(losses, labels, speakers, self.outlying), prior)
            # Outlying speakers exist, so they count in full towards how sure the LLRs may be.
            scale, offset = self._regress(inputs @ slopes[:, None], labels, shares, prior)
            slopes = scale * slopes
        return {"weights": slopes, "offset": np.array([offset])}

    def _regress(self, inputs: Array, labels: Array, shares: Array, prior: float) -> tuple[Array, float]:
        """The slopes and the offset. `shares` weighs each trial within its class."""
        classes = [_Class(inputs.T.compress(own, axis=1), shares[own]) for own in (~labels, labels)]
        return self._regress_classes(classes, prior)

    def _regress_classes(self, classes: list[_Class], prior: float) -> tuple[Array, float]:
        # Each class counts half in the standardisation, so that repeating one class's trials changes nothing.
        lowest = np.minimum(*(each.inputs.min(axis=1) for each in classes))
        varies = lowest < np.maximum(*(each.inputs.max(axis=1) for each in classes))
        centre = np.mean([each.inputs.mean(axis=1) for each in classes], axis=0)
        variance = np.mean([((each.inputs - centre[:, None]) ** 2).mean(axis=1) for each in classes], axis=0)
        spread = np.where(varies, np.sqrt(variance), 1)

        blocks = []
        pull = np.zeros(len(centre) + 1)
        for each, sign, share in zip(classes, (1, -1), (1 - prior, prior), strict=True):
            other = (1 - share) * self.misleading / math.prod(len(own.shares) for own in classes)
            per_share = share / each.shares.sum()
            for start in range(0, len(each.shares), BLOCK_TRIALS):
                rows = slice(start, start + BLOCK_TRIALS)
                standard = (each.inputs[:, rows] - centre[:, None]) * (varies / spread)[:, None]
                design = sign * np.vstack([standard, np.ones(standard.shape[1])])
                blocks.append((design, each.shares[rows] * per_share + other))
                pull += other * design.sum(axis=1)  # a trial of the other class has softplus(-m) = softplus(m) - m

        # The loss is of the order of the smaller prior, and so is the penalty.
        penalty = np.append(np.full(len(centre), self.ridge * min(prior, 1 - prior)), 0)
        logit = np.log(prior / (1 - prior))
        starts = [np.append(np.zeros(len(centre)), logit)]
        if sum(len(each.shares) for each in classes) > MANY_TRIALS:  # from the fit to a few, only some steps remain
            slopes, offset = self._regress_classes([each.thinned() for each in classes], prior)
            starts.append(np.append(slopes * spread, offset + logit + slopes @ centre))
        solution = _minimise(blocks, pull, penalty, starts)
        slopes = solution[:-1] / spread
        return slopes, solution[-1] - logit - slopes @ centre

    def apply(self, state: Arrays, evidence: Evidence) -> Array:
        # Not a matrix product, whose rounding may depend on a trial's place in the list.
        return (self._inputs(evidence) * state["weights"]).sum(1) + state["offset"][0]

    def describe(self, state: Arrays, part_names: Sequence[str]) -> dict[str, Any]:
        names = [*part_names, *(["log enrolment seconds", "log test seconds"] if self.durations else [])]
        return {"weights": dict(zip(names, state["weights"].tolist(), strict=True)), "offset": state["offset"].item()}

    def _inputs(self, evidence: Evidence) -> Array:
        scores = np.asarray(evidence.scores, np.float64)
        if not self.durations:
            return scores
        if evidence.seconds is None:
            raise InputError("the fuser's option 'durations' needs the seconds of speech, which these scores lack.")
        return np.column_stack([scores, np.log(np.maximum(evidence.seconds, SHORTEST_SECONDS))])


def _minimise(blocks: list[tuple[Array, Array]], pull: Array, penalty: Array, starts: list[Array]) -> Array:
    """Newton's method, with step halving, on weights . softplus(v design) - pull . v + penalty . v^2 / 2.

    Each block has some trials' design (size of v, trials) and weights.
    """

    def at(vector: Array) -> _Point:
        loss = penalty @ vector**2 / 2 - pull @ vector
        gradient = penalty * vector - pull
        hessian = np.diag(penalty)
        for design, weights in blocks:
            margins = vector @ design
            softplus = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
            errors = np.exp(margins - softplus)
            loss += weights @ softplus
            gradient += design @ (weights * errors)
            hessian += (design * (weights * errors * (1 - errors))) @ design.T
        return _Point(loss, vector, gradient, hessian)

    point = min(map(at, starts), key=lambda each: each.loss)
    for _ in range(NEWTON_STEPS):
        step = np.linalg.lstsq(point.hessian, point.gradient)[0]
        if point.gradient @ step < 1e-12 * point.loss:  # the gain is near rounding, and the full step is safe
            return point.vector - step
        while (trial := at(point.vector - step)).loss > point.loss:
            step /= 2
        point = trial
    return point.vector

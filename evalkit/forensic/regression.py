"""Logistic regression on one list of trials, fitted again for thousands of pairs of speakers left out.

Each fit minimises, over the T targets and N non-targets that remain, with m = LLR for a non-target and -LLR otherwise,
    mean_targets softplus(m) + mean_nontargets softplus(m) + sum softplus(-m) / (T N) + RIDGE |slopes|^2 / 2.
The third term is one misleading trial in each class, and the slopes are those of standardised scores.
A fit without speakers i and j starts at v(i) + v(j) - v, so close to its end that two Newton steps are usual.
"""

from collections.abc import Sequence

import numpy as np

from evalkit.components import Array

RIDGE = 1e-6
LAST_STEP = 1e-4  # in LLRs. The error that it leaves is about its square
MOST_STEPS = 1000
BLOCK_VALUES = 32_768  # of the design at a time, so that they stay in the processor's cache


class Regression:
    def __init__(self, scores: Array, labels: Array) -> None:
        """`scores` is (trials, parts), and `labels` is True for a target."""
        self._centre = scores.mean(axis=0)
        self._scale = np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)
        self._labels = labels
        self._design = np.ascontiguousarray(self._inputs(scores).T)  # (parts + 1, trials)
        self._moments = self._moments_of(np.arange(len(labels)))
        self._signed = self._design * np.where(labels, -1, 1)

    def llrs(self, vector: Array, scores: Array) -> Array:
        return self._inputs(scores) @ vector

    def weights(self, vector: Array) -> tuple[Array, float]:
        """The slopes and the offset, for the scores as they are."""
        slopes = vector[:-1] / self._scale
        return slopes, float(vector[-1] - slopes @ self._centre)

    def fit(self, left_out: Array | Sequence[int] = (), start: Array | None = None) -> Array:
        """(parts + 1,) The vector that fits best, without the trials in `left_out`, which holds none twice."""
        left_out = np.asarray(left_out, np.intp)
        sums, squares = self._moments - self._moments_of(left_out)  # each (class, parts + 1)
        counts = sums[:, -1]
        nontargets, targets = counts
        variances = np.mean(squares / counts[:, None], axis=0) - np.mean(sums / counts[:, None], axis=0) ** 2
        penalty = RIDGE * np.append(np.where(variances[:-1] > 0, variances[:-1], 1), 0)
        # softplus(-m) = softplus(m) - m, so the misleading trials add to each weight, and pull linearly.
        misleading = 1 / (targets * nontargets)
        weights = np.where(self._labels, 1 / targets + misleading, 1 / nontargets + misleading)
        weights[left_out] = 0
        pull = misleading * (sums[0] - sums[1])

        vector = np.zeros(len(penalty)) if start is None else start
        for _ in range(MOST_STEPS):
            gradient, hessian = self._derivatives(vector, weights)
            step = np.linalg.solve(hessian + np.diag(penalty), gradient - pull + penalty * vector)
            # No LLR moves by more than `reach`, and curvature grows by at most exp(reach): so the loss falls.
            reach = np.abs(step @ self._signed).max()
            if reach < LAST_STEP:
                return vector - step
            vector = vector - step * (1 if reach < 0.5 else np.log1p(reach) / reach)
        raise ArithmeticError("the calibration did not converge")

    def _derivatives(self, vector: Array, weights: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian of weights . softplus(m)."""
        size, trials = self._signed.shape
        gradient = np.zeros(size)
        hessian = np.zeros((size, size))
        length = BLOCK_VALUES // size
        for start in range(0, trials, length):
            block = self._signed[:, start : start + length]
            errors = 0.5 + 0.5 * np.tanh(0.5 * vector @ block)
            weighted = weights[start : start + length] * errors
            gradient += block @ weighted
            hessian += (block * (weighted - weighted * errors)) @ block.T
        return gradient, hessian

    def _inputs(self, scores: Array) -> Array:
        return np.column_stack([(scores - self._centre) / self._scale, np.ones(len(scores))])

    def _moments_of(self, trials: Array) -> Array:
        """(2, class, parts + 1) The sums of the inputs, and of their squares."""
        inputs, labels = self._design[:, trials], self._labels[trials]
        in_class = np.array([~labels, labels], np.float64)
        return np.array([in_class @ inputs.T, in_class @ np.square(inputs).T])

"""Paired differences against a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evalkit.analysis.results import CONFIDENCE, Comparison, Row
from evalkit.components import Array

ROUNDING = 1e-12
"""A relative difference that is never significant."""


@dataclass(frozen=True)
class Estimate:
    row: Row
    replicates: dict[str, Array]
    """Each metric's value in each resample."""


def pair_up(estimates: Sequence[Estimate], baseline: str) -> list[tuple[Estimate, Estimate]]:
    """Each other system's rows, with the baseline's row at the same condition, group and sweep point."""
    bases: dict[tuple[str, str], list[Estimate]] = {}
    for estimate in estimates:
        if estimate.row.system == baseline:
            bases.setdefault((estimate.row.condition, str(estimate.row.group)), []).append(estimate)
    return [
        (estimate, base)
        for estimate in estimates
        if estimate.row.system != baseline
        for base in bases.get((estimate.row.condition, str(estimate.row.group)), [])
        # A swept option that only one of the two has does not keep them apart.
        if all(estimate.row.sweep.get(key, value) == value for key, value in base.row.sweep.items())
    ]


def compare(pairs: Sequence[tuple[Estimate, Estimate]]) -> list[Comparison]:
    """z-tests on the resampled differences, Bonferroni-corrected for the number of pairs.

    A p-value counted from the resamples could not fall below 2 / resamples, which a correction soon uses up.
    """
    pairs = [(one, base) for one, base in pairs if one.replicates and base.replicates]
    comparisons = []
    for one, base in pairs:
        reach = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * len(pairs)))
        for name in one.replicates:
            value, base_value = one.row.metrics[name], base.row.metrics.get(name)
            if value is None or base_value is None:
                continue
            difference = value - base_value
            error = max(_standard_error(one, base, name), ROUNDING * max(abs(value), abs(base_value)))
            p_value = math.erfc(abs(difference) / error / math.sqrt(2)) if error else 1
            comparisons.append(
                Comparison(
                    system=one.row.system,
                    baseline=base.row.system,
                    condition=one.row.condition,
                    sweep=base.row.sweep | one.row.sweep,
                    group=one.row.group,
                    metric=name,
                    difference=difference,
                    interval=(difference - reach * error, difference + reach * error),
                    p_value=min(1, p_value * len(pairs)),
                    family=len(pairs),
                )
            )
    return comparisons


def _standard_error(one: Estimate, base: Estimate, name: str) -> float:
    """Over the speakers and, with repeats, over the seeds too."""
    variance = np.nanvar(one.replicates[name] - base.replicates[name], ddof=1)
    seeds = sum(row.spread[name] ** 2 / len(row.repeats[name]) for row in (one.row, base.row) if name in row.spread)
    return math.sqrt(variance + seeds)

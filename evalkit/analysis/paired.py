"""Paired differences against a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.analysis.intervals import Sample, standard_error, t_quantile, t_tail
from evalkit.analysis.results import CONFIDENCE, Comparison, Row

ROUNDING = 1e-12
"""A relative difference that is never significant."""


@dataclass(frozen=True)
class Estimate:
    row: Row
    samples: dict[str, Sample]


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
    """t-tests on the resampled differences. Each metric has one family of overall rows, and one of `--by` groups.

    A p-value counted from the resamples could not fall below 2 / resamples, which a correction soon uses up.
    """
    tests = [_Test(one, base, name) for one, base in pairs for name in one.samples if _same_draws(one, base, name)]
    families: dict[tuple[str, bool], list[_Test]] = {}
    for test in tests:
        families.setdefault((test.metric, bool(test.one.row.group)), []).append(test)
    found = {}
    for family in families.values():
        corrected = 0.0
        for rank, test in enumerate(sorted(family, key=lambda test: test.p_value)):
            corrected = max(corrected, (len(family) - rank) * test.p_value)  # Holm
            found[test] = test.comparison(corrected / test.p_value, len(family))
    return [found[test] for test in tests]


def _same_draws(one: Estimate, base: Estimate, metric: str) -> bool:
    return metric in base.samples and one.samples[metric].units == base.samples[metric].units


class _Test:
    def __init__(self, one: Estimate, base: Estimate, metric: str) -> None:
        self.one, self.base, self.metric = one, base, metric
        value, base_value = (each.row.metrics[metric] or 0 for each in (one, base))
        ours, theirs = one.samples[metric], base.samples[metric]
        over_speakers = standard_error(ours.resampled - theirs.resampled, ours.units) ** 2
        repeated = [row for row in (one.row, base.row) if metric in row.spread]
        over_seeds = sum(row.spread[metric] ** 2 / len(row.repeats[metric]) for row in repeated)
        self.difference, self.degrees = value - base_value, ours.units - 1
        self.error = max(math.sqrt(over_speakers + over_seeds), ROUNDING * max(abs(value), abs(base_value)))
        self.p_value = max(t_tail(self.difference / self.error, self.degrees), 1e-300) if self.error else 1.0

    def comparison(self, correction: float, family: int) -> Comparison:
        """The interval takes the same correction, so that it leaves out 0 exactly when the test is significant."""
        row, base = self.one.row, self.base.row
        reach = t_quantile((1 - CONFIDENCE) / correction, self.degrees) * self.error
        return Comparison(
            system=row.system,
            baseline=base.system,
            condition=row.condition,
            sweep=base.sweep | row.sweep,
            group=row.group,
            metric=self.metric,
            difference=self.difference,
            interval=(self.difference - reach, self.difference + reach),
            p_value=min(1, correction * self.p_value),
            family=family,
            correction="Holm",
        )

"""Tests of differences: from a baseline on the same trials, and between a group and the rest."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field

from evalkit.analysis.intervals import Sample, standard_error, t_quantile, t_tail
from evalkit.analysis.results import CONFIDENCE, Comparison, Row
from evalkit.analysis.scored import Place
from evalkit.analysis.thresholds import Rate
from evalkit.text import settings

ROUNDING = 1e-12
"""A relative difference that is never significant."""
THE_REST = "the other trials"


@dataclass(frozen=True)
class Test:
    row: Row
    metric: str
    baseline: str
    difference: float
    error: float
    degrees: int

    @property
    def p_value(self) -> float:
        return max(t_tail(self.difference / self.error, self.degrees), 1e-300) if self.error else 1.0


@dataclass(frozen=True)
class Estimate:
    row: Row
    samples: dict[str, Sample]
    against_rest: list[Test] = field(default_factory=list)


@dataclass(frozen=True)
class Baseline:
    system: str | None = None
    point: str | None = None
    """As KEY=VALUE. Each system is then compared with itself there."""

    @classmethod
    def of(cls, name: str | None, rows: Sequence[Place]) -> Baseline:
        """By default the first system, or the first sweep point of a system that is alone."""
        systems = dict.fromkeys(row.system for row in rows)
        if name is not None:
            return cls(system=name) if name in systems else cls(point=name)
        return cls(point=settings(rows[0].sweep)) if len(systems) == 1 and rows[0].sweep else cls(rows[0].system)

    def holds(self, row: Place) -> bool:
        return row.system == self.system or self.point in point_names(row.sweep)

    def serves(self, base: Place, row: Place, any_point: bool = False) -> bool:
        """Whether this row of the baseline is the one for `row`. Options that only one has do not keep them apart."""
        if not self.holds(base) or self.holds(row) or base.condition != row.condition:
            return False
        if self.point is not None and base.system != row.system:
            return False
        differing = {key: value for key, value in base.sweep.items() if row.sweep.get(key, value) != value}
        if self.point is not None:
            return self.point in (settings(base.sweep), settings(differing))
        return any_point or not differing


def point_names(sweep: dict[str, object]) -> list[str]:
    """What a sweep point may be called: by all of its values, or by one."""
    return [settings(sweep), *(settings({key: value}) for key, value in sweep.items())] if sweep else []


def pair_up(
    estimates: Sequence[Estimate], baseline: Baseline, chosen: Collection[str]
) -> list[tuple[Estimate, Estimate]]:
    """Each row with the baseline's. In the `chosen` conditions, each system has a sweep point of its own."""
    bases: dict[tuple[str, str], list[Estimate]] = {}
    for estimate in (each for each in estimates if baseline.holds(each.row)):
        bases.setdefault((estimate.row.condition, str(estimate.row.group)), []).append(estimate)
    return [
        (estimate, base)
        for estimate in estimates
        for base in bases.get((estimate.row.condition, str(estimate.row.group)), [])
        if baseline.serves(base.row, estimate.row, estimate.row.condition in chosen)
    ]


def compare(pairs: Sequence[tuple[Estimate, Estimate]], baseline: Baseline) -> list[Comparison]:
    """t-tests on the resampled differences. Each metric has one family of overall rows, and one for each breakdown.

    A p-value counted from the resamples could not fall below 2 / resamples, which a correction soon uses up.
    """
    tests = [
        _paired_test(one, base, name, baseline.point or base.row.system)
        for one, base in pairs
        for name in one.samples
        if name in base.samples and one.samples[name].units == base.samples[name].units
    ]
    return corrected(tests, id)


def against_rest(row: Row, metric: str, group: Rate, rest: Rate) -> Test | None:
    """No error is taken to be less than that of independent trials at the pooled rate: few errors hardly vary."""
    if group.sample is None or rest.sample is None:
        return None
    units = min(group.sample.units, rest.sample.units)
    trials = group.trials + rest.trials
    pooled = (group.value * group.trials + rest.value * rest.trials) / trials
    binomial = math.sqrt(pooled * (1 - pooled) * (1 / group.trials + 1 / rest.trials))
    error = max(standard_error(group.sample.resampled - rest.sample.resampled, units), binomial)
    return Test(row, metric, THE_REST, group.value - rest.value, error, units - 1)


def compare_groups(tests: Sequence[Test]) -> list[Comparison]:
    """Where there are only two groups, their tests are one."""
    return corrected(
        tests, lambda test: (test.row.system, test.row.condition, str(test.row.sweep), abs(test.difference))
    )


def corrected(tests: Sequence[Test], identity: Callable[[Test], Hashable]) -> list[Comparison]:
    """By Holm's method. An interval takes its test's correction, so it leaves out 0 just when p does."""
    families: dict[tuple[str, ...], dict[Hashable, list[Test]]] = {}
    for test in tests:
        families.setdefault((test.metric, *test.row.group), {}).setdefault(identity(test), []).append(test)
    found: dict[int, Comparison] = {}
    for family in families.values():
        p_value = 0.0
        for rank, alike in enumerate(sorted(family.values(), key=lambda alike: alike[0].p_value)):
            p_value = max(p_value, (len(family) - rank) * alike[0].p_value)
            found |= {id(test): _comparison(test, p_value, len(family)) for test in alike}
    return [found[id(test)] for test in tests]


def _paired_test(one: Estimate, base: Estimate, metric: str, baseline: str) -> Test:
    value, base_value = (each.row.metrics[metric] or 0 for each in (one, base))
    ours, theirs = one.samples[metric], base.samples[metric]
    over_speakers = standard_error(ours.resampled - theirs.resampled, ours.units) ** 2
    repeated = [row for row in (one.row, base.row) if metric in row.spread]
    over_seeds = sum(row.spread[metric] ** 2 / len(row.repeats[metric]) for row in repeated)
    error = max(math.sqrt(over_speakers + over_seeds), ROUNDING * max(abs(value), abs(base_value)))
    row = one.row.model_copy(update={"sweep": base.row.sweep | one.row.sweep})
    return Test(row, metric, baseline, value - base_value, error, ours.units - 1)


def _comparison(test: Test, p_value: float, family: int) -> Comparison:
    reach = t_quantile((1 - CONFIDENCE) * test.p_value / p_value, test.degrees) * test.error
    return Comparison(
        system=test.row.system,
        baseline=test.baseline,
        condition=test.row.condition,
        sweep=test.row.sweep,
        group=test.row.group,
        metric=test.metric,
        difference=test.difference,
        interval=(test.difference - reach, test.difference + reach),
        p_value=min(1, p_value),
        family=family,
        correction="Holm",
    )

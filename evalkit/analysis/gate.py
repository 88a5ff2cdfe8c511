"""Finds the systems that are significantly worse than the baseline."""

from collections.abc import Sequence

from evalkit.analysis.paired import Baseline
from evalkit.analysis.results import CONFIDENCE, Comparison, Gate, MetricInfo, Row


def judge(
    rows: Sequence[Row], comparisons: Sequence[Comparison], metrics: Sequence[MetricInfo], baseline: Baseline
) -> Gate:
    """Each metric has its share of the test's level. A system that could not be tested must not pass for sound."""
    by_name = {metric.name: metric for metric in metrics}
    tests = [each for each in comparisons if each.metric in by_name and not each.group]
    tested = {(each.system, each.condition, each.metric) for each in tests}

    untested = []
    for row in rows:
        is_rival = not row.group and not baseline.holds(row) and (row.targets or row.nontargets)
        if is_rival and any((row.system, row.condition, name) not in tested for name in by_name):
            untested.append(f"{row.system} on {row.condition}")

    significant = [each for each in tests if each.p_value * len(metrics) < 1 - CONFIDENCE]
    worse = [each for each in significant if (each.difference > 0) == by_name[each.metric].lower_is_better]
    return Gate(metrics=list(by_name), tests=len(tests), untested=list(dict.fromkeys(untested)), worse=worse)

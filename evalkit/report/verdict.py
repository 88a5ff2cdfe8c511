"""What the results come to, in a few plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evalkit.analysis.results import CONFIDENCE, GRID, Comparison, MetricInfo, Results, Row
from evalkit.analysis.scored import Place
from evalkit.errors import first_few
from evalkit.report.choosing import judged_rows
from evalkit.report.decisions import gate_sentence
from evalkit.report.robustness import weaknesses
from evalkit.report.wording import grouped, point_label
from evalkit.text import settings

_MOST_CONDITIONS = 4
"""More are summed up in one sentence."""
_MOST_NAMES = 6


def verdict(results: Results) -> list[str]:
    """By the first metric that is shown, on the conditions that are judged."""
    metric = next((metric for metric in results.shown if not metric.at_threshold), None)
    sentences: list[str] = []
    if metric is not None and GRID in results.provenance:
        sentences += weaknesses(results, metric)
    elif metric is not None:
        rows = [row for row in judged_rows(results) if not row.group and row.metrics.get(metric.name) is not None]
        conditions = grouped(rows, lambda row: row.condition)
        tests = [each for each in results.comparisons if each.metric == metric.name and not each.group]
        if len(conditions) > _MOST_CONDITIONS:
            sentences += _summed_up([_leaders(own, metric) for own in conditions.values()], len(rows), metric)
        else:
            for condition, own in conditions.items():
                findings = _against_baseline([each for each in tests if each.condition == condition], metric)
                sentences.append(" ".join([_standing(own, metric), *findings]))
    return [*sentences, *_worse_groups(results), *([gate_sentence(results)] if results.gate else [])]


def _leaders(rows: Sequence[Row], metric: MetricInfo) -> list[Row]:
    """All that print as the best value does."""
    values = [row.metrics[metric.name] or 0 for row in rows]
    best = metric.display((min if metric.lower_is_better else max)(values))
    return [row for row, value in zip(rows, values, strict=True) if metric.display(value) == best]


def _standing(rows: Sequence[Row], metric: MetricInfo) -> str:
    leaders = _leaders(rows, metric)
    first, *tied = leaders
    figure = metric.with_unit(first.metrics[metric.name] or 0)
    if not tied and (ends := first.intervals.get(metric.name)):
        figure += f" ({CONFIDENCE:.0%} interval {metric.display(ends[0])} to {metric.display(ends[1])})"
    where = "" if first.condition == "all" else f"On {first.condition}, "
    if len(rows) == 1:
        return f"{where or 'Overall, '}the {metric.label} of {point_label(first)} is {figure}."
    if len({row.trials for row in rows}) > 1:
        return f"{where or 'Here, '}the systems have different trials, so they are not ranked."
    extreme = "lowest" if metric.lower_is_better else "highest"
    return f"{where}{_listed(leaders)} {'share' if tied else 'has'} the {extreme} {metric.label}: {figure}."


def _against_baseline(tests: Sequence[Comparison], metric: MetricInfo) -> Iterator[str]:
    def finding(test: Comparison) -> str:
        if not test.significant:
            return "not shown to differ from"
        return f"significantly {'better' if (test.difference < 0) == metric.lower_is_better else 'worse'} than"

    for (found, baseline), own in grouped(tests, lambda test: (finding(test), test.baseline)).items():
        yield f"{_listed(own)} {'are' if len(own) > 1 else 'is'} {found} {baseline}."


def _listed(places: Sequence[Place]) -> str:
    names = [point_label(place) for place in places]
    if len(names) > _MOST_NAMES:
        return first_few(names, _MOST_NAMES)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _summed_up(leaders: Sequence[Sequence[Row]], rows: int, metric: MetricInfo) -> Iterator[str]:
    if rows > len(leaders):
        wins = Counter(point_label(row) for own in leaders for row in own)
        counts = first_few((f"{name} in {count}" for name, count in wins.most_common()), _MOST_NAMES, "; ")
        yield f"Of {len(leaders)} conditions, the best {metric.label} is that of {counts}."


def _worse_groups(results: Results) -> Iterator[str]:
    labels = {metric.name: metric.label for metric in results.metrics}
    judged = {row.condition for row in judged_rows(results)}
    worse = [each for each in results.group_comparisons if each.significant and each.difference > 0]
    for metric, own in grouped((each for each in worse if each.condition in judged), lambda each: each.metric).items():
        places = (f"{settings(each.group)} for {point_label(each)} on {each.condition}" for each in own)
        yield (
            f"At the threshold, the {labels[metric]} rate is significantly higher than that of the other trials in "
            f"{first_few(places, _MOST_NAMES, '; ')}."
        )

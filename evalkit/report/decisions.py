"""Sentences on thresholds, chosen sweep points and the gate."""

from collections.abc import Sequence

from evalkit.analysis.results import Results, Row
from evalkit.errors import first_few
from evalkit.report.table import Listing
from evalkit.report.wording import grouped, point_label
from evalkit.text import settings


def threshold_caption(results: Results, rows: Sequence[Row]) -> str:
    points = [(row, row.operating_point) for row in rows if row.operating_point]
    if rows[0].group:
        return "All groups share their system's one threshold."
    sentences = ["A score at or above the threshold is accepted."]
    if results.at_fa is not None:
        sentences.append(f"It gives at most {100 * results.at_fa:g}% false alarms where it is chosen:")
        sources = grouped(points, lambda pair: (pair[0].condition, pair[1].chosen_on))
        own = [condition for condition, source in sources if source == condition]
        places = [f"for {condition}, on {source}" for condition, source in sources if source != condition]
        if own:
            places.append(f"for {first_few(own, 12)}, on the same trials, so those rates are optimistic")
        sentences.append("; ".join(places) + ".")
    if owners := dict.fromkeys(point.of for _, point in points if point.of):
        sentences.append(f"All are judged at the threshold of {first_few(owners)}.")
    return " ".join(sentences)


def choices(results: Results) -> list[Listing]:
    labels = {metric.name: metric.label for metric in results.metrics}
    entries = [
        (f"{each.system} on {each.condition}", f"{settings(each.sweep)}, by {labels[each.metric]} on {each.chosen_on}")
        for each in results.choices
    ]
    return [Listing("Chosen sweep points", entries)] if entries else []


def gate_sentence(results: Results) -> str:
    gate = results.gate
    assert gate is not None
    metrics = {metric.name: metric for metric in results.metrics}
    losses = []
    for each in gate.worse:
        metric = metrics[each.metric]
        change = f"{metric.heading} {metric.display(each.difference, signed=True)}"
        losses.append(f"{point_label(each)} is worse than {each.baseline} on {each.condition} ({change})")
    if losses:
        return f"The gate fails: {first_few(losses, 10, '; ')}."
    if not gate.passed:
        who = f"test {first_few(gate.untested)}" if gate.untested else "compare anything"
        return f"The gate cannot {who}: it needs a baseline on the same trials, with enough speakers."
    names = " or ".join(metrics[name].label for name in gate.metrics)
    return f"The gate passes: nothing is significantly worse than the baseline in {names}."

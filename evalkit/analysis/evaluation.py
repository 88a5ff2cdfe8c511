"""From systems' scores to results: metrics, intervals, breakdowns, thresholds and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalkit.analysis import thresholds
from evalkit.analysis.contests import cost_notes
from evalkit.analysis.estimates import at_threshold, estimate
from evalkit.analysis.gate import judge
from evalkit.analysis.metrics import Chosen, applicable, choose_metrics
from evalkit.analysis.notes import breakdown_notes, unit_notes
from evalkit.analysis.paired import Baseline, Estimate, compare, compare_groups, pair_up, point_names
from evalkit.analysis.questions import Questions
from evalkit.analysis.results import Choice, MetricInfo, Results
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import subsets, with_first_seconds
from evalkit.analysis.sweep_choice import choose_points
from evalkit.analysis.thresholds import Errors, Threshold
from evalkit.components.parallel import with_threads
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.trials import Trials, checks
from evalkit.version import __version__


@with_threads()
def evaluate(scored: Sequence[Scored], cost: Cost, *, provenance: Mapping[str, Any] = {}, **asked: Any) -> Results:
    """A row per system, condition and sweep point, each followed by a row per group. `asked` has `Questions`' fields.

    Scores that differ only in their seed are repeats, and share a row. Every installed metric is measured.
    """
    questions = Questions(**asked)
    if not scored:
        raise InputError("there are no scores to evaluate.")
    questions.require_known([name for one in scored for name in (one.system, *point_names(one.sweep))])
    for one in scored:
        for values in (one.scores, one.llrs):
            if values is not None:
                checks.require_scores(one.trials, values, one.system)
    chosen = applicable(choose_metrics(questions.metrics), scored, questions.metrics)
    baseline = Baseline.of(questions.baseline, scored)
    choices: list[Choice] = []
    if questions.choose:
        scored, choices = choose_points(scored, chosen, cost)
    lists = list({id(one.trials): one.trials for one in scored}.values())
    questions.require_columns(with_first_seconds(lists))

    estimates = _estimates(scored, lists, chosen, cost, questions, baseline)
    rows = [each.row for each in estimates]
    pairs = pair_up(estimates, baseline, {choice.condition for choice in choices})
    comparisons = compare([(one, base) for one, base in pairs if one.row.trials == base.row.trials], baseline)
    metrics = [info for info, _ in chosen] + (thresholds.COLUMNS if questions.has_threshold else [])

    notes = [note for row in rows for note in row.notes]
    notes += [
        f"{one.row.system} and {base.row.system} were scored on different trials, so they are not compared."
        for one, base in pairs
        if one.row.trials != base.row.trials
    ]
    notes += unit_notes(rows) if questions.resamples else []
    notes += [note for trials in lists for note in cost_notes(trials, cost)]
    notes += breakdown_notes(scored, lists, questions)
    return Results(
        rows=rows,
        comparisons=comparisons,
        group_comparisons=compare_groups([test for each in estimates for test in each.against_rest]),
        choices=choices,
        gate=judge(rows, comparisons, _gated(metrics, questions), baseline) if questions.gate else None,
        cost=cost,
        metrics=metrics,
        at_fa=questions.at_fa,
        resamples=questions.resamples,
        seed=questions.seed,
        notes=list(dict.fromkeys(notes)),
        provenance={"versions": {"evalkit": __version__, "numpy": np.__version__}, **provenance},
        scored=tuple(scored),
    )


def break_down(results: Results, by: Sequence[str]) -> Results:
    """The same results, with these breakdowns in place of any that they had."""
    given = next((row.operating_point.threshold for row in results.rows if row.operating_point), None)
    shown = [info for info in results.shown if not info.at_threshold]
    again = evaluate(
        results.scored,
        results.cost,
        provenance=results.provenance,
        by=by,
        metrics=[info.name for info in shown],
        baseline=next((each.baseline for each in results.comparisons), None),
        resamples=results.resamples,
        seed=results.seed,
        at_fa=results.at_fa,
        threshold=None if results.at_fa else given,
        gate=results.gate is not None,
    )
    return again.model_copy(update={"choices": results.choices, "gate": results.gate})


def _estimates(
    scored: Sequence[Scored],
    lists: Sequence[Trials],
    chosen: Chosen,
    cost: Cost,
    questions: Questions,
    baseline: Baseline,
) -> list[Estimate]:
    places: dict[str, list[Scored]] = {}
    for one in scored:
        places.setdefault(repr((one.system, one.condition, sorted(one.sweep.items()))), []).append(one)
    found: dict[str, list[Estimate]] = {place: [] for place in places}
    decided: dict[str, tuple[list[Threshold], list[Errors]]] = {}
    for subset in subsets(lists, cost, questions):
        for place, repeats in places.items():
            if repeats[0].trials is not subset.trials:
                continue
            if not subset.group and (own := _thresholds(repeats, scored, cost, questions, baseline)):
                decided[place] = own, [Errors(one, subset, each.value) for one, each in zip(repeats, own, strict=True)]
            figures = estimate(repeats, subset, chosen, cost)
            found[place].append(at_threshold(figures, subset, *decided[place]) if place in decided else figures)
    return [each for own in found.values() for each in own]


def _thresholds(
    repeats: Sequence[Scored], scored: Sequence[Scored], cost: Cost, questions: Questions, baseline: Baseline
) -> list[Threshold]:
    """One for each seed. A gate asks whether the baseline's threshold still serves, so there all take that."""
    found = []
    for one in repeats:
        owner = one
        if questions.gate and questions.at_fa and (bases := [each for each in scored if baseline.serves(each, one)]):
            owner = next((each for each in bases if each.seed == one.seed), bases[0])
        if threshold := thresholds.find_threshold(owner, scored, cost, questions):
            found.append(threshold if owner is one else replace(threshold, of_system=baseline.point or owner.system))
    return found


def _gated(metrics: Sequence[MetricInfo], questions: Questions) -> list[MetricInfo]:
    """Those asked for, and the rates at a threshold; or else the first."""
    names = [*questions.metrics, thresholds.MISS, thresholds.FALSE_ALARM]
    return [info for info in metrics if info.name in names] or [next(info for info in metrics if info.shown)]

"""From systems' scores to results: metrics, intervals, breakdowns and paired differences."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evalkit import limits
from evalkit.analysis.contests import ALL, Selection, cost_notes
from evalkit.analysis.intervals import interval
from evalkit.analysis.measuring import Chosen, Measured, Subset, applies, choose_metrics, measure
from evalkit.analysis.paired import Estimate, compare, pair_up
from evalkit.analysis.results import Results, Row
from evalkit.analysis.scored import Scored
from evalkit.cost import Cost
from evalkit.errors import InputError, first_few, suggest
from evalkit.text import settings
from evalkit.trials import NONTARGET, SPOOF, TARGET, Trials, checks
from evalkit.trials.units import FEWEST_UNITS, Units, find_units
from evalkit.version import __version__

FEWEST_RESAMPLES = 100
log = logging.getLogger(__name__)


def check_request(
    trials_list: Sequence[Trials],
    metrics: Sequence[str] = (),
    by: Sequence[str] = (),
    baseline: str | None = None,
    system_names: Sequence[str] = (),
    resamples: int = 0,
) -> None:
    """Refuse what `evaluate` would refuse, before there are any scores."""
    choose_metrics(metrics)
    if baseline is not None and baseline not in system_names:
        raise InputError(f"the baseline '{baseline}' is not among the systems. {suggest(baseline, set(system_names))}")
    if resamples and not FEWEST_RESAMPLES <= resamples <= limits.RESAMPLES:
        raise InputError(f"resamples must be 0, for no intervals, or {FEWEST_RESAMPLES} to {limits.RESAMPLES:,}.")
    distinct = list({id(trials): trials for trials in trials_list}.values())
    for trials in [trials for trials in distinct if not trials.lacking(by)] or distinct:  # one list with them will do
        trials.groups(by)


def evaluate(
    scored: Sequence[Scored],
    cost: Cost,
    *,
    metrics: Sequence[str] = (),
    by: Sequence[str] = (),
    baseline: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    provenance: Mapping[str, Any] = {},
) -> Results:
    """A row per system, condition and sweep point, each followed by a row per combination of the `by` columns.

    Scores that differ only in their seed are repeats, and share a row. Every installed metric is measured;
    `metrics` chooses those that are shown, with intervals and differences from the baseline (the first system).
    """
    check_request([one.trials for one in scored], metrics, by, baseline, [one.system for one in scored], resamples)
    if not scored:
        raise InputError("there are no scores to evaluate.")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}.")
    chosen = _applicable(choose_metrics(metrics), scored, metrics)
    places: dict[str, list[Scored]] = {}
    for one in scored:
        for values in (one.scores, one.llrs):
            if values is not None:
                checks.require_scores(one.trials, values, one.system)
        places.setdefault(repr((one.system, one.condition, sorted(one.sweep.items()))), []).append(one)
    estimates: dict[str, list[Estimate]] = {place: [] for place in places}
    lists = list({id(one.trials): one.trials for one in scored}.values())
    for subset in _subsets(lists, cost, by, resamples, seed):
        for place, repeats in places.items():
            if repeats[0].trials is subset.trials:
                estimates[place].append(_estimate(repeats, subset, chosen, cost))

    ordered = [estimate for found in estimates.values() for estimate in found]
    pairs = pair_up(ordered, baseline or scored[0].system)
    notes = [note for estimate in ordered for note in estimate.row.notes]
    notes += [
        f"{one.row.system} and {base.row.system} were scored on different trials, so they are not compared."
        for one, base in pairs
        if one.row.trials != base.row.trials
    ]
    notes += _unit_notes([estimate.row for estimate in ordered]) if resamples else []
    notes += [note for trials in lists for note in (*cost_notes(trials, cost), *checks.sides_taken(trials, by))]
    if whole := dict.fromkeys(f"{one.system} on {one.condition}" for one in scored if one.trials.lacking(by)):
        notes.append(f"Not broken down by {' and '.join(by)}, which their trials lack: {first_few(whole)}.")
    return Results(
        rows=[estimate.row for estimate in ordered],
        comparisons=compare([(one, base) for one, base in pairs if one.row.trials == base.row.trials]),
        cost=cost,
        metrics=[info for info, _ in chosen],
        resamples=resamples,
        seed=seed,
        notes=list(dict.fromkeys(notes)),
        provenance={"versions": {"evalkit": __version__, "numpy": np.__version__}, **provenance},
        scored=tuple(scored),
    )


def _applicable(chosen: Chosen, scored: Sequence[Scored], asked: Sequence[str]) -> Chosen:
    kept = []
    for info, metric in chosen:
        if any(applies(metric, one) for one in scored):
            kept.append((info, metric))
        elif info.name in asked and not info.needs_llrs:
            raise InputError(f"{info.name} needs spoof trials, with scores, and there are none.")
        elif info.name in asked:
            raise InputError(
                f"{info.name} needs calibrated LLRs, and there are none. If score files hold LLRs, add --llr. "
                f"A run calibrates a condition that has `calibrate_on`, or at least {FEWEST_UNITS} speakers."
            )
    return kept


def _unit_notes(rows: Sequence[Row]) -> Iterator[str]:
    too_few = [row for row in rows if not row.resampled]
    names = (f"{row.condition} {settings(row.group)}".strip() for row in too_few if row.targets and row.nontargets)
    if places := dict.fromkeys(names):
        yield (
            f"No intervals or tests for {first_few(places)}: they need {FEWEST_UNITS} speakers in each class of trial."
        )
    if any(row.resampled and not row.of_speakers for row in rows):
        yield "The speakers are unknown, so intervals and p-values may be too small for new ones. Give the speakers."


def _subsets(lists: Sequence[Trials], cost: Cost, by: Sequence[str], resamples: int, seed: int) -> Iterator[Subset]:
    """Each list whole, and in its groups."""
    units: dict[str, Units] = {}
    # Of several copies of one list, the one that knows the speakers speaks for all.
    for trials in sorted(lists, key=lambda trials: "speaker" not in trials.tests.columns) if resamples else ():
        if len(trials.judged) and trials.digest not in units:
            units[trials.digest] = find_units(trials)
    for number, trials in enumerate(lists):
        # Nothing shows that two lists without ids hold the same trials, so their draws are independent.
        stream = (seed, 0 if trials.has_ids else number)
        whole: tuple[dict[str, str], Selection] = ({}, ALL)
        for group, rows in [whole, *_groups(trials, () if trials.lacking(by) else by)]:
            yield Subset(trials, cost, group, rows, units.get(trials.digest), resamples, stream)


def _groups(trials: Trials, by: Sequence[str]) -> Iterator[tuple[dict[str, str], Selection]]:
    """A group of spoofs alone, such as one attack, stands against all of the targets."""
    for group, rows in trials.groups(by):
        if (trials.classes[rows] == (NONTARGET if trials.countermeasure else SPOOF)).all():
            rows = np.union1d(rows, np.flatnonzero(trials.labels))
        yield group, rows


def _estimate(repeats: Sequence[Scored], subset: Subset, chosen: Chosen, cost: Cost) -> Estimate:
    first = repeats[0]
    if len({one.seed for one in repeats}) < len(repeats) or any(
        one.trials.digest != first.trials.digest for one in repeats
    ):
        raise InputError(f"two sets of scores are called '{first.system}' on '{first.condition}'. Rename one.")
    measured = [measure(one, subset, chosen, cost) for one in repeats]
    undefined = {name: reason for one in measured for name, reason in one.undefined.items()}
    values = {name: [one.values[name] for one in measured] for name in measured[0].values if name not in undefined}
    means = {name: float(np.mean(sample)) for name, sample in values.items()}
    samples, intervals = {}, {}
    for info, metric in chosen:
        if info.name in values and info.shown and (own := subset.contest(metric.opponents())[1]):
            sample = own.sample(np.mean([one.replicates[info.name] for one in measured], 0))
            samples[info.name] = sample
            if ends := interval(means[info.name], sample, metric.bounds(cost)):
                intervals[info.name] = ends
    repeated = values if len(repeats) > 1 else {}
    contest, bootstrap = subset.contest()
    row = Row(
        system=first.system,
        condition=first.condition,
        sweep=first.sweep,
        group=subset.group,
        targets=contest.counts[TARGET],
        nontargets=contest.counts[NONTARGET],
        spoofs=int(np.count_nonzero(first.trials.classes[subset.rows] == SPOOF)),
        countermeasure=first.trials.countermeasure,
        equalised=contest.strata is not None,
        metrics={**means, **dict.fromkeys(undefined)},
        undefined=undefined,
        failed=sorted({name for one in measured for name in one.failed}),
        intervals=intervals,
        resampled=bootstrap.what if bootstrap else "",
        of_speakers=bool(bootstrap and bootstrap.of_speakers),
        seeds=[one.seed for one in repeats if one.seed is not None],
        repeats=repeated,
        spread={name: float(np.std(sample, ddof=1)) for name, sample in repeated.items()},
        trials=first.trials.digest,
        **({} if subset.group else _details(repeats, measured)),
    )
    return Estimate(row, samples)


def _details(repeats: Sequence[Scored], measured: Sequence[Measured]) -> dict[str, Any]:
    """What only a condition's overall row carries."""
    first = repeats[0]
    notes = [note for one in repeats for note in one.notes]
    if any(one.inverted for one in measured):
        notes.append(
            f"The scores of {first.system} look inverted: non-targets mostly score above targets. "
            "They were taken as they are. If they are distances, negate them."
        )
        log.warning("%s", notes[-1])
    return {
        "calibration": first.calibration,
        "options": first.options,
        "decided": first.decided,
        "notes": list(dict.fromkeys(notes)),
    }

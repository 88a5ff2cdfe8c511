"""From systems' scores to results: metrics, intervals, breakdowns and paired differences."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evalkit import limits
from evalkit.analysis.bootstrap import Bootstrap, Selection, TooFewUnits
from evalkit.analysis.intervals import interval
from evalkit.analysis.measuring import Chosen, Measured, Subset, choose_metrics, measure
from evalkit.analysis.paired import Estimate, compare, pair_up
from evalkit.analysis.results import Results, Row
from evalkit.analysis.scored import Scored
from evalkit.cost import Cost
from evalkit.errors import InputError, first_few, suggest
from evalkit.text import settings
from evalkit.trials import Trials, checks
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
    chosen = choose_metrics(metrics)
    if not any(one.llrs is not None for one in scored):
        if wanted := [info.name for info, _ in chosen if info.needs_llrs and info.name in metrics]:
            raise InputError(
                f"{first_few(wanted)} needs calibrated LLRs, and there are none. If score files hold LLRs, add --llr. "
                f"A run calibrates a condition that has `calibrate_on`, or at least {FEWEST_UNITS} speakers."
            )
        chosen = [(info, metric) for info, metric in chosen if not info.needs_llrs]

    places: dict[str, list[Scored]] = {}
    for one in scored:
        for values in (one.scores, one.llrs):
            if values is not None:
                checks.require_scores(one.trials, values, one.system)
        places.setdefault(repr((one.system, one.condition, sorted(one.sweep.items()))), []).append(one)
    estimates: dict[str, list[Estimate]] = {place: [] for place in places}
    too_few = []
    for trials, subset in _subsets([one.trials.judged for one in scored], by, resamples, seed):
        for place, repeats in places.items():
            if repeats[0].trials.judged is trials:
                estimates[place].append(_estimate(repeats, subset, chosen, cost))
                too_few += [estimates[place][-1].row] if subset.too_few else []

    ordered = [estimate for found in estimates.values() for estimate in found]
    pairs = pair_up(ordered, baseline or scored[0].system)
    notes = [note for estimate in ordered for note in estimate.row.notes]
    notes += [
        f"{one.row.system} and {base.row.system} were scored on different trials, so they are not compared."
        for one, base in pairs
        if one.row.trials != base.row.trials
    ]
    notes += _unit_notes([estimate.row for estimate in ordered], too_few)
    notes += [note for one in scored for note in checks.sides_taken(one.trials, by)]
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


def _unit_notes(rows: Sequence[Row], too_few: Sequence[Row]) -> Iterator[str]:
    names = (f"{row.condition} {settings(row.group)}".strip() for row in too_few if row.targets and row.nontargets)
    if places := dict.fromkeys(names):
        yield (
            f"No intervals or tests for {first_few(places)}: they need {FEWEST_UNITS} speakers in each class of trial."
        )
    if any(row.resampled and not row.of_speakers for row in rows):
        yield "The speakers are unknown, so intervals and p-values may be too small for new ones. Give the speakers."


def _subsets(lists: Sequence[Trials], by: Sequence[str], resamples: int, seed: int) -> Iterator[tuple[Trials, Subset]]:
    """Each list whole, and in its groups."""
    distinct = list({id(trials): trials for trials in lists}.values())
    units: dict[str, Units] = {}
    # Of several copies of one list, the one that knows the speakers speaks for all.
    for trials in sorted(distinct, key=lambda trials: "speaker" not in trials.tests.columns) if resamples else ():
        if len(trials) and trials.digest not in units:
            units[trials.digest] = find_units(trials)
    for number, trials in enumerate(distinct):
        # Nothing shows that two lists without ids hold the same trials, so their draws are independent.
        stream = (seed, 0 if trials.has_ids else number)
        drawn = resamples and len(trials)
        whole: tuple[dict[str, str], Selection] = ({}, slice(None))
        for group, rows in [whole, *trials.groups(() if trials.lacking(by) else by)]:
            try:
                bootstrap = Bootstrap(trials, rows, units[trials.digest], resamples, stream) if drawn else None
                yield trials, Subset(group, rows, bootstrap)
            except TooFewUnits:
                yield trials, Subset(group, rows, None, too_few=True)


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
        if subset.bootstrap and info.name in values and info.shown:
            sample = subset.bootstrap.sample(np.mean([one.replicates[info.name] for one in measured], 0))
            samples[info.name] = sample
            if ends := interval(means[info.name], sample, metric.bounds(cost)):
                intervals[info.name] = ends
    repeated = values if len(repeats) > 1 else {}
    labels = first.trials.judged.labels[subset.rows]
    row = Row(
        system=first.system,
        condition=first.condition,
        sweep=first.sweep,
        group=subset.group,
        targets=int(np.count_nonzero(labels)),
        nontargets=int(np.count_nonzero(~labels)),
        metrics={**means, **dict.fromkeys(undefined)},
        undefined=undefined,
        failed=sorted({name for one in measured for name in one.failed}),
        intervals=intervals,
        resampled=subset.bootstrap.what if subset.bootstrap else "",
        of_speakers=bool(subset.bootstrap and subset.bootstrap.of_speakers),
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

"""One row of results: a system's figures on a subset of trials, over its seeds."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalkit.analysis.intervals import interval
from evalkit.analysis.measuring import Measured, measure
from evalkit.analysis.metrics import Chosen
from evalkit.analysis.paired import Estimate, against_rest
from evalkit.analysis.results import Members, OperatingPoint, Row
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import Subset
from evalkit.analysis.thresholds import FALSE_ALARM, MISS, THRESHOLD, Errors, Rate, Threshold
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.trials import NONTARGET, SPOOF, TARGET

log = logging.getLogger(__name__)


def estimate(repeats: Sequence[Scored], subset: Subset, chosen: Chosen, cost: Cost) -> Estimate:
    first = repeats[0]
    seed_is_repeated = len({one.seed for one in repeats}) < len(repeats)
    if seed_is_repeated or len({one.trials.digest for one in repeats}) > 1:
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
        members=Members(subset.rows if subset.group else None),
        seeds=[one.seed for one in repeats if one.seed is not None],
        repeats=repeated,
        spread=_spread(repeated),
        trials=first.trials.digest,
        **({} if subset.group else _details(repeats, measured)),
    )
    return Estimate(row, samples)


def at_threshold(
    found: Estimate, subset: Subset, thresholds: Sequence[Threshold], errors: Sequence[Errors]
) -> Estimate:
    """With the error rates at each seed's threshold."""
    row = found.row
    samples = dict(found.samples)
    tests = []
    values: dict[str, float | None] = {THRESHOLD: float(np.mean([each.value for each in thresholds]))}
    intervals, undefined, repeats = dict(row.intervals), dict(row.undefined), dict(row.repeats)
    for name, target in ((MISS, True), (FALSE_ALARM, False)):
        rates = [each.rate(target, subset.rows) for each in errors]
        if (rate := _mean_rate(rates)) is None:
            values[name] = None
            undefined[name] = f"there are no {'target' if target else 'non-target'} trials"
            continue
        values[name] = rate.value
        if len(rates) > 1:
            repeats[name] = [each.value for each in rates if each]
        if rate.sample is not None:
            samples[name] = rate.sample
            if ends := interval(rate.value, rate.sample, (0, 1)):
                intervals[name] = ends
        rest = _mean_rate([each.rate(target, subset.rows, outside=True) for each in errors]) if row.group else None
        if rest and (test := against_rest(row, name, rate, rest)):
            tests.append(test)
    first = thresholds[0]
    point = OperatingPoint.model_validate(values | {"chosen_on": first.chosen_on, "of": first.of_system})
    changes = {
        "metrics": row.metrics | values,
        "intervals": intervals,
        "undefined": undefined,
        "repeats": repeats,
        "spread": _spread(repeats),
        "operating_point": point,
    }
    return Estimate(row.model_copy(update=changes), samples, tests)


def _mean_rate(rates: Sequence[Rate | None]) -> Rate | None:
    """Over seeds, which share their trials and resamples."""
    first = rates[0]
    if first is None:
        return None
    value = float(np.mean([each.value for each in rates if each]))
    if first.sample is None:
        return replace(first, value=value)
    samples = [each.sample for each in rates if each and each.sample]
    resampled = np.mean([each.resampled for each in samples], 0)
    left_out = np.mean([each.left_out for each in samples], 0)
    return replace(first, value=value, sample=replace(first.sample, resampled=resampled, left_out=left_out))


def _spread(repeats: dict[str, list[float]]) -> dict[str, float]:
    return {name: float(np.std(values, ddof=1)) for name, values in repeats.items()}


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

"""Chooses a sweep point on the calibration trials."""

from collections.abc import Sequence

import numpy as np

from evalkit.analysis.contests import ALL
from evalkit.analysis.measuring import measure
from evalkit.analysis.metrics import Chosen
from evalkit.analysis.results import Choice
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import Subset
from evalkit.analysis.thresholds import calibration_sources
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.text import settings

NOTHING_TO_CHOOSE = "--choose needs a --sweep, and a condition with `calibrate_on`, on whose trials to choose."


def choose_points(scored: Sequence[Scored], chosen: Chosen, cost: Cost) -> tuple[list[Scored], list[Choice]]:
    """Of each calibrated condition, only the scores at the sweep point that was best on its calibration trials."""
    info, metric = next(pair for pair in chosen if pair[0].shown)
    choices = []
    for condition, source in calibration_sources(scored).items():
        for system in dict.fromkeys(one.system for one in scored if one.condition == condition and one.sweep):
            candidates = [one for one in scored if (one.system, one.condition) == (system, source)]
            values: dict[str, list[float]] = {}
            for one in candidates:
                found = measure(one, Subset(one.trials, cost, {}, ALL), [(info, metric)], cost).values
                values.setdefault(settings(one.sweep), []).append(found.get(info.name, np.nan))
            means = {point: float(np.mean(own)) for point, own in values.items()}
            if not means or np.isnan(list(means.values())).any():
                raise InputError(f"--choose: {system} has no {info.label} on '{source}' to choose by.")
            best = (min if info.lower_is_better else max)(means, key=means.__getitem__)
            sweep = next(one.sweep for one in candidates if settings(one.sweep) == best)
            choices.append(Choice(system=system, condition=condition, sweep=sweep, chosen_on=source, metric=info.name))
    if not choices:
        raise InputError(NOTHING_TO_CHOOSE)
    points = {(choice.system, choice.condition): choice.sweep for choice in choices}
    return [one for one in scored if points.get((one.system, one.condition), one.sweep) == one.sweep], choices

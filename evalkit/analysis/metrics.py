"""Chooses the metrics of an evaluation, and calls them."""

from collections.abc import Sequence

import numpy as np

from evalkit.analysis.contests import CLASSES
from evalkit.analysis.results import MetricInfo
from evalkit.analysis.scored import Scored
from evalkit.components import Array, Metric, Roc
from evalkit.components.registry import installed, parse_spec
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.trials.units import FEWEST_UNITS

type Chosen = list[tuple[MetricInfo, Metric]]


def choose_metrics(asked: Sequence[str]) -> Chosen:
    """The metrics asked for, which are shown, then the other installed ones. If none is, the default ones show."""
    registry = installed()
    metrics = {spec: registry.create(Metric, parse_spec(spec), "metric") for spec in asked}
    for kind in registry.classes(Metric):
        needs_options = any(option.is_required() for option in kind.model_fields.values())
        if kind.name not in metrics and not needs_options:
            metrics[kind.name] = kind()

    chosen = []
    for name, metric in metrics.items():
        info = MetricInfo(
            name=name,
            label=metric.heading(),
            shown=name in asked if asked else metric.default,
            lower_is_better=metric.lower_is_better,
            percent=metric.percent,
            decimals=metric.decimals,
            rule=metric.rule,
            needs_llrs=metric.needs_llrs,
        )
        chosen.append((info, metric))
    return chosen


def applies(metric: Metric, scored: Scored) -> bool:
    """A metric of LLRs, or of spoofs, is left out where there are none."""
    lacks_spoofs = "spoof" in metric.opponents() and not scored.trials.count(CLASSES["spoof"])
    return not lacks_spoofs and (scored.llrs is not None or not metric.needs_llrs)


def call_metric(metric: Metric, roc: Roc, cost: Cost, shape: tuple[int, ...]) -> Array:
    values = np.asarray(metric.measure(roc, cost), np.float64)
    if values.shape != shape:
        raise ValueError(f"it gave the shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError("it gave NaN or infinity")
    return values


def applicable(chosen: Chosen, scored: Sequence[Scored], asked: Sequence[str]) -> Chosen:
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

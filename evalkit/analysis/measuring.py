"""Chooses the metrics, and measures one set of scores with them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from evalkit.analysis.bootstrap import Bootstrap, Resampled, Selection
from evalkit.analysis.results import MetricInfo
from evalkit.analysis.scored import Scored
from evalkit.components import Array, Metric, Roc
from evalkit.components.registry import installed, parse_spec
from evalkit.cost import Cost
from evalkit.trials import Trials

log = logging.getLogger(__name__)

Chosen = list[tuple[MetricInfo, Metric]]


def choose_metrics(asked: Sequence[str]) -> Chosen:
    """The metrics asked for, which are shown, then the other installed ones. If none is, the default ones show."""
    registry = installed()
    metrics = {spec: registry.create(Metric, parse_spec(spec), "metric") for spec in asked}
    for kind in registry.classes(Metric):
        if kind.name not in metrics and not any(option.is_required() for option in kind.model_fields.values()):
            metrics[kind.name] = kind()
    flags = ("lower_is_better", "percent", "decimals", "rule", "needs_llrs")
    return [
        (
            MetricInfo(
                name=name,
                label=metric.heading(),
                shown=name in asked if asked else metric.default,
                **{flag: getattr(metric, flag) for flag in flags},
            ),
            metric,
        )
        for name, metric in metrics.items()
    ]


@dataclass(frozen=True)
class Subset:
    """A list's targets and non-targets, or one group of them, with the resamples that all systems on it share."""

    group: dict[str, str]
    rows: Selection
    bootstrap: Bootstrap | None
    too_few: bool = False
    """Whether that is why there is no bootstrap."""


@dataclass
class Measured:
    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    replicates: dict[str, Array] = field(default_factory=dict)
    """Each shown metric's value under each of the bootstrap's weightings; NaN in one that lacks a class."""
    inverted: bool = False


def measure(scored: Scored, subset: Subset, chosen: Chosen, cost: Cost) -> Measured:
    chosen = [(info, metric) for info, metric in chosen if scored.llrs is not None or not info.needs_llrs]
    judged, bootstrap = scored.judged(), subset.bootstrap
    labels = judged.trials.labels[subset.rows]
    if labels.all() or not labels.any():
        reason = f"there are no {'non-target' if labels.any() else 'target'} trials"
        return Measured(undefined={info.name: reason for info, _ in chosen})

    def curves(which: str) -> tuple[Roc, Resampled | None]:
        values = getattr(judged, which)[subset.rows]
        roc = Roc.of(values, labels, partial(_in_group, scored.trials, getattr(scored, which), subset.group))
        return roc, None if bootstrap is None else Resampled(bootstrap, values, roc)

    of_scores = curves("scores")
    of_llrs = of_scores if scored.llrs is None or scored.llrs is scored.scores else curves("llrs")
    found = Measured(inverted=_looks_inverted(of_scores[0]))
    for info, metric in chosen:
        roc, resampled = of_llrs if info.needs_llrs else of_scores
        try:
            value = float(call_metric(metric, roc, cost, ()))
            if resampled is not None and info.shown:
                values = np.full(len(resampled.usable), np.nan)
                values[resampled.usable] = _measure_resamples(metric, resampled, cost)
                # Resample 0 differs from the exact value only by thinning and rounding, which this takes out.
                found.replicates[info.name] = values[1:] - values[0] + value
            found.values[info.name] = value
        except Exception as error:  # one broken plugin must not lose a finished run's other figures
            found.undefined[info.name] = f"the metric '{info.name}' failed: {error!r}"
            found.failed.append(info.name)
            log.warning("%s: %s", scored.system, found.undefined[info.name])
    return found


def _in_group(trials: Trials, scores: Array, group: dict[str, str]) -> tuple[Trials, Array]:
    """Spoofs and unlabelled trials too."""
    if not group:
        return trials, scores
    rows = next(rows for values, rows in trials.groups(list(group)) if values == group)
    return trials.take(rows), scores[rows]


def _measure_resamples(metric: Metric, resampled: Resampled, cost: Cost) -> Array:
    if metric.vectorized:
        return call_metric(metric, resampled, cost, (resampled.count,))
    return np.array([call_metric(metric, resampled.single(index), cost, ()) for index in range(resampled.count)])


def call_metric(metric: Metric, roc: Roc, cost: Cost, shape: tuple[int, ...]) -> Array:
    values = np.asarray(metric.measure(roc, cost), np.float64)
    if values.shape != shape:
        raise ValueError(f"it gave the shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError("it gave NaN or infinity")
    return values


def _looks_inverted(roc: Roc) -> bool:
    """Whether a non-target outscores a target in about two pairs of three or more."""
    return bool(np.diff(roc.p_miss) @ (roc.p_fa[1:] + roc.p_fa[:-1]) / 2 > 0.65)

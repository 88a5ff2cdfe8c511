"""Chooses the metrics, and measures one set of scores with them."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from evalkit.analysis.bootstrap import Bootstrap, Resampled, TooFewUnits
from evalkit.analysis.contests import CLASSES, NONTARGETS, Contest, Selection
from evalkit.analysis.results import MetricInfo
from evalkit.analysis.scored import Scored
from evalkit.components import Array, Metric, Roc
from evalkit.components.registry import installed, parse_spec
from evalkit.cost import Cost
from evalkit.trials import TARGET, UNLABELLED, Trials
from evalkit.trials.units import Units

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


class Subset:
    """A list's trials, or one group of them, with the contests and resamples that all systems on it share."""

    def __init__(
        self,
        trials: Trials,
        cost: Cost,
        group: dict[str, str],
        rows: Selection,
        units: Units | None,
        resamples: int,
        seed: tuple[int, ...],
    ) -> None:
        self.trials, self.cost, self.group, self.rows = trials, cost, group, rows
        self._units, self._resamples, self._seed = units, resamples, seed
        self._contests: dict[object, tuple[Contest, Bootstrap | None]] = {}

    def contest(self, opponents: Mapping[str, float] = NONTARGETS) -> tuple[Contest, Bootstrap | None]:
        key = tuple(opponents.items())
        if key not in self._contests:
            contest = Contest.of(self.trials, self.rows, self.cost, opponents)
            bootstrap = None
            if self._units is not None:
                with suppress(TooFewUnits):
                    bootstrap = Bootstrap(self.trials, contest, self._units, self._resamples, self._seed)
            self._contests[key] = contest, bootstrap
        return self._contests[key]

    def lacks(self, opponents: Mapping[str, float]) -> str | None:
        """Why that contest cannot be judged, if it cannot."""
        counts = self.contest(opponents)[0].counts
        if not counts.any() and (self.trials.classes[self.rows] == UNLABELLED).all():
            return "the trials have no labels"
        names = (
            {"target": "bona fide", "nontarget": "spoof"} if self.trials.countermeasure else {"nontarget": "non-target"}
        )
        missing = [name for name in ("target", *opponents) if not counts[CLASSES.get(name, TARGET)]]
        return f"there are no {names.get(missing[0], missing[0])} trials" if missing else None


@dataclass
class Measured:
    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    replicates: dict[str, Array] = field(default_factory=dict)
    """Each shown metric's value under each of the bootstrap's weightings; NaN in one that lacks a class."""
    inverted: bool = False


def applies(metric: Metric, scored: Scored) -> bool:
    """A metric of LLRs, or of spoofs, is left out where there are none."""
    lacks_spoofs = "spoof" in metric.opponents() and not scored.trials.count(CLASSES["spoof"])
    return not lacks_spoofs and (scored.llrs is not None or not metric.needs_llrs)


def measure(scored: Scored, subset: Subset, chosen: Chosen, cost: Cost) -> Measured:
    @cache
    def curves(llrs: bool, *opponents: tuple[str, float]) -> tuple[Roc, Resampled | None]:
        contest, bootstrap = subset.contest(dict(opponents))
        everywhere = np.asarray(scored.llrs if llrs else scored.scores)
        trials, rows, values = scored.trials, subset.rows, everywhere[contest.rows]

        def in_subset() -> tuple[Trials, Array]:
            return (trials if isinstance(rows, slice) else trials.take(rows)), everywhere[rows]

        def counted() -> Array:
            marks = np.zeros(len(trials), bool)
            marks[contest.rows] = True
            return marks[rows]

        roc = Roc.of(values, contest.labels, in_subset, contest.trial_shares)
        return roc, None if bootstrap is None else Resampled(bootstrap, values, roc, counted)

    found = Measured(inverted=not subset.lacks(NONTARGETS) and _looks_inverted(curves(False, *NONTARGETS.items())[0]))
    for info, metric in chosen:
        if not applies(metric, scored):
            continue
        if reason := subset.lacks(metric.opponents()):
            found.undefined[info.name] = reason
            continue
        roc, resampled = curves(info.needs_llrs and scored.llrs is not scored.scores, *metric.opponents().items())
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

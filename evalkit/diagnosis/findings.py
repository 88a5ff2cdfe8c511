"""Chooses the scores to examine, and gathers what is found in each condition."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evalkit.analysis import MetricInfo, Questions, Results, Row
from evalkit.analysis.metrics import Chosen, choose_metrics
from evalkit.analysis.thresholds import find_threshold
from evalkit.diagnosis import blame
from evalkit.diagnosis.outcomes import Outcomes
from evalkit.diagnosis.suspects import find_suspects
from evalkit.errors import InputError, suggest
from evalkit.runs.folder import read_run
from evalkit.text import settings
from evalkit.trials.table import CLASS_NAMES, COUNTERMEASURE_NAMES

_WORST_BY = {"suspects": "evidence", "speakers": "share", "pairs": "share", "trials": "margin"}
_INTERNAL = ("row", "number", "low", "high")


@dataclass(frozen=True)
class Diagnosis:
    """Each table has a `condition` column, and the worst rows first."""

    system: str
    suspects: pl.DataFrame
    """All of them. One that several conditions have is listed once."""
    speakers: pl.DataFrame
    pairs: pl.DataFrame
    trials: pl.DataFrame
    without: pl.DataFrame
    """The figures of all trials, and without what each of those tables lists."""
    metrics: list[MetricInfo]
    outcomes: dict[str, Outcomes]

    def to_frame(self) -> pl.DataFrame:
        """Every trial: its score, its decision, and all that is known of its model and its test."""
        return pl.concat(map(_every_trial, self.outcomes.values()), how="diagonal_relaxed")

    def to_json(self) -> str:
        tables = {name: getattr(self, name).to_dicts() for name in (*_WORST_BY, "without")}
        thresholds = {condition: each.threshold for condition, each in self.outcomes.items()}
        return json.dumps({"system": self.system, "thresholds": thresholds, **tables}, indent=2)


def diagnose(
    run: Results | str | Path,
    system: str | None = None,
    conditions: Sequence[str] = (),
    *,
    top: int = 5,
    at_fa: float | None = None,
    threshold: float | None = None,
) -> Diagnosis:
    """Why a system of a run, or of its folder, errs. By default, the one with the lowest EER, on every condition.

    Errors are counted at the given threshold or false-alarm rate; else at the run's threshold; else at the EER's.
    `top` is how many misses, false alarms, speakers and pairs are listed for each condition.
    """
    questions = Questions(at_fa=at_fa, threshold=threshold)
    results = run if isinstance(run, Results) else read_run(run)
    if not results.scored:
        raise InputError("these results have no scores. Give the run folder.")
    name, rows = _chosen_rows(results, system, conditions)
    shown = {info.name for info in results.shown}
    metrics = [pair for pair in choose_metrics([]) if pair[0].name in shown] or choose_metrics([])[:1]
    outcomes = {}
    for row in rows:
        scored = results.scored_for(row)[0]
        asked = find_threshold(scored, results.scored, results.cost, questions)
        stored = row.operating_point.threshold if row.operating_point else None
        outcomes[row.condition] = Outcomes.of(scored, results.cost, asked.value if asked else stored)

    found = {condition: _examine(each, metrics, top) for condition, each in outcomes.items()}
    tables = {table: _gathered(found, table) for table in (*_WORST_BY, "without")}
    if len(tables["suspects"]):
        tables["suspects"] = tables["suspects"].unique(["kind", "name", "speaker"], keep="first", maintain_order=True)
    measured = [info for info, _ in metrics if info.name in tables["without"].columns]
    return Diagnosis(system=name, metrics=measured, outcomes=outcomes, **tables)


def _chosen_rows(results: Results, system: str | None, conditions: Sequence[str]) -> tuple[str, list[Row]]:
    """A sweep point is named as in 'gmm-ubm, ubm.components=64'. The system's name alone gives its best one."""
    rows = [row for row in results.rows if not row.group and row.targets and row.nontargets]
    if not rows:
        raise InputError("this run has no condition with both target and non-target trials.")
    known = dict.fromkeys(row.condition for row in rows)
    for condition in conditions:
        if condition not in known:
            raise InputError(f"this run has no labelled condition called '{condition}'. {suggest(condition, known)}")
    by_name: dict[str, list[Row]] = {}
    for row in (row for row in rows if row.condition in (conditions or known)):
        by_name.setdefault(", ".join(filter(None, [row.system, settings(row.sweep)])), []).append(row)
    candidates = {name: own for name, own in by_name.items() if system in (None, name, own[0].system)}
    if not candidates:
        raise InputError(f"this run has no system called '{system}' there. {suggest(str(system), by_name)}")

    def rank(name: str) -> tuple[int, float]:
        return -len(candidates[name]), sum(row.metrics.get("eer") or 0 for row in candidates[name])

    best = min(candidates, key=rank)
    return best, candidates[best]


def _examine(outcomes: Outcomes, metrics: Chosen, top: int) -> dict[str, pl.DataFrame]:
    trials = blame.worst_trials(outcomes, top)
    rows = outcomes.frame["row"]
    tables = {"trials": trials}
    marks = {"nothing": np.zeros(len(rows), bool), "trials": rows.is_in(trials["row"].implode()).to_numpy()}
    if outcomes.speakers is not None:
        tables["suspects"], marks["suspects"] = find_suspects(outcomes)
        tables["speakers"], tables["pairs"] = blame.speakers(outcomes).head(top), blame.pairs(outcomes).head(top)
        marks["speakers"] = outcomes.involving(tables["speakers"]["number"])
        marks["pairs"] = blame.in_pairs(outcomes, tables["pairs"]).to_numpy()
    figures: list[dict[str, Any]] = [
        {"without": what, "left_out": int(marked.sum()), **outcomes.without(marked, metrics)}
        for what, marked in marks.items()
        if marked.any() or what == "nothing"
    ]
    return tables | {"without": pl.DataFrame(figures)}


def _gathered(found: dict[str, dict[str, pl.DataFrame]], table: str) -> pl.DataFrame:
    parts = [own[table].with_columns(condition=pl.lit(name)) for name, own in found.items() if table in own]
    if not parts:
        return pl.DataFrame()
    whole = pl.concat(parts, how="diagonal_relaxed").drop(_INTERNAL, strict=False)
    return whole.sort(_WORST_BY[table], descending=True, maintain_order=True) if table in _WORST_BY else whole


def _every_trial(outcomes: Outcomes) -> pl.DataFrame:
    scored = outcomes.scored
    trials = outcomes.scored.trials
    known = [name for name in trials.names() if name in (*trials.sides, *trials.columns.columns) or "." in name]
    columns: dict[str, Any] = {name: trials.column(name) for name in known}
    columns |= {
        "label": (COUNTERMEASURE_NAMES if trials.countermeasure else CLASS_NAMES).gather(trials.classes),
        "score": scored.scores,
        **({} if scored.llrs is None else {"llr": scored.llrs}),
        "accepted": scored.scores >= outcomes.threshold,
        "wrong": outcomes.frame["wrong"],
    }
    return pl.DataFrame(columns).with_columns(condition=pl.lit(scored.condition))

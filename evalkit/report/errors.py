"""Lays a diagnosis out as tables and listings."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from evalkit.diagnosis import Diagnosis
from evalkit.report.table import Cell, Column, Line, Listing, ResultTable, Summary
from evalkit.text import show

type Finding = dict[str, Any]

_WITHOUT = {
    "nothing": "all trials",
    "trials": "less the worst trials",
    "suspects": "less the suspects",
    "speakers": "less those speakers",
    "pairs": "less those pairs",
}
MOST_SUSPECTS = 20


def summarize_errors(diagnosis: Diagnosis, with_trials: bool = True) -> Summary:
    tables = [_speakers(diagnosis), _pairs(diagnosis), _without(diagnosis)]
    listings = [_suspects(diagnosis), *(_trials(diagnosis, error) for error in ("miss", "false alarm") if with_trials)]
    notes = []
    if unknown := [condition for condition, each in diagnosis.outcomes.items() if each.speakers is None]:
        notes.append(f"Only single trials are examined where the labels tell no speakers: {', '.join(unknown)}.")
    elif not len(diagnosis.suspects):
        notes.append("No label is suspect.")
    return Summary([table for table in tables if table.lines], [each for each in listings if each.entries], notes)


def suspect_label(suspect: Finding) -> str:
    if suspect["kind"] == "recording":
        return suspect["name"]
    return f"{suspect['kind']} {suspect['name']}"


def suspect_text(suspect: Finding) -> str:
    count = len(suspect["recordings"])
    return f"{suspect['reason']} ({f'{count} recordings, ' if count > 1 else ''}evidence {suspect['evidence']:.1f})"


def _speakers(diagnosis: Diagnosis) -> ResultTable:
    columns = {
        Column("misses"): lambda row: f"{row['misses']:,} of {row['targets']:,}",
        Column("share"): lambda row: f"{row['miss_share']:.0%}",
        Column("false alarms"): lambda row: f"{row['false_alarms']:,} of {row['nontargets']:,}",
        Column("share "): lambda row: f"{row['false_alarm_share']:.0%}",
    }
    remarks = {
        condition: "{:,} misses and {:,} false alarms at {}".format(*each.errors, show(each.threshold))
        for condition, each in diagnosis.outcomes.items()
    }
    title = f"Speakers who carry the errors of {diagnosis.system}"
    caption = "A false alarm counts for both of its speakers, and half of it towards each one's share."
    lines = _lines(diagnosis, diagnosis.speakers, lambda row: (row["speaker"],), columns)
    return ResultTable(title, "Condition", ("Speaker",), [*columns], lines, remarks, caption)


def _pairs(diagnosis: Diagnosis) -> ResultTable:
    columns = {
        Column("false alarms"): lambda row: f"{row['false_alarms']:,} of {row['nontargets']:,}",
        Column("share"): lambda row: f"{row['share']:.0%}",
    }
    lines = _lines(diagnosis, diagnosis.pairs, lambda row: (f"{row['speaker']} and {row['other']}",), columns)
    return ResultTable("Speakers who are confused", "Condition", ("Pair",), [*columns], lines)


def _without(diagnosis: Diagnosis) -> ResultTable:
    def figure(metric: Any) -> Callable[[Finding], str]:
        return lambda row: "" if row[metric.name] is None else metric.display(row[metric.name])

    columns = {Column("left out"): lambda row: f"{row['left_out']:,}"}
    columns |= {Column(metric.heading): figure(metric) for metric in diagnosis.metrics}
    lines = _lines(diagnosis, diagnosis.without, lambda row: (_WITHOUT[row["without"]],), columns)
    caption = "These were chosen by their errors, so leaving them out flatters any system: quote the first line."
    return ResultTable("The figures without them", "Condition", ("Trials",), [*columns], lines, caption=caption)


def _lines(
    diagnosis: Diagnosis,
    table: pl.DataFrame,
    labels: Callable[[Finding], tuple[str, ...]],
    columns: Mapping[Column, Callable[[Finding], str]],
) -> list[Line]:
    rows = sorted(table.to_dicts(), key=lambda row: list(diagnosis.outcomes).index(row["condition"]))
    return [Line(row["condition"], labels(row), {at: Cell(text(row)) for at, text in columns.items()}) for row in rows]


def _suspects(diagnosis: Diagnosis) -> Listing:
    suspects = diagnosis.suspects.head(MOST_SUSPECTS).to_dicts()
    count = len(diagnosis.suspects)
    title = "Suspect labels" + (f": the worst {MOST_SUSPECTS} of {count:,}" if count > MOST_SUSPECTS else "")
    return Listing(title, [(suspect_label(each), suspect_text(each)) for each in suspects])


def _trials(diagnosis: Diagnosis, error: str) -> Listing:
    entries = []
    for trial in diagnosis.trials.filter(error=error).to_dicts():
        who = " against ".join(dict.fromkeys(filter(None, map(trial.get, ("model", "test"))))) or "a trial with no ids"
        where = f" in {trial['condition']}" if len(diagnosis.outcomes) > 1 else ""
        files = " ".join(filter(None, trial.get("test_paths") or ()))
        entries.append((f"{trial['score']:.4g}", f"{who}{where}: {files}".removesuffix(": ")))
    return Listing(f"The worst {'misses' if error == 'miss' else 'false alarms'}, by score", entries)

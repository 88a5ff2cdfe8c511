"""Results as CSV."""

from typing import Any

import polars as pl

from evalkit.analysis.results import Comparison, Results, Row
from evalkit.report.wording import SELF_CALIBRATED, grouped, self_calibrated
from evalkit.text import settings, spreadsheet


def to_csv(results: Results) -> str:
    """For programs and spreadsheets: a line per result, every metric, all digits, and rates as fractions."""
    pairs = grouped(results.comparisons, _place)
    extras = [_csv_extras(row, pairs.get(_place(row), []), results) for row in results.rows]
    against_rest = grouped(results.group_comparisons, _place)
    for row, own in zip(results.rows, extras, strict=True):
        for pair in (each for each in against_rest.get(_place(row), []) if each.sweep == row.sweep):
            own |= _csv_difference(f"{pair.metric}_minus_rest", pair)
    more = pl.DataFrame(extras, infer_schema_length=None)
    frame = results.to_frame()
    groups = dict.fromkeys(f"by_{column}" for row in results.rows for column in row.group)
    names = [*dict.fromkeys(["system", "condition", *(key for row in results.rows for key in row.sweep), *groups])]
    last = ["notes", "caption"]
    columns = frame.hstack(more).to_dict()
    frame = pl.DataFrame([columns[name] for name in (*names, *(n for n in columns if n not in names + last), *last)])
    texts = {}
    for column in frame:
        if column.dtype.is_nested():
            texts[column.name] = [value if value is None else spreadsheet(str(value)) for value in column.to_list()]
        elif column.dtype == pl.String:
            texts[column.name] = [spreadsheet(value) if value else None for value in column]
    frame = frame.with_columns(pl.Series(name, values, pl.String) for name, values in texts.items())
    return frame.rename(spreadsheet).write_csv()


def _place(place: Row | Comparison) -> tuple[str, ...]:
    return place.system, place.condition, settings(place.group)


def _csv_difference(name: str, pair: Comparison) -> dict[str, float]:
    low, high = pair.interval
    return {name: pair.difference, f"{name}_low": low, f"{name}_high": high, f"{name}_p": pair.p_value}


def _csv_extras(row: Row, pairs: list[Comparison], results: Results) -> dict[str, Any]:
    extras: dict[str, Any] = {}
    for pair in pairs:
        if pair.sweep | row.sweep != pair.sweep:
            continue
        # An option swept in the baseline alone gives this row a difference from each of its values.
        theirs = settings({key: value for key, value in pair.sweep.items() if key not in row.sweep})
        name = f"{pair.metric}_difference" + (f"[{theirs}]" if theirs else "")
        extras |= {"baseline": pair.baseline, **_csv_difference(name, pair)}
    if row.operating_point:
        extras["threshold_chosen_on"] = row.operating_point.chosen_on
    if row.calibration:
        extras["calibration"] = settings(row.calibration)
    notes = [SELF_CALIBRATED] if self_calibrated(row) else []
    notes += [f"Undefined: {why.rstrip('.')}." for why in dict.fromkeys(row.undefined.values())]
    return extras | {"notes": " ".join(notes), "caption": " ".join([results.caption, *results.notes])}

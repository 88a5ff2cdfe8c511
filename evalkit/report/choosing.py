"""Which of the results to show, and under which names."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evalkit.analysis.results import Results, Row
from evalkit.analysis.thresholds import calibration_sources
from evalkit.errors import InputError, suggest

_PLACED = ("rows", "comparisons", "group_comparisons", "choices", "scored")


def narrow(
    results: Results,
    metrics: Sequence[str] = (),
    intervals: bool = True,
    *,
    systems: Collection[str] = (),
    conditions: Collection[str] = (),
) -> Results:
    """The same results, showing these metrics in this order, and perhaps with no intervals or paired differences.

    Choosing systems or conditions changes no figure: p-values stay corrected for all the comparisons that were made.
    """
    known = {metric.name: metric for metric in results.metrics}
    _require_known("metric", metrics, known)
    _require_known("system", systems, {row.system for row in results.rows})
    _require_known("condition", conditions, {row.condition for row in results.rows})

    def kept(place: Any) -> bool:
        return (not systems or place.system in systems) and (not conditions or place.condition in conditions)

    changes: dict[str, Any] = {field: list(filter(kept, getattr(results, field))) for field in _PLACED}
    if not changes["rows"]:
        raise InputError("none of those systems has results on those conditions.")
    if metrics:
        order = dict.fromkeys([*metrics, *known])
        changes["metrics"] = [known[name].model_copy(update={"shown": name in metrics}) for name in order]
    if not intervals:
        changes["rows"] = [row.model_copy(update={"intervals": {}}) for row in changes["rows"]]
        changes["comparisons"] = changes["group_comparisons"] = []
    return results.model_copy(update=changes)


def rename(results: Results, names: Mapping[str, str]) -> Results:
    """With display names for systems, conditions and groups' values, as in {"gmm-ubm": "GMM-UBM", "f": "Female"}."""
    rows = results.rows
    kinds = [{row.system for row in rows}, {row.condition for row in rows}]
    kinds.append({value for row in rows for value in row.group.values()})
    _require_known("system, condition or group", names, set().union(*kinds))
    if any(len({names.get(name, name) for name in kind}) < len(kind) for kind in kinds):
        raise InputError("two systems, conditions or groups would have the same name.")

    def renamed(place: Any) -> Any:
        fields = vars(place)
        changes: dict[str, Any] = {key: fields[key] for key in ("system", "condition", "baseline") if key in fields}
        changes = {key: names.get(name, name) for key, name in changes.items()}
        if fields.get("group"):
            changes["group"] = {column: names.get(value, value) for column, value in place.group.items()}
        if source := (fields.get("calibration") or {}).get("fitted_on"):
            changes["calibration"] = place.calibration | {"fitted_on": names.get(source, source)}
        if (point := fields.get("operating_point")) and point.chosen_on in names:
            changes["operating_point"] = point.model_copy(update={"chosen_on": names[point.chosen_on]})
        return place.model_copy(update=changes)

    return results.model_copy(update={field: list(map(renamed, getattr(results, field))) for field in _PLACED})


def judged_rows(results: Results) -> list[Row]:
    """Those of the labelled conditions on which no other is calibrated."""
    rows = [row for row in results.rows if row.targets and row.nontargets]
    sources = calibration_sources(rows).values()
    return [row for row in rows if row.condition not in sources] or rows


def _require_known(kind: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"this run has no {kind} called '{name}'. {suggest(name, known)}")

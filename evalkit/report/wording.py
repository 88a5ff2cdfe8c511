"""How every output names rows and their settings."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

from evalkit.analysis.results import Row
from evalkit.analysis.scored import Place
from evalkit.text import settings

MARK = "\N{DAGGER}"
SELF_CALIBRATED = "Weights fitted on these same trials, so the figures are optimistic."


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def self_calibrated(row: Row) -> bool:
    return bool(row.calibration and row.calibration.get("on_itself"))


def cross_validated(row: Row) -> bool:
    return "cross_validated" in (row.calibration or {})


def system_label(row: Row) -> str:
    return f"{row.system} {MARK}" if self_calibrated(row) else row.system


def point_label(place: Place) -> str:
    return " at ".join(filter(None, [place.system, settings(place.sweep)]))


def curve_label(row: Row, sweep: dict[str, Any]) -> str:
    return ", ".join(filter(None, [system_label(row), settings(sweep)]))

"""How every output names rows and their settings."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

from evalkit.analysis.results import Row

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

MARK = "\N{DAGGER}"
SELF_CALIBRATED = "Weights fitted on these same trials, so the figures are optimistic."


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def show(value: Any) -> str:
    """An option's value as it would be typed."""
    if isinstance(value, Mapping):
        return "{" + settings(value) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def settings(values: Mapping[str, Any], separator: str = ", ") -> str:
    return separator.join(f"{key}={show(value)}" for key, value in values.items())


def self_calibrated(row: Row) -> bool:
    return bool(row.calibration and row.calibration.get("on_itself"))


def system_label(row: Row) -> str:
    return f"{row.system} {MARK}" if self_calibrated(row) else row.system

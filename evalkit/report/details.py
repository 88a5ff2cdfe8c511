"""What lies behind the figures: weights, values that the data decided, options and provenance."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from evalkit.analysis.results import Results, Row
from evalkit.analysis.scored import Decision
from evalkit.report.table import Cell, Column, Line, Listing, ResultTable
from evalkit.report.wording import cross_validated, grouped, system_label
from evalkit.text import settings, show

_FOLDS = "Where a condition is fitted on itself, its figures use weights like these from its other speakers."


def weight_tables(rows: Sequence[Row]) -> list[ResultTable]:
    """Fusion and plain calibration apart, since the one's columns are systems and the other's are not."""
    swept = list(dict.fromkeys(key for row in rows for key in row.sweep))
    kinds = grouped((row for row in rows if _weights(row)), lambda row: len(_parts(row)) == 1)
    tables = []
    for plain, own in sorted(kinds.items()):
        lines = []
        for row in own:
            source = str((row.calibration or {}).get("fitted_on") or "")
            labels = (system_label(row), row.condition, *(show(row.sweep.get(key, "")) for key in swept), source)
            lines.append(Line("", labels, {Column(name): Cell(text) for name, text in _weights(row).items()}))
        # Reversed, so that what ends every line, such as an offset, also ends the table.
        columns = [*dict.fromkeys(column for line in lines for column in reversed(line.cells))][::-1]
        title = "Calibration weights" if plain else "Fusion weights"
        title += " of the first seed" if any(row.spread for row in own) else ""
        caption = _FOLDS if any(map(cross_validated, own)) else ""
        headings = ("System", "Condition", *swept, "Fitted on")
        tables.append(ResultTable(title, "", headings, columns, lines, caption=caption))
    return tables


def decided(rows: Sequence[Row]) -> list[Listing]:
    """What "auto" options became, and cohorts' sizes: first what holds for all of a system's rows, then the rest."""
    common = {}
    for system, own in grouped(rows, lambda row: row.system).items():
        everywhere = set.intersection(*(set(_resolved(row)) for row in own))
        common[system] = [phrase for phrase in _resolved(own[0]) if phrase in everywhere]

    def varying(row: Row) -> str:
        return _joined(phrase for phrase in _resolved(row) if phrase not in common[row.system])

    listings = [
        Listing("Decided by the data", _per_system(rows, lambda row: _joined(common[row.system]))),
        Listing("Decided per condition or sweep point", _per_system(rows, varying)),
    ]
    return [listing for listing in listings if listing.entries]


def training_sizes(rows: Sequence[Row]) -> Listing:
    return Listing("Training data", _per_system(rows, lambda row: _joined(_resolved(row, training_sizes=True))))


def options(rows: Sequence[Row]) -> Listing:
    """Each part of each system. The tables give the swept values, so the first sweep point stands for all."""
    entries = []
    for own in grouped(rows, lambda row: row.system).values():
        own = [row for row in own if row.sweep == own[0].sweep]
        for part in dict.fromkeys(part for row in own for part in row.options):
            entries += [(f"{label}: {part}", text) for label, text in _per_system(own, partial(_option, part))]
    return Listing("Options" + (" at the first sweep point" if any(row.sweep for row in rows) else ""), entries)


def provenance(results: Results) -> Listing:
    entries = [(": ".join(path), show(value)) for path, value in _leaves(results.provenance)]
    return Listing("Provenance", [*entries, ("bootstrap seed", str(results.seed))])


def _leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    else:
        yield path, value


def _parts(row: Row) -> list[str]:
    return (row.calibration or {}).get("parts", [])


def _weights(row: Row) -> dict[str, str]:
    """The fuser's numbers by their innermost names. The weight of a lone part is its scale."""
    weights = {}
    for (*_, name), value in _leaves(row.calibration or {}):
        name = "scale" if _parts(row) == [name] else name
        numbers = dict(enumerate(value, 1)) if isinstance(value, list) else {0: value}
        for number, weight in numbers.items():
            if type(weight) in (int, float):
                heading = f"{name} {number}" if number else name
                while heading in weights:
                    heading += "'"
                weights[heading] = f"{weight:z.3f}" if 0.01 <= abs(weight) < 1e5 else f"{weight:z.3g}"
    return weights


def _option(part: str, row: Row) -> str:
    value = row.options.get(part)
    if isinstance(value, Mapping):
        return settings(value)
    return "" if value in (None, [], ()) else show(value)


def _per_system(rows: Sequence[Row], describe: Callable[[Row], str]) -> list[tuple[str, str]]:
    """Each description once, labelled with its systems and as much of its place as tells it from their others."""
    systems: dict[tuple[str, str], list[str]] = {}
    for system, own in grouped(rows, lambda row: row.system).items():
        everywhere = _places(own)
        for text, alike in grouped(own, describe).items():
            place = "".join(some for some, every in zip(_places(alike), everywhere, strict=True) if some != every)
            systems.setdefault((place, text), []).append(system)
    return [(", ".join(names) + place, text) for (place, text), names in systems.items() if text]


def _places(rows: Sequence[Row]) -> tuple[str, str]:
    conditions, points = dict.fromkeys(row.condition for row in rows), dict.fromkeys(settings(r.sweep) for r in rows)
    return f" on {', '.join(conditions)}", f" at {'; '.join(points)}"


def _resolved(row: Row, training_sizes: bool = False) -> list[tuple[str, str]]:
    """Each part with a phrase such as 'backend.rank 43 (f), 45 (m)', or 'backend.rank 43' where partitions agree."""
    chosen: list[Decision] = [each for each in row.decided if (each.kind == "training") == training_sizes]
    phrases = []
    for (part, label), own in grouped(chosen, lambda each: (each.part, each.label)).items():
        values = {each.partition: _short(each.value) for each in own}
        everywhere = values.keys() == {each.partition for each in row.decided if each.part == part}
        if everywhere and len(set(values.values())) == 1:
            text = _short(own[0].value)
        else:
            text = ", ".join(f"{value} ({partition})" for partition, value in values.items())
        phrases.append((part, f"{label} {text}"))
    return phrases


def _joined(phrases: Iterable[tuple[str, str]]) -> str:
    """A fused system's parts are each said once: 'jfa: a 1; b 2. svm: c 3'."""
    texts = {part: "; ".join(text for _, text in own) for part, own in grouped(phrases, lambda each: each[0]).items()}
    return ". ".join(f"{part}: {text}" if part else text for part, text in texts.items())


def _short(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else show(value)

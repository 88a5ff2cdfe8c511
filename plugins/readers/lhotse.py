"""lhotse's manifests of recordings, supervisions and cuts, as tables of recordings."""

import json
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

import polars as pl

from evalkit.errors import InputError
from evalkit.tables import Table, read_table

_COLUMNS = ("id", "path", "channel", "start", "duration", "speaker", "gender", "session", "language")
type Fields = dict[str, Any]


def is_manifest(table: Table) -> bool:
    has = set(table.columns)
    return "path" not in has and ("sources" in has or "supervisions" in has or {"recording_id", "duration"} <= has)


def flattened(table: Table) -> Table:
    """Supervisions find their audio in the manifest of recordings beside them."""
    recordings: dict[str, Fields] = {}
    if "recording_id" in table.columns:
        beside = table.path.with_name(table.path.name.replace("supervisions", "recordings"))
        if beside == table.path or not beside.is_file():
            raise InputError(f"{table.path}: supervisions need their recordings, in a file beside them named alike.")
        recordings = {each["id"]: each for each in read_table(beside).cells.iter_rows(named=True)}
    rows = []
    for row, item in enumerate(table.cells.iter_rows(named=True)):
        try:
            rows.append(_row(item, recordings))
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            cause = error if type(error) is ValueError else f"{error} is missing, or not as lhotse writes it"
            raise InputError(f"{table.at(row)}: {cause}.") from None
    cells = pl.DataFrame(rows, schema=dict.fromkeys(_COLUMNS, pl.String))
    return replace(table, cells=cells.select(column for column in cells if not column.is_null().all()))


def _row(item: Fields, recordings: dict[str, Fields]) -> Fields:
    if "sources" in item:
        return {"id": item["id"], **_audio(item, None)}
    if "recording_id" in item:
        recording = recordings[item["recording_id"]]
        told = [item]
    elif item["type"] in ("MonoCut", "MultiCut", "Cut"):
        recording, told = _parsed(item["recording"]), _parsed(item["supervisions"])
    else:
        raise ValueError(f"a {item['type']} is not a part of one file. Save its audio first")
    row = {name: item[name] for name in ("id", "start", "duration")} | {"session": recording["id"]}
    for name in ("speaker", "gender", "language"):
        if len(values := {each.get(name) for each in told}) == 1:
            row[name] = values.pop()
    return row | _audio(recording, _parsed(item.get("channel")))


def _audio(recording: Fields, chosen: Any) -> Fields:
    """The file that has the chosen channel, and the channel's letter in that file."""
    if changes := {each["name"] for each in _parsed(recording.get("transforms")) or []} - {"Resample"}:
        raise ValueError(f"its audio is changed by {', '.join(sorted(changes))}. Save that audio first")
    sources = _parsed(recording["sources"])
    chosen = [chosen] if isinstance(chosen, str) else chosen or []
    holding = [source for source in sources if not chosen or set(chosen) & set(source["channels"])]
    if len(holding) != 1:
        raise ValueError(f"its channels lie in {len(holding)} files. Use cuts or supervisions of one channel")
    source = holding[0]
    if source["type"] not in ("file", "command"):
        raise ValueError(f"its source is a {source['type']}, where a file or a command is needed")
    path = source["source"] + (" |" if source["type"] == "command" else "")
    one_of_several = len(chosen) == 1 < len(source["channels"])
    return {"path": path, "channel": ascii_lowercase[source["channels"].index(chosen[0])] if one_of_several else None}


def _parsed(cell: Any) -> Any:
    """A list or an object, from a cell's JSON text."""
    return json.loads(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell

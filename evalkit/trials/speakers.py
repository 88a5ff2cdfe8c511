"""Adds what a table of recordings or speakers says to trials that came from score files."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from evalkit.tables import Meaning
from evalkit.tables.recordings import join_details, keys_of, read_details
from evalkit.tables.rows import filtered
from evalkit.trials.table import Side, Trials

_SPEAKER_IN_ID = ("^(.*)$", r"^([^/\\]*)", "^([^-]*)", r"^([^/\\_-]*)")


def with_details(trials: Trials, path: Path, meaning: Meaning) -> Trials:
    """A recording or model whose speaker is not known may be named after them, or begin with their name."""
    details = filtered(read_details(path, meaning), meaning)
    models, tests = trials.models, trials.tests
    ids, speakers = pl.concat([models.ids, tests.ids]), pl.concat([models.speakers, tests.speakers])
    keys = keys_of(details)
    has_speakers = "speaker" in details.columns
    names = pl.concat([details.cells[key] for key in (["speaker"] if has_speakers else keys)]).implode()
    named = speakers
    for pattern in _SPEAKER_IN_ID[:1] if has_speakers and keys != ["speaker"] else _SPEAKER_IN_ID:
        beginnings = ids.str.extract(pattern)
        named = named.fill_null(beginnings.set(~beginnings.is_in(names).fill_null(False), None))
    columns, of_speakers = join_details(details, ids, named, "the trials' models and tests")
    if of_speakers or "speaker" in columns:
        known = columns.get_column("speaker").fill_null(named)
        columns = columns.with_columns(speaker=known)
    of_models = trials.of_models | set(columns.columns) - {"speaker"} if of_speakers else trials.of_models
    models, tests = _extended(models, columns[: len(models)]), _extended(tests, columns[len(models) :])
    return replace(trials, models=models, tests=tests, of_models=of_models)


def _extended(side: Side, columns: pl.DataFrame) -> Side:
    """Where the table has no row, the side keeps what it had."""
    for column in columns:
        earlier = side.columns.get_column(column.name, default=None)
        side = side.with_column(column.name, column if earlier is None else column.fill_null(earlier.cast(pl.String)))
    return side

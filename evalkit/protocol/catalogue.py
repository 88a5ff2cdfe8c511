"""All of a protocol's recordings while it loads: finds them by id or by filter, and learns from lists."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.components import Rows
from evalkit.errors import InputError, first_few
from evalkit.protocol.corpus import Corpus, distinct_across
from evalkit.tables import ABSENT, Table, find_ids
from evalkit.tables.meaning import Filter
from evalkit.tables.rows import matching


class Catalogue:
    def __init__(self, corpora: Sequence[Corpus]) -> None:
        self.corpora = {corpus.name: corpus for corpus in corpora}
        self.as_read = pl.concat([corpus.recordings for corpus in corpora], how="diagonal")
        """What lists and filters see: it stays the same whichever conditions are loaded."""
        self._owners = np.repeat(list(range(len(corpora))), [len(corpus.recordings) for corpus in corpora])
        self.audio = pl.concat([corpus.audio for corpus in corpora])
        starts = np.cumsum([0, *(len(corpus.recordings) for corpus in corpora)]).tolist()
        self.faults = {
            start + row: fault
            for start, corpus in zip(starts, corpora, strict=False)
            for row, fault in corpus.faults.items()
        }
        self.recordings = self.as_read.with_columns(
            id=distinct_across(corpora, "id"),
            session=distinct_across(corpora, "session"),
            speaker=pl.concat([corpus.speaker_prefix + corpus.recordings["speaker"] for corpus in corpora]),
        )

    def among(self, names: Sequence[str]) -> list[Corpus]:
        return [self.corpora[name] for name in names or self.corpora]

    def rows_of(self, names: Sequence[str]) -> Rows:
        numbers = [number for number, name in enumerate(self.corpora) if not names or name in names]
        return np.flatnonzero(np.isin(self._owners, numbers))

    def select(self, names: Sequence[str], spec: Filter, where: str) -> Rows:
        rows = self.rows_of(names)
        return rows[matching(Table(Path(), self.as_read[rows]), spec, where).to_numpy()]

    def find(self, names: Sequence[str], ids: pl.Series, table: Table, column: str) -> tuple[Rows, list[str]]:
        """The rows of these distinct ids, which come from a column of `table`, and a problem if some are unknown.

        An unknown id gets a row with no audio, so that loading goes on and every problem is found at once.
        """
        rows = self.rows_of(names)
        known = self.as_read["id"].gather(rows)
        if len(self.among(names)) > 1:
            twice = known.is_duplicated()
            cause = 'is a recording of several corpora. Say which in the protocol, with corpus = "NAME".'
            table.refuse(column, table.cells[column].is_in(known.filter(twice).implode()), cause)
            rows = rows[~twice.to_numpy()]
            known = known.filter(~twice)
        places = find_ids(ids, known)
        unknown = places == ABSENT
        found = np.empty(len(ids), np.int64)
        found[~unknown] = rows[places[~unknown]]
        if not unknown.any():
            return found, []
        found[unknown] = len(self.recordings) + np.arange(unknown.sum())
        missing = ids.filter(unknown)
        self.recordings = pl.concat([self.recordings, pl.DataFrame({"id": missing})], how="diagonal")
        self.audio = pl.concat([self.audio, pl.DataFrame({"command": np.zeros(len(missing), bool)})], how="diagonal")
        first = table.cells[column].is_in(missing.implode()).arg_max() or 0
        example = self.as_read["id"][int(self.rows_of(names)[0])]
        on_top = first == 0 and not table.has_header and not missing.is_in(table.cells[column][1:].implode()).any()
        header = f" If that line is a header, add {table.meaning.option('skip', '1')}." if on_top else ""
        return found, [
            f"{table.at(first)}: {len(missing):,} unknown recording(s): {first_few(missing, 20)}. Correct the list, "
            f"or add them to the corpus, whose ids look like '{example}'.{header}"
        ]

    def column(self, name: str, rows: Rows) -> pl.Series:
        if name not in self.recordings:
            return pl.repeat(None, len(rows), dtype=pl.String, eager=True)
        return self.recordings[name].gather(rows)

    def learn(self, name: str, rows: Rows, values: pl.Series) -> None:
        """Fill the empty cells of a column with what a list says of these rows."""
        news = pl.DataFrame({"row": rows, "value": values}).filter(self.column(name, rows).is_null()).drop_nulls()
        if len(news):
            news = news.unique("row", keep="first", maintain_order=True)
            learnt = self.column(name, np.arange(len(self.recordings))).scatter(news["row"], news["value"])
            self.recordings = self.recordings.with_columns(learnt.alias(name))

    def speaker_prefix(self, names: Sequence[str], where: str) -> str:
        """What goes before a speaker id that a list of these corpora gives."""
        prefixes = {corpus.speaker_prefix for corpus in self.among(names)}
        if len(prefixes) > 1:
            raise InputError(f'{where}: its speakers could be those of several corpora. Add corpus = "NAME".')
        return prefixes.pop()

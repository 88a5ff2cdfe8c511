"""A protocol's recordings as one chain sees them: training data by role, enrolments and tests, in keyed batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
import xxhash

from evalkit.components import UNKNOWN_SPEAKER, Array, Batch, Need
from evalkit.engine.cache import Entry
from evalkit.engine.examples import PART, Examples, first_frames, make_examples
from evalkit.engine.features import View
from evalkit.engine.keys import digest
from evalkit.engine.packs import ExampleReader
from evalkit.errors import InputError
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.schema import BACKGROUND
from evalkit.system import Chain


@dataclass(frozen=True)
class Chunk:
    """A batch, and the key of everything that it holds."""

    key: str
    batch: Batch
    entry: Entry | None = None
    """Where the last step put its arrays."""


class Labels:
    """What all chains need of the recordings table, as arrays."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        own = pl.lit("\0") + pl.col("id")  # a recording with no label is a speaker, or a session, of its own
        table = protocol.recordings.select(
            "id", speaker=pl.coalesce("speaker", own), session=pl.coalesce("session", own)
        )
        ranks = table.select(pl.all().rank("dense").cast(pl.Int64) - 1)
        self.ids: list[str] = table["id"].to_list()
        self.order, self.speakers, self.sessions = (ranks[column].to_numpy() for column in table.columns)
        names = table["speaker"].unique().sort()
        self.speaker_codes = np.array([xxhash.xxh3_64_intdigest(name.encode()) | 1 for name in names], np.uint64)

    @cached_property
    def partitions(self) -> Array:
        return self.protocol.recordings[self.protocol.partition or "id"].fill_null("").to_numpy()


def rows_for(protocol: Protocol, condition: Condition, role: str) -> Array:
    name = condition.set_name(role)
    if name not in protocol.sets:
        raise InputError(f"{protocol.path}: the role '{role}' needs training data. Add a [background] to the protocol.")
    return protocol.sets[name]


def copies_for(chain: Chain, role: str) -> int:
    augment = chain.augment
    return augment.copies if augment is not None and role in (augment.roles or [role]) else 0


@dataclass(frozen=True)
class Corpus:
    labels: Labels
    chain: Chain
    views: Sequence[View]
    """The chain's front end on the recordings, then on each augmented copy. Empty if it has no features."""
    indexes: Mapping[View, Array]
    seed: int

    @property
    def frames_per_second(self) -> float | None:
        return None if self.chain.features is None else self.chain.features.frames_per_second

    def training(self, need: Need, condition: Condition, partition: str | None, pieces: int) -> list[Chunk]:
        protocol = self.labels.protocol
        rows = rows_for(protocol, condition, need.role)
        rows = rows if partition is None else rows[self.labels.partitions[rows] == partition]
        rows = rows[np.lexsort((self.labels.order[rows], self.labels.sessions[rows], self.labels.speakers[rows]))]
        name = condition.set_name(need.role)
        where = f"the set '{name}'" + ("" if partition is None else f" for {protocol.partition} '{partition}'")
        parts = self._parts(rows)
        if name == BACKGROUND and (minutes := self.chain.background.minutes) and (rate := self.frames_per_second):
            if minutes > (there := parts["count"].sum() / rate / 60):
                raise InputError(f"background.minutes is {minutes:g}, but {where} has {there:.1f} minutes of speech.")
            parts = first_frames(parts, round(minutes * 60 * rate), self.seed)
        copies = [self._parts(parts["row"], copy + 1) for copy in range(copies_for(self.chain, need.role))]
        parts = np.concatenate([parts, *copies])
        examples = make_examples(
            parts[np.argsort(parts["speaker"], kind="stable")], need, self.frames_per_second, self.seed
        )
        if not len(examples):
            speech = f"over {need.min_seconds:g} s of speech" if need.min_seconds else "speech"
            raise InputError(f"{where} has no recording with {speech} for the role '{need.role}'.")
        return [self._chunk(part, self.labels.speaker_codes[part.speakers]) for part in examples.batches(True, pieces)]

    def enrolments(self, condition: Condition) -> Examples:
        examples = Examples(self._parts(condition.enroll_rows), condition.enroll_starts)
        return examples.without_empty_parts() if self.views else examples

    def tests(self, condition: Condition) -> Examples:
        return Examples.singles(self._parts(condition.test_rows))

    def evaluation_chunks(self, examples: Examples) -> list[Chunk]:
        return [self._chunk(part, np.full(len(part), UNKNOWN_SPEAKER, np.uint64)) for part in examples.batches(False)]

    def _parts(self, rows: Array, copy: int = 0) -> Array:
        parts = np.zeros(len(rows), PART)
        parts["row"], parts["copy"] = rows, copy
        parts["speaker"], parts["session"] = self.labels.speakers[rows], self.labels.sessions[rows]
        if self.views:
            parts["index"] = self.indexes[self.views[copy]][rows]
            parts["count"] = parts["index"]["frames"]
        return parts

    def _chunk(self, examples: Examples, speakers: Array) -> Chunk:
        parts, spans = examples.parts, list(pairwise(examples.starts.tolist()))
        names, counts = [self.labels.ids[row] for row in parts["row"].tolist()], parts["count"].tolist()
        folders = [view.folder for view in self.views[: parts["copy"].max() + 1]]
        extractor = self.chain.features
        reader = None if extractor is None else ExampleReader(extractor, folders, parts, examples.starts)
        content = (parts["index"]["key"], parts["copy"], parts["first"], parts["count"], examples.starts)
        key = digest([folder.name for folder in folders], names, speakers, *content)
        return Chunk(key, Batch(speakers, [names[a:b] for a, b in spans], [counts[a:b] for a, b in spans], reader))

"""A protocol's recordings as one chain sees them: training data by role, enrolments and tests, in keyed batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from evalkit.chain.stages import BACKGROUND, ENROLL, TEST, Chain
from evalkit.components import Array, Batch, Frames, Need, Trainable
from evalkit.engine.examples import FEWER_PIECES, PART, PIECES, Examples, first_frames, make_examples
from evalkit.engine.executor import stop_if_cancelled
from evalkit.engine.extracting import Features
from evalkit.engine.packs import read_frames
from evalkit.engine.streaming import StreamedAudio
from evalkit.errors import InputError, first_few
from evalkit.hashing import digest
from evalkit.protocol.model import Condition, Protocol, union
from evalkit.protocol.schema import BACKGROUND_SET
from evalkit.tables.ids import dense_ranks

SHARED_SIDES = 0.75  # one list for models and tests is worth having if it is no longer than this share of the two


class Labels:
    """What all chains need of the recordings table, as arrays."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        own = pl.lit("\0") + pl.col("id")  # a recording with no label is a speaker, or a session, of its own
        table = protocol.recordings.select(
            "id", speaker=pl.coalesce("speaker", own), session=pl.coalesce("session", own)
        )
        self.ids: list[str] = table["id"].to_list()
        self.order, self.speakers, self.sessions = (dense_ranks(column).astype(np.int64) - 1 for column in table)
        names = table["speaker"].unique().sort()
        self.speaker_codes = np.array([xxhash.xxh3_64_intdigest(name.encode()) | 1 for name in names], np.uint64)

    @cached_property
    def partitions(self) -> Array:
        return self.protocol.recordings[self.protocol.partition or "id"].fill_null("").to_numpy()


@dataclass(frozen=True)
class FrameReader:
    copies: Sequence[Features]
    """The front end on the recordings themselves, then on each augmented copy."""
    recordings: StreamedAudio | None = None
    """For a front end whose frames are not stored."""

    def __call__(self, parts: Array) -> Frames:
        return self.many([parts])[0]

    def many(self, examples: Sequence[Array]) -> list[Frames]:
        stop_if_cancelled()
        listed = [parts.tolist() for parts in examples]
        if self.recordings is None:
            folders = [str(features.folder) for features in self.copies]
            whole: Iterator[Frames] = iter(
                read_frames([(folders[copy], index) for parts in listed for index, _, copy, *_ in parts])
            )
        else:
            whole = (self._made_again(part) for parts in examples for part in parts)
        join = self.copies[0].front_end.join
        return [join([next(whole)[first : first + count] for _, _, _, first, count, *_ in parts]) for parts in listed]

    def _made_again(self, part: np.void) -> Frames:
        assert self.recordings is not None
        return self.recordings.frames(self.copies[part["copy"]].front_end, int(part["row"]), part["index"])

    def identify(self, parts: Array) -> list[tuple[object, ...]]:
        """Equal only for the same frames."""
        return [
            (self.copies[copy].folder.name, index[0], first, count)
            for index, _, copy, first, count, *_ in parts.tolist()
        ]


class Sides(NamedTuple):
    enrolments: list[Batch]
    tests: list[Batch]
    model_rows: Array
    test_rows: Array
    """(trials,) Each counts the examples through the batches."""


@dataclass(frozen=True)
class Feed:
    labels: Labels
    chain: Chain
    condition: Condition
    seed: int
    features: Mapping[str, Sequence[Features]]
    """By use, and then by copy. Empty if the chain has no front end."""
    indexes: Mapping[Features, Array]

    @property
    def frames_per_second(self) -> float | None:
        return None if self.chain.features is None else self.chain.features.frames_per_second

    @property
    def partitions(self) -> Array | None:
        """Of each of the condition's tests."""
        partitioned = self.chain.partition and self.labels.protocol.partition
        return self.labels.partitions[self.condition.test_rows] if partitioned else None

    def wanted(self) -> list[tuple[Features, Array]]:
        """The recordings whose frames it needs from each front end."""
        if not self.features:
            return []
        found = [(self.features[use][0], rows) for use, rows in self._trial_rows().items()]
        for role in self.chain.roles():
            copies = self.features[BACKGROUND][: 1 + self.chain.copies(role)]
            found += [(features, self._rows_for(role)) for features in copies]
        return found

    def silent(self) -> Array:
        """The enrolment and test recordings that have no speech."""
        return np.concatenate([self._without_speech(use, rows) for use, rows in self._trial_rows().items()])

    def notes(self) -> list[str]:
        if not self.features:
            return []
        notes = []
        rates = np.maximum.reduce([self.indexes[each]["sample_rate"] for each, _ in self.wanted()])
        rate = self.features[TEST][0].front_end.sample_rate
        if len(other := rates[(rates > 0) & (rates != rate)]):
            notes.append(f"Recordings resampled to {rate} Hz: {len(other):,} (from {first_few(np.unique(other))} Hz).")
        trained_on = union(np.empty(0, np.int64), *map(self._rows_for, self.chain.roles()))
        uses = {"Background": (BACKGROUND, trained_on), "Enrolment": (ENROLL, union(self.condition.enroll_rows))}
        for what, (use, rows) in uses.items():
            if names := [self.labels.ids[row] for row in self._without_speech(use, rows)]:
                notes.append(f"{what} recordings left out for having no speech: {len(names):,} ({first_few(names)}).")
        return notes

    def training(self, partition: str | None, component: Trainable, need: Need) -> list[Batch]:
        labels = self.labels
        name = self.condition.set_name(need.role)
        where = f"the set '{name}'" + ("" if partition is None else f" for {labels.protocol.partition} '{partition}'")
        rows = self._rows_for(need.role)
        rows = rows if partition is None else rows[labels.partitions[rows] == partition]
        rows = rows[np.lexsort((labels.order[rows], labels.sessions[rows], labels.speakers[rows]))]
        parts = self._parts(BACKGROUND, rows)
        if name == BACKGROUND_SET and (minutes := self.chain.background.minutes) and (rate := self.frames_per_second):
            if minutes > (there := parts["count"].sum() / rate / 60):
                raise InputError(f"background.minutes is {minutes:g}, but {where} has {there:.1f} minutes of speech.")
            parts = first_frames(parts, round(minutes * 60 * rate), self.seed)
        copies = [self._parts(BACKGROUND, parts["row"], n + 1) for n in range(self.chain.copies(need.role))]
        parts = np.concatenate([parts, *copies])
        parts = parts[np.argsort(parts["speaker"], kind="stable")]
        examples = make_examples(parts, need, self.frames_per_second, self.seed)
        if not len(examples):
            speech = f"over {need.min_seconds:g} s of speech" if need.min_seconds else "speech"
            raise InputError(f"{where} has no recording with {speech} for the role '{need.role}'.")
        pieces = examples.batches(True, PIECES if component.kind == "ubm" else FEWER_PIECES, self.frames_per_second)
        return [self._batch(BACKGROUND, piece, labels.speaker_codes[piece.speakers]) for piece in pieces]

    def enrolments(self) -> Examples:
        examples = Examples(self._parts(ENROLL, self.condition.enroll_rows), self.condition.enroll_starts)
        if ENROLL in self.chain.crops:
            examples = Examples.singles(examples.parts[examples.starts[:-1]])
        return examples.without_empty_parts() if self.features else examples

    def tests(self) -> Examples:
        return Examples.singles(self._parts(TEST, self.condition.test_rows))

    def sides(self, models: Examples, tests: Examples, model_index: Array, test_index: Array) -> Sides:
        """Of some trials. Examples are batched in the order of their ids, so that a list's order changes nothing."""
        if self._shares_sides(models):
            both = np.concatenate([models.parts["row"][model_index], tests.parts["row"][test_index]])
            rows, places = _in_order(both, self.labels.order)
            batches = self._unlabelled_batches(TEST, Examples.singles(self._parts(TEST, rows)))
            return Sides(batches, batches, *np.split(places, 2))
        used_models, model_rows = _in_order(model_index, self.condition.trials.models.ranks)
        used_tests, test_rows = _in_order(test_index, self.labels.order[self.condition.test_rows])
        enrolments = self._unlabelled_batches(ENROLL, models.take(used_models))
        return Sides(enrolments, self._unlabelled_batches(TEST, tests.take(used_tests)), model_rows, test_rows)

    def _shares_sides(self, models: Examples) -> bool:
        """Whether the same batches can serve as enrolments and as tests, and many recordings are both."""
        alike = self.chain.symmetric and self.features.get(ENROLL) == self.features.get(TEST)
        if not (alike and models.are_singles):
            return False
        enrolled = models.parts["row"]
        tested = self.condition.test_rows
        return len(union(enrolled, tested)) <= SHARED_SIDES * (len(enrolled) + len(tested))

    def _unlabelled_batches(self, use: str, examples: Examples) -> list[Batch]:
        return [self._batch(use, piece, None) for piece in examples.batches(False, PIECES, self.frames_per_second)]

    def _trial_rows(self) -> dict[str, Array]:
        return {ENROLL: self.condition.enroll_rows, TEST: self.condition.test_rows}

    def _rows_for(self, role: str) -> Array:
        protocol = self.labels.protocol
        name = self.condition.set_name(role)
        if name not in protocol.sets:
            raise InputError(f"{protocol.path}: the role '{role}' needs training data. Add a [background] to it.")
        return protocol.sets[name]

    def _without_speech(self, use: str, rows: Array) -> Array:
        if not (self.features and len(rows)):
            return rows[:0]
        return rows[self.indexes[self.features[use][0]]["frames"][rows] == 0]

    def _parts(self, use: str, rows: Array, copy: int = 0) -> Array:
        parts = np.zeros(len(rows), PART)
        parts["row"], parts["copy"] = rows, copy
        parts["speaker"], parts["session"] = self.labels.speakers[rows], self.labels.sessions[rows]
        if self.features:
            parts["index"] = self.indexes[self.features[use][copy]][rows]
            parts["count"] = parts["index"]["frames"]
        return parts

    def _batch(self, use: str, examples: Examples, speakers: Array | None) -> Batch:
        parts = examples.parts
        copies = self.features.get(use, [])[: parts["copy"].max() + 1]
        batch = examples.as_batch(self.labels.ids, self._reader(copies, parts) if copies else None, speakers)
        content = (parts["index"]["key"], parts["copy"], parts["first"], parts["count"])
        key = digest([each.folder.name for each in copies], batch.recordings, batch.speakers, *content)
        return replace(batch, key=key)

    def _reader(self, copies: Sequence[Features], parts: Array) -> FrameReader:
        if not copies[0].streams:
            return FrameReader(copies)
        rows = np.unique(parts["row"]).tolist()
        names = {row: self.labels.ids[row] for row in rows}
        sources = dict(zip(rows, self.labels.protocol.sources(rows), strict=True))
        return FrameReader(copies, StreamedAudio(names, sources))


def _in_order(index: Array, ranks: Array) -> tuple[Array, Array]:
    """The distinct values of `index`, sorted by their ranks, and `index` renumbered to match."""
    used = np.flatnonzero(np.bincount(index, minlength=len(ranks)))
    used = used[np.argsort(ranks[used], kind="stable")]
    places = np.empty(len(ranks), np.intp)
    places[used] = np.arange(len(used))
    return used, places[index]

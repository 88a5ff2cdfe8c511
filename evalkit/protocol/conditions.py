"""From a condition's lists to index arrays."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.analysis.trials import Trials
from evalkit.components import Reader
from evalkit.errors import InputError
from evalkit.protocol.catalogue import Catalogue
from evalkit.protocol.lists import Lists, by_key, positions
from evalkit.protocol.model import Condition, Rows, union
from evalkit.protocol.schema import ConditionSpec, Filter
from evalkit.tables import MODEL_NAMES, Table, first_few_of, read_table

_NOT_FOR_GROUPING = ("id", "path", "start", "end")


@dataclass
class ConditionLoader:
    name: str
    spec: ConditionSpec
    reader: Reader
    catalogue: Catalogue
    lists: Lists
    partition: str | None
    problems: list[str] = field(default_factory=list)

    def load(self) -> Condition:
        table, enroll = self._read_lists()
        models, model_index = _distinct(table.cells["model"])
        tests, test_index = _distinct(table.cells["test"])
        test_rows = self._find(tests, table, "test")
        owners, enroll_rows, facts = self._enrol(models, table, enroll)
        if self.spec.key is not None:
            table = self._apply_key(table, tests, test_rows)
        if self.partition:
            self._learn_partitions(self.partition, table, owners, enroll_rows, model_index, test_rows[test_index])

        recordings = self.catalogue.recordings.drop(_NOT_FOR_GROUPING, strict=False)
        model_columns, test_columns = _per_model(recordings[enroll_rows], owners, len(models)), recordings[test_rows]
        model_columns = model_columns.with_columns(facts.drop("speaker", strict=False))
        speakers = model_columns["speaker"], test_columns["speaker"]
        trials = Trials(
            *(models, tests, model_index, test_index),
            self._labels(table, speakers[0].gather(model_index) == speakers[1].gather(test_index)),
            *speakers,
            table.cells.drop("model", "test", "label", strict=False),
            *(model_columns, test_columns),
        )
        starts = np.searchsorted(owners, np.arange(len(models) + 1))
        return Condition(
            *(self.name, trials, enroll_rows, starts, test_rows, self.spec.roles, self.spec.tags),
            calibrate_on=self.spec.calibrate_on,
            allow_leakage=self.spec.allow_leakage,
            origin=Table(table.path, pl.DataFrame(), table.lines),
            problems=tuple(self.problems),
        )

    @property
    def _where(self) -> str:
        return f"condition '{self.name}'"

    def _read_lists(self) -> tuple[Table, Table | None]:
        if self.spec.trials is None:
            lists = self.reader.make_lists(self._matching(self.spec.make_trials or {}))
            made, trials = (Table.of(Path(self._where), each) for each in lists)
            if not len(trials):
                raise InputError(f"{self._where}: the {self.reader.name} format's rule finds no trial here.")
            return trials, made
        trials = self._with_ids(self.lists.read(self.spec.trials, self.reader.trials), "test")
        enroll = None
        if self.spec.enroll is not None:
            enroll = self._with_ids(self.lists.read(self.spec.enroll, self.reader.enrollments), "recording")
        elif self.spec.enroll_speakers is not None:
            chosen = self._matching(self.spec.enroll_speakers).select(model="speaker", recording="id")
            enroll = Table.of(Path(f"{self._where}: enroll_speakers"), chosen)
            enroll.refuse("recording", chosen["model"].is_null(), "has no speaker to enrol.")
        return trials, enroll

    def _matching(self, where: dict[str, tuple[str, ...]]) -> pl.DataFrame:
        return self.catalogue.as_read[self.catalogue.select(self.spec.corpus, Filter(where=where), self._where)]

    def _with_ids(self, table: Table, column: str) -> Table:
        for needed in ("model", column):
            table = table.named(**{needed: table.require(needed)})
            table.text(needed)
        if gender := table.find("gender", "sex"):
            table = table.with_columns(gender=table.genders(gender))
        return table.with_columns(**{column: self.reader.recording_ids(table, column)})

    def _find(self, ids: pl.Series, table: Table, column: str) -> Rows:
        rows, problems = self.catalogue.find(self.spec.corpus, ids, table, column)
        self.problems += problems
        return rows

    def _enrol(self, models: pl.Series, trials: Table, enroll: Table | None) -> tuple[Rows, Rows, pl.DataFrame]:
        """The model and the recording of each enrolment, by model; and the lists' other columns, a row per model."""
        if enroll is None:
            ids = self.reader.recording_ids(Table(trials.path, models.to_frame("model")), "model")
            owners, rows = np.arange(len(models)), self._find(ids, trials, "model")
            facts = pl.DataFrame()
        else:
            places = positions(enroll.cells["model"], models)
            enroll, owners = enroll.filter(places.is_not_null()), places.drop_nulls().to_numpy().astype(np.int64)
            self._check_enrolments(models, trials, enroll)
            ids, index = _distinct(enroll.cells["recording"])
            rows = self._find(ids, enroll, "recording")[index]
            facts = _per_model(enroll.cells.drop("model", "recording"), owners, len(models))
            order = np.argsort(owners, kind="stable")
            owners, rows = owners[order], rows[order]
        if self.spec.models is not None:
            details = self.lists.read(self.spec.models, lambda path: read_table(path, (*MODEL_NAMES, "gender", "sex")))
            details = by_key(details.named(model=details.require(*MODEL_NAMES)), ["model"])
            if gender := details.find("gender", "sex"):
                details = details.with_columns(gender=details.genders(gender))
            details = details.named(speaker=details.find("speaker", "speaker_id"))
            known = details.cells.drop("model").select(pl.all().gather(positions(models, details.text("model"))))
            facts = facts.with_columns(known) if facts.width else known
        if "speaker" in facts:
            self._learn_speakers(rows, facts["speaker"].gather(owners))
        if self.partition and self.partition in facts:
            self.catalogue.learn(self.partition, rows, facts[self.partition].gather(owners))
        return owners, rows, facts

    def _check_enrolments(self, models: pl.Series, trials: Table, enroll: Table) -> None:
        if len(absent := models.filter(~models.is_in(enroll.cells["model"].implode()))):
            first = (trials.cells["model"] == absent[0]).arg_max() or 0
            self.problems.append(
                f"{trials.at(first)}: {len(absent):,} model(s) are not in {enroll.path}: {first_few_of(absent, 20)}. "
                "Enrol them, or correct the list."
            )
        again = ~enroll.cells.select(pl.struct("model", "recording").is_first_distinct()).to_series()
        if problem := enroll.describe("recording", again, "is listed twice for one model. Remove one."):
            self.problems.append(problem)

    def _apply_key(self, trials: Table, tests: pl.Series, test_rows: Rows) -> Table:
        assert self.spec.key is not None
        key = self.lists.read(self.spec.key, self._read_key)
        key = key.with_columns(test=self.reader.recording_ids(key, key.require("test")))
        if "label" in key.columns:
            on = [key.require("model"), "test"]
            key = key.with_columns(label=pl.Series(key.labels("label")).cast(pl.String))
            extra = [column for column in key.columns if column not in trials.columns or column == "label"]
            known = by_key(Table(key.path, key.cells.select(*on, *extra), key.lines), on).cells
            cells = trials.cells.drop("label", strict=False).join(known, on=on, how="left", maintain_order="left")
            trials.refuse("test", cells["label"].is_null(), f"and its model have no label in {key.path}.")
            return Table(trials.path, cells, trials.lines)
        key = Table(key.path, key.cells.select("test", key.require("speaker")), key.lines)
        key = by_key(key.filter(key.cells["test"].is_in(tests.implode())), ["test"])
        speakers = key.text("speaker").gather(positions(tests, key.cells["test"]))
        unkeyed = trials.cells["test"].is_in(tests.filter(speakers.is_null()).implode())
        trials.refuse("test", unkeyed, f"has no speaker in {key.path}. Check the key's path and columns.")
        self._learn_speakers(test_rows, speakers)
        return trials

    def _read_key(self, path: Path) -> Table | pl.DataFrame:
        key = Table.of(path, self.reader.trials(path))
        # A header such as 'segment speaker' reads as trials with no labels.
        return key.named(speaker="model") if key.has_header and "label" not in key.columns else key

    def _learn_speakers(self, rows: Rows, speakers: pl.Series) -> None:
        speakers = self.catalogue.speaker_prefix(self.spec.corpus, self._where) + speakers
        self.catalogue.learn("speaker", rows, speakers)
        differ = (self.catalogue.column("speaker", rows) != speakers).fill_null(False)
        if differ.any():
            ids = self.catalogue.column("id", rows).filter(differ).unique(maintain_order=True)
            self.problems.append(
                f"{self._where}: its lists give another speaker than the corpus, or an earlier list, for "
                f"{first_few_of(ids)}. Correct one of them."
            )

    def _learn_partitions(
        self, column: str, table: Table, owners: Rows, enroll_rows: Rows, model_index: NDArray[np.int32], tests: Rows
    ) -> None:
        """A recording of unknown partition is in that of its trials, since no trial crosses partitions."""
        catalogue = self.catalogue
        if not catalogue.column(column, union(enroll_rows, tests)).null_count():
            return
        if column in table.columns:
            first_trials = np.unique(model_index, return_index=True)[1]
            catalogue.learn(column, enroll_rows, table.cells[column].gather(first_trials[owners]))
        values = catalogue.column(column, enroll_rows).to_frame(column)
        catalogue.learn(column, tests, _per_model(values, owners, model_index.max() + 1)[column].gather(model_index))

    def _labels(self, table: Table, same_speaker: pl.Series) -> NDArray[np.bool_]:
        if "label" in table.columns:
            return table.labels("label")
        if self.problems:  # unknown ids have no speakers, and are reported already
            return same_speaker.fill_null(False).to_numpy()
        cause = "has no label, and its speaker or its model's is unknown. Add a `label` column, a `key`, or speakers."
        table.refuse("test", same_speaker.is_null(), cause)
        return same_speaker.to_numpy()


def _distinct(ids: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The ids in order of first use, and each row's place among them."""
    distinct = ids.unique(maintain_order=True)
    return distinct, positions(ids, distinct).to_numpy().astype(np.int32)


def _per_model(columns: pl.DataFrame, owners: Rows, models: int) -> pl.DataFrame:
    """A row per model, with the value on which its enrolments agree; null where they do not."""
    if not columns.width:
        return pl.DataFrame()
    owner = " owner"  # no column's name starts with a space
    known = {name: pl.col(name).drop_nulls() for name in columns.columns}
    agreed = columns.group_by(pl.Series(owner, owners)).agg(
        pl.when(values.n_unique() == 1).then(values.first()).alias(name) for name, values in known.items()
    )
    return agreed.drop(owner).select(pl.all().gather(positions(pl.Series(np.arange(models)), agreed[owner])))

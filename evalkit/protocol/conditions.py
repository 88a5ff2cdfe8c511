"""From a condition's lists to index arrays."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.components import Reader, Rows
from evalkit.errors import InputError, first_few
from evalkit.protocol.catalogue import Catalogue
from evalkit.protocol.lists import Lists
from evalkit.protocol.model import Condition, union
from evalkit.protocol.schema import ConditionSpec, ListFile
from evalkit.tables import ABSENT, Meaning, Table, find_ids, read_table
from evalkit.tables.ids import at_places
from evalkit.tables.meaning import Filter
from evalkit.tables.rows import by_key
from evalkit.text import readable
from evalkit.trials import SECONDS, UNLABELLED, Side, Trials, checks, exploded
from evalkit.trials.headings import MODEL_NAMES
from evalkit.trials.joining import find_trials
from evalkit.trials.labels import BONAFIDE, read_classes
from evalkit.trials.table import LISTED_TEST

_NOT_FOR_GROUPING = ("id", "path", "start", "end", SECONDS)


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
        trials = _trials_of(table)
        test_rows = self._find(trials.tests.ids, table, "test")
        owners, enroll_rows, facts = self._enrol(trials.models.ids, table, enroll)
        if self.spec.key is not None:
            trials = self._apply_key(trials, table, test_rows)
        if self.partition:
            self._learn_partitions(self.partition, trials, owners, enroll_rows, test_rows)

        known = self.catalogue.recordings.drop(_NOT_FOR_GROUPING, strict=False)
        of_models = _per_model(known[enroll_rows], owners, len(trials.models))
        models = replace(trials.models, columns=of_models.with_columns(facts.drop("speaker", strict=False)))
        tests = replace(trials.tests, columns=known[test_rows])
        audio = [
            self._audio("model", models.ids.gather(owners), enroll_rows),
            self._audio("test", tests.ids, test_rows),
        ]
        return Condition(
            name=self.name,
            trials=self._labelled(replace(trials, models=models, tests=tests, audio=pl.concat(audio)), table),
            enroll_rows=enroll_rows,
            enroll_starts=np.searchsorted(owners, np.arange(len(models) + 1)),
            test_rows=test_rows,
            roles=self.spec.roles,
            tags=self.spec.tags,
            calibrate_on=self.spec.calibrate_on,
            allow_leakage=self.spec.allow_leakage,
            text_dependent=self.spec.text_dependent,
            degrade=self.spec.degrade,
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
        listed = self.lists.read(self.spec.trials, self._read_trials)
        trials = self._with_ids(listed, "test")
        if not trials.cells["test"].equals(as_listed := listed.cells[listed.require("test")]):
            trials = trials.with_columns(**{LISTED_TEST: as_listed})
        enroll = None
        if self.spec.enroll is not None:
            enroll = self._with_ids(self._read_enrolments(self.spec.enroll, trials.cells["model"]), "recording")
        elif self.spec.enroll_speakers is not None:
            chosen = self._matching(self.spec.enroll_speakers).select(model="speaker", recording="id")
            enroll = Table.of(Path(f"{self._where}: enroll_speakers"), chosen)
            enroll.refuse("recording", chosen["model"].is_null(), "has no speaker to enrol.")
        return trials, enroll

    def _read_trials(self, path: Path, meaning: Meaning) -> Table | pl.DataFrame:
        return self.reader.told(meaning).trials(path)

    def _read_enrolments(self, spec: ListFile, models: pl.Series) -> Table:
        """'ann a,b' may be a model with a space in its name, and 'a,b' one id. The trials and the corpus tell."""

        def read(spec: ListFile) -> Table:
            return self.lists.read(spec, lambda path, meaning: self.reader.told(meaning).enrollments(path))

        table = read(spec)
        listed = table.cells[table.require("model")]
        unsure = table.separator == "," and not (table.has_header or spec.separator)
        if unsure and listed.str.contains(" ").any() and not listed.is_in(models.unique().implode()).any():
            table = read(spec.model_copy(update={"separator": " "}))
        ids = table.cells[table.require("recording")]
        if not (ids.str.contains(",") & ~ids.is_in(self.catalogue.as_read["id"].implode())).any():
            return table
        return exploded(table, ids.name, ids.str.split(",").list.eval(pl.element().str.strip_chars()))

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
            owners = np.arange(len(models))
            rows = self._find(ids, trials, "model")
            facts = pl.DataFrame()
        else:
            places = find_ids(enroll.cells["model"], models)
            enroll = enroll.filter(pl.Series(places != ABSENT))
            owners = places[places != ABSENT].astype(np.int64)
            self._check_enrolments(models, owners, trials, enroll)
            recordings = Side.of(enroll.cells["recording"])
            rows = self._find(recordings.ids, enroll, "recording")[recordings.index]
            facts = _per_model(enroll.cells.drop("model", "recording"), owners, len(models))
            order = np.argsort(owners, kind="stable")
            owners, rows = owners[order], rows[order]
        if self.spec.models is not None:
            details = self.lists.read(self.spec.models, _read_models)
            details = by_key(details.named(model=details.require(*MODEL_NAMES)), ["model"])
            if gender := details.find("gender", "sex"):
                details = details.with_columns(gender=details.genders(gender))
            details = details.named(speaker=details.find("speaker", "speaker_id"))
            known = at_places(details.cells.drop("model"), find_ids(models, details.text("model")))
            facts = facts.with_columns(known) if facts.width else known
        if "speaker" in facts:
            self._learn_speakers(rows, facts["speaker"].gather(owners))
        if self.partition and self.partition in facts:
            self.catalogue.learn(self.partition, rows, facts[self.partition].gather(owners))
        return owners, rows, facts

    def _check_enrolments(self, models: pl.Series, owners: Rows, trials: Table, enroll: Table) -> None:
        if len(absent := models.filter(np.bincount(owners, minlength=len(models)) == 0)):
            first = (trials.cells["model"] == absent[0]).arg_max() or 0
            self.problems.append(
                f"{trials.at(first)}: {len(absent):,} model(s) are not in {enroll.path}: {first_few(absent, 20)}. "
                "Enrol them, or correct the list."
            )
        again = ~enroll.cells.select(pl.struct("model", "recording").is_first_distinct()).to_series()
        if problem := enroll.describe("recording", again, "is listed twice for one model. Remove one."):
            self.problems.append(problem)

    def _apply_key(self, trials: Trials, table: Table, test_rows: Rows) -> Trials:
        assert self.spec.key is not None
        key = self.lists.read(self.spec.key, self._read_key)
        key = key.with_columns(test=self.reader.recording_ids(key, key.require("test")))
        if self.spec.key.targets_only:
            targets = _trials_of(key.named(model=key.require("model")))
            return replace(trials, classes=checks.classes_by_targets(trials, targets))
        if "label" not in key.columns:
            self._learn_speakers(test_rows, _speakers_in(key, trials.tests.ids, table))
            return trials
        key = key.named(model=key.require("model")).with_columns(label=pl.Series(_classes_of(key)))
        own = [column for column in key.columns if column not in trials.columns]
        key = by_key(replace(key, cells=key.cells.select(own)), ["model", "test"])
        rows = find_trials(trials, _trials_of(replace(key, cells=key.cells.select("model", "test"))))
        table.refuse("test", pl.Series(rows == ABSENT), f"and its model have no label in {key.path}.")
        keyed = key.cells.drop("model", "test")[rows]
        columns = pl.DataFrame([*trials.columns, *keyed.drop("label")])
        return replace(trials, classes=keyed["label"].to_numpy(), columns=columns)

    def _read_key(self, path: Path, meaning: Meaning) -> Table | pl.DataFrame:
        key = Table.of(path, self._read_trials(path, meaning))
        if meaning.targets_only:
            return key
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
                f"{first_few(ids)}. Correct one of them."
            )

    def _learn_partitions(self, column: str, trials: Trials, owners: Rows, enroll_rows: Rows, test_rows: Rows) -> None:
        """A recording of unknown partition is in that of its trials, since no trial crosses partitions."""
        catalogue = self.catalogue
        model_index = trials.models.index
        if not catalogue.column(column, union(enroll_rows, test_rows)).null_count():
            return
        if column in trials.columns:
            first_trials = np.unique(model_index, return_index=True)[1]
            catalogue.learn(column, enroll_rows, trials.columns[column].gather(first_trials[owners]))
        values = catalogue.column(column, enroll_rows).to_frame(column)
        of_models = _per_model(values, owners, len(trials.models))[column]
        catalogue.learn(column, test_rows[trials.tests.index], of_models.gather(model_index))

    def _audio(self, side: str, ids: pl.Series, rows: Rows) -> pl.DataFrame:
        places = self.catalogue.audio[rows].select("path", "channel", "start", "end", "in_samples").cast(pl.String)
        return pl.select(side=pl.lit(side), id=ids, recording=self.catalogue.column("id", rows)).hstack(places)

    def _labelled(self, trials: Trials, table: Table) -> Trials:
        """Without labels, the speakers decide. If they decide no trial, the list is a blind one."""
        if UNLABELLED not in trials.classes:
            return trials
        same_speaker = checks.agreement(trials, trials.models.speakers, trials.tests.speakers)
        if self.spec.text_dependent:  # the right speaker may say the wrong phrase
            return trials
        unknown = same_speaker.is_null()
        if not unknown.all() and not self.problems:  # unknown ids have no speakers, and are reported already
            cause = "has no label, and its speaker or its model's is unknown. Add a `label` column, `key` or speakers."
            table.refuse("test", unknown, cause)
        return replace(trials, classes=same_speaker.cast(pl.Int8).fill_null(UNLABELLED).to_numpy())


def _trials_of(table: Table) -> Trials:
    classes = _classes_of(table) if "label" in table.columns else np.full(len(table), UNLABELLED, np.int8)
    others = table.cells.drop("model", "test", "label", strict=False)
    models, tests = Side.of(table.text("model")), Side.of(table.text("test"))
    return Trials(models, tests, classes, others, readable(table.path), table.lines)


def _classes_of(table: Table) -> NDArray[np.int8]:
    classes = read_classes(table)
    cause = "is a countermeasure's label, and a run verifies speakers. Use a list of target, nontarget and spoof."
    table.refuse("label", pl.Series(classes == BONAFIDE), cause)
    return classes


def _read_models(path: Path, meaning: Meaning) -> Table:
    return read_table(path, (*MODEL_NAMES, "gender", "sex"), meaning=meaning, headed=True)


def _speakers_in(key: Table, tests: pl.Series, trials: Table) -> pl.Series:
    """From a key that gives each test's speaker."""
    key = replace(key, cells=key.cells.select("test", key.require("speaker")))
    key = by_key(key.filter(pl.Series(find_ids(key.cells["test"], tests) != ABSENT)), ["test"])
    speakers = at_places(key.text("speaker").to_frame(), find_ids(tests, key.cells["test"])).to_series()
    unkeyed = trials.cells["test"].is_in(tests.filter(speakers.is_null()).implode())
    trials.refuse("test", unkeyed, f"has no speaker in {key.path}. Check the key's path and columns.")
    return speakers


def _per_model(columns: pl.DataFrame, owners: Rows, models: int) -> pl.DataFrame:
    """A row per model, with the value on which its enrolments agree; null where they do not."""
    if not columns.width:
        return pl.DataFrame()
    owner = " owner"  # no column's name starts with a space
    known = {name: pl.col(name).drop_nulls() for name in columns.columns}
    agreed = columns.group_by(pl.Series(owner, owners)).agg(
        pl.when(values.n_unique() == 1).then(values.first()).alias(name) for name, values in known.items()
    )
    places = np.full(models, ABSENT)
    places[agreed[owner].to_numpy()] = np.arange(len(agreed))
    return at_places(agreed.drop(owner), places)

"""Loads a protocol file and its lists. No audio is opened."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.components import Array, Reader, Rows
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.options import read_toml
from evalkit.protocol.catalogue import Catalogue
from evalkit.protocol.checks import refuse
from evalkit.protocol.conditions import ConditionLoader
from evalkit.protocol.corpus import read_corpus
from evalkit.protocol.fetch import fetched_folder
from evalkit.protocol.lists import Lists
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.names import check_names, require_known
from evalkit.protocol.schema import BACKGROUND_SET, CorpusSpec, Count, ProtocolSpec, SetSpec
from evalkit.tables import Meaning, Table, column_name, read_recordings
from evalkit.text import readable
from evalkit.trials import NONTARGET


def load_protocol(
    name_or_path: str | Path,
    *,
    data: Mapping[str, str | Path] | None = None,
    conditions: Sequence[str] = (),
    allow_commands: bool = False,
) -> Protocol:
    """`data` gives corpora's folders. `conditions` keeps only these, and those that they calibrate on.

    Lists that cannot be read are refused here. Lists that disagree are left to `require_sound`.
    """
    path = installed().find_file("protocol", name_or_path).absolute()
    spec = ProtocolSpec.parse(read_toml(path), str(path))
    check_names(spec, str(path))
    require_known(data or {}, spec.corpora, "--data", "corpus")
    require_known(conditions, spec.conditions, "--condition", "condition")
    loader = _Loader(path, spec, data or {})

    loaded = {}
    failures = []
    for name in _with_calibration(spec, conditions):
        try:
            loaded[name] = loader.condition(name)
        except InputError as error:
            failures.append(str(error))
    refuse(str(path), failures)

    sets, set_problems = {}, {}
    used = {BACKGROUND_SET, *(name for condition in loaded.values() for name in condition.roles.values())}
    for name, set_spec in spec.all_sets.items():
        if name in used:
            sets[name], set_problems[name] = loader.training_set(name, set_spec)
    return Protocol(
        name=spec.name or readable(path.stem),
        description=spec.description,
        path=path,
        sample_rate=spec.sample_rate,
        partition=loader.partition,
        cost=spec.cost,
        recordings=loader.recordings(),
        sets=sets,
        conditions=loaded,
        audio=loader.catalogue.audio,
        faults=loader.catalogue.faults,
        allow_commands=allow_commands,
        set_problems=set_problems,
        tags=frozenset(tag for name, each in spec.conditions.items() for tag in (name, *each.tags)),
        notes=tuple(loader.lists.notes),
    )


class _Loader:
    def __init__(self, path: Path, spec: ProtocolSpec, data: Mapping[str, str | Path]) -> None:
        self.path = path
        self.spec = spec
        readers, meanings = {}, {}
        for name, each in spec.corpora.items():
            readers[name], meanings[name] = _reader_of(each, f"{path}: corpora.{name}")
        places = {name: _locate(name, each, readers[name], path, data) for name, each in spec.corpora.items()}
        self.lists = Lists(path.parent, {name: each if each.is_dir() else each.parent for name, each in places.items()})
        self.catalogue = Catalogue(
            [
                read_corpus(name, each, readers[name], places[name], self.lists, meanings[name])
                for name, each in spec.corpora.items()
            ]
        )
        self.partition = column_name(spec.partition) if spec.partition else None
        if self.partition == "sex":
            self.partition = "gender"
        self._loaded: dict[str, Condition] = {}

    def recordings(self) -> pl.DataFrame:
        recordings = self.catalogue.recordings
        if self.partition and self.partition not in recordings:
            raise InputError(
                f"{self.path}: partition: the recordings have no column '{self.partition}'. "
                + suggest(self.partition, recordings.columns)
            )
        return recordings

    def condition(self, name: str) -> Condition:
        if name not in self._loaded:
            own = self.spec.conditions[name]
            spec = own.model_copy(
                update={
                    "roles": self.spec.roles | own.roles,
                    "allow_leakage": self.spec.allow_leakage + own.allow_leakage,
                }
            )
            reader = self._list_reader(spec.corpus)
            if spec.format not in (None, getattr(reader, "name", None)):
                reader = installed().create(Reader, str(spec.format), f"{self.path}: conditions.{name}")
            condition = ConditionLoader(name, spec, reader, self.catalogue, self.lists, self.partition).load()
            trials = condition.trials
            groups = trials.models.columns.get_column(self.partition or "", default=None)
            model_index = trials.models.index
            counted: dict[str, Array] = {
                "models": np.arange(len(trials.models)),
                "trials": model_index,
                "targets": model_index[trials.labels],
                "nontargets": model_index[trials.classes == NONTARGET],
            }
            mismatches = _count_problems(f"condition '{name}'", spec.expect.items(), counted, groups)
            self._loaded[name] = replace(condition, problems=(*condition.problems, *mismatches))
        return self._loaded[name]

    def training_set(self, name: str, spec: SetSpec) -> tuple[Rows, list[str]]:
        """Its rows, and its problems: those matter only to a run that uses the set."""
        where = f"set '{name}'"
        problems = list[str]()
        try:
            rows = self.catalogue.select(spec.corpus, spec, where)
            if spec.list is not None:
                listed, problems = self._listed(spec)
                rows = np.intersect1d(rows, listed)
            for other in spec.without_speakers_of:
                held_out = self.condition(other).speakers.implode()
                rows = rows[~self.catalogue.column("speaker", rows).is_in(held_out).fill_null(False).to_numpy()]
        except InputError as error:
            return np.empty(0, np.int64), [str(error)]
        if not len(rows):
            problems.append(f"{where}: no recording is left in it, after its `list` or `without_speakers_of`.")
        speakers = self.catalogue.column("speaker", rows)
        counted = {
            "recordings": np.arange(len(rows)),
            "speakers": np.flatnonzero((speakers.is_first_distinct() & speakers.is_not_null()).to_numpy()),
        }
        groups = self.catalogue.column(self.partition, rows) if self.partition else None
        return rows, problems + _count_problems(where, spec.expect.items(), counted, groups)

    def _listed(self, spec: SetSpec) -> tuple[Rows, list[str]]:
        assert spec.list is not None
        table = self.lists.read(spec.list, _read_ids)
        table = table.with_columns(id=table.text(table.require("id")))
        table = table.with_columns(id=self._list_reader(spec.corpus).recording_ids(table, "id"))
        return self.catalogue.find(spec.corpus, table.cells["id"].unique(maintain_order=True), table, "id")

    def _list_reader(self, corpora: Sequence[str]) -> Reader:
        """The corpora's own reader if they have one in common, and otherwise one of plain lists."""
        first, *others = (corpus.reader for corpus in self.catalogue.among(corpora))
        return first if all(other == first for other in others) else _PlainLists()


class _PlainLists(Reader):
    name = "plain list"


def _reader_of(spec: CorpusSpec, where: str) -> tuple[Reader, Meaning]:
    options = dict(spec.model_extra or {})
    own = getattr(installed().find(Reader, spec.format), "model_fields", {})
    stated = {key: options.pop(key) for key in Meaning.model_fields if key in options and key not in own}
    return installed().create(Reader, options | {"use": spec.format}, where), Meaning.parse(stated, where)


def _read_ids(path: Path, meaning: Meaning) -> Table:
    table = read_recordings(path, meaning)
    if table.has_header or "id" in table.columns:
        return table
    return table.named(id="1").filter(table.cells["1"].str.to_lowercase().ne_missing("id"))


def _locate(name: str, spec: CorpusSpec, reader: Reader, protocol: Path, data: Mapping[str, str | Path]) -> Path:
    own = None if spec.path is None else Path(spec.path.replace("\\", "/"))
    if name in data:
        place = Path(data[name]).expanduser().absolute()
    elif own is not None:
        place = protocol.parent / (own.expanduser() if own.parts[:1] == ("~",) else own)
    elif not (place := fetched_folder(name)).is_dir():
        raise InputError(
            f"{protocol.stem}: say where the corpus '{name}' is, with --data {name}=DIR. "
            f"`evalkit show {protocol.stem}` says what it must hold, and whether it can be fetched."
        )
    if reader.file_name and place.is_dir():
        place /= own.name if own and (place / own.name).is_file() else reader.file_name
    if not place.exists():
        raise InputError(f"{place}: corpus '{name}' is not there. Correct its path, or give --data {name}=DIR.")
    return place


def _with_calibration(spec: ProtocolSpec, asked: Sequence[str]) -> list[str]:
    kept = list(asked or spec.conditions)
    for name in kept:  # grows as it goes
        if (other := spec.conditions[name].calibrate_on) and other not in kept:
            kept.append(other)
    return [name for name in spec.conditions if name in kept]


def _count_problems(
    where: str,
    expected: Iterable[tuple[str, Count]],
    counted: Mapping[str, NDArray[np.integer]],
    groups: pl.Series | None,
) -> list[str]:
    """`counted` has an entry for each thing counted: its place in `groups`, which gives its partition."""
    differences = []
    for what, counts in expected:
        for group, count in counts.items() if isinstance(counts, dict) else [("", counts)]:
            found = len(counted[what])
            if group:
                found = 0 if groups is None else int((groups.gather(counted[what]) == group).sum())
            if found != count:
                differences.append(f"{found:,} {what}{f' ({group})' if group else ''} where {count:,} are expected")
    if not differences:
        return []
    return [
        f"{where} has {', '.join(differences)}. Check that the data is complete, and that the protocol's paths, "
        "patterns and columns fit it. To use other data on purpose, change `expect` in a copy of the protocol."
    ]

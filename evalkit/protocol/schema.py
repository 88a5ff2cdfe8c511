"""What a protocol file may say."""

import re
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from evalkit.cost import Cost
from evalkit.options import Options
from evalkit.tables.meaning import Filter, Meaning, Texts

BACKGROUND_SET = "background"


type Count = int | dict[str, int]  # in all, or for each value of the partition


class ListFile(Meaning):
    """A list. Where only its path is needed, the path alone will do."""

    path: Texts = Field(min_length=1)
    """From the protocol's folder, or from `{CORPUS}/`. Of several paths, the first that exists is used.

    A pattern with * joins its files. It ignores case, and also spans folders.
    """

    @model_validator(mode="before")
    @classmethod
    def _expand_path(cls, values: Any) -> Any:
        return {"path": values} if isinstance(values, str | list) else values


class CorpusSpec(Options):
    """Any other key is an option of the corpus's reader, or says what its table means."""

    model_config = ConfigDict(extra="allow")

    format: str
    """The reader's name."""
    path: str | None = None
    """The corpus's file or folder. --data CORPUS=DIR replaces it."""
    root: str | None = None
    """The folder at which recordings' relative paths, and `$data_root`, start; by default, the corpus's."""
    from_path: Texts = ()
    """Regular expressions on each recording's path, in any case. Named groups, as in (?P<speaker>...), are columns."""
    details: tuple[ListFile, ...] = ()
    """Tables of further columns, joined on whichever of their columns holds the ids or the speakers."""
    channel: str | int | None = None
    """The channel of recordings that name none: a, b..., a number from 1, or mix."""
    raw: str | None = None
    """The coding and rate of audio files with no header, as in "alaw:8000"."""
    own_speakers: bool = False
    """True if a speaker id here and the same id in another corpus are different people."""

    @field_validator("from_path")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            if not re.search(r"\(\?P?<\w+>", pattern):
                raise ValueError(f"'{pattern}' has no named group, such as (?P<speaker>[0-9]+)")
        return patterns


class SetSpec(Filter):
    corpus: Texts = ()
    """The corpora to draw on; by default, all."""
    list: ListFile | None = None
    """Keep the recordings of this list: one id a line, or a table with an `id` column."""
    without_speakers_of: Texts = ()
    """Leave out the speakers of these conditions."""
    expect: dict[Literal["speakers", "recordings"], Count] = Field(default_factory=dict)
    """Counts of `speakers` or `recordings` that must match: a number, or one per partition, as { f = 149, m = 144 }."""


class ConditionSpec(Options):
    corpus: Texts = ()
    """The corpora whose recordings the lists name; by default, all."""
    format: str | None = None
    """The reader of the lists; by default, that of the corpus."""
    enroll: ListFile | None = None
    """Each model's recordings. With no enrolment, a model is the recording that has its id."""
    enroll_speakers: dict[str, Texts] | None = None
    """In place of `enroll`: a model for each speaker, named after them, from the recordings that match this filter."""
    models: ListFile | None = None
    """A table of each `model`'s `speaker` or other details."""
    trials: ListFile | None = None
    """Models and tests. Labels come from `key`, else from this list, else from the speakers."""
    key: ListFile | None = None
    """Labels for `trials`: a `label` for each `model` and `test`, or the true `speaker` of each `test`."""
    make_trials: dict[str, Texts] | None = None
    """In place of lists: the reader's own rule, on the recordings that match this filter."""
    text_dependent: bool = False
    """True where the right speaker with the wrong phrase is a non-target."""
    calibrate_on: str | None = None
    """The condition whose trials give the calibration and fusion weights. Without it, they are cross-validated."""
    roles: dict[str, str] = Field(default_factory=dict)
    """The set for a data role, in this condition."""
    degrade: dict[Literal["enroll", "test"], dict[str, Any]] = Field(default_factory=dict)
    """What happens to its audio before any system hears it, as in { test.snr = 10 }."""
    tags: Texts = ()
    """Names by which a system's [when.TAG] sections find this condition."""
    allow_leakage: Texts = ()
    """Sets, or the calibration condition, that may share speakers or audio with this condition."""
    expect: dict[Literal["models", "trials", "targets", "nontargets"], Count] = Field(default_factory=dict)
    """Counts of `models`, `trials`, `targets` or `nontargets` that must match."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        lists = (self.trials, self.enroll, self.enroll_speakers, self.key)
        if self.make_trials is not None and any(each is not None for each in lists):
            raise ValueError("make_trials takes the place of trials, enroll and key: give one or the others")
        if self.make_trials is None and self.trials is None:
            raise ValueError('it needs a trial list, as in trials = "trials.tsv"')
        if self.enroll is not None and self.enroll_speakers is not None:
            raise ValueError("give enroll or enroll_speakers, not both")
        return self


class ProtocolSpec(Options):
    name: str | None = None
    """By default, the file's stem."""
    description: str = ""
    """A sentence for reports."""
    sample_rate: int = Field(ge=1000, le=384_000)
    """Audio at a higher rate is resampled to this one, and audio at a lower rate is refused."""
    partition: str | None = None
    """A column of the recordings whose values each get background models of their own. No trial may cross it."""
    cost: Cost = Field(default_factory=Cost)
    """A preset's name, or a table of a cost's keys. The default is sre08."""
    corpora: dict[str, CorpusSpec] = Field(min_length=1)
    """Where recordings come from."""
    background: SetSpec | None = None
    """The data of every role that has no set of its own."""
    sets: dict[str, SetSpec] = Field(default_factory=dict)
    """Further training data, by name."""
    roles: dict[str, str] = Field(default_factory=dict)
    """The set for a data role, in every condition."""
    allow_leakage: Texts = ()
    """Sets, or calibration conditions, that may share speakers or audio with any condition."""
    conditions: dict[str, ConditionSpec] = Field(min_length=1)
    """Each gives a result for every system."""

    @model_validator(mode="after")
    def _one_background(self) -> Self:
        if self.background is not None and BACKGROUND_SET in self.sets:
            raise ValueError("give [background] or [sets.background], not both")
        return self

    @property
    def all_sets(self) -> dict[str, SetSpec]:
        return ({} if self.background is None else {BACKGROUND_SET: self.background}) | self.sets

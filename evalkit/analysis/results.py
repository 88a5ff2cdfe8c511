"""What an evaluation found, and its form as results.json."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import ConfigDict, Field, SkipValidation, ValidationError

from evalkit import notebook
from evalkit.analysis.scored import Account, Place, Record, Scored
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.text import show

FORMAT = 1
CONFIDENCE = 0.95
GRID, KIND, LEVEL, CLEAN = "grid", "kind", "level", "clean"
"""A robustness run has its grid's name in the provenance, and each row's kind and level in its sweep."""


class MetricInfo(Record):
    """All that a report needs to know of a metric."""

    name: str
    """Its key in each row."""
    label: str
    lower_is_better: bool = True
    percent: bool = False
    decimals: int | None = 3
    """None for a setting, which is printed in full and is not ranked."""
    rule: str = ""
    needs_llrs: bool = False
    shown: bool = True
    """Whether tables show it. The others are in results.json and data frames only."""
    at_threshold: bool = False
    """Whether it belongs to the operating point, which has tables of its own."""

    @property
    def heading(self) -> str:
        return f"{self.label} %" if self.percent else self.label

    def display(self, value: float, signed: bool = False) -> str:
        """The value as tables print it, with no unit."""
        if self.decimals is None:
            return show(value)
        return f"{value * (100 if self.percent else 1):{'+' if signed else ''}z.{self.decimals}f}"

    def with_unit(self, value: float) -> str:
        return self.display(value) + ("%" if self.percent else "")


class OperatingPoint(Record):
    threshold: float
    """A score at or above it is accepted. With repeats, the mean of the seeds'."""
    p_miss: float | None
    p_fa: float | None
    chosen_on: str | None = None
    """The condition. None for a threshold that was given."""
    of: str | None = None
    """The baseline, where the threshold is its own."""


@dataclass(frozen=True)
class Members:
    """A group's rows in its list of trials, for plots. They are not in results.json."""

    rows: Any = field(default=None, compare=False)


class _Figures(Place):
    group: dict[str, str] = {}
    """{column: value} in a breakdown; empty for all of the condition's trials."""
    targets: int
    nontargets: int
    spoofs: int = 0
    countermeasure: bool = False
    """Whether the targets are bona fide recordings, and the non-targets are spoofs."""
    equalised: bool = False
    """Whether the cost's partitions weigh the same, in every metric."""
    metrics: dict[str, float | None]
    """Rates are fractions. With repeats, the mean over seeds. A metric that needs LLRs is absent without them."""
    undefined: dict[str, str] = {}
    """Why each metric that is None is so."""
    failed: list[str] = []
    """Those of them that raised an error."""
    intervals: dict[str, tuple[float, float]] = {}
    operating_point: OperatingPoint | None = None
    resampled: str = ""
    """What the bootstrap drew, such as '40 speakers'."""
    of_speakers: bool = False
    """Whether those are known to be speakers."""
    members: SkipValidation[Members] = Field(default=Members(), exclude=True, repr=False)
    seeds: list[int] = []
    repeats: dict[str, list[float]] = {}
    """Each metric's value at each seed, where there are several."""
    spread: dict[str, float] = {}
    """The standard deviation of those values."""
    trials: str = ""
    """A digest of the condition's trials and labels, whatever their order."""


class Row(Account, _Figures):
    """One system on one condition, at one sweep point, over all trials or one group of them."""


class Comparison(Place):
    """One metric of a system minus the baseline's, on the same trials and resamples."""

    baseline: str
    group: dict[str, str] = {}
    metric: str
    difference: float
    interval: tuple[float, float]
    p_value: float
    """Two-sided. It and the interval are corrected for `family` comparisons."""
    family: int = 1
    correction: str = "Bonferroni"
    """The default is that of results which name none."""

    @property
    def significant(self) -> bool:
        return self.p_value < 1 - CONFIDENCE


class Choice(Place):
    """The sweep point at which a system is judged on a condition."""

    chosen_on: str
    metric: str


class Gate(Record):
    metrics: list[str]
    tests: int
    untested: list[str]
    """Systems and conditions that could not be compared with the baseline."""
    worse: list[Comparison]

    @property
    def passed(self) -> bool:
        return self.tests > 0 and not self.untested and not self.worse


class Results(Record):
    """A row for each system and condition, with differences and notes. A notebook displays it as tables."""

    model_config = ConfigDict(populate_by_name=True)

    format: int = FORMAT
    rows: list[Row] = Field(validation_alias="results", serialization_alias="results")
    comparisons: list[Comparison] = []
    group_comparisons: list[Comparison] = []
    """Each group's error rates at the threshold, minus those of the other trials."""
    choices: list[Choice] = []
    gate: Gate | None = None
    at_fa: float | None = None
    cost: Cost = Field(default_factory=Cost)
    metrics: list[MetricInfo] = []
    resamples: int = 0
    seed: int = 0
    """The bootstrap's."""
    notes: list[str] = []
    """Sentences that every report must show: each row's notes, once, and the evaluation's own."""
    provenance: dict[str, Any] = {}
    scored: SkipValidation[Sequence[Any]] = Field((), exclude=True, repr=False)
    """The `Scored` objects behind the rows, for plots and score files. They are not in results.json."""
    reused: dict[str, tuple[int, int]] = Field(default={}, exclude=True, repr=False)
    """For each kind of a run's work: how much came from the cache, and how much there was."""

    @property
    def shown(self) -> list[MetricInfo]:
        return [metric for metric in self.metrics if metric.shown]

    @property
    def caption(self) -> str:
        """States the cost, the metrics' rules and what the intervals mean."""
        sentences = [self.cost.caption, *self._weighting, *(metric.rule for metric in self.shown if metric.rule)]
        overall = [row for row in self.rows if not row.group] or self.rows
        if drawn := dict.fromkeys(row.resampled for row in overall if row.intervals):
            units = re.sub(r" speakers(?= or [\d,]+ speakers( or|$))", "", " or ".join(drawn))  # "16 or 20 speakers"
            sentences.append(f"{CONFIDENCE:.0%} intervals: {self.resamples:,} resamples of {units}.")
        return " ".join(sentences)

    @property
    def _weighting(self) -> list[str]:
        columns = ", ".join(self.cost.equalise)
        sentences = []
        kinds = {row.equalised for row in self.rows if row.targets} if self.cost.equalise else set()
        for equalised in sorted(kinds, reverse=True):
            conditions = dict.fromkeys(row.condition for row in self.rows if row.equalised == equalised)
            where = f" in {', '.join(conditions)}" if len(kinds) > 1 else ""
            if equalised:
                sentences.append(f"All figures{where} are equalised over {columns}.")
            else:
                sentences.append(f"Trials{where} are pooled: the official figure is equalised, which needs {columns}.")
        return sentences

    def scored_for(self, row: Row) -> list[Scored]:
        """The scores of a row's whole condition, one per seed."""
        place = (row.system, row.condition, row.sweep)
        return [one for one in self.scored if (one.system, one.condition, one.sweep) == place]

    def _repr_html_(self) -> str:
        """How a notebook displays the results."""
        return notebook.RENDERERS["html"](self)

    def to_json(self) -> str:
        """As results.json holds it."""
        return self.model_dump_json(by_alias=True, indent=2)

    @classmethod
    def from_json(cls, text: str | bytes, where: str | Path = "results.json") -> Self:
        try:
            values = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: not valid JSON: {error}") from None
        version = values.get("format") if isinstance(values, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{where}: not a results file of evalkit, since it has no 'format' number.")
        if version > FORMAT:
            raise InputError(f"{where}: it has format {version}, and this release reads {FORMAT}. Upgrade evalkit.")
        try:
            return cls.model_validate({**values, "scored": ()})
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"{where}: damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from None

    def to_frame(self) -> pl.DataFrame:
        """A row per result, with a column per swept option, `by` column, metric, interval end and spread."""
        records = []
        for row in self.rows:
            numbers: dict[str, Any] = {"targets": row.targets, "nontargets": row.nontargets}
            for name, value in row.metrics.items():
                numbers[name] = value
                if name in row.intervals:
                    numbers[f"{name}_low"], numbers[f"{name}_high"] = row.intervals[name]
                if name in row.spread:
                    numbers[f"{name}_spread"] = row.spread[name]
            names = {"system": row.system, "condition": row.condition, **row.sweep}
            groups = {f"by_{column}": value for column, value in row.group.items()}
            records.append(names | groups | numbers)
        return pl.DataFrame(records, infer_schema_length=None, strict=False)

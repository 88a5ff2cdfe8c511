"""One system's scores, and the account of how they were made."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, SkipValidation, computed_field, model_validator

from evalkit.components import Array
from evalkit.trials import Trials


class Record(BaseModel):
    """Unknown keys are ignored, so that a later release can add some without a new format."""

    model_config = ConfigDict(frozen=True, defer_build=True, arbitrary_types_allowed=True)


class Decision(Record):
    """What the data decided: the value of an "auto" option, or the number of examples in a data role."""

    subject: str
    """The option, as in "backend.rank", or the role."""
    value: Any
    kind: Literal["option", "training", "cohort"] = "option"
    partition: str = "all"
    part: str = ""
    """Of a fused system."""

    @property
    def label(self) -> str:
        return self.subject if self.kind == "option" else f"{self.subject} examples"


class Place(Record):
    system: str
    condition: str
    sweep: dict[str, Any] = {}


class Account(Place):
    calibration: dict[str, Any] | None = None
    """{"fitted_on": condition, "parts": [names], the fuser's weights, and any "cross_validated": over what}

    Version 0.1.0 could fit weights on the trials that it judged, and then set "on_itself".
    """
    options: dict[str, Any] = {}
    """Every option of the system, as {"ubm": {"use": ..., ...}, ...}."""
    decided: list[Decision] = []
    notes: list[str] = []
    """Sentences that every report must show, such as a count of resampled files."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def resolved(self) -> dict[str, dict[str, Any]]:
        """`decided` for a quick look, as in {"f": {"jfa: backend.rank": 43}}."""
        found: dict[str, dict[str, Any]] = {}
        for each in self.decided:
            found.setdefault(each.partition, {})[f"{each.part}: {each.label}".removeprefix(": ")] = each.value
        return found

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, values: Any) -> Any:
        """Version 0.1.0 stored only `resolved`, and did not name a calibration's parts."""
        if not isinstance(values, dict) or "decided" in values:
            return values
        old = _OldAccount.model_validate(values)
        decided = [_decision(partition, *item) for partition, own in old.resolved.items() for item in own.items()]
        if (calibration := old.calibration) and "parts" not in calibration:
            weights = calibration.get("weights")
            calibration["parts"] = list(weights) if isinstance(weights, dict) else [values.get("system")]
        return values | {"decided": decided, "calibration": calibration}


class _OldAccount(Record):
    resolved: dict[str, dict[str, Any]] = {}
    calibration: dict[str, Any] | None = None


def _decision(partition: str, key: str, value: Any) -> Decision:
    part, _, label = key.rpartition(": ")
    subject = label.removesuffix(" examples")
    kind: Any = "option"
    if subject != label:
        kind = "cohort" if subject.endswith("cohort") else "training"
    return Decision(subject=subject, value=value, kind=kind, partition=partition, part=part)


class Scored(Account):
    """One system's scores on one condition, at one sweep point and seed."""

    trials: SkipValidation[Trials]
    scores: SkipValidation[Array]
    """Before calibration, or a fused system's output."""
    llrs: SkipValidation[Array | None] = None
    seed: int | None = None

    def changed(self, **fields: Any) -> Scored:
        return self.model_copy(update=fields)

    def judged(self) -> Scored:
        """On the targets and non-targets alone."""
        return self.keeping(self.trials.is_judged)

    def keeping(self, marked: Array) -> Scored:
        if marked.all():
            return self
        llrs = None if self.llrs is None else self.llrs[marked]
        trials = self.trials.judged if (marked == self.trials.is_judged).all() else self.trials.take(marked)
        return self.changed(trials=trials, scores=self.scores[marked], llrs=llrs)

"""The detection cost in force: DCF = Cmiss Ptar Pmiss + Cfa (1 - Ptar) Pfa."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from evalkit.errors import suggest
from evalkit.options import Options

type Prior = Annotated[float, Field(gt=0, lt=1)]

_UNIT = {"c_miss": 1, "c_fa": 1, "normalize": True}
_TELEPHONE = {
    "equalise": ("num_enroll_segs", "phone_num_match", "gender", "source_type"),
    "without": {"data_source": "vast"},
    "without_nontargets": {"phone_num_match": "Y"},
}
_MATCHED = {"equalise": ("gender", "source_type_match", "language_match")}
PRESETS: dict[str, dict[str, Any]] = {
    "sre08": {"p_target": 0.01, "c_miss": 10, "c_fa": 1, "normalize": False},
    "evalita": {"p_target": 0.5, "c_miss": 10, "c_fa": 1, "normalize": False},
    "sre10": {"p_target": 0.001, **_UNIT},
    "sre12": {"p_target": (0.01, 0.001), **_UNIT},
    **{name: {"p_target": (0.01, 0.005), **_UNIT, **_TELEPHONE} for name in ("sre16", "sre18", "sre19")},
    "sre18-video": {"p_target": 0.05, **_UNIT, "without": {"data_source": "cmn2"}},
    "sre19-av": {"p_target": 0.05, **_UNIT},
    "sre21": {"p_target": (0.01, 0.05), **_UNIT, **_MATCHED},
    "sre24": {"p_target": (0.01, 0.005), **_UNIT, **_MATCHED},
    "voxsrc": {"p_target": 0.05, **_UNIT},
    "voxceleb": {"p_target": 0.01, **_UNIT},
    "voxceleb-0.001": {"p_target": 0.001, **_UNIT},
    "asvspoof5": {"p_target": 0.95, "c_miss": 1, "c_fa": 10, "normalize": True, "countermeasure": True},
}


class ErrorWeights(NamedTuple):
    """The cost at one prior is `miss` Pmiss + `false_alarm` Pfa."""

    miss: float
    false_alarm: float

    @property
    def threshold(self) -> float:
        """The Bayes threshold for natural-log likelihood ratios."""
        return math.log(self.false_alarm / self.miss)


class Cost(Options):
    """A detection cost. Wherever one is expected, a preset's name will do."""

    p_target: Prior | Annotated[tuple[Prior, ...], Field(min_length=1)] = 0.01
    """The prior of a target trial, or several priors whose costs are averaged."""
    c_miss: float = Field(default=10, gt=0)
    """The cost of rejecting a target."""
    c_fa: float = Field(default=1, gt=0)
    """The cost of accepting a non-target."""
    normalize: bool = False
    """Divide by the cost of the better of always accepting and always rejecting."""
    equalise: tuple[str, ...] = ()
    """Where the trials have these columns, each combination of their values weighs the same within a class."""
    without: dict[str, str] = Field(default_factory=dict)
    """Trials with one of these values belong to another task."""
    without_nontargets: dict[str, str] = Field(default_factory=dict)
    """Non-targets with one of these values are in no partition."""
    countermeasure: bool = False
    """Whether it is meant for bona fide recordings against spoofs."""

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, name: Any) -> Any:
        """A preset, or the user's own cost as in 'p_target=0.01+0.005,c_miss=1,c_fa=1,normalize=true'."""
        if not isinstance(name, str):
            return name
        if "=" not in name:
            if name.lower() not in PRESETS:
                raise ValueError(f"there is no cost called '{name}'. {suggest(name, PRESETS)}")
            return PRESETS[name.lower()]
        values: dict[str, Any] = {}
        for setting in name.split(","):
            key, _, value = (part.strip() for part in setting.partition("="))
            values[key] = value.split("+") if key == "equalise" or (key == "p_target" and "+" in value) else value
        return values

    @model_validator(mode="after")
    def _require_all_three(self) -> Self:
        """Someone who gives only a prior hardly expects the default Cmiss of 10."""
        missing = [key for key in ("p_target", "c_miss", "c_fa") if key not in self.model_fields_set]
        if 0 < len(missing) < 3:
            raise ValueError(f"also give {' and '.join(missing)}, as in p_target=0.01, c_miss=1, c_fa=1")
        return self

    @classmethod
    def of(cls, cost: Cost | str | Mapping[str, Any]) -> Cost:
        return cls.parse(cost, "cost")

    @property
    def priors(self) -> tuple[float, ...]:
        return self.p_target if isinstance(self.p_target, tuple) else (self.p_target,)

    @property
    def points(self) -> list[ErrorWeights]:
        """One per prior, normalised if this cost is."""
        points = []
        for prior in self.priors:
            miss, false_alarm = self.c_miss * prior, self.c_fa * (1 - prior)
            scale = min(miss, false_alarm) if self.normalize else 1
            points.append(ErrorWeights(miss / scale, false_alarm / scale))
        return points

    @property
    def threshold(self) -> float:
        """The Bayes threshold: accept an LLR at or above it. With several priors, the mean of theirs."""
        return sum(point.threshold for point in self.points) / len(self.priors)

    @property
    def effective_prior(self) -> float:
        """The prior that has the same threshold at unit costs."""
        return 1 / (1 + math.exp(self.threshold))

    @property
    def caption(self) -> str:
        priors = " and ".join(f"{prior:g}" for prior in self.priors) + (" (averaged)" if len(self.priors) > 1 else "")
        scale = "normalised" if self.normalize else "not normalised"
        return f"DCF: Cmiss {self.c_miss:g}, Cfa {self.c_fa:g}, Ptarget {priors}, {scale}."

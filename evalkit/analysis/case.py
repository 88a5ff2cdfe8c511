"""What a forensic case found, and its form as case.json. Likelihood ratios are in log10 here, as reports give them."""

from typing import Any, Literal

from pydantic import Field

from evalkit.analysis.scored import Record, Scored

type Role = Literal["known", "questioned"]
type Range = tuple[float, float]


class Propositions(Record):
    """In the user's words."""

    same_speaker: str
    different_speaker: str
    population: str


class Exhibit(Record):
    """One of the case's files."""

    role: Role
    path: str
    sha256: str
    format: str
    sample_rate: int
    channels: int
    channel: str
    """The one that was used, if that was a choice."""
    seconds: float
    speech_seconds: float


class Check(Record):
    """One measure of the case's audio, against the validation recordings of its side."""

    role: Role
    path: str = ""
    """Empty if it is of all that side's files."""
    measure: str
    unit: str
    value: float
    usual: float
    """The median in the validation."""
    allowed: Range

    @property
    def passed(self) -> bool:
        return self.allowed[0] <= self.value <= self.allowed[1]


class Validation(Record):
    """Of likelihood ratios that were each calibrated without the trial's two speakers, and are not bounded."""

    cllr: float
    min_cllr: float
    eer: float
    intervals: dict[str, Range]
    bounded_cllr: float
    bounds: Range
    """ELUB."""
    misleading_same_speaker: float
    """The share of same-speaker trials with an LR below 1."""
    misleading_different_speaker: float
    """The share of different-speaker trials with an LR above 1."""
    speakers: int
    targets: int
    nontargets: int
    trials: str
    """A digest of the list."""
    calibration: dict[str, Any]
    """The weights that all trials give, which the case gets."""


class Setup(Record):
    """What was validated, and on what."""

    system: str
    options: dict[str, Any]
    protocol: str
    description: str
    condition: str
    where: dict[str, list[str]]
    sample_rate: int
    degradations: dict[Role, list[dict[str, Any]]]
    partition_column: str | None


class Case(Record):
    """What `evalkit.case` found, as case.json holds it."""

    format: int = 1
    title: str
    log10_lr: float | None = None
    """Within the validation's bounds. None if there are `reasons` to give none."""
    interval: Range | None = None
    """How far other validation speakers could move it."""
    unbounded_log10_lr: float | None = None
    reasons: list[str] = Field(default_factory=list)
    propositions: Propositions
    exhibits: list[Exhibit]
    partition: str | None = None
    checks: list[Check] = Field(default_factory=list)
    validation: Validation | None = None
    """None if the case's files hold no speech to match."""
    setup: Setup
    notes: list[str] = Field(default_factory=list)
    provenance: dict[str, Any]
    command: str
    scored: Scored | None = Field(default=None, exclude=True, repr=False)
    """The validation's trials, with their natural-log LLRs."""

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

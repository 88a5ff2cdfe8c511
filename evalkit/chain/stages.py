"""A chain's components in their order, before any is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from evalkit.chain.calls import calling
from evalkit.components import (
    AudioStage,
    Augmenter,
    Backend,
    Component,
    FeatureExtractor,
    Normalizer,
    Scorer,
    Trainable,
    Transform,
    Ubm,
    Vad,
    VectorBackend,
)
from evalkit.components.registry import describe, installed
from evalkit.errors import InputError, suggest
from evalkit.options import Options

BACKGROUND, ENROLL, TEST = USES = ("background", "enroll", "test")
"""What a recording can be used as. Each use has audio stages of its own."""
SLOTS: dict[str, type[Component]] = {
    base.kind: base for base in (Augmenter, Vad, FeatureExtractor, Ubm, Backend, Scorer, Normalizer)
}
"""The kinds of which a chain has at most one."""


class Background(Options):
    minutes: float | None = Field(default=None, gt=0)
    """Minutes of background speech per partition, counted after VAD; by default, all."""


@dataclass(frozen=True, kw_only=True)
class Chain:
    """The components that lead from recordings to one score per trial."""

    name: str = ""
    degraded: bool = False
    """Whether its audio stages begin with a condition's degradations."""
    audio: Mapping[str, tuple[AudioStage, ...]] = field(default_factory=dict)
    """By use."""
    crops: Mapping[str, float] = field(default_factory=dict)
    """By use: the most seconds of each recording. An enrolment that is cropped keeps only its first."""
    augment: Augmenter | None = None
    vad: Vad | None = None
    features: FeatureExtractor | None = None
    ubm: Ubm | None = None
    backend: Backend
    transforms: tuple[Transform, ...] = ()
    scorer: Scorer
    normalizer: Normalizer | None = None
    partition: bool = True
    background: Background = field(default_factory=Background)

    def trainables(self) -> list[Trainable]:
        """The stages after the front end, in order."""
        found = [self.ubm, self.backend, *self.transforms, self.scorer, self.normalizer]
        return [component for component in found if component is not None]

    def components(self) -> list[Component]:
        audio = [stage for stages in self.audio.values() for stage in stages]
        found = [*audio, self.augment, self.vad, self.features, *self.trainables()]
        return [component for component in found if component is not None]

    def roles(self) -> list[str]:
        return list(dict.fromkeys(need.role for component in self.trainables() for need in component.needs()))

    @property
    def pools_recordings(self) -> bool:
        """Whether an example's vector is the mean of its recordings', and not that of their frames joined."""
        of_network = self.features is not None and self.features.feeds_a_network and self.ubm is None
        return self.backend.pools_recordings or (of_network and isinstance(self.backend, VectorBackend))

    @property
    def symmetric(self) -> bool:
        """Whether the stages after the front end treat an enrolment and a test alike."""
        scorer, normalizer = self.scorer, self.normalizer
        scoring_methods = "enroll", "score_block", "score_test", "score_trials"
        scores_alike = scorer.symmetric and scorer.keeps("symmetric", *scoring_methods)
        normalises_alike = normalizer is None or (
            normalizer.symmetric and normalizer.keeps("symmetric", "model_statistics", "test_statistics")
        )
        return self.backend.symmetric and scores_alike and normalises_alike

    def copies(self, role: str) -> int:
        """How many augmented copies of each recording the role gets."""
        if self.augment is None or (self.augment.roles and role not in self.augment.roles):
            return 0
        return self.augment.copies

    def sample_rate(self, protocol_rate: int) -> int:
        """The front end's."""
        assert self.features is not None
        with calling(self.features):
            return self.features.sample_rate(protocol_rate)

    def options(self) -> dict[str, Any]:
        """A system table that states every option."""
        table: dict[str, Any] = {}
        if self.audio:
            table["audio"] = {use: list(map(describe, stages)) for use, stages in self.audio.items()}
        table |= {slot: describe(part) for slot in SLOTS if (part := getattr(self, slot)) is not None}
        if self.vad is None and self.features is not None and self.features.default_vad() is not None:
            table["vad"] = "none"
        transforms = list(map(describe, self.transforms))
        return table | {"transforms": transforms, "partition": self.partition, "background": dict(self.background)}

    def require_fit(self) -> None:
        """Refuse components that cannot work together."""
        backend, features = self.backend, self.features
        if backend.uses_frames != (features is not None):
            needs = "needs" if backend.uses_frames else "takes no"
            raise InputError(f"the backend '{backend.name}' {needs} `features`.")
        for slot in ("audio", "augment", "vad"):
            if getattr(self, slot) not in (None, {}) and not (features is not None and features.reads_audio):
                raise InputError(f"`{slot}` needs `features` that are computed from audio.")
        if features is None and self.background.minutes is not None:
            raise InputError("background.minutes counts feature frames, and this system has no `features`.")
        self.require_forms()
        for role in self.augment.roles if self.augment is not None else ():
            if role not in self.roles():
                raise InputError(f"augment: no component here has the role '{role}'. {suggest(role, self.roles())}")
        for stage in (stage for stages in self.audio.values() for stage in stages):
            if isinstance(stage, Augmenter) and (stage.copies > 1 or stage.roles):
                raise InputError(f"audio: here '{stage.name}' replaces recordings. For copies, put it in `augment`.")

    def require_forms(self) -> None:
        backend, ubm, scorer = self.backend, self.ubm, self.scorer
        if ubm is None and (backend.ubm_forms or backend.uses_statistics or scorer.uses_statistics):
            raise InputError(f"the backend '{backend.name}' with the scorer '{scorer.name}' needs a `ubm`.")
        if ubm is not None and ubm.form not in backend.ubm_forms:
            wanted = f"a UBM of the form {' or '.join(backend.ubm_forms)}" if backend.ubm_forms else "no `ubm`"
            raise InputError(f"the backend '{backend.name}' takes {wanted}, but '{ubm.name}' is a {ubm.form}.")
        if backend.pools_recordings and backend.uses_statistics:
            raise InputError(f"the backend '{backend.name}' cannot both pool recordings and use statistics.")
        form = backend.bind(ubm=ubm).form
        if self.transforms and form != "vectors":
            raise InputError(f"transforms need vectors, but the backend '{backend.name}' gives {form} models.")
        if form not in scorer.forms:
            fitting = [other.name for other in installed().classes(Scorer) if form in other.forms]
            raise InputError(
                f"the scorer '{scorer.name}' cannot score the {form} models of the backend '{backend.name}'. "
                f"Scorers that can: {', '.join(fitting) or 'none'}."
            )

"""What results say of a trained chain: what its data decided, and what cannot be checked."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evalkit.analysis.scored import Decision
from evalkit.chain.stages import Chain
from evalkit.chain.trained import TrainedChain


def decisions(trained: TrainedChain, partition: str) -> Iterator[Decision]:
    counts = {(role, count) for stage in trained.stages for role, count in stage.examples.items()}
    sizes_of_role = Counter(role for role, _ in counts)
    for given, stage in zip(trained.chain.trainables(), trained.stages, strict=True):
        name = given.name if given.kind == "transform" else given.kind
        for role, count in stage.examples.items():
            subject = role if sizes_of_role[role] == 1 else f"{role} ({name})"
            kind: Any = "cohort" if given.kind == "normalizer" else "training"
            yield Decision(subject=subject, value=count, kind=kind, partition=partition)
        before = given.model_dump(mode="json")
        for option, value in stage.component.model_dump(mode="json").items():
            if value != before[option]:
                yield Decision(subject=f"{name}.{option}", value=value, partition=partition)


def id_notes(chain: Chain) -> list[str]:
    return [
        f"The {each.kind} '{each.name}' reads recordings' ids, so evalkit cannot check that its scores rest on audio."
        for each in chain.components()
        if each.reads_ids or not getattr(each, "uses_frames", True)
    ]

"""A trained chain as a description and named arrays, and back again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evalkit.chain.cohorts import Cohorts
from evalkit.chain.frontend import FrontEnd
from evalkit.chain.handles import load_rows
from evalkit.chain.scoring import score_trials
from evalkit.chain.stages import ENROLL, SLOTS, TEST, Chain
from evalkit.chain.trained import TrainedChain
from evalkit.components import UNKNOWN_SPEAKER, Arrays, AudioStage, Batch, Frames, Transform
from evalkit.components.data import join_frames
from evalkit.components.registry import describe, installed


def nest(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def for_new_audio(trained: TrainedChain) -> TrainedChain:
    """Without the stages that only the background went through."""
    audio = {use: stages for use, stages in trained.chain.audio.items() if use in (ENROLL, TEST)}
    return replace(trained, chain=replace(trained.chain, audio=audio, augment=None))


def save(trained: TrainedChain, sample_rate: int, seed: int) -> tuple[dict[str, Any], Arrays]:
    """Everything that the chain has learnt, with its cohorts."""
    arrays: Arrays = {}
    for place, stage in enumerate(trained.stages):
        arrays |= nest(str(place), stage.trained.get().state)
    z_cohort: Sequence[Batch] = []
    if cohorts := trained.cohorts:
        z_cohort = cohorts.tests
        arrays |= nest("t-cohort", load_rows(cohorts.models))
        if cohorts.statistics is not None:
            arrays["t-cohort statistics"] = cohorts.statistics
    with_frames = bool(z_cohort) and _reads_frames(trained, z_cohort[0])
    for number, batch in enumerate(z_cohort):
        arrays |= nest(f"z-cohort/{number}", _save_tests(batch.copy(), trained, with_frames))
    options = trained.chain.options()
    description: dict[str, Any] = {slot: options[slot] for slot in ("audio", "vad", "features") if slot in options}
    description |= {
        "sample_rate": sample_rate,
        "seed": seed,
        "components": [[stage.component.kind, describe(stage.component)] for stage in trained.stages],
        "z_batches": len(z_cohort),
    }
    return description, arrays


def load_chain(description: Mapping[str, Any], where: str) -> Chain:
    create = partial(installed().create, where=where)
    slots: dict[str, Any] = {"features": create(SLOTS["features"], description["features"]), "transforms": ()}
    if "vad" not in description:  # format 1 had only the front end's own
        slots["vad"] = slots["features"].default_vad()
    elif description["vad"] != "none":
        slots["vad"] = create(SLOTS["vad"], description["vad"])
    for kind, spec in description["components"]:
        if kind == Transform.kind:
            slots["transforms"] += (create(Transform, spec),)
        else:
            slots[kind] = create(SLOTS[kind], spec)
    by_use = description.get("audio", {}).items()
    return Chain(audio={use: tuple(create(AudioStage, spec) for spec in specs) for use, specs in by_use}, **slots)


def load_front_end(chain: Chain, description: Mapping[str, Any], use: str) -> FrontEnd:
    return FrontEnd.of(chain, use, description["sample_rate"], description.get("seed", 0))


def load(chain: Chain, description: Mapping[str, Any], arrays: Arrays) -> TrainedChain:
    trained = TrainedChain(chain)
    for place, component in enumerate(chain.trainables()):
        trained = trained.restore(component, under(str(place), arrays))
    if chain.normalizer is None:
        return trained
    t_cohort = under("t-cohort", arrays)
    cohorts = Cohorts(
        scorer=trained.scorer,
        normalizer=trained.stages[-1].trained,
        tests=[_load_tests(under(f"z-cohort/{number}", arrays)) for number in range(description["z_batches"])],
        models=[Batch.of(arrays=t_cohort)] if t_cohort else [],
        statistics=arrays.get("t-cohort statistics"),
    )
    return replace(trained, cohorts=cohorts)


def _reads_frames(trained: TrainedChain, tests: Batch) -> bool:
    """A cohort's frames are large and private, so they are saved only for a scorer that is seen to ask for them."""
    asked = []

    def read(source: Iterable[Any]) -> Frames:
        assert tests.read_frames is not None
        asked.append(source)
        return tests.read_frames(source)

    models = load_rows(trained.models([tests]))
    first = np.zeros(1, np.intp)
    score_trials(trained.scorer.get(), models, replace(tests, read_frames=read), first, first)
    return bool(asked)


def _save_tests(tests: Batch, trained: TrainedChain, with_frames: bool) -> Arrays:
    """With no speaker codes: a guessed id could be checked against one, and only training needed them."""
    arrays = {"lengths": tests.lengths, **nest("arrays", tests.arrays)}
    if trained.chain.scorer.uses_statistics:
        arrays |= nest("statistics", tests.statistics)
    if with_frames:
        arrays["frames"] = np.concatenate(list(tests.each_frames()))
    return arrays


def _load_tests(arrays: Arrays) -> Batch:
    lengths = arrays["lengths"]
    frames = np.split(arrays.get("frames", np.empty(0)), np.cumsum(lengths)[:-1])
    return Batch(
        speakers=np.full(len(lengths), UNKNOWN_SPEAKER, np.uint64),
        recordings=[("of the cohort",)] * len(lengths),
        part_lengths=list(zip(lengths.tolist())),
        sources=[[matrix] for matrix in frames],
        read_frames=join_frames if "frames" in arrays else None,
        read_statistics=partial(under, "statistics", arrays),
        read_arrays=partial(under, "arrays", arrays),
    )

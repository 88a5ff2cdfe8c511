"""One chain of an exported system, on one partition."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evalkit.audio import Audio
from evalkit.chain import saving
from evalkit.chain.handles import load_rows
from evalkit.chain.saving import nest, under
from evalkit.chain.stages import ENROLL, TEST
from evalkit.chain.trained import Enrolled
from evalkit.components import UNKNOWN_SPEAKER, Array, Arrays, Batch, Fuser
from evalkit.errors import InputError
from evalkit.saved import requirements


class Named(NamedTuple):
    name: str
    audio: Audio


class Part:
    def __init__(self, description: dict[str, Any], arrays: Arrays, fuser: Fuser, where: str) -> None:
        chain = saving.load_chain(description, where)
        requirements.check(description, [*chain.components(), fuser], where)
        self._trained = saving.load(chain, description, arrays)
        self._front_ends = {use: saving.load_front_end(chain, description, use) for use in (ENROLL, TEST)}

    def enroll(self, recordings: Sequence[Named]) -> Arrays:
        """The "model", its "seconds" of speech, and its "statistics" against the z-cohort if there is one."""
        example, seconds = self._example(ENROLL, recordings)
        enrolled = self._trained.enroll([example])
        arrays = {**nest("model", load_rows(enrolled.models)), "seconds": seconds}
        return arrays if enrolled.statistics is None else arrays | {"statistics": enrolled.statistics}

    def score(self, recording: Named, speakers: Sequence[Arrays]) -> tuple[Array, float]:
        """Each speaker's score, and the recording's seconds of speech."""
        known = {name: np.concatenate([speaker[name] for speaker in speakers]) for name in speakers[0]}
        enrolled = Enrolled([Batch.of(arrays=under("model", known))], known.get("statistics"))
        test, seconds = self._example(TEST, [recording])
        rows = np.arange(len(speakers))
        return self._trained.score("", enrolled, [test], rows, np.zeros_like(rows)), seconds.item()

    def _example(self, use: str, recordings: Sequence[Named]) -> tuple[Batch, Array]:
        front_end = self._front_ends[use]
        parts = []
        for name, sound in recordings:
            try:
                parts.append(front_end.frames(name, sound))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            if not len(parts[-1]):
                raise InputError(f"{name}: no speech was found. It is silent, too quiet, or shorter than a frame.")
        batch = Batch(
            speakers=np.array([UNKNOWN_SPEAKER], np.uint64),
            recordings=[[name for name, _ in recordings]],
            part_lengths=[list(map(len, parts))],
            sources=[parts],
            read_frames=front_end.join,
        )
        return batch, batch.lengths / front_end.extractor.frames_per_second

"""Dividing a labelled corpus into background, development and evaluation sets, and drawing trials."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError

FEWEST_SPEAKERS = 3  # one for the background, and two to tell apart
_MOST_TRIAL_SPEAKERS = 500  # of one group; further speakers do more good in the background
_TRIALS_PER_TEST = 10  # under a bound on trials, tests are thinned so that each still meets this many models


@dataclass(frozen=True)
class Sizes:
    dev: str | None = None
    eval: str | None = None
    """Speakers: a number, or a percentage of those who can have trials. By default, what suits the corpus."""
    enroll_seconds: float = 120


def split_speakers(groups: Sequence[pl.DataFrame], sizes: Sizes, rng: np.random.Generator) -> list[dict[str, str]]:
    """For each group, the set ("dev" or "eval") of each speaker that gets trials. Empty if there are too few."""
    able = [_able_speakers(group) for group in groups]
    counts = np.array(
        [_usual_counts(group["speaker"].n_unique(), len(own)) for group, own in zip(groups, able, strict=True)]
    )
    room = np.array(list(map(len, able)))
    asked = {place: text for place, text in enumerate((sizes.dev, sizes.eval)) if text is not None}
    free = room.copy()
    for place, text in asked.items():
        counts[:, place] = _shared_out(_speaker_count(text, room.sum(), free.sum()), free)
        free -= counts[:, place]
    for place in {0, 1} - asked.keys():  # a set that was not sized takes what is left, up to its usual size
        counts[:, place] = np.minimum(counts[:, place], free)
        counts[counts[:, place] < 2, place] = 0
        free -= counts[:, place]
    sets: list[dict[str, str]] = []
    for own, (development, evaluation) in zip(able, counts, strict=True):
        if evaluation < 2 or development == 1:
            sets.append({})
            continue
        chosen = own.gather(rng.permutation(len(own))[: development + evaluation])
        sets.append({speaker: "dev" if place < development else "eval" for place, speaker in enumerate(chosen)})
    if asked and len(groups) == 1 and len(able[0]) > 1 and not sets[0]:
        raise InputError(f"eval needs 2 speakers or more, and dev 0 or as many. Here {room[0]:,} can have trials.")
    return sets


def _able_speakers(recordings: pl.DataFrame) -> pl.Series:
    """Speakers with one session get trials only if fewer than two have more."""
    speakers = recordings.group_by("speaker").agg(pl.len(), pl.col("session").n_unique()).sort("speaker")
    able = speakers.filter(pl.col("session") > 1)
    return (able if len(able) > 1 else speakers.filter(pl.col("len") > 1))["speaker"]


def _usual_counts(speakers: int, able: int) -> tuple[int, int]:
    """Half of the speakers stay in the background, and so do 40% of the able ones, which subspaces learn from."""
    if able < 2 or speakers < FEWEST_SPEAKERS:
        return 0, 0
    count = min(speakers // 2, math.ceil(0.6 * able), _MOST_TRIAL_SPEAKERS)
    count = max(count, 4 if able >= 4 and speakers >= 6 else 2)
    development = max(2, count * 2 // 5) if count >= 4 else 0
    return development, count - development


def _speaker_count(text: str, able: int, free: int) -> int:
    if not (size := re.fullmatch(r"(\d{1,9}) ?(%?)", text)):
        raise InputError(f"'{text}' is not a set's size. Write a number of speakers, or a share such as 40%.")
    count = int(size[1]) * able // 100 if size[2] else int(size[1])
    if count > free:
        raise InputError(f"the sets are too large: {able:,} speakers have enough sessions or files for trials.")
    return count


def _shared_out(count: int, room: NDArray[np.int64]) -> NDArray[np.int64]:
    """In proportion to each group's room."""
    return np.diff(count * room.cumsum() // max(1, int(room.sum())), prepend=0)


def make_lists(
    recordings: pl.DataFrame, most: int, rng: np.random.Generator, enroll_seconds: float = Sizes.enroll_seconds
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A model per speaker, and at most `most` trials: each test against its speaker and a random run of others."""
    enroll, tests = _enrollments_and_tests(recordings, enroll_seconds)
    models = enroll["speaker"].unique().sort()
    models = models.gather(rng.permutation(len(models)))
    tests = tests[rng.permutation(len(tests))]
    turn = pl.int_range(pl.len()).over("speaker")  # thin every speaker's tests evenly
    tests = tests.sort(turn, maintain_order=True).head(most // min(len(models), _TRIALS_PER_TEST, most))
    others = min(len(models), most // len(tests)) - 1

    own = tests["speaker"].replace_strict(models, np.arange(len(models))).to_numpy()[:, None]
    steps = 1 + (rng.integers(len(models) - 1, size=own.shape) + np.arange(others)) % (len(models) - 1)
    met = np.hstack([own, (own + steps) % len(models)])  # (tests, 1 + others)
    trials = pl.DataFrame(
        {
            "model": models.gather(met.ravel()),
            "recording": tests["id"].gather(np.arange(len(tests)).repeat(1 + others)),
            "label": pl.Series(["nontarget", "target"]).gather((met == own).ravel().astype(int)),
        }
    )
    return enroll.select(model="speaker", recording="id"), trials


def _enrollments_and_tests(recordings: pl.DataFrame, seconds: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first session enrols and the others test. With one session, its first half enrols and the rest tests."""
    session = pl.col("session")
    place = pl.int_range(pl.len())
    by_session = session.eq_missing(session.first())
    held = pl.when(session.n_unique() > 1).then(by_session).otherwise(place < pl.len() // 2)
    recordings = recordings.sort("id").with_columns(held=held.over("speaker"))
    earlier_seconds = (pl.col("seconds").cum_sum() - pl.col("seconds")).over("speaker")
    return recordings.filter("held").filter(earlier_seconds < seconds), recordings.filter(~pl.col("held"))

"""Dividing a labelled corpus into background, development and evaluation sets, and drawing trials."""

import math

import numpy as np
import polars as pl

ENROLL_SECONDS = 120
FEWEST_SPEAKERS = 3  # one for the background, and two to tell apart
_MOST_TRIAL_SPEAKERS = 500  # of one group; further speakers do more good in the background
_TRIALS_PER_TEST = 10  # under a bound on trials, tests are thinned so that each still meets this many models


def split_speakers(recordings: pl.DataFrame, rng: np.random.Generator) -> dict[str, str]:
    """The set, "dev" or "eval", of each speaker that gets trials. Empty if there are too few.

    Half of the speakers stay in the background, and so do 40% of those with several sessions, which subspaces learn
    from. Speakers with one session get trials only if fewer than two have more.
    """
    speakers = recordings.group_by("speaker").agg(pl.len(), pl.col("session").n_unique()).sort("speaker")
    able = speakers.filter(pl.col("session") > 1)
    if len(able) < 2:
        able = speakers.filter(pl.col("len") > 1)
    if len(able) < 2 or len(speakers) < FEWEST_SPEAKERS:
        return {}
    count = min(len(speakers) // 2, math.ceil(0.6 * len(able)), _MOST_TRIAL_SPEAKERS)
    count = max(count, 4 if len(able) >= 4 and len(speakers) >= 6 else 2)
    development = max(2, count * 2 // 5) if count >= 4 else 0
    chosen = able["speaker"].gather(rng.permutation(len(able))[:count])
    return {speaker: "dev" if place < development else "eval" for place, speaker in enumerate(chosen)}


def make_lists(recordings: pl.DataFrame, most: int, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A model per speaker, and at most `most` trials: each test against its speaker and a random run of others."""
    enroll, tests = _enrollments_and_tests(recordings)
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


def _enrollments_and_tests(recordings: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The first session enrols and the others test. With one session, its first half enrols and the rest tests."""
    session, place = pl.col("session"), pl.int_range(pl.len())
    by_session = session.eq_missing(session.first())
    held = pl.when(session.n_unique() > 1).then(by_session).otherwise(place < pl.len() // 2)
    recordings = recordings.sort("id").with_columns(held=held.over("speaker"))
    earlier_seconds = (pl.col("seconds").cum_sum() - pl.col("seconds")).over("speaker")
    return recordings.filter("held").filter(earlier_seconds < ENROLL_SECONDS), recordings.filter(~pl.col("held"))

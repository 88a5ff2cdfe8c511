"""Recordings and sessions whose label may be wrong.

A wrong label has two explanations, taken as equally likely: the voice is one of the K other speakers with whom it was
compared, or it is none of them. With each speaker's mean strength s, the evidence against the label is
    log(1/2 + mean_k exp(s_k) / 2) - s_own.
"""

import math

import numpy as np
import polars as pl

from evalkit.diagnosis.outcomes import Outcomes
from evalkit.trials import Trials

LEAST_EVIDENCE = math.log(10)
_CLEAR = math.log(10)
"""A strength past which a voice is said to fit a speaker."""
_OWN = -1
_AUDIO = ("side", "id", "recording", "path")
_EVIDENCE, _STRENGTH = pl.col("evidence"), pl.col("strength")


def find_suspects(outcomes: Outcomes) -> tuple[pl.DataFrame, np.ndarray]:
    """The suspects, the worst first, and a mark on each trial that has one of them."""
    trials = outcomes.scored.trials
    ends = np.stack([trials.models.index, len(trials.models) + trials.tests.index])  # (side, trials) rows of `items`
    speakers = outcomes.frame.select("model_speaker", "test_speaker").to_numpy().T
    items = _items(trials, ends, speakers)
    # Each trial twice: what it says of its model, and of its test.
    views = pl.DataFrame(
        {
            "against": np.where(trials.labels, _OWN, speakers[::-1]).ravel(),
            "strength": np.tile(outcomes.frame["strength"].to_numpy(), 2),
        }
    )
    usable = np.tile(trials.labels | (speakers[0] != speakers[1]), 2)  # a wrong phrase says nothing

    def fits(groups: np.ndarray, kept: np.ndarray = usable) -> pl.DataFrame:
        return _fits(views.with_columns(group=groups[ends].ravel()).filter(kept))

    # A session that is wrong as a whole is one suspect, so that its recordings do not fill the list.
    alone, in_sessions = items["alone"].to_numpy(), items["in_session"].to_numpy()
    groups = np.where(np.isin(in_sessions, fits(in_sessions)["group"]), in_sessions, alone)
    # A low score has two ends. It is no evidence against one where the other is suspect on more trials.
    first = fits(groups)
    evidence = np.zeros(groups.max() + 1)
    evidence[first["group"]] = first["evidence"] * first["targets"].clip(1).sqrt()
    of_ends = evidence[groups[ends]]
    found = fits(groups, usable & (of_ends >= of_ends[::-1]).ravel()).join(first, "group", "semi")

    members = items.with_columns(group=groups).group_by("group", maintain_order=True)
    listed = members.agg(
        pl.col("speaker", "session").first(),
        pl.col("recordings", "paths").explode().drop_nulls().unique(maintain_order=True),
        is_session=pl.col("alone").n_unique() > 1,
        name=pl.col("name").first(),
    )
    suspects = found.join(listed, "group").with_columns(outcomes.name("speaker"), outcomes.name("fits"))
    return _described(suspects), np.isin(groups, found["group"])[ends].any(0)


def _items(trials: Trials, ends: np.ndarray, speakers: np.ndarray) -> pl.DataFrame:
    """The models, then the tests. `alone` numbers each recording on either side, and `in_session` each session."""
    speaker = np.zeros(len(trials.models) + len(trials.tests), speakers.dtype)
    speaker[ends] = speakers
    audio = trials.audio if trials.audio.width else pl.DataFrame(schema=dict.fromkeys(_AUDIO, pl.String))
    sides = []
    for role, side in trials.sides.items():
        files = audio.filter(side=role).group_by("id").agg(recordings="recording", paths="path")
        session = side.columns.get_column("session", default=side.ids.clear(len(side)))
        sides.append(
            pl.DataFrame({"id": side.ids, "session": session}).join(files, "id", "left", maintain_order="left")
        )
    recordings = pl.coalesce("recordings", pl.concat_list("id"))
    name = pl.when(recordings.list.len() == 1).then(recordings.list.first()).otherwise("id")
    items = pl.concat(sides).with_columns(speaker=speaker, recordings=recordings, name=name)
    alone = pl.struct("speaker", "name").rank("dense")
    together = len(items) + pl.struct("speaker", "session").rank("dense")
    return items.with_columns(
        alone=alone, in_session=pl.when(pl.col("session").is_null()).then(alone).otherwise(together)
    )


def _fits(views: pl.DataFrame) -> pl.DataFrame:
    """The groups with enough evidence against their label: their `own` strength, and their `best` other speaker's."""
    means = views.group_by("group", "against").agg(_STRENGTH.mean().round(9), pl.len())
    others = _STRENGTH.filter(pl.col("against") != _OWN)
    fits = (
        means.sort("against")
        .group_by("group")
        .agg(
            own=_STRENGTH.filter(pl.col("against") == _OWN).first(),
            targets=pl.col("len").filter(pl.col("against") == _OWN).sum(),
            best=others.max(),
            fits=pl.col("against").filter(pl.col("against") != _OWN).sort_by(others, maintain_order=True).last(),
            ratio=others.clip(upper_bound=700).exp().mean(),
        )
    )
    evidence = ((1 + pl.col("ratio").fill_null(1)) / 2).log() - pl.col("own").fill_null(0)
    return fits.with_columns(evidence=evidence).filter(_EVIDENCE >= LEAST_EVIDENCE)


def _described(suspects: pl.DataFrame) -> pl.DataFrame:
    another, not_own = (pl.col("best") > _CLEAR).fill_null(False), (pl.col("own") < 0).fill_null(False)
    reason = (
        pl.when(another & not_own)
        .then(pl.format("fits {}, and not its own speaker {}", "fits", "speaker"))
        .when(another & pl.col("own").is_null())
        .then(pl.format("is labelled {}, but fits {}", "speaker", "fits"))
        .when(another)
        .then(pl.format("fits {} better than its own speaker {}", "fits", "speaker"))
        .otherwise(pl.format("does not fit its own speaker {}", "speaker"))
    )
    several = pl.col("recordings").list.len() > 1
    kind = pl.when("is_session").then(pl.lit("session")).when(several).then(pl.lit("enrolment"))
    return suspects.select(
        recording=pl.col("recordings").list.first(),
        reason=reason,
        kind=kind.otherwise(pl.lit("recording")),
        name=pl.when("is_session").then("session").otherwise("name"),
        speaker="speaker",
        fits=pl.when(another).then("fits"),
        evidence=_EVIDENCE / math.log(10),
        recordings="recordings",
        paths="paths",
    ).sort("evidence", "recording", descending=[True, False])

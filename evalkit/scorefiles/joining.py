"""Joins scores to a key on their ids, never on their order."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from evalkit.analysis.trials import Scored, Trials
from evalkit.components import Array
from evalkit.errors import InputError
from evalkit.scorefiles.columns import PAIR_HINT
from evalkit.scorefiles.reading import Key, ScoreFile
from evalkit.tables import nist_ids

log = logging.getLogger(__name__)

_SIDE = ":[ab]$"
_FEW_TRIALS = 30  # so few are often separated by chance


class MissingScores(InputError):
    """Some of a key's trials have no score."""

    def __init__(self, message: str, share: float) -> None:
        super().__init__(message)
        self.share = share


def join(file: ScoreFile, key: Key | None, system: str, condition: str, llr: bool = False) -> Scored:
    """The file's scores in the key's order. With no key, the file's own labels are used."""
    notes, scores = [], file.scores
    if key is None:
        if not file.labelled:
            raise InputError(
                f"{file.source}: it has scores but no labels. Give the key with --key, or name a column with "
                f"--label-column. {PAIR_HINT}"
            )
        key = file
        if file.trials.has_ids and len(scores) > _FEW_TRIALS and _labels_follow_scores(file):
            notes.append(
                f"In {file.source}, every target scores above every non-target. If its labels are the system's "
                "decisions and not the truth, these figures mean nothing: give --key."
            )
            log.warning("%s", notes[-1])
    elif key is not file:
        rows = _match(file, key)
        scores = scores[rows]
        own = [name for name in file.trials.columns.columns if not name.isdigit()]
        if own and (own := [name for name in own if name not in key.trials.described()]):
            columns = pl.DataFrame([*key.trials.columns, *file.trials.columns.select(own)[rows]])
            key = replace(key, trials=replace(key.trials, columns=columns))
        # Scores of the key's spoof trials are expected, and counted as those.
        if (extra := len(file.trials) - len(key.trials)) and extra != key.spoofs:
            notes.append(f"{extra:,} scores in {file.source} are left out: {key.source} has no such trials to judge.")
            log.warning("%s", notes[-1])
        if file.labelled and len(differ := np.flatnonzero(file.trials.labels[rows] != key.trials.labels)):
            disagreement = f"{file.source}: {len(differ):,} of its labels differ from those in {key.source}"
            if not _labels_follow_scores(file):
                raise InputError(
                    f"{disagreement}: {_name_trials(key.trials, differ)}. "
                    "Correct them or, if they are decisions, remove that column."
                )
            notes.append(f"{disagreement}. They follow a threshold, so they are taken as decisions, and not used.")
    if key.spoofs:
        notes.append(f"{key.spoofs:,} spoof trials in {key.source} are left out: they are not non-targets.")
    return Scored(system, condition, key.trials, scores, scores if llr else None, notes=tuple(notes))


def _labels_follow_scores(file: ScoreFile) -> bool:
    """Whether one threshold gives the file's own labels, as it does a system's decisions."""
    labels = file.trials.labels
    return bool(labels.any() and not labels.all() and file.scores[labels].min() > file.scores[~labels].max())


def _match(file: ScoreFile, key: Key) -> Array | slice:
    """The file's row for each of the key's trials."""
    have, want = file.trials, key.trials
    for one in (file, key):
        if not one.trials.has_ids:
            raise InputError(
                f"{one.source}: it has no model and test ids, on which {file.source} and {key.source} could be "
                "joined. Write each line as: model test score."
            )
    wanted = _codes(want.model_index, want.test_index, len(want.tests))
    _refuse_repeats(key, wanted)
    _refuse_repeats(file, _codes(have.model_index, have.test_index, len(have.tests)))
    models = _positions(have.models, want.models)[have.model_index]
    missing = np.ones(len(want), bool)
    for ours, theirs in _spellings(have.tests, want.tests):
        if ours.is_duplicated().any() or theirs.is_duplicated().any():
            break
        offered = _codes(models, _positions(ours, theirs)[have.test_index], len(want.tests))
        if np.array_equal(offered, wanted):
            return slice(None)
        rows = _find(wanted, offered)
        if not (absent := offered[rows] != wanted).any():
            return rows
        missing = min(missing, absent, key=np.count_nonzero)
    hint = "Is the file cut short, or for another list?"
    if missing.all():
        hint = f"Its own trials look like {_name_trials(have, np.arange(1))}: check its columns and ids."
    raise MissingScores(
        f"{file.source}: it has no score for {missing.sum():,} of the {len(want):,} trials in {key.source}: "
        f"{_name_trials(want, np.flatnonzero(missing))}. {hint}",
        float(missing.mean()),
    )


def _spellings(*lists: pl.Series) -> Iterator[list[pl.Series]]:
    """Two files' test ids as they are, then as NIST segments, which are written name.sph:A, name_A, or name and a.

    Folders and sides are dropped only if one file has none: where both have them, they tell recordings apart.
    """
    yield list(lists)
    plain = [nist_ids(ids) for ids in lists]
    folders = [ids.str.replace_all("\\", "/", literal=True).str.extract("^(.*/)").fill_null("") for ids in lists]
    if all((each != "").any() for each in folders):
        plain = [each + ids for each, ids in zip(folders, plain, strict=True)]
    yield plain
    if not all(ids.str.contains(_SIDE).any() for ids in plain):
        yield [ids.str.replace(_SIDE, "") for ids in plain]


def _positions(ids: pl.Series, among: pl.Series) -> Array:
    """Each id's index, or -1."""
    return ids.cast(pl.Enum(among), strict=False).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def _codes(models: Array, tests: Array, test_count: int) -> Array:
    """A number per trial, or -1 where either index is."""
    codes = models.astype(np.int64)
    codes *= test_count
    codes += tests
    codes[(models < 0) | (tests < 0)] = -1
    return codes


def _find(wanted: Array, offered: Array) -> Array:
    """Where each wanted code is, if it is there. Both are sorted first, since a search in order stays in cache."""
    want_order, offer_order = np.argsort(wanted), np.argsort(offered)
    places = np.searchsorted(offered[offer_order], wanted[want_order])
    rows = np.empty(len(wanted), np.int32)
    rows[want_order] = offer_order.take(places, mode="clip")
    return rows


def _refuse_repeats(listed: Key, codes: Array) -> None:
    ordered = np.sort(codes)
    if len(repeated := np.unique(ordered[1:][ordered[1:] == ordered[:-1]])):
        rows = np.flatnonzero(np.isin(codes, repeated))
        rows = np.sort(rows[np.unique(codes[rows], return_index=True)[1]])
        raise InputError(
            f"{listed.source}: {len(rows):,} trial(s) are listed more than once: {_name_trials(listed.trials, rows)}. "
            "To be joined on its ids, each trial needs exactly one line."
        )


def _name_trials(trials: Trials, rows: Array, most: int = 3) -> str:
    names = [
        f"'{trials.models[int(trials.model_index[i])]} {trials.tests[int(trials.test_index[i])]}'" for i in rows[:most]
    ]
    return ", ".join(names) + (f" and {len(rows) - most:,} more" if len(rows) > most else "")

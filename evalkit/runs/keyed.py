"""A score file on a key's trials."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from evalkit.analysis import Scored
from evalkit.components import Array
from evalkit.errors import InputError
from evalkit.trials import NONTARGET, SPOOF, TARGET, Trials, checks
from evalkit.trials.hdf5 import PAIR_HINT
from evalkit.trials.joining import ABSENT, find_trials
from evalkit.trials.reading import ScoreFile

log = logging.getLogger(__name__)
_FEW_TRIALS = 30  # so few are often separated by chance


class MissingScores(InputError):
    """Some of a key's trials have no score."""

    def __init__(self, message: str, share: float) -> None:
        super().__init__(message)
        self.share = share


def keyed(file: ScoreFile, key: Trials | None, system: str, condition: str, llr: bool = False) -> Scored:
    """The file's scores in the key's order. With no key, the file's own labels are used."""
    notes = []
    if key is None:
        key = file.trials
        if not file.labelled:
            raise InputError(
                f"{key.source}: it has scores but no labels. Give the key with --key, or name a column with "
                f"--label-column. {PAIR_HINT}"
            )
        if key.has_ids and len(key) > _FEW_TRIALS and _labels_follow_scores(file):
            notes.append(
                f"In {key.source}, every target scores above every non-target. If its labels are the system's "
                "decisions and not the truth, these figures mean nothing: give --key."
            )
            log.warning("%s", notes[-1])
    notes += checks.of_outside_scores(key)
    if key is not file.trials:
        file, found = _joined(file, key)
        notes = found + notes
    llrs = file.scores if llr else None
    return Scored(system=system, condition=condition, trials=file.trials, scores=file.scores, llrs=llrs, notes=notes)


def _joined(file: ScoreFile, key: Trials) -> tuple[ScoreFile, list[str]]:
    own, notes = file.trials, []
    rows = _rows(own, key)
    if (absent := rows == ABSENT).any():  # spoofs, which no figure needs
        key, rows = key.take(~absent), rows[~absent]
    if extra := len(own) - len(key):
        notes.append(f"{extra:,} scores in {own.source} are left out: {key.source} has no such trials to judge.")
        log.warning("%s", notes[-1])
    if file.labelled and len(differ := np.flatnonzero(own.labels[rows] != key.labels)):
        disagreement = f"{own.source}: {len(differ):,} of its labels differ from those in {key.source}"
        if not _labels_follow_scores(file):
            raise InputError(
                f"{disagreement}: {checks.name_trials(key, differ)}. "
                "Correct them or, if they are decisions, remove that column."
            )
        notes.append(f"{disagreement}. They follow a threshold, so they are taken as decisions, and not used.")
    named = [name for name in own.columns.columns if not name.isdigit()]
    if named and (added := [name for name in named if name not in key.names()]):
        key = replace(key, columns=pl.DataFrame([*key.columns, *own.columns.select(added)[rows]]))
    return ScoreFile(key, file.scores[rows]), notes


def _rows(own: Trials, key: Trials) -> Array:
    for trials in (key, own):
        if not trials.has_ids:
            raise InputError(
                f"{trials.source}: it has no model and test ids, on which {own.source} and {key.source} could be "
                "joined. Write each line as: model test score."
            )
        for problem in checks.repeats(trials):
            raise InputError(problem)
    rows = find_trials(key, own)
    if not (missing := (rows == ABSENT) & (key.classes != SPOOF)).any():
        return rows
    hint = "Is the file cut short, or for another list?"
    if (rows == ABSENT).all():
        hint = f"Its own trials look like {checks.name_trials(own, np.arange(1))}: check its columns and ids."
    raise MissingScores(
        f"{own.source}: it has no score for {missing.sum():,} of the {len(key):,} trials in {key.source}: "
        f"{checks.name_trials(key, np.flatnonzero(missing))}. {hint}",
        float(missing.mean()),
    )


def _labels_follow_scores(file: ScoreFile) -> bool:
    """Whether one threshold gives the file's own labels, as it does a system's decisions."""
    targets, nontargets = (file.scores[file.trials.classes == each] for each in (TARGET, NONTARGET))
    return bool(len(targets) and len(nontargets) and targets.min() > nontargets.max())

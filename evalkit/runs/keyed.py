"""A score file on a key's trials."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from evalkit.analysis import Scored
from evalkit.components import Array
from evalkit.errors import InputError
from evalkit.tables import ABSENT, find_ids
from evalkit.trials import NONTARGET, SPOOF, TARGET, Side, Trials, checks
from evalkit.trials.joining import find_trials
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
    notes = list(file.notes)
    if key is None:
        key = file.trials
        if not file.labelled:
            raise InputError(
                f"{key.source}: it has scores but no labels. Give the key with --key, or name a column with "
                "--label-column. For a file of each class's scores, use --targets and --nontargets."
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
    if file.trials.countermeasure or file.meaning.equal_scores_once:
        file, found = _each_recording_once(file)
        notes += found
    llrs = file.scores if llr else None
    return Scored(system=system, condition=condition, trials=file.trials, scores=file.scores, llrs=llrs, notes=notes)


def _each_recording_once(file: ScoreFile) -> tuple[ScoreFile, list[str]]:
    """A countermeasure judges recordings, and a list of trials may have each one several times."""
    trials = file.trials
    by_score = file.meaning.equal_scores_once or not file.trials.has_ids
    rows = pl.DataFrame({"class": trials.classes, "score": file.scores, "test": 0 if by_score else trials.tests.index})
    first = rows.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    if first.all():
        return file, []
    repeats = f"{np.count_nonzero(~first):,} rows of {trials.source} repeat"
    if by_score and not file.meaning.equal_scores_once:
        choice = file.meaning.option("equal_scores_once", "true")
        return file, [f"{repeats} a score, and all count. If each is one recording in several trials, add {choice}."]
    once = replace(file, trials=trials.take(first), scores=file.scores[first])
    return once, [f"{repeats} a recording, which counts once."]


def _joined(file: ScoreFile, key: Trials) -> tuple[ScoreFile, list[str]]:
    own = file.trials
    notes = []
    rows = _rows(file, key)
    if (absent := rows == ABSENT).any():
        notes.append(f"{own.source} has no scores for the {absent.sum():,} spoofs in {key.source}.")
        key = key.take(~absent)
        rows = rows[~absent]
    if extra := len(own) - np.count_nonzero(np.bincount(rows)):
        notes.append(f"{extra:,} scores in {own.source} are left out: {key.source} has no such trials to judge.")
        log.warning("%s", notes[-1])
    labelled_alike = file.labelled and own.countermeasure == key.countermeasure
    if labelled_alike and len(differ := np.flatnonzero(own.labels[rows] != key.labels)):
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
    return replace(file, trials=key, scores=file.scores[rows]), notes


def _rows(file: ScoreFile, key: Trials) -> Array:
    """Each of the key's trials' row in the file. Only spoofs can be ABSENT, and then all of them are."""
    own = file.trials
    if file.meaning.in_order:
        return _rows_in_order(own, key)
    if key.countermeasure and key.has_ids and _names_only_tests(own):
        own, rows = _rows_by_test(own, key)
    else:
        _require_ids(file, key)
        rows = find_trials(key, own)
        if len(own) != len(key) or ABSENT in rows:  # else each of its trials is another of the key's
            checks.refuse(checks.repeats(own))
    missing, spoofs = rows == ABSENT, key.classes == SPOOF
    if missing[spoofs].all():
        missing &= ~spoofs
    if not missing.any():
        return rows
    hint = "Is the file cut short, or for another list?"
    if (rows == ABSENT).all():
        hint = f"Its own trials look like {checks.name_trials(own, np.arange(1))}: check its columns and ids."
    raise MissingScores(
        f"{own.source}: it has no score for {missing.sum():,} of the {len(key):,} trials in {key.source}: "
        f"{checks.name_trials(key, np.flatnonzero(missing))}. {hint}",
        float(missing.mean()),
    )


def _names_only_tests(trials: Trials) -> bool:
    return trials.models.ids.equals(trials.tests.ids) if trials.has_ids else trials.columns.width > 0


def _require_ids(file: ScoreFile, key: Trials) -> None:
    for trials in (key, file.trials):
        if not trials.has_ids:
            raise InputError(
                f"{trials.source}: it has no model and test ids, on which {file.trials.source} and {key.source} could "
                f"be joined. If the scores follow the key row by row, add {file.meaning.option('in_order', 'true')}."
            )
    checks.refuse(checks.repeats(key))


def _rows_in_order(own: Trials, key: Trials) -> Array:
    if len(own) != len(key):
        raise InputError(f"{own.source}: it has {len(own):,} scores, for the {len(key):,} trials in {key.source}.")
    rows = np.arange(len(key))
    if own.has_ids and key.has_ids and not own.has_repeats:
        by_ids = find_trials(key, own)
        moved = np.flatnonzero((by_ids != ABSENT) & (by_ids != rows))
        checks.refuse(checks.fault(key, moved, f"are on other rows of {own.source}", "Leave out `in_order`."))
    return rows


def _rows_by_test(own: Trials, key: Trials) -> tuple[Trials, Array]:
    """A countermeasure scores each recording once, whoever it claims to be."""
    files = own.tests
    if not own.has_ids:
        files = Side.of(own.columns.get_column("test", default=own.columns.to_series(0)).fill_null(""))
    own = replace(own, models=files, tests=files)
    checks.refuse(checks.repeats(own))
    return own, find_ids(key.tests.ids, files.ids)[key.tests.index]


def _labels_follow_scores(file: ScoreFile) -> bool:
    """Whether one threshold gives the file's own labels, as it does a system's decisions."""
    targets, nontargets = (file.scores[file.trials.classes == each] for each in (TARGET, NONTARGET))
    return bool(len(targets) and len(nontargets) and targets.min() > nontargets.max())

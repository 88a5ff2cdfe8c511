"""What can be wrong with a table of trials, however it came in. Each check gives its message, or nothing."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError, and_more
from evalkit.tables.ids import ABSENT, numbered, places_of
from evalkit.trials.joining import find_trials
from evalkit.trials.table import NONTARGET, TARGET, UNLABELLED, Trials

NAMED_TRIALS = 3


def name_trials(trials: Trials, rows: NDArray[Any]) -> str:
    first = rows[:NAMED_TRIALS]
    models, tests = (side.ids.gather(side.index[first]) for side in (trials.models, trials.tests))
    return ("'" + models + " " + tests + "'").str.join(", ").item() + and_more(len(rows) - len(first))


def fault(trials: Trials, rows: NDArray[Any], cause: str, remedy: str) -> list[str]:
    """The message for these rows, if there are any."""
    if not len(rows):
        return []
    line = "" if trials.lines is None else f", line {trials.lines[int(rows[0])]}"
    return [f"{trials.source}{line}: {len(rows):,} trial(s) {cause}: {name_trials(trials, rows)}. {remedy}"]


def refuse(problems: list[str]) -> None:
    if problems:
        raise InputError(problems[0])


def repeats(trials: Trials, remedy: str = "Keep one line for each trial.") -> list[str]:
    if not trials.has_repeats:
        return []
    again = pl.Series(trials.codes() >> 1).is_first_distinct().not_().arg_true().to_numpy()
    return fault(trials, again, "are listed more than once", remedy)


def agreement(trials: Trials, of_models: pl.Series, of_tests: pl.Series) -> pl.Series:
    """Whether each trial's model and test have the same value. Null where either has none."""
    values = pl.concat([of_models, of_tests])
    numbers = pl.Series(numbered(values)[1]).set(values.is_null(), None)
    return numbers.gather(trials.models.index) == numbers[len(of_models) :].gather(trials.tests.index)


def contradictions(trials: Trials, among: NDArray[np.bool_], remedy: str = "Correct labels or speakers.") -> list[str]:
    if trials.countermeasure or trials.tests.speakers.is_null().all():
        return []
    same_speaker = agreement(trials, trials.models.speakers, trials.tests.speakers)
    wrong = (same_speaker != pl.Series(trials.labels)).fill_null(False).to_numpy() & among
    cause = "have a label that contradicts their speakers"
    return fault(trials, np.flatnonzero(wrong), cause, remedy)


def of_outside_scores(trials: Trials) -> list[str]:
    """Refuses targets across speakers. Counts the rest that a run would refuse, since here it may be meant."""
    refuse(contradictions(trials, trials.labels))
    remedy = "These are non-targets within one speaker, which is right only for a wrong phrase."
    notes = [*left_out(trials), *contradictions(trials, trials.classes == NONTARGET, remedy), *_subsets_mixed(trials)]
    only_speakers = trials.tests.ids.equals(trials.tests.speakers)
    if not trials.has_ids or only_speakers or trials.countermeasure:
        return notes
    own_test = places_of(trials.models.ids, trials.tests.ids)
    selves = own_test[trials.models.index] == trials.tests.index
    if 0 < np.count_nonzero(selves & trials.labels) < trials.count(TARGET):
        remedy = "If a recording is compared with itself, the figures are too good: remove those."
        notes += fault(trials, np.flatnonzero(selves & trials.labels), "are targets with one id on both sides", remedy)
    return notes + repeats(trials, "Each line counts as a trial of its own.")


def left_out(trials: Trials) -> list[str]:
    """What a report must say of the trials that its figures do not count."""
    if count := trials.count(UNLABELLED):
        return [f"{count:,} unlabelled trials in {trials.source} are scored, and are in no figure."]
    return []


def classes_by_targets(trials: Trials, targets: Trials) -> NDArray[np.int8]:
    """From a key that lists only the targets. Each must be a trial, or else its ids may be spelled another way."""
    rows = find_trials(targets, trials)
    remedy = "Check its ids, or remove those."
    refuse(fault(targets, np.flatnonzero(rows == ABSENT), f"are not in {trials.source}", remedy))
    refuse(fault(targets, np.flatnonzero(targets.classes == NONTARGET), "are non-targets", "It is a whole key."))
    classes = np.full(len(trials), NONTARGET, np.int8)
    classes[rows] = TARGET
    return classes


def _subsets_mixed(trials: Trials) -> list[str]:
    subsets = trials.columns.get_column("subset", default=None)
    if subsets is None or not {"eval", "progress"} <= set(subsets.unique()):
        return []
    return [f"{trials.source} has several subsets, all counted here. For one, add --read key.where.subset=eval."]


def require_scores(trials: Trials, scores: NDArray[np.float64], system: str) -> None:
    if scores.shape != (len(trials),):
        raise InputError(f"{system}: {len(trials):,} trials have scores of shape {scores.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(scores))):
        raise InputError(f"{system}: {len(bad):,} scores are NaN or infinite, the first at index {bad[0]}.")

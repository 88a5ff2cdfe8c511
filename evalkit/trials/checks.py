"""What can be wrong with a table of trials, however it came in. Each check gives its message, or nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError, and_more
from evalkit.tables import column_name
from evalkit.trials.joining import places_of
from evalkit.trials.table import NONTARGET, SPOOF, TARGET, UNLABELLED, Trials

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


def repeats(trials: Trials, remedy: str = "Keep one line for each trial.") -> list[str]:
    pairs = trials.codes() >> 1
    ordered = np.sort(pairs)
    if (ordered[1:] != ordered[:-1]).all():  # much quicker than finding which
        return []
    again = pl.Series(pairs).is_first_distinct().not_().arg_true().to_numpy()
    return fault(trials, again, "are listed more than once", remedy)


def agreement(trials: Trials, of_models: pl.Series, of_tests: pl.Series) -> pl.Series:
    """Whether each trial's model and test have the same value. Null where either has none."""
    numbers = pl.concat([of_models, of_tests]).rank("dense")
    return numbers.gather(trials.models.index) == numbers[len(of_models) :].gather(trials.tests.index)


def contradictions(trials: Trials, among: NDArray[np.bool_]) -> list[str]:
    if trials.tests.speakers.is_null().all():
        return []
    same_speaker = agreement(trials, trials.models.speakers, trials.tests.speakers)
    wrong = (same_speaker != pl.Series(trials.labels)).fill_null(False).to_numpy() & among
    cause = "have a label that contradicts their speakers"
    return fault(trials, np.flatnonzero(wrong), cause, "Correct labels or speakers.")


def of_outside_scores(trials: Trials) -> list[str]:
    """Refuses targets across speakers. Counts the rest that a run would refuse, since here it may be meant."""
    for problem in contradictions(trials, trials.labels):
        raise InputError(problem)
    notes = [*left_out(trials), *contradictions(trials, trials.classes == NONTARGET)]
    if not trials.has_ids or trials.tests.ids.equals(trials.tests.speakers):  # ids that are only speakers
        return notes
    own_test = places_of(trials.models.ids, trials.tests.ids)
    selves = own_test[trials.models.index] == trials.tests.index
    if 0 < np.count_nonzero(selves & trials.labels) < trials.count(TARGET):
        remedy = "If a recording is compared with itself, the figures are too good: remove those."
        notes += fault(trials, np.flatnonzero(selves & trials.labels), "are targets with one id on both sides", remedy)
    return notes + repeats(trials, "Each line counts as a trial of its own.")


def sides_taken(trials: Trials, by: Sequence[str]) -> list[str]:
    """For a column that both sides have, and on which they differ."""
    notes = []
    for name in (name for name in by if column_name(name) not in trials.columns):
        of_models, of_tests = (trials.column(f"{side}.{name}") for side in trials.sides)
        if of_models is not None and of_tests is not None and not of_models.equals(of_tests):
            notes.append(f"Groups are by the test's {name}. For the model's, give --by model.{name}.")
    return notes


def left_out(trials: Trials) -> list[str]:
    """What a report must say of the trials that its figures do not count."""
    reasons = {SPOOF: ("spoof", "they are not non-targets"), UNLABELLED: ("unlabelled", "they have no class")}
    return [
        f"{count:,} {name} trials in {trials.source} are left out of the figures: {reason}."
        for trial_class, (name, reason) in reasons.items()
        if (count := trials.count(trial_class))
    ]


def require_scores(trials: Trials, scores: NDArray[np.float64], system: str) -> None:
    if scores.shape != (len(trials),):
        raise InputError(f"{system}: {len(trials):,} trials have scores of shape {scores.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(scores))):
        raise InputError(f"{system}: {len(bad):,} scores are NaN or infinite, the first at index {bad[0]}.")

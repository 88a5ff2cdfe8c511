"""Brings earlier runs and outside score files together, if they are alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalkit.analysis import Results, Scored
from evalkit.analysis.thresholds import calibration_sources
from evalkit.cost import Cost
from evalkit.errors import InputError, first_few, suggest
from evalkit.runs.folder import read_run
from evalkit.runs.keyed import MissingScores, keyed
from evalkit.runs.outside import ALL_TRIALS, short_names
from evalkit.trials import SECONDS, Trials
from evalkit.trials.reading import Meanings, ScoreFile, load_key, load_scores


def gather(
    paths: Sequence[Path],
    key: Path | None,
    cost: Cost | None,
    conditions: Sequence[str],
    meanings: Meanings,
    with_dev: bool = False,
) -> tuple[list[Scored], Cost]:
    """The scores of run folders and of score files, in the given order, and the cost to judge them by.

    A score file takes its labels from `key`, or from the runs' condition whose trials it has, or from itself.
    `with_dev` also keeps the conditions on which the chosen ones are calibrated.
    """
    names = dict(zip(paths, short_names(paths), strict=True))
    runs = {path: read_run(path) for path in paths if path.is_dir() or path.name == "results.json"}
    known = {one.condition for run in runs.values() for one in run.scored}
    for name in conditions:
        if name not in known:
            raise InputError(f"no run has a condition called '{name}'. {suggest(name, known)}")
    found = {
        path: [one for one in run.scored if not conditions or one.condition in conditions] for path, run in runs.items()
    }
    found = _with_named_conditions(found)
    lists = {one.condition: one.trials for scored in found.values() for one in scored}
    files = [path for path in paths if path not in runs]
    shared_key = load_key(key, meanings, files[0]) if key and files else None
    for path in files:
        found[path] = _place(path, names[path], shared_key, lists, bool(conditions), meanings)
    found = {path: found[path] for path in paths}
    _refuse_unlike(found)

    owners = Counter(system for scored in found.values() for system in {one.system for one in scored})
    if with_dev:
        for path, run in runs.items():
            sources = set(calibration_sources(found[path]).values()) - {one.condition for one in found[path]}
            found[path] = [one for one in run.scored if one.condition in sources] + found[path]
    return [
        one.changed(system=f"{names[path]}/{one.system}") if owners[one.system] > 1 and path in runs else one
        for path, scored in found.items()
        for one in scored
    ], cost or _common_cost(runs)


def _with_named_conditions(found: dict[Path, list[Scored]]) -> dict[Path, list[Scored]]:
    """A folder of evaluated score files names no condition. It takes the name of the one with its trials."""
    names: dict[str, set[str]] = {}
    for scored in found.values():
        for one in scored:
            names.setdefault(one.trials.digest, set()).update({one.condition} - {ALL_TRIALS})

    def named(one: Scored) -> Scored:
        fitting = names[one.trials.digest]
        return one.changed(condition=min(fitting)) if len(fitting) == 1 else one

    return {path: [named(one) for one in scored] for path, scored in found.items()}


def _place(
    path: Path, name: str, key: Trials | None, lists: dict[str, Trials], chosen: bool, meanings: Meanings
) -> list[Scored]:
    """A score file as a system on the runs' conditions."""
    file = load_scores(path, meanings, key or next(iter(lists.values()), None))
    llr = bool(meanings.scale)
    if not lists:
        return [keyed(file, key, name, ALL_TRIALS, llr)]
    notes: list[str] = []
    if key is not None:
        labelled = keyed(file, key, name, ALL_TRIALS)
        file = ScoreFile(replace(labelled.trials, source=str(path)), labelled.scores)
        notes = labelled.notes
    exact = {condition: trials for condition, trials in lists.items() if len(trials) == len(file.trials)}
    problems = []
    for candidates in (lists,) if chosen else (exact, lists):
        placed = []
        for condition, trials in candidates.items():
            try:
                theirs = replace(trials.without(SECONDS), source=f"the condition '{condition}'")
                one = keyed(file, theirs, name, condition, llr)
                placed.append(one.changed(notes=notes + one.notes))
            except MissingScores as error:
                problems.append(error)
        if len(placed) > 1 and not chosen:
            fitting = first_few(one.condition for one in placed)
            raise InputError(f"{path}: it has the trials of several conditions, {fitting}. Choose with --condition.")
        if placed:
            return placed
    raise InputError(f"{min(problems, key=lambda error: error.share)} Results from different trials cannot be ranked.")


def _refuse_unlike(found: dict[Path, list[Scored]]) -> None:
    first: dict[str, tuple[Path, Trials]] = {}
    for path, scored in found.items():
        ours = {one.condition for one in scored}
        others = {one.condition for other, theirs in found.items() if other != path for one in theirs}
        if len(found) > 1 and not ours & others:
            raise InputError(
                f"{path} has no condition in common with the others ({first_few(sorted(ours)) or 'none'} against "
                f"{first_few(sorted(others)) or 'none'}), and results from different trials cannot be ranked."
            )
        for one in scored:
            owner, trials = first.setdefault(one.condition, (path, one.trials))
            if trials.digest != one.trials.digest:
                raise InputError(
                    f"{owner} and {path} have different trials or labels in the condition '{one.condition}' "
                    f"({len(trials):,} and {len(one.trials):,} trials), so their results cannot be ranked. "
                    "Score both on one list."
                )


def _common_cost(runs: dict[Path, Results]) -> Cost:
    costs = {(run.cost.priors, *run.cost.points, run.cost.equalise): (path, run.cost) for path, run in runs.items()}
    if len(costs) > 1:
        stated = " ".join(f"{path} has {cost.caption}" for path, cost in costs.values())
        raise InputError(f"the runs have different costs, so they cannot be ranked. {stated} Choose one with --cost.")
    return next((cost for _, cost in costs.values()), Cost())

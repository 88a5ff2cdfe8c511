"""Calibrates or fuses score files."""

import filecmp
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evalkit.analysis import Scored
from evalkit.chain.calibration import Calibration
from evalkit.chain.folds import TOO_FEW, cross_validate
from evalkit.components import Array, Fuser
from evalkit.components.parallel import with_threads
from evalkit.components.registry import describe, installed, parse_spec
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.new_files import replacing
from evalkit.runs.keyed import keyed
from evalkit.runs.outside import short_names
from evalkit.tables import ABSENT
from evalkit.trials import Trials, checks
from evalkit.trials.joining import find_trials
from evalkit.trials.reading import Meanings, ScoreFile, load_key, load_scores
from evalkit.trials.stored import write_scores

FITTED, APPLIED, FUSED = "dev", "eval", "fusion"
UNLIKE_SPREAD = 4


def write_llrs(scored: Scored, path: Path) -> None:
    """Lines of 'model test LLR'. A file that holds anything else is never replaced."""
    assert scored.llrs is not None
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}. Make it first.")
    with replacing(path) as draft:
        write_scores(scored.trials, scored.llrs, draft)
        if path.exists() and not filecmp.cmp(path, draft, shallow=False):
            raise InputError(f"{path}: it exists, with other content. Remove it, or choose another name.")


@with_threads()
def fuse_files(
    paths: Sequence[Path],
    key: Path | None,
    apply_to: Sequence[Path],
    apply_key: Path | None,
    fuser: str | None,
    cost: Cost,
    meanings: Meanings,
) -> list[Scored]:
    """Fit weights on one file per system, and apply them to the same systems' other files, in the same order.

    Gives the parts and their fusion, or the one calibrated system: on the fitted trials, and then on the others.
    """
    if (apply_to or apply_key) and len(apply_to) != len(paths):
        raise InputError(f"there are {len(paths)} file(s) to fit on and {len(apply_to)} to apply to. Give one each.")
    chosen = installed().create(Fuser, parse_spec(fuser or installed().default_fuser()), "fuser")
    names = short_names(paths)
    fused_name = FUSED if FUSED not in names else " + ".join(names)

    fitted = _parts(paths, key, names, FITTED, meanings)
    if not fitted[0].trials.judged:
        raise InputError(f"{paths[0]}: it has scores but no labels to fit on. Give the key with --key.")
    trials = fitted[0].trials
    scores = [part.scores for part in fitted]

    def with_llrs(parts: list[Scored], llrs: Array, account: dict[str, Any]) -> list[Scored]:
        calibrated = parts[0].changed(llrs=llrs, calibration=account, options={"fuser": describe(chosen)})
        return [calibrated] if len(parts) == 1 else [*parts, calibrated.changed(system=fused_name, scores=llrs)]

    held_out = cross_validate(chosen, trials, scores, names, cost, FITTED)
    scored = with_llrs(fitted, *held_out) if held_out else fitted
    if not apply_to:
        if not held_out:
            raise InputError(f"{paths[0]}: {TOO_FEW}. Add trials, or give other scores to --apply the weights to.")
        return scored
    calibration = Calibration.fit(chosen, trials, scores, cost, FITTED)
    applied = _parts(apply_to, apply_key, names, APPLIED, meanings)
    _require_same_order(paths, apply_to, fitted, applied)
    shared = _shared_with(fitted[0], applied[0], apply_to[0])
    applied = [part.changed(notes=part.notes + shared) for part in applied]
    llrs = calibration.apply(applied[0].trials, [part.scores for part in applied])
    return scored + with_llrs(applied, llrs, calibration.describe(names))


def _require_same_order(
    paths: Sequence[Path], apply_to: Sequence[Path], fitted: Sequence[Scored], applied: Sequence[Scored]
) -> None:
    """By the words that tell each list's files apart or, where those say nothing, by the spread of their scores."""
    ours, theirs = _own_words(paths), _own_words(apply_to)
    spreads = [np.log([part.scores.std() or 1 for part in parts]) for parts in (fitted, applied)]
    for place, path in enumerate(apply_to):
        like = [other for other, words in enumerate(ours) if words & theirs[place]]
        gaps = np.abs(spreads[0] - spreads[1][place])
        if not like and gaps[place] > np.log(UNLIKE_SPREAD):
            like = np.flatnonzero(gaps < np.log(UNLIKE_SPREAD) / 2).tolist()
        if like and place not in like:
            raise InputError(
                f"{path} would get the weight of {paths[place]}, but looks like the system of {paths[like[0]]}. Give "
                "the --apply files in the order of the others. If they are, name each pair alike."
            )


def _own_words(paths: Sequence[Path]) -> list[set[str]]:
    words = [set(re.findall(r"[^\W_]+", str(path.resolve()).lower())) for path in paths]
    return [own - set.intersection(*words) for own in words]


def _shared_with(dev: Scored, other: Scored, path: Path) -> list[str]:
    """Refuses trials that the weights were fitted on. Shared ids alone may only be numbered alike."""
    if dev.trials.has_ids and other.trials.has_ids and not checks.repeats(other.trials):
        rows = find_trials(other.trials, dev.trials)
        again = int(np.sum((rows != ABSENT) & (dev.scores[rows] == other.scores)))
    else:
        again = len(other.scores) if np.array_equal(np.sort(dev.scores), np.sort(other.scores)) else 0
    if again:
        raise InputError(
            f"{path}: {again:,} of its trials and scores are those that the weights are fitted on. "
            "Leave out --apply, to have them calibrated by cross-validation."
        )
    ours, theirs = (pl.concat([one.trials.models.ids, one.trials.tests.ids]).unique() for one in (dev, other))
    if dev.trials.has_ids and (shared := ours.is_in(theirs.implode()).sum()):
        return [f"{shared:,} ids are in both {FITTED} and {APPLIED}. If they are the same voices, that is leakage."]
    return []


def _parts(
    paths: Sequence[Path], key_path: Path | None, names: Sequence[str], condition: str, meanings: Meanings
) -> list[Scored]:
    """The files' scores on the key's trials, or else on the first labelled file's."""
    key = None if key_path is None else load_key(key_path, meanings, paths[0])
    files = [load_scores(path, meanings, key) for path in paths]
    if key is None:
        key = next((file for file in files if file.labelled), files[0]).trials
        # Files that list the very same lines need no join, so they may repeat ids.
        files = [ScoreFile(key, file.scores) if _same_lines(file.trials, key) else file for file in files]
        longest = max((file.trials for file in files), key=len)
        if len(longest) > len(key):
            raise InputError(
                f"{longest.source} has {len(longest):,} trials and {key.source} only {len(key):,}. "
                "Score the same trials, or choose some with a key."
            )
    parts = [keyed(file, key, name, condition) for file, name in zip(files, names, strict=True)]
    if all(len(part.trials) == len(key) for part in parts):
        return parts
    return [part.judged() for part in parts]  # some file has no scores for the key's spoofs


def _same_lines(ours: Trials, theirs: Trials) -> bool:
    return ours.has_ids and ours.digest == theirs.digest and np.array_equal(ours.codes(), theirs.codes())

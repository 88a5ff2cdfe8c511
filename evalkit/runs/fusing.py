"""Calibrates or fuses score files."""

import filecmp
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evalkit.analysis import Scored
from evalkit.chain.calibration import Calibration
from evalkit.components import Fuser
from evalkit.components.registry import describe, installed, parse_spec
from evalkit.cost import Cost
from evalkit.errors import InputError
from evalkit.runs.keyed import keyed
from evalkit.runs.outside import short_names
from evalkit.trials import Trials
from evalkit.trials.columns import Columns
from evalkit.trials.reading import ScoreFile, load_key, load_scores
from evalkit.trials.stored import write_scores

FITTED, APPLIED, FUSED = "dev", "eval", "fusion"


def write_llrs(scored: Scored, path: Path) -> None:
    """Lines of 'model test LLR'. A file that holds anything else is never replaced."""
    assert scored.llrs is not None
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write_scores(scored.trials, scored.llrs, whole := Path(folder, "llrs"))
            if path.exists() and not filecmp.cmp(path, whole, shallow=False):
                raise InputError(f"{path}: it exists, with other content. Remove it, or choose another name.")
            whole.replace(path)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path}: there is no folder {path.parent}. Make it first.") from None


def fuse_files(
    paths: Sequence[Path],
    key: Path | None,
    apply_to: Sequence[Path],
    apply_key: Path | None,
    fuser: str | None,
    cost: Cost,
    columns: Columns,
) -> list[Scored]:
    """Fit weights on one file per system, and apply them to the same systems' other files, in the same order.

    Gives the parts and their fusion, or the one calibrated system: on the fitted trials, and then on the others.
    """
    if (apply_to or apply_key) and len(apply_to) != len(paths):
        raise InputError(f"there are {len(paths)} file(s) to fit on and {len(apply_to)} to apply to. Give one each.")
    chosen = installed().create(Fuser, parse_spec(fuser or installed().default_fuser()), "fuser")
    names = short_names(paths)
    fused_name = FUSED if FUSED not in names else " + ".join(names)

    fitted = _parts(paths, key, names, FITTED, columns)
    if not fitted[0].trials.judged:
        raise InputError(f"{paths[0]}: it has scores but no labels to fit on. Give the key with --key.")
    calibration = Calibration.fit(chosen, fitted[0].trials, [part.scores for part in fitted], cost, FITTED)

    scored: list[Scored] = []
    for parts in [fitted, _parts(apply_to, apply_key, names, APPLIED, columns)] if apply_to else [fitted]:
        first = parts[0]
        llrs = calibration.apply(first.trials, [part.scores for part in parts])
        weights = calibration.describe(names, first.condition)
        calibrated = first.changed(llrs=llrs, calibration=weights, options={"fuser": describe(chosen)})
        scored += [calibrated] if len(parts) == 1 else [*parts, calibrated.changed(system=fused_name, scores=llrs)]
    return scored


def _parts(
    paths: Sequence[Path], key_path: Path | None, names: Sequence[str], condition: str, columns: Columns
) -> list[Scored]:
    """The files' scores on the key's trials, or else on the first labelled file's."""
    files = [load_scores(path, columns) for path in paths]
    if key_path is not None:
        key = load_key(key_path)
    else:
        key = next((file for file in files if file.labelled), files[0]).trials
        # Files that list the very same lines need no join, so they may repeat ids.
        files = [ScoreFile(key, file.scores) if _same_lines(file.trials, key) else file for file in files]
        for own in (file.trials for file in files if len(file.trials) > len(key)):
            raise InputError(
                f"{own.source} has {len(own):,} trials and {key.source} only {len(key):,}. "
                "Score the same trials, or choose some with a key."
            )
    parts = [keyed(file, key, name, condition) for file, name in zip(files, names, strict=True)]
    if all(len(part.trials) == len(key) for part in parts):
        return parts
    return [part.judged() for part in parts]  # some file has no scores for the key's spoofs


def _same_lines(ours: Trials, theirs: Trials) -> bool:
    return ours.has_ids and ours.digest == theirs.digest and np.array_equal(ours.codes(), theirs.codes())

"""Calibrates or fuses score files."""

import filecmp
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.analysis.measuring import parse_spec
from evalkit.analysis.trials import Scored, Trials
from evalkit.components import Array, Evidence, Fuser
from evalkit.components.registry import installed
from evalkit.cost import Cost
from evalkit.errors import InputError, PluginError
from evalkit.report.scorefiles import write_scores
from evalkit.scorefiles.columns import Columns
from evalkit.scorefiles.joining import join
from evalkit.scorefiles.reading import ScoreFile, load_key, load_scores
from evalkit.scorefiles.sources import short_names

FITTED, APPLIED, FUSED = "dev", "eval", "fusion"


@dataclass(frozen=True)
class Fusion:
    scored: list[Scored]
    """The parts and their fusion, or the one calibrated system, on each set of trials that has labels."""
    trials: Trials
    llrs: Array
    """Of the applied files if there are any, else of the fitted ones."""
    all_labelled: bool

    def write(self, path: Path) -> None:
        """Write 'model test LLR' lines. A file that holds anything else is never replaced."""
        try:
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                write_scores(self.trials, self.llrs, whole := Path(folder, "llrs"))
                if path.exists() and not filecmp.cmp(path, whole, shallow=False):
                    raise InputError(f"{path}: it exists, with other content. Remove it, or choose another name.")
                whole.replace(path)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{path}: there is no folder {path.parent}. Make it first.") from None


def fuse_files(
    paths: Sequence[Path],
    key: Path | None,
    cost: Cost,
    *,
    apply_to: Sequence[Path] = (),
    apply_key: Path | None = None,
    fuser: str | None = None,
    columns: Columns,
) -> Fusion:
    """Fit weights on one file per system, and apply them to the same systems' other files, in the same order."""
    if (apply_to or apply_key) and len(apply_to) != len(paths):
        raise InputError(f"there are {len(paths)} file(s) to fit on and {len(apply_to)} to apply to. Give one each.")
    registry = installed()
    default = next((kind.name for kind in registry.classes(Fuser) if kind.default), "")
    chosen, names = registry.create(Fuser, parse_spec(fuser or default), "fuser"), short_names(paths)
    fused_name = FUSED if FUSED not in names else " + ".join(names)

    fitted, labelled = _parts(paths, key, names, FITTED, columns)
    if not labelled:
        raise InputError(f"{paths[0]}: it has scores but no labels to fit on. Give the key with --key.")
    state = chosen.fit(_evidence(fitted), fitted[0].trials.labels, cost)
    weights = chosen.describe(state, names)
    options: dict[str, Any] = {"fuser": {"use": chosen.name, **chosen.model_dump(mode="json")}}

    sets = [(fitted, True)]
    if apply_to:
        sets.append(_parts(apply_to, apply_key, names, APPLIED, columns))
    scored: list[Scored] = []
    for parts, labelled in sets:
        llrs = np.asarray(chosen.apply(state, _evidence(parts)), np.float64)
        if llrs.shape != parts[0].scores.shape or not np.isfinite(llrs).all():
            raise PluginError(f"the fuser '{chosen.name}' did not give one finite LLR per trial.")
        calibration = {"fitted_on": FITTED, "on_itself": parts[0].condition == FITTED, **weights}
        calibrated = replace(parts[0], llrs=llrs, calibration=calibration, options=options)
        if labelled:
            scored += [calibrated] if len(parts) == 1 else [*parts, replace(calibrated, system=fused_name, scores=llrs)]
    return Fusion(scored, parts[0].trials, llrs, labelled)


def _parts(
    paths: Sequence[Path], key_path: Path | None, names: Sequence[str], condition: str, columns: Columns
) -> tuple[list[Scored], bool]:
    """The files' scores on the key's trials or else the first file's, and whether those have labels."""
    files = [load_scores(path, columns) for path in paths]
    if key_path is not None:
        key = load_key(key_path)
        return [join(file, key, name, condition) for file, name in zip(files, names, strict=True)], True
    first = next((file for file in files if file.labelled), files[0])
    # Files that list the very same lines need no join, so they may repeat ids.
    files = [replace(first, scores=file.scores) if _same_lines(file, first) else file for file in files]
    for file in files:
        if len(file.trials) > len(first.trials):
            raise InputError(
                f"{file.source} has {len(file.trials):,} trials and {first.source} only {len(first.trials):,}. "
                "Score the same trials, or choose some with a key."
            )
    parts = [
        join(file, file if file.trials is first.trials else first, name, condition)
        for file, name in zip(files, names, strict=True)
    ]
    return parts, first.labelled


def _same_lines(file: ScoreFile, other: ScoreFile) -> bool:
    ours, theirs = file.trials, other.trials
    return ours.has_ids and ours.digest == theirs.digest and np.array_equal(ours.codes(), theirs.codes())


def _evidence(parts: Sequence[Scored]) -> Evidence:
    return Evidence(np.column_stack([part.scores for part in parts]))

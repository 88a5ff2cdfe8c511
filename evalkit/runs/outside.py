"""Score files as named systems."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalkit.analysis import Scored
from evalkit.errors import InputError
from evalkit.runs.keyed import keyed
from evalkit.text import readable
from evalkit.trials.columns import Columns
from evalkit.trials.reading import load_key, load_pair, load_scores, with_speakers
from evalkit.trials.stored import run_folder

ALL_TRIALS = "all"


def read_systems(
    sources: Sequence[Path | tuple[Path, Path]], key: Path | None, speakers: Path | None, columns: Columns
) -> list[Scored]:
    """A system per file, and per pair of files of target and non-target scores, ready for `evaluate`."""
    names = short_names([source[0] if isinstance(source, tuple) else source for source in sources])
    shared = None if key is None else load_key(key)
    if shared and speakers:
        shared = with_speakers(shared, speakers)
    scored = []
    for name, source in zip(names, sources, strict=True):
        file = load_pair(*source, columns) if isinstance(source, tuple) else load_scores(source, columns)
        if speakers and not shared:
            file = replace(file, trials=with_speakers(file.trials, speakers))
        scored.append(keyed(file, shared, name, ALL_TRIALS, llr=bool(columns.scale)))
        del file  # before the next one is read
    return scored


def short_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name with no extension, or its system's; where those clash, the parts of the paths that differ."""
    whole = [Path(path).resolve() for path in paths]
    if twice := [path for path, resolved in zip(paths, whole, strict=True) if whole.count(resolved) > 1]:
        raise InputError(f"{twice[0]} is given twice. Give it once.")
    given = [path if path.name not in ("", "..") else resolved for path, resolved in zip(paths, whole, strict=True)]
    stems = [_stem(path) for path in given]
    common = set.intersection(*(set(path.parts) for path in whole)) if whole else set()
    differing = ["/".join(part for part in path.parts if part not in common) for path in whole]
    for names in (stems, [path.name for path in given], differing):
        if all(names) and len(set(names)) == len(names):
            return list(map(readable, names))
    return list(map(readable, whole))


def _stem(path: Path) -> str:
    if path.is_dir():
        return path.name
    if run := run_folder(path):  # a run names its files after their conditions
        return "/".join(path.resolve().relative_to(run).parts[1:-1])
    return Path(path.name.removesuffix(".gz")).stem

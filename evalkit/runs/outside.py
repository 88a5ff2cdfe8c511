"""Score files as named systems."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit.analysis import Scored
from evalkit.components.parallel import in_parallel, with_threads
from evalkit.errors import InputError
from evalkit.runs.keyed import keyed
from evalkit.text import readable
from evalkit.trials import Trials
from evalkit.trials.reading import Meanings, load_key, load_pair, load_scores
from evalkit.trials.speakers import with_details
from evalkit.trials.stored import run_folder

ALL_TRIALS = "all"


@with_threads()
def read_systems(
    sources: Sequence[Path | tuple[Path, Path]], key: Path | None, speakers: Sequence[Path], meanings: Meanings
) -> list[Scored]:
    """A system per file, and per pair of files of target and non-target scores, ready for `evaluate`."""
    paths = [source[0] if isinstance(source, tuple) else source for source in sources]

    def described(trials: Trials) -> Trials:
        for path in speakers:
            trials = with_details(trials, path, meanings.speakers)
        return trials

    shared = None if key is None else described(load_key(key, meanings, paths[0]))
    scored = []
    for name, source in zip(short_names(paths), sources, strict=True):
        if isinstance(source, tuple):
            file = load_pair(*source, meanings)
        else:
            # A long key is sorted for its checks meanwhile.
            jobs: list[Callable[[], Any]] = [
                partial(load_scores, source, meanings, shared),
                lambda: shared and shared.has_repeats,
            ]
            file = in_parallel(operator.call, jobs)[0]
        if shared is None:
            file = replace(file, trials=described(file.trials))
        elif meanings.key.targets_only and len(file.trials) > len(shared):
            raise InputError(f"{source} has more trials than {paths[0]}. With a key of targets, all need the same.")
        scored.append(keyed(file, shared, name, ALL_TRIALS, llr=bool(meanings.scale)))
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

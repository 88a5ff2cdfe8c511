"""Run folders: results.json, score files, the trials behind them, and report.html."""

import os
from collections.abc import Iterator, Mapping
from hashlib import file_digest
from pathlib import Path
from typing import Any

import xxhash
from pydantic import BaseModel, ConfigDict, ValidationError

from evalkit.analysis.results import FORMAT, Results
from evalkit.analysis.trials import Scored
from evalkit.errors import InputError
from evalkit.report.nist import FORMS
from evalkit.report.page import page
from evalkit.report.plots import PLOT_FILE
from evalkit.report.scorefiles import INDEX, read_scores, read_trials, score_paths, write_scores, write_trials
from evalkit.report.staging import Staging, check_writable, inside, interrupted, staging
from evalkit.report.wording import grouped, settings
from evalkit.text import FileNames

RESULTS = "results.json"
_REPORT = "report.html"


class _Entry(BaseModel):
    """A `Scored`, with paths in place of its arrays."""

    model_config = ConfigDict(defer_build=True)

    system: str
    condition: str
    trials: dict[str, str]
    scores: str
    llrs: str | None
    sweep: Mapping[str, Any]
    seed: int | None
    calibration: Mapping[str, Any] | None
    options: Mapping[str, Any]
    resolved: Mapping[str, Mapping[str, Any]]
    notes: tuple[str, ...]


class _Index(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    scored: list[_Entry]
    digests: dict[str, str]
    """Every other file that the run wrote. Files that are not listed are someone else's."""


def check_out(out: Path) -> None:
    """Refuse a place where `write_run` could not write, or should not. Nothing is created."""
    check_writable(out)
    _check_owner(out)


def write_run(results: Results, out: Path) -> None:
    """Write a folder that stands alone. An earlier, different run in it moves to `out/earlier/N`."""
    with staging(out) as stage:
        _check_owner(out)
        entries = list(_stage_scores(results, stage))
        data = {name: _digest(stage.staged(name)) for name in stage.names}
        stage.path(_REPORT).write_text(page(results), encoding="utf-8", newline="\n")
        index_path = stage.path(INDEX)
        # It comes in last and goes out first, so that a folder with results.json in it is always whole.
        stage.path(RESULTS).write_text(results.to_json() + "\n", encoding="utf-8", newline="\n")
        digests = data | {name: _digest(stage.staged(name)) for name in (_REPORT, RESULTS)}
        index_path.write_text(_Index(scored=entries, digests=digests).model_dump_json(indent=2) + "\n", "utf-8")

        earlier = _earlier_files(out)
        if _same_run(out, stage, earlier, data):
            replaced = [name for name in (RESULTS, _REPORT) if _digest(out / name) == earlier.get(name)]
            stage.commit(discard=[*replaced, INDEX])
        else:
            stage.commit(keep=[RESULTS, INDEX, *earlier, *_derived(out)] if earlier else [RESULTS])


def read_run(folder: Path, scores: bool = True) -> Results:
    """A stored run, from its folder or its results.json. Tables alone need no `scores`."""
    folder = folder.parent if folder.name == RESULTS and folder.is_file() else folder
    results = _read_results(folder)
    if not scores:
        return results
    index = _read_index(folder)

    def checked(name: str) -> Path:
        path = inside(folder, name)
        if not path.is_file():
            raise InputError(f"{path}: this file of the run is missing. Restore it, or run again.")
        if _digest(path) != index.digests.get(name):
            raise InputError(
                f"{path}: changed since the run wrote it, so it no longer matches {RESULTS}. Restore it, or run "
                "again. 'evalkit eval' takes edited score files."
            )
        return path

    scored = {}
    for alike in grouped(enumerate(index.scored), lambda pair: settings(pair[1].trials)).values():
        trials = read_trials({part: checked(name) for part, name in alike[0][1].trials.items()})
        for number, entry in alike:
            arrays = {"scores": entry.scores, "llrs": entry.llrs}
            values: dict[str, Any] = {key: read_scores(checked(name)) for key, name in arrays.items() if name}
            values["trials"] = trials
            scored[number] = Scored(**dict(entry) | values)
    return results.model_copy(update={"scored": tuple(scored[number] for number in sorted(scored))})


def _check_owner(out: Path) -> None:
    if os.path.lexists(out / RESULTS):
        try:
            _read_results(out)
        except InputError as error:
            raise InputError(f"{error} It is left as it is: move it, or choose another --out.") from None


def _derived(out: Path) -> list[str]:
    """Plots and submissions, which would mislead beside the results of another run."""
    plots = [f"plots/{path.name}" for path in (out / "plots").glob("*") if PLOT_FILE.fullmatch(path.name)]
    return [*plots, *(f"nist-{form}" for form in FORMS)]


def _stage_scores(results: Results, stage: Staging) -> Iterator[_Entry]:
    names = FileNames()
    lists: dict[int, dict[str, str]] = {}
    for one, scores, llrs in zip(
        results.scored, *(score_paths(results, top) for top in ("scores", "llrs")), strict=True
    ):
        if id(one.trials) not in lists:
            lists[id(one.trials)] = write_trials(one.trials, names.path("trials", one.condition or "all"), stage.path)
        write_scores(one.trials, one.scores, stage.path(scores))
        if one.llrs is not None:
            write_scores(one.trials, one.llrs, stage.path(llrs))
        paths = {
            "trials": lists[id(one.trials)],
            "scores": str(scores),
            "llrs": None if one.llrs is None else str(llrs),
        }
        yield _Entry.model_validate({name: getattr(one, name) for name in _Entry.model_fields} | paths)


def _read_results(folder: Path) -> Results:
    path = folder / RESULTS
    try:
        return Results.from_json(path.read_bytes(), path)
    except (FileNotFoundError, NotADirectoryError):
        if interrupted(folder):
            raise InputError(
                f"{folder}: a run was stopped while it wrote here. Run it again; nothing is lost."
            ) from None
        raise InputError(f"{folder}: not a run folder, since it has no {RESULTS}. Give the --out of a run.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _read_index(folder: Path) -> _Index:
    try:
        return _Index.model_validate_json((folder / INDEX).read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{folder / INDEX}: missing or damaged, so the run's scores cannot be found.") from None


def _earlier_files(out: Path) -> dict[str, str]:
    try:
        return _read_index(out).digests
    except InputError:  # files of unknown origin stay where they are, unless they are in the way
        return {}


def _same_run(out: Path, stage: Staging, earlier: dict[str, str], data: dict[str, str]) -> bool:
    """Whether only the provenance differs, as when the same command runs again."""
    if not (out / RESULTS).is_file() or data != {n: d for n, d in earlier.items() if n not in (RESULTS, _REPORT)}:
        return False
    old, new = (_read_results(path).model_dump(exclude={"provenance"}) for path in (out, stage.staged(RESULTS).parent))
    return old == new


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file_digest(file, xxhash.xxh3_64).hexdigest()

"""Run folders: results.json, score files, the trials behind them, and report.html."""

import operator
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from hashlib import file_digest
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl
import xxhash
from pydantic import ValidationError

from evalkit.analysis.results import FORMAT, Results
from evalkit.analysis.scored import Account, Record, Scored
from evalkit.components import in_parallel
from evalkit.errors import InputError
from evalkit.runs.staging import Staging, check_writable, inside, interrupted, staging
from evalkit.text import FileNames, settings
from evalkit.trials import Trials
from evalkit.trials.stored import FILE_LIST, read_scores, read_trials, trial_tables, write_scores, write_text

RESULTS = "results.json"
_REPORT = "report.html"


class _Listed(Account):
    """A `Scored`, with paths in place of its arrays."""

    trials: dict[str, str]
    scores: str
    llrs: str | None
    seed: int | None


class _Index(Record):
    format: int = FORMAT
    scored: list[_Listed]
    digests: dict[str, str]
    """Every other file that the run wrote. Files that are not listed are someone else's."""


def check_out(out: str | Path) -> None:
    """Refuse a place where a run could not be written, or should not. Nothing is created."""
    check_writable(Path(out))
    _check_owner(Path(out))


def write_folder(results: Results, out: Path, page: Callable[[], str], derived: Callable[[], list[str]]) -> None:
    """An earlier, different run in it moves to `out/earlier/N`, with the files that were `derived` from it."""
    with staging(out) as stage:
        _check_owner(out)
        files = _DataFiles(stage)
        entries = list(files.list_scores(results))
        html, *hashes = in_parallel(operator.call, [page, *files.jobs])
        data = dict(zip(stage.names, hashes, strict=True))
        stage.path(_REPORT).write_text(html, encoding="utf-8", newline="\n")
        index_path = stage.path(FILE_LIST)
        # It comes in last and goes out first, so that a folder with results.json in it is always whole.
        stage.path(RESULTS).write_text(results.to_json() + "\n", encoding="utf-8", newline="\n")
        digests = data | {name: _digest(stage.staged(name)) for name in (_REPORT, RESULTS)}
        index_path.write_text(_Index(scored=entries, digests=digests).model_dump_json(indent=2) + "\n", "utf-8")

        earlier = _earlier_files(out)
        if _same_run(out, stage, earlier, data):
            replaced = [name for name in (RESULTS, _REPORT) if _digest(out / name) == earlier.get(name)]
            stage.commit(discard=[*replaced, FILE_LIST])
        else:
            lists = [one.trials.source for one in results.scored if one.trials.lines is not None]
            keep = [RESULTS, FILE_LIST, *earlier, *derived()] if earlier else [RESULTS]
            stage.commit(keep, inputs={*results.provenance.get("inputs", []), *lists})


def read_run(folder: str | Path, scores: bool = True) -> Results:
    """A stored run, from its folder or its results.json. Tables alone need no `scores`."""
    folder = Path(folder)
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

    @cache
    def trials(*files: tuple[str, str]) -> Trials:
        return read_trials({part: checked(name) for part, name in files})

    scored = []
    for listed in index.scored:
        arrays: dict[str, Any] = {
            "scores": read_scores(checked(listed.scores)),
            "trials": trials(*listed.trials.items()),
            "llrs": read_scores(checked(listed.llrs)) if listed.llrs else None,
        }
        scored.append(Scored(**dict(listed) | arrays))
    return results.model_copy(update={"scored": tuple(scored)})


def score_paths(results: Results, top: str) -> list[PurePosixPath]:
    """TOP/SYSTEM[/SWEEP POINT][/seed=N]/CONDITION.txt for each of `results.scored`."""
    names = FileNames()
    repeated = any(len(row.seeds) > 1 for row in results.rows)
    paths = []
    for one in results.scored:
        between = [settings(one.sweep, ","), f"seed={one.seed}" if repeated and one.seed is not None else ""]
        paths.append(names.path(top, one.system, *filter(None, between), one.condition or "all", suffix=".txt"))
    return paths


def _check_owner(out: Path) -> None:
    if os.path.lexists(out / RESULTS):
        try:
            _read_results(out)
        except InputError as error:
            raise InputError(f"{error} It is left as it is: move it, or choose another --out.") from None


class _DataFiles:
    """Names a run's scores and trials. Each of its `jobs` then writes one file, and gives its digest."""

    def __init__(self, stage: Staging) -> None:
        self.jobs: list[Callable[[], str]] = []
        self._stage = stage
        self._names = FileNames()
        self._tables: dict[tuple[str, str], list[tuple[pl.DataFrame, str]]] = {}
        self._of_trials: dict[int, dict[str, str]] = {}

    def list_scores(self, results: Results) -> Iterator[_Listed]:
        paths = zip(score_paths(results, "scores"), score_paths(results, "llrs"), strict=True)
        for one, (scores, llrs) in zip(results.scored, paths, strict=True):
            files: dict[str, Any] = {"scores": self._add(scores, partial(write_scores, one.trials, one.scores))}
            files["llrs"] = None if one.llrs is None else self._add(llrs, partial(write_scores, one.trials, one.llrs))
            yield _Listed.model_validate(dict(one) | files | {"trials": self._trials(one)})

    def _trials(self, scored: Scored) -> dict[str, str]:
        if id(scored.trials) not in self._of_trials:
            tables = trial_tables(scored.trials).items()
            self._of_trials[id(scored.trials)] = {
                stem: self._table(scored.condition, stem, each) for stem, each in tables
            }
        return self._of_trials[id(scored.trials)]

    def _table(self, condition: str, stem: str, table: pl.DataFrame) -> str:
        """Each distinct table of a condition is written once. Systems share its key, and differ in the seconds."""
        earlier = self._tables.setdefault((condition, stem), [])
        for other, name in earlier:
            if table.equals(other):
                return name
        path = self._names.path("trials", condition or "all", stem, suffix=".tsv")
        name = self._add(path, partial(write_text, table))
        earlier.append((table, name))
        return name

    def _add(self, name: PurePosixPath, write: Callable[[Path], None]) -> str:
        path = self._stage.path(name)

        def job() -> str:
            write(path)
            return _digest(path)

        self.jobs.append(job)
        return str(name)


def _read_results(folder: Path) -> Results:
    path = folder / RESULTS
    try:
        return Results.from_json(path.read_bytes(), path)
    except FileNotFoundError, NotADirectoryError:
        if interrupted(folder):
            raise InputError(
                f"{folder}: a run was stopped while it wrote here. Run it again; nothing is lost."
            ) from None
        raise InputError(f"{folder}: not a run folder, since it has no {RESULTS}. Give the --out of a run.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def _read_index(folder: Path) -> _Index:
    try:
        return _Index.model_validate_json((folder / FILE_LIST).read_bytes())
    except OSError, ValidationError:
        raise InputError(f"{folder / FILE_LIST}: missing or damaged, so the run's scores cannot be found.") from None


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

"""A run's scores and trials as tab-separated files."""

import io
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.analysis.results import Results
from evalkit.analysis.trials import Trials
from evalkit.errors import InputError
from evalkit.report.wording import settings
from evalkit.text import FileNames

INDEX = "files.json"
# Sets users' columns apart from `id` and `speaker`, whatever their names.
_OWN = "column:"


def score_paths(results: Results, top: str, suffix: str = ".txt") -> list[PurePosixPath]:
    """TOP/SYSTEM[/SWEEP POINT][/seed=N]/CONDITION.txt for each of `results.scored`."""
    names, repeated = FileNames(), any(len(row.seeds) > 1 for row in results.rows)
    paths = []
    for one in results.scored:
        between = [settings(one.sweep, ","), f"seed={one.seed}" if repeated and one.seed is not None else ""]
        paths.append(names.path(top, one.system, *filter(None, between), one.condition or "all", suffix=suffix))
    return paths


def write_text(frame: pl.DataFrame, path: Path, header: bool = True, quote: bool = True, separator: str = "\t") -> None:
    """Polars formats slices and Python writes them, so that a full disk is an OSError with its error number."""
    with path.open("wb") as file:
        for number, rows in enumerate(frame.iter_slices(1_000_000)):
            text = io.BytesIO()
            style: Literal["necessary", "never"] = "necessary" if quote else "never"
            rows.write_csv(text, separator=separator, include_header=header and not number, quote_style=style)
            file.write(text.getbuffer())


def write_scores(trials: Trials, values: NDArray[np.float64], path: Path) -> None:
    """Each score takes the fewest digits that read back as the same double."""
    models, tests = (ids.str.replace_all(r"[\t\r\n]", " ") for ids in (trials.models, trials.tests))
    columns = {"model": models.gather(trials.model_index), "test": tests.gather(trials.test_index)}
    frame = pl.DataFrame(columns | {"score": pl.Series(values, dtype=pl.Float64)})
    write_text(frame, path, header=False, quote=False)


def read_scores(path: Path) -> NDArray[np.float64]:
    schema = {"model": pl.String, "test": pl.String, "score": pl.Float64}
    frame = pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema, glob=False)
    return frame.select("score").collect().to_series().to_numpy()


def write_trials(trials: Trials, folder: PurePosixPath, place: Callable[[PurePosixPath], Path]) -> dict[str, str]:
    """Returns each part's path. key.tsv also serves as the --key of `evalkit eval`."""
    key = {
        "model": trials.models.gather(trials.model_index),
        "test": trials.tests.gather(trials.test_index),
        "label": pl.Series(["nontarget", "target"]).gather(trials.labels.astype(np.uint8)),
    }
    parts = {
        "key": pl.DataFrame(key | _marked(trials.columns)),
        "models": _side(trials.models, trials.model_speakers, trials.model_columns),
        "tests": _side(trials.tests, trials.test_speakers, trials.test_columns),
    }
    for part, frame in parts.items():
        write_text(frame, place(folder / f"{part}.tsv"))
    return {part: str(folder / f"{part}.tsv") for part in parts}


def read_trials(paths: Mapping[str, Path]) -> Trials:
    key, models, tests = (_read_text(paths[part]) for part in ("key", "models", "tests"))
    model_index, test_index = (
        key[name].cast(pl.Enum(side["id"])).to_physical().to_numpy().astype(np.int32)
        for name, side in (("model", models), ("test", tests))
    )
    return Trials(
        models["id"],
        tests["id"],
        model_index,
        test_index,
        (key["label"] == "target").to_numpy(),
        models.get_column("speaker", default=None),
        tests.get_column("speaker", default=None),
        *map(_unmarked, (key, models, tests)),
    )


def with_run_columns(trials: Trials, key: Path) -> Trials:
    """The trials of a run's key.tsv, with the speakers and columns that the run knew. Other keys' stay as they are."""
    trials = replace(trials, columns=pl.DataFrame({each.name.removeprefix(_OWN): each for each in trials.columns}))
    if key.name != "key.tsv" or run_folder(key) is None:
        return trials
    models, tests = (
        _rows_of(trials.models, key.with_name("models.tsv")),
        _rows_of(trials.tests, key.with_name("tests.tsv")),
    )
    return replace(
        trials,
        model_speakers=models.get_column("speaker", default=None),
        test_speakers=tests.get_column("speaker", default=None),
        model_columns=_unmarked(models),
        test_columns=_unmarked(tests),
    )


def run_folder(path: Path) -> Path | None:
    """The run that holds this file as TOP/NAME/FILE, or deeper at a sweep point."""
    tops = (top for top in path.resolve().parents[1:] if top.name in ("scores", "llrs", "trials"))
    return next((top.parent for top in tops if (top.parent / INDEX).is_file()), None)


def _rows_of(ids: pl.Series, path: Path) -> pl.DataFrame:
    try:
        return ids.to_frame("id").join(_read_text(path), on="id", how="left", maintain_order="left", validate="1:1")
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(
            f"{path}: this file of the run is missing or damaged. Restore it, or copy the key out."
        ) from None


def _read_text(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False, glob=False)


def _side(ids: pl.Series, speakers: pl.Series | None, columns: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({"id": ids} | ({} if speakers is None else {"speaker": speakers}) | _marked(columns))


def _marked(columns: pl.DataFrame) -> dict[str, pl.Series]:
    return {_OWN + column.name: column for column in columns}


def _unmarked(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name.removeprefix(_OWN): column for column in frame if column.name.startswith(_OWN)})

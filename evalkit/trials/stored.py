"""Trials and scores as a run folder holds them: tab-separated files that are read back with no guessing."""

import io
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError
from evalkit.trials.table import CLASS_NAMES, COUNTERMEASURE_NAMES, SECONDS, Side, Trials

FILE_LIST = "files.json"
_OWN = "column:"  # sets users' columns apart from `id` and `label`, whatever their names


def write_text(frame: pl.DataFrame, path: Path, header: bool = True, quote: bool = True, separator: str = "\t") -> None:
    """Polars formats slices and Python writes them, so that a full disk is an OSError with its error number."""
    style: Literal["necessary", "never"] = "necessary" if quote else "never"
    with path.open("wb") as file:
        for number, rows in enumerate(frame.iter_slices(50_000)):
            text = io.BytesIO()
            rows.write_csv(text, separator=separator, include_header=header and not number, quote_style=style)
            file.write(text.getbuffer())


def write_scores(trials: Trials, values: NDArray[np.float64], path: Path) -> None:
    """Each score takes the fewest digits that read back as the same double."""
    models, tests = (side.ids.str.replace_all(r"[\t\r\n]", " ").gather(side.index) for side in trials.sides.values())
    frame = pl.DataFrame({"model": models, "test": tests, "score": pl.Series(values, dtype=pl.Float64)})
    write_text(frame, path, header=False, quote=False)


def read_scores(path: Path) -> NDArray[np.float64]:
    schema = {"model": pl.String, "test": pl.String, "score": pl.Float64}
    frame = pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema, glob=False)
    return frame.select("score").collect().to_series().to_numpy()


def trial_tables(trials: Trials) -> dict[str, pl.DataFrame]:
    """By the stem of each one's file. key.tsv also serves as the --key of `evalkit eval`."""
    key = {"model": trials.models.trial_ids, "test": trials.tests.trial_ids}
    key["label"] = (COUNTERMEASURE_NAMES if trials.countermeasure else CLASS_NAMES).gather(trials.classes)
    tables = {"key": pl.DataFrame(key | _marked(trials.columns))}
    for role, side in trials.sides.items():
        tables[f"{role}s"] = pl.DataFrame({"id": side.ids} | _marked(side.columns))
    return tables | ({"audio": trials.audio} if trials.audio.width else {})


def read_trials(paths: Mapping[str, Path]) -> Trials:
    key = _read_text(paths["key"])
    models, tests = (_filled(Side.of(key[role]), paths[f"{role}s"]) for role in ("model", "test"))
    countermeasure = bool((key["label"] == "bonafide").any())
    names = COUNTERMEASURE_NAMES if countermeasure else CLASS_NAMES
    classes = key["label"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int8)
    columns = _unmarked(key.drop("model", "test", "label"))
    audio = _read_text(paths["audio"]) if "audio" in paths else pl.DataFrame()
    return Trials(models, tests, classes, columns, str(paths["key"]), audio=audio, countermeasure=countermeasure)


def with_run_columns(trials: Trials, key: Path) -> Trials:
    """The trials of a run's key.tsv, with the speakers and columns that the run knew. Other keys' stay as they are."""
    trials = replace(trials, columns=_unmarked(trials.columns))
    if key.name != "key.tsv" or run_folder(key) is None:
        return trials
    models, tests = (_filled(side, key.with_stem(f"{role}s")) for role, side in trials.sides.items())
    return replace(trials, models=models, tests=tests).without(SECONDS)  # those are of the run's first system


def run_folder(path: Path) -> Path | None:
    """The run that holds this file as TOP/NAME/FILE, or deeper at a sweep point."""
    tops = (top for top in path.resolve().parents[1:] if top.name in ("scores", "llrs", "trials"))
    return next((top.parent for top in tops if (top.parent / FILE_LIST).is_file()), None)


def _filled(side: Side, path: Path) -> Side:
    try:
        known = side.ids.to_frame("id").join(_read_text(path), "id", "left", validate="1:1", maintain_order="left")
        columns = _unmarked(known.drop("id")).with_columns(pl.col(f"^{SECONDS}$").cast(pl.Float64))
    except OSError, pl.exceptions.PolarsError:
        raise InputError(f"{path}: missing or damaged. Restore it, or copy the key out of the run.") from None
    return replace(side, columns=columns)


def _read_text(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False, glob=False)


def _marked(columns: pl.DataFrame) -> dict[str, pl.Series]:
    return {each.name if each.name in ("speaker", SECONDS) else _OWN + each.name: each for each in columns}


def _unmarked(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name.removeprefix(_OWN): column for column in frame})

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
from evalkit.trials.table import CLASS_NAMES, Side, Trials

INDEX = "files.json"
_OWN = "column:"  # sets users' columns apart from `id` and `speaker`, whatever their names


def write_text(frame: pl.DataFrame, path: Path, header: bool = True, quote: bool = True, separator: str = "\t") -> None:
    """Polars formats slices and Python writes them, so that a full disk is an OSError with its error number."""
    style: Literal["necessary", "never"] = "necessary" if quote else "never"
    with path.open("wb") as file:
        for number, rows in enumerate(frame.iter_slices(1_000_000)):
            text = io.BytesIO()
            rows.write_csv(text, separator=separator, include_header=header and not number, quote_style=style)
            file.write(text.getbuffer())


def write_scores(trials: Trials, values: NDArray[np.float64], path: Path) -> None:
    """Each score takes the fewest digits that read back as the same double."""
    models, tests = (
        side.ids.str.replace_all(r"[\t\r\n]", " ").gather(side.index) for side in (trials.models, trials.tests)
    )
    frame = pl.DataFrame({"model": models, "test": tests, "score": pl.Series(values, dtype=pl.Float64)})
    write_text(frame, path, header=False, quote=False)


def read_scores(path: Path) -> NDArray[np.float64]:
    schema = {"model": pl.String, "test": pl.String, "score": pl.Float64}
    frame = pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema, glob=False)
    return frame.select("score").collect().to_series().to_numpy()


def trial_tables(trials: Trials) -> dict[str, pl.DataFrame]:
    """By the stem of each one's file. key.tsv also serves as the --key of `evalkit eval`."""
    key = {"model": trials.models.trial_ids, "test": trials.tests.trial_ids}
    key["label"] = CLASS_NAMES.gather(trials.classes)
    tables = {"key": pl.DataFrame(key | _marked(trials.columns))}
    for name, side in (("models", trials.models), ("tests", trials.tests)):
        known = {"id": side.ids, "speaker": side.speakers, "seconds": side.seconds}
        present = {column: values for column, values in known.items() if values is not None}
        tables[name] = pl.DataFrame(present | _marked(side.columns))
        if side.audio.width:
            tables[f"{name}-audio"] = side.audio
    return tables


def read_trials(paths: Mapping[str, Path]) -> Trials:
    key = _read_text(paths["key"])
    models = _filled(Side.of(key["model"]), paths["models"], paths.get("models-audio"))
    tests = _filled(Side.of(key["test"]), paths["tests"], paths.get("tests-audio"))
    classes = key["label"].cast(pl.Enum(CLASS_NAMES)).to_physical().to_numpy().astype(np.int8)
    return Trials(models, tests, classes, _unmarked(key), str(paths["key"]))


def with_run_columns(trials: Trials, key: Path) -> Trials:
    """The trials of a run's key.tsv, with the speakers and columns that the run knew. Other keys' stay as they are."""
    trials = replace(trials, columns=pl.DataFrame({each.name.removeprefix(_OWN): each for each in trials.columns}))
    if key.name != "key.tsv" or run_folder(key) is None:
        return trials
    # The seconds there are those of the run's first system, which need not be this one.
    models = replace(_filled(trials.models, key.with_stem("models"), key.with_stem("models-audio")), seconds=None)
    tests = replace(_filled(trials.tests, key.with_stem("tests"), key.with_stem("tests-audio")), seconds=None)
    return replace(trials, models=models, tests=tests)


def run_folder(path: Path) -> Path | None:
    """The run that holds this file as TOP/NAME/FILE, or deeper at a sweep point."""
    tops = (top for top in path.resolve().parents[1:] if top.name in ("scores", "llrs", "trials"))
    return next((top.parent for top in tops if (top.parent / INDEX).is_file()), None)


def _filled(side: Side, facts_file: Path, audio_file: Path | None) -> Side:
    try:
        facts = side.ids.to_frame("id").join(
            _read_text(facts_file), on="id", how="left", maintain_order="left", validate="1:1"
        )
        return replace(
            side,
            speakers=facts.get_column("speaker", default=None),
            seconds=facts["seconds"].cast(pl.Float64) if "seconds" in facts else None,
            columns=_unmarked(facts),
            audio=_read_text(audio_file) if audio_file and audio_file.exists() else side.audio,
        )
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(f"{facts_file}: missing or damaged. Restore it, or copy the key out of the run.") from None


def _read_text(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, separator="\t", infer_schema=False, glob=False)


def _marked(columns: pl.DataFrame) -> dict[str, pl.Series]:
    return {_OWN + column.name: column for column in columns}


def _unmarked(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame({column.name.removeprefix(_OWN): column for column in frame if column.name.startswith(_OWN)})

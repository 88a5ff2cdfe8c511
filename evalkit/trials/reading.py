"""Keys, score files and arrays, as trials."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from evalkit.errors import InputError
from evalkit.tables import Table, read_table
from evalkit.text import readable
from evalkit.trials.columns import UNSTATED, Columns, read_classes, read_columns
from evalkit.trials.hdf5 import is_hdf5, read_score_array
from evalkit.trials.stored import with_run_columns
from evalkit.trials.table import SPOOF, UNLABELLED, Side, Trials

_ROLES = ("model", "test", "label", "score", "model_speaker", "test_speaker")


@dataclass(frozen=True)
class ScoreFile:
    trials: Trials
    scores: NDArray[np.float64]

    @property
    def labelled(self) -> bool:
        return bool(self.trials.is_judged.any())


def load_key(path: Path) -> Trials:
    trials = _trials(read_columns(path, None))
    if not trials.is_judged.any():
        raise InputError(f"{path}: it lists trials but no labels. A key says target or nontarget for each trial.")
    return with_run_columns(trials, path)


def load_scores(path: Path, columns: Columns) -> ScoreFile:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder, not a score file. For a run's folder, use `evalkit compare`.")
    table = read_columns(path, columns)
    if "score" not in table.columns:
        raise InputError(f"{path}: it holds trials but no scores. If it is the key, give it with --key.")
    return ScoreFile(scores=_natural_logs(table, _scores(table), columns.scale), trials=_trials(table))


def load_pair(targets: Path, nontargets: Path, columns: Columns) -> ScoreFile:
    """From a file of target scores and a file of non-target scores."""
    tables = [_one_class(path, columns) for path in (targets, nontargets)]
    parts = [_scores(table) for table in tables]
    scores = _natural_logs(tables[1], np.concatenate(parts), columns.scale)
    labels = np.repeat([True, False], [len(part) for part in parts])
    return ScoreFile(Trials.anonymous(labels, source=readable(targets)), scores)


def from_arrays(
    labels: ArrayLike, model_speakers: ArrayLike | None, test_speakers: ArrayLike | None, columns: dict[str, ArrayLike]
) -> Trials:
    """Each array has a value per trial. Speakers serve as the ids."""
    given = np.asarray(labels)
    if given.ndim != 1 or not len(given):
        raise InputError(f"labels must be a list with a value per trial, not an array of shape {given.shape}.")
    if given.dtype != bool and len(wrong := np.flatnonzero(~np.isin(given, (1, 0, -1)))):
        raise InputError(f"labels[{wrong[0]}] is {given.tolist()[wrong[0]]!r}. Use True or 1, and False, 0 or -1.")
    if (model_speakers is None) != (test_speakers is None):
        raise InputError("give both model_speakers and test_speakers, or neither.")

    def side(values: Any, name: str) -> Side:
        array = np.asarray(values)
        if array.shape != given.shape:
            raise InputError(f"{name} has the shape {array.shape}, but there are {len(given):,} labels.")
        distinct, index = np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)
        names = pl.Series(distinct.astype(str))
        return Side(names, index.astype(np.int32), names.to_frame("speaker"))

    texts = pl.DataFrame({name: side(values, name).trial_ids for name, values in columns.items()})
    trials = Trials.anonymous(given == 1, columns=texts)
    if model_speakers is None:
        return trials
    return replace(trials, models=side(model_speakers, "model_speakers"), tests=side(test_speakers, "test_speakers"))


def with_speakers(trials: Trials, path: Path) -> Trials:
    """Add the speakers from lines of 'id speaker', as in Kaldi's utt2spk. A model may be named after its speaker."""
    table = read_table(path, ("id", "speaker"))
    if len(table.columns) < 2:
        raise InputError(f"{table.at(0)}: each line needs an id and its speaker.")
    first, second = (table.require("id"), table.require("speaker")) if table.has_header else table.columns[:2]
    known = pl.DataFrame({"id": table.text(first), "speaker": table.text(second)}).unique()
    twice = known.filter(known["id"].is_duplicated())["id"]
    table.refuse(first, table.cells[first].is_in(twice.implode()), "has two speakers. Keep one.")
    known = pl.concat([known, known.select(id="speaker", speaker="speaker")]).unique("id", keep="first")
    models, tests = (
        side.ids.replace_strict(known["id"], known["speaker"], default=None) for side in (trials.models, trials.tests)
    )
    if models.is_null().all() and tests.is_null().all():
        raise InputError(f"{path}: it names none of the trials' models or tests, such as '{trials.tests.ids[0]}'.")
    return trials.with_column("speaker", models, tests)


def _scores(table: Table) -> NDArray[np.float64]:
    try:
        scores = table.numbers("score", finite=False)
    except InputError as error:
        if table.has_header or not str(error).startswith(f"{table.at(0)}:"):
            raise
        raise InputError(f"{error} If this line is a header, give that name with --score-column.") from None
    bad = ~np.isfinite(scores)
    cause = f"is not a finite number ({bad.sum():,} of {len(bad):,} scores are not). Give every trial a score."
    table.refuse("score", pl.Series(bad), cause)
    return scores


def _natural_logs(table: Table, values: NDArray[np.float64], scale: str | None) -> NDArray[np.float64]:
    """Likelihood ratios on the given scale, or on the one that their column's name states."""
    if scale == UNSTATED and re.search("log_?10", table.written_as.get("score") or ""):
        scale = "log10"
    if scale == UNSTATED and values.min() >= 0 and values.max() > 0:
        raise InputError(
            f"{table.path}: no value is negative, so these may be plain likelihood ratios and not their logarithms. "
            "Say which, with --lr-scale linear, ln or log10."
        )
    if scale == "linear" and values.min() <= 0:
        raise InputError(f"{table.path}: plain likelihood ratios are above 0, and it has {values.min():g}.")
    return np.log(values) if scale == "linear" else values * np.log(10) if scale == "log10" else values


def _one_class(path: Path, columns: Columns) -> Table:
    table = read_score_array(path) if is_hdf5(path) else read_columns(path, columns)
    if len(table.columns) > 1 and not table.has_header and not columns.score and "model" not in table.columns:
        raise InputError(f"{table.at(0)}: expected one score a line, with a decimal point. Or give --score-column.")
    return table


def _trials(table: Table) -> Trials:
    classes = _classes(table)
    if not all({side, f"{side}_speaker"} & set(table.columns) for side in ("model", "test")):
        others = table.cells.drop("label", "score", strict=False)
        return Trials.anonymous(classes, columns=others, source=readable(table.path))
    if "side" in table.columns and "test" in table.columns:  # a NIST test is one channel of a segment
        test, side = pl.col("test"), pl.col("side").str.to_lowercase()
        sided = side.is_in(["a", "b"]) & ~test.str.contains(":[abAB]$")
        table = table.with_columns(test=pl.when(sided).then(test + ":" + side).otherwise(test))
    others = table.cells.drop(_ROLES, strict=False)
    return Trials(_side(table, "model"), _side(table, "test"), classes, others, readable(table.path), table.lines)


def _classes(table: Table) -> NDArray[np.int8]:
    if "label" in table.columns:
        classes = read_classes(table)
    elif {"model_speaker", "test_speaker"} <= set(table.columns):
        classes = (table.text("model_speaker") == table.text("test_speaker")).to_numpy().astype(np.int8)
    else:
        classes = np.full(len(table), UNLABELLED, np.int8)
    if "probe_attack_type" in table.columns:
        classes[table.cells["probe_attack_type"].is_not_null().to_numpy()] = SPOOF
    if (classes == SPOOF).all():
        raise InputError(f"{table.path}: it has only spoof trials, which are neither targets nor non-targets.")
    return classes


def _side(table: Table, role: str) -> Side:
    ids = table.text(role if role in table.columns else f"{role}_speaker")
    if (speakers := table.cells.get_column(f"{role}_speaker", default=None)) is None:
        return Side.of(ids)
    if pl.DataFrame({"id": ids, "speaker": speakers}).n_unique() > ids.n_unique():
        ids = speakers.fill_null("") + "/" + ids  # ids that are placeholders, shared between speakers
    return Side.of(ids, speaker=speakers)

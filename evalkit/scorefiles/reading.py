"""Score files and keys, as trials."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from evalkit import limits
from evalkit.analysis.trials import Trials
from evalkit.components import Array
from evalkit.errors import InputError, import_extra
from evalkit.report.scorefiles import with_run_columns
from evalkit.scorefiles.columns import Columns, read_columns, speaker_columns
from evalkit.tables import Table, is_hdf5, read_key, read_table

_ROLES = ("model", "test", "label", "score", "model_speaker", "test_speaker")


@dataclass(frozen=True)
class Key:
    source: str
    """What messages call it."""
    trials: Trials
    spoofs: int
    """How many spoof trials were left out."""


@dataclass(frozen=True)
class ScoreFile(Key):
    scores: Array
    labelled: bool
    """If not, the labels in `trials` mean nothing."""


def load_key(path: Path) -> Key:
    table = read_key(path)
    if "label" not in table.columns:
        raise InputError(f"{path}: it lists trials but no labels. A key says target or nontarget for each trial.")
    table, spoofs = _without_spoofs(table.named(**speaker_columns(table)))
    return Key(str(path), with_run_columns(_trials(table, table.labels("label")), path), spoofs)


def load_scores(path: Path, columns: Columns) -> ScoreFile:
    table, spoofs = _without_spoofs(read_columns(path, columns))
    scores, labels = _scores(table), None
    if "label" in table.columns:
        labels = table.labels("label")
    elif {"model_speaker", "test_speaker"} <= set(table.columns):
        labels = (table.text("model_speaker") == table.text("test_speaker")).to_numpy()
    trials = _trials(table, np.zeros(len(table), bool) if labels is None else labels)
    return ScoreFile(str(path), trials, spoofs, scores, labels is not None)


def load_pair(targets: Path, nontargets: Path, columns: Columns) -> ScoreFile:
    """From a file of target scores and a file of non-target scores."""
    parts = [_one_class(path, columns) for path in (targets, nontargets)]
    labels = np.repeat([True, False], [len(part) for part in parts])
    return ScoreFile(str(targets), Trials.anonymous(labels), 0, np.concatenate(parts), True)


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
        ids.replace_strict(known["id"], known["speaker"], default=None) for ids in (trials.models, trials.tests)
    )
    if models.is_null().all() and tests.is_null().all():
        raise InputError(f"{path}: it names none of the trials' models or tests, such as '{trials.tests[0]}'.")
    return replace(trials, model_speakers=models, test_speakers=tests)


def _scores(table: Table) -> Array:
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


def _one_class(path: Path, columns: Columns) -> Array:
    if not is_hdf5(path):
        table = read_columns(path, columns)
        if len(table.columns) > 1 and not table.has_header and not columns.score and "model" not in table.columns:
            raise InputError(f"{table.at(0)}: expected one score a line, with a decimal point. Or give --score-column.")
        return _scores(table)
    try:
        with import_extra("h5py", "hdf5", f"Reading {path}").File(path, "r") as file:
            if not 0 < file["array"].nbytes <= limits.HDF5_BYTES:
                raise ValueError(f"it is empty, or over the limit of {limits.HDF5_BYTES:,} bytes")
            scores = np.asarray(file["array"], np.float64).ravel()
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: cannot be read as scores in a dataset called 'array': {error}") from None
    return _scores(Table(path, pl.DataFrame({"score": scores})))


def _without_spoofs(table: Table) -> tuple[Table, int]:
    """A spoof is neither a target nor a non-target."""
    if "probe_attack_type" in table.columns:
        spoof = table.cells["probe_attack_type"].is_not_null()
    elif "label" in table.columns:
        spoof = table.cells["label"].is_in(["spoof", "Spoof", "SPOOF"]).fill_null(False)
    else:
        return table, 0
    if spoof.all():
        raise InputError(f"{table.path}: it has only spoof trials, which are neither targets nor non-targets.")
    return (table.filter(~spoof) if spoof.any() else table), int(spoof.sum())


def _trials(table: Table, labels: Array) -> Trials:
    others = table.cells.drop(_ROLES, strict=False)
    if not all({side, f"{side}_speaker"} & set(table.columns) for side in ("model", "test")):
        return replace(Trials.anonymous(labels), columns=table.cells.drop("label", "score", strict=False))
    if "side" in table.columns and "test" in table.columns:  # a NIST test is one channel of a segment
        test, side = pl.col("test"), pl.col("side").str.to_lowercase()
        sided = side.is_in(["a", "b"]) & ~test.str.contains(":[abAB]$")
        table = table.with_columns(test=pl.when(sided).then(test + ":" + side).otherwise(test))
    (models, model_index, model_speakers), (tests, test_index, test_speakers) = (
        _side(table, side) for side in ("model", "test")
    )
    return Trials(models, tests, model_index, test_index, labels, model_speakers, test_speakers, others)


def _side(table: Table, side: str) -> tuple[pl.Series, Array, pl.Series | None]:
    """The distinct ids, each trial's index among them, and their speakers."""
    speakers = table.cells.get_column(f"{side}_speaker", default=None)
    ids = table.text(side if side in table.columns else f"{side}_speaker")
    if speakers is not None and pl.DataFrame({"id": ids, "speaker": speakers}).n_unique() > ids.n_unique():
        ids = speakers.fill_null("") + "/" + ids  # ids that are placeholders, shared between speakers
    first = ids.arg_unique()
    distinct = ids.gather(first) + ""  # a copy, which does not keep the file's text alive
    index = ids.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).to_numpy()
    return distinct, index, None if speakers is None else speakers.gather(first)

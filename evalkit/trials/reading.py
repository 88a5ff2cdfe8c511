"""Keys and score files, as trials."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError
from evalkit.tables import Meaning, Table
from evalkit.tables.rows import filtered
from evalkit.text import readable
from evalkit.trials.checks import classes_by_targets
from evalkit.trials.columns import read_columns
from evalkit.trials.labels import BONAFIDE, read_classes
from evalkit.trials.stored import with_run_columns
from evalkit.trials.table import SPOOF, UNLABELLED, Side, Trials

SCALES = ("ln", "log10", "linear")
UNKNOWN_SCALE = "unknown"
_ROLES = ("model", "test", "label", "score", "model_speaker", "test_speaker")


@dataclass(frozen=True)
class Meanings:
    """What the user says of each kind of file."""

    scores: Meaning = field(default_factory=Meaning)
    key: Meaning = field(default_factory=Meaning)
    speakers: Meaning = field(default_factory=Meaning)
    scale: str | None = None
    """For likelihood ratios: one of SCALES, or UNKNOWN_SCALE."""


@dataclass(frozen=True)
class ScoreFile:
    trials: Trials
    scores: NDArray[np.float64]
    meaning: Meaning = field(default_factory=Meaning)
    notes: tuple[str, ...] = ()

    @property
    def labelled(self) -> bool:
        return bool(self.trials.is_judged.any())


def load_key(path: Path, meanings: Meanings, scores: Path) -> Trials:
    """A key of targets alone takes its other trials from the file of `scores`."""
    meaning = meanings.key
    trials = _trials(filtered(read_columns(path, meaning, has_score=False), meaning))
    if meaning.targets_only:
        scored = load_scores(scores, meanings).trials
        return replace(scored, classes=classes_by_targets(scored, trials))
    if not trials.is_judged.any():
        choice = meaning.option("targets_only", "true")
        raise InputError(f"{path}: it lists trials but no labels. If they are the targets, add {choice}.")
    return with_run_columns(trials, path)


def load_scores(path: Path, meanings: Meanings, key: Trials | None = None) -> ScoreFile:
    if path.is_dir():
        raise InputError(f"{path}: this is a folder, not a score file. For a run's folder, use `evalkit compare`.")
    meaning = meanings.scores
    table = filtered(read_columns(path, meaning, True, bool(key and key.countermeasure)), meaning)
    if "score" not in table.columns:
        raise InputError(f"{path}: it holds trials but no scores. If it is the key, give it with --key.")
    written = _scores(table)
    scores = _natural_logs(table, written, meanings.scale)
    notes = _column_taken(table)
    if scores is not written:
        notes += (f"The ratios of {readable(path)} are taken to natural logarithms, and thresholds are on that scale.",)
    return ScoreFile(_trials(table), scores, meaning, notes)


def load_pair(targets: Path, nontargets: Path, meanings: Meanings) -> ScoreFile:
    """From a file of target scores and a file of non-target scores."""
    tables = [_one_class(path, meanings.scores) for path in (targets, nontargets)]
    parts = [_scores(table) for table in tables]
    scores = _natural_logs(tables[1], np.concatenate(parts), meanings.scale)
    labels = np.repeat([True, False], [len(part) for part in parts])
    return ScoreFile(Trials.anonymous(labels, source=readable(targets)), scores)


def _column_taken(table: Table) -> tuple[str, ...]:
    """Says which score was chosen among those of several tasks."""
    taken = table.written_as.get("score", "")
    if "score" in table.meaning.roles or not {"asv_score", "sasv_score", "cm_score"} & set(table.columns):
        return ()
    return (f"The scores of {readable(table.path)} are its column {taken}. For another, give --score-column.",)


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
    if scale == UNKNOWN_SCALE and re.search("log_?10", table.written_as.get("score") or ""):
        scale = "log10"
    if scale == UNKNOWN_SCALE and values.min() >= 0 and values.max() > 0:
        raise InputError(
            f"{table.path}: no value is negative, so these may be plain likelihood ratios and not their logarithms. "
            "Say which, with --lr-scale linear, ln or log10."
        )
    if scale == "linear" and values.min() <= 0:
        raise InputError(f"{table.path}: plain likelihood ratios are above 0, and it has {values.min():g}.")
    if scale == "linear":
        return np.log(values)
    return values * np.log(10) if scale == "log10" else values


def _one_class(path: Path, meaning: Meaning) -> Table:
    table = filtered(read_columns(path, meaning, has_score=True), meaning)
    table.require("score")
    if len(table.columns) > 1 and not table.has_header and not meaning.roles and "model" not in table.columns:
        raise InputError(f"{table.at(0)}: expected one score a line, with a decimal point. Or give --score-column.")
    return table


def _trials(table: Table) -> Trials:
    classes = _classes(table)
    if BONAFIDE not in classes:
        return _with_classes(table, classes)
    if "test" in table.columns and "model" in table.columns:  # the speaker who is heard, or imitated
        table = table.with_columns(model_speaker=pl.col("model"))
    elif "test" in table.columns:
        table = table.with_columns(model=pl.col("test"))
    return replace(_with_classes(table, (classes == BONAFIDE).astype(np.int8)), countermeasure=True)


def _with_classes(table: Table, classes: NDArray[np.int8]) -> Trials:
    if not all({side, f"{side}_speaker"} & set(table.columns) for side in ("model", "test")):
        others = table.cells.drop("label", "score", strict=False)
        return Trials.anonymous(classes, columns=others, source=readable(table.path))
    if "side" in table.columns and "test" in table.columns:  # a NIST test is one channel of a segment
        test = pl.col("test")
        side = pl.col("side").str.to_lowercase()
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

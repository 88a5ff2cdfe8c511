"""Calibrated LLRs in the forms that NIST's evaluations, and EVALITA 2009, took as submissions."""

import logging
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.analysis.results import Results
from evalkit.analysis.scored import Scored
from evalkit.errors import InputError, first_few, suggest
from evalkit.runs.folder import score_paths
from evalkit.runs.staging import staging
from evalkit.tables import GENDERS, spelled
from evalkit.text import printable
from evalkit.trials import Trials
from evalkit.trials.stored import write_text
from evalkit.trials.table import LISTED_TEST

# A form with decisions has spaces and no header; the later ones have tabs and these names as their header.
FORMS = {
    "sre04": ("train", "adaptation", "test", "sex", "modelid", "segmentid", "decision", "LLR"),
    "sre08": ("train", "adaptation", "test", "sex", "modelid", "segmentid", "side", "decision", "LLR"),
    "sre18": ("modelid", "segmentid", "side", "LLR"),
    "sre21": ("modelid", "segmentid", "LLR"),
}
log = logging.getLogger(__name__)


def export_nist(results: Results, folder: Path, form: str) -> list[Path]:
    """Write folder/nist-FORM/SYSTEM/CONDITION.txt for every result that has LLRs, in the trial list's order."""
    if form not in FORMS:
        raise InputError(f"there is no submission form called '{form}'. {suggest(form, FORMS)}")
    lacking = [one for one in results.scored if one.llrs is None]
    if len(lacking) == len(results.scored):
        raise InputError(
            "a submission holds calibrated LLRs, and this run has none. Give its conditions a 'calibrate_on' in the "
            "protocol and run again."
        )
    decides = "decision" in FORMS[form]
    with staging(folder) as stage:
        for one, path in zip(results.scored, score_paths(results, f"nist-{form}"), strict=True):
            if one.llrs is not None:
                frame = _submission(one, FORMS[form], results.cost.threshold)
                write_text(frame, stage.path(path), header=not decides, quote=False, separator=" " if decides else "\t")
        stage.commit()
    if lacking:
        log.warning("left out, having no calibrated LLRs: %s.", _places(lacking))
    if fitted := [one for one in results.scored if (one.calibration or {}).get("fitted_on") == one.condition]:
        log.warning("fitted on their own trials' labels, so no fair submission: %s.", _places(fitted))
    return [folder / name for name in stage.names]


def _places(scored: list[Scored]) -> str:
    return printable(first_few(dict.fromkeys(f"{one.system} on {one.condition}" for one in scored)))


def _submission(scored: Scored, fields: tuple[str, ...], threshold: float) -> pl.DataFrame:
    trials = scored.trials
    llrs = np.asarray(scored.llrs)
    if not trials.has_ids:
        raise InputError(f"{_places([scored])}: a submission needs model and test ids, and these trials have none.")
    tests = trials.tests.ids
    segments = tests.str.replace(":[abAB]$", "") if "side" in fields else tests
    sides = tests.str.extract(":([abAB])$").str.to_lowercase().fill_null("a")
    parts = (scored.condition or "all").split("-")
    train, test = parts[-2:] if len(parts) > 1 else parts * 2
    words = pl.concat([trials.models.ids, segments, pl.Series([train, test])])
    separators = r"\s|^$" if "decision" in fields else r"[\t\r\n]"
    if len(broken := words.filter(words.str.contains(separators))):
        raise InputError(
            f"{_places([scored])}: white space splits this form's fields, so it cannot hold "
            f"{first_few(map(repr, broken))}. Rename them, or choose another form."
        )
    columns: dict[str, pl.Expr | pl.Series] = {
        "train": pl.lit(train),
        "adaptation": pl.lit("n"),
        "test": pl.lit(test),
        "modelid": trials.models.trial_ids,
        "segmentid": segments.gather(trials.tests.index),
        "side": sides.gather(trials.tests.index),
        "decision": pl.Series(["f", "t"]).gather((llrs >= threshold).astype(np.uint8)),
        "LLR": pl.Series(llrs),
    }
    if "decision" not in fields:  # these forms repeat the trial list's own fields
        own = {"segmentid": LISTED_TEST, "side": "side"}
        columns |= {name: trials.columns[column] for name, column in own.items() if column in trials.columns}
        if "side" in fields and LISTED_TEST in trials.columns:
            columns["segmentid"] = trials.columns[LISTED_TEST].str.replace(":[abAB]$", "")
    if "sex" in fields:
        columns["sex"] = _sexes(trials, _places([scored]))
    return pl.select(columns[name].alias(name) for name in fields)


def _sexes(trials: Trials, place: str) -> pl.Series:
    """The model's, else the trial's or the test's."""
    for genders in map(trials.column, ("model.gender", "gender")):
        if genders is not None and not (sexes := spelled(genders, GENDERS)).has_nulls():
            return sexes
    raise InputError(
        f"{place}: this form needs each model's sex. Give the recordings a 'gender' column of f and m, or choose a "
        "form without it: sre18 or sre21."
    )

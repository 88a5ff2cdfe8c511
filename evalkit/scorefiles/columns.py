"""Finds the score, the label and the ids among a score file's columns."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.errors import InputError
from evalkit.tables import (
    GENDERS,
    LABEL_NAMES,
    LABELS,
    MODEL_NAMES,
    TEST_NAMES,
    Table,
    is_hdf5,
    read_hdf5,
    read_table,
    spelled,
)

SCORE_NAMES = ("score", "scores", "llr", "asv_score", "similarity")
MODEL_SPEAKER_NAMES = ("model_speaker", "enroll_speaker", "enrol_speaker", "bio_ref_subject_id", "claimed_id")
TEST_SPEAKER_NAMES = ("test_speaker", "probe_subject_id", "real_id")
_MODEL_NAMES = (*MODEL_NAMES, "bio_ref_template_id")
_TEST_NAMES = (*TEST_NAMES, "probe_template_id", "probe_key")
PAIR_HINT = "For a file of each class's scores, use --targets and --nontargets."
_SAMPLE_ROWS = 10_000
_NUMBER = r"(?i)^[-+\u2212]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)$"

Roles = dict[str, str | None]


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, by name or by number from 1. None leaves it to the header or the shape."""

    score: str | None = None
    label: str | None = None


def read_columns(path: Path, chosen: Columns) -> Table:
    """A table with `score`, and whichever of `model`, `test`, `side`, `label` and the two speakers the file has."""
    if is_hdf5(path):
        try:
            table = read_hdf5(path)
        except InputError as error:
            raise InputError(f"{error} {PAIR_HINT}") from None
        if "score" not in table.columns:
            raise InputError(f"{path}: it holds trials but no scores. If it is the key, give it with --key.")
        return table
    names = [name for name in (chosen.score, chosen.label) if name and not name.isdigit()]
    names += [*SCORE_NAMES, *LABEL_NAMES, *_MODEL_NAMES, *_TEST_NAMES, *MODEL_SPEAKER_NAMES, *TEST_SPEAKER_NAMES]
    table = read_table(path, names)
    score, label = (name and _chosen_column(table, name) for name in (chosen.score, chosen.label))
    if not table.has_header:
        return table.named(**_by_shape(table, score, label))
    if not (score := score or table.find(*SCORE_NAMES)):
        raise InputError(f"{path}: none of its columns, {', '.join(table.columns)}, is 'score'. Give --score-column.")
    label = label or table.find(*LABEL_NAMES)
    return table.named(
        score=score,
        label=label,
        model=table.find(*_MODEL_NAMES),
        test=table.find(*_TEST_NAMES),
        **speaker_columns(table),
    )


def speaker_columns(table: Table) -> Roles:
    return {"model_speaker": table.find(*MODEL_SPEAKER_NAMES), "test_speaker": table.find(*TEST_SPEAKER_NAMES)}


def _chosen_column(table: Table, name: str) -> str:
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    return table.require(name)


def _by_shape(table: Table, score: str | None, label: str | None) -> Roles:
    """The roles of the columns of a file with no header."""
    sample = table.cells.gather_every(1 + len(table) // _SAMPLE_ROWS)
    width = sample.width

    def share(column: str, pattern: str) -> float:
        return sample[column].str.contains(pattern).sum() / len(sample)

    def is_gender(column: str) -> bool:
        return not spelled(sample[column], GENDERS).has_nulls()

    def label_share(column: str) -> float:
        known = spelled(sample[column], LABELS | {"spoof": False})
        return 0 if is_gender(column) and width > 2 else 1 - known.null_count() / len(sample)

    if not (score or label):
        if width in (8, 9) and is_gender("4"):  # NIST: train, adaptation, test, sex, model, segment, [side,] decision
            roles: Roles = {"train_condition": "1", "test_condition": "3", "gender": "4", "model": "5", "test": "6"}
            return roles | {"side": "7" if width == 9 else None, "score": str(width)}
        if width in (5, 7) and is_gender("1") and share("3", "^[01-]$") == 1:  # ALIZE: column 3 is a decision
            return {"gender": "1", "model": "2", "test": "4", "score": str(width)}

    if score is None:
        numeric = [name for name in sample.columns if name != label and share(name, _NUMBER) >= 0.5]
        # Ids and labels may be numbers too, but seldom have a fraction.
        likely = [name for name in numeric if share(name, r"[.,]\d*[1-9]")]
        likely = likely or [name for name in numeric if label_share(name) < 1] or numeric
        unclear = len(likely) > 1 and (width == 2 or all(share(name, r"[.,]\d*[1-9]") for name in likely))
        if not likely or unclear:
            cause = f"columns {' and '.join(likely)} could each be" if likely else "no column has numbers that could be"
            raise InputError(f"{table.at(0)}: {cause} the score. Add a header line, or give --score-column.")
        score = likely[-1]
    rest = [name for name in sample.columns if name not in (score, label)]

    if label is None and score == str(width) and width in (4, 5):  # bob: claimed id, [model,] real id, probe, score
        claimed, real, probe = "1", str(width - 2), str(width - 1)
        if (table.cells[claimed] == table.cells[real]).any() and label_share(probe) < 0.5 and label_share(claimed) < 1:
            return {
                "model_speaker": claimed,
                "model": "2" if width == 5 else None,
                "test_speaker": real,
                "test": probe,
                "score": score,
            }

    if label is None:
        # Of two columns beside the score, one is a label only if it is in words: ids may well be 0 and 1.
        shares = {name: label_share(name) for name in rest if len(rest) != 2 or share(name, "^[A-Za-z_ -]{3,}$") > 0.5}
        best = [name for name, value in shares.items() if value == max(shares.values()) and value >= 0.5]
        if len(best) > 1:
            raise InputError(
                f"{table.at(0)}: columns {' and '.join(best)} could each be the label. "
                "Add a header line, or give --label-column."
            )
        label = best[0] if best else rest[0] if len(rest) == 1 and share(rest[0], r"^[-+]?\d$") >= 0.5 else None
    ids = [name for name in rest if name != label]
    roles = {"score": score, "label": label}
    if len(ids) >= 2:
        roles |= {"model": ids[0], "test": ids[1]}
    if len(ids) >= 3 and share(ids[2], "^[abAB]$") == 1:
        roles["side"] = ids[2]
    return roles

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

SCORE_NAMES = ("score", "scores", "llr", "asv_score", "similarity", "cosine", "y_score")
MODEL_SPEAKER_NAMES = (
    *("model_speaker", "enroll_speaker", "enrol_speaker", "enroll_spk", "known_speaker", "speaker1", "spk1"),
    *("bio_ref_subject_id", "claimed_id"),
)
TEST_SPEAKER_NAMES = (
    "test_speaker",
    "test_spk",
    "questioned_speaker",
    "speaker2",
    "spk2",
    "probe_subject_id",
    "real_id",
)
_MODEL_NAMES = (*MODEL_NAMES, "bio_ref_template_id")
_TEST_NAMES = (*TEST_NAMES, "probe_template_id", "probe_key")
PAIR_HINT = "For a file of each class's scores, use --targets and --nontargets."
_SAMPLE_ROWS = 10_000
_SIDE = "^[abAB]$"
_NUMBER = r"(?i)^[-+\u2212]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)$"

Roles = dict[str, str | None]


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, by name or by number from 1. None leaves it to the header or the shape."""

    score: str | None = None
    label: str | None = None


def read_columns(path: Path, chosen: Columns) -> Table:
    """A table with `score`, and whichever of `model`, `test`, `side`, `label` and the two speakers the file has."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder, not a score file. For a run's folder, use `evalkit compare`.")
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
    return table.named(**_by_header(table, score, label))


def speaker_columns(table: Table) -> Roles:
    return {"model_speaker": table.find(*MODEL_SPEAKER_NAMES), "test_speaker": table.find(*TEST_SPEAKER_NAMES)}


def _by_header(table: Table, score: str | None, label: str | None) -> Roles:
    def called(names: tuple[str, ...]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(table.find, names))))

    sample = _Sample(table)
    score = score or _only(table, called(SCORE_NAMES), "score")
    if score is None:
        raise InputError(
            f"{table.path}: none of its columns, {', '.join(table.columns)}, is 'score'. Give --score-column."
        )
    labels = [name for name in called(LABEL_NAMES) if sample.label_share(name) >= 0.5]
    label = label or _only(table, labels, "label") or table.find(*LABEL_NAMES)
    roles = {"score": score, "label": label}
    ids = {"model": table.find(*_MODEL_NAMES), "test": table.find(*_TEST_NAMES), **speaker_columns(table)}
    if all(ids[side] or ids[f"{side}_speaker"] for side in ("model", "test")):
        return roles | ids
    if label is None and len(table.columns) == 3:  # only a key can judge these, and the join shows if they are ids
        return roles | dict(zip(("model", "test"), (name for name in table.columns if name != score), strict=True))
    return roles


def _only(table: Table, names: list[str], role: str) -> str | None:
    """The one column that can have this role, if any can."""
    if len(names) > 1:
        remedy = "Give" if table.has_header else "Add a header line, or give"
        raise InputError(
            f"{table.path}: columns {' and '.join(names)} could each be the {role}. {remedy} --{role}-column."
        )
    return names[0] if names else None


def _chosen_column(table: Table, name: str) -> str:
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    return table.require(name)


class _Sample:
    """What the cells of a file's columns look like, judged on rows from all over it."""

    def __init__(self, table: Table) -> None:
        self.cells = table.cells.gather_every(1 + len(table) // _SAMPLE_ROWS)

    def share(self, column: str, pattern: str) -> float:
        return int(self.cells[column].str.contains(pattern).sum()) / len(self.cells)

    def is_gender(self, column: str) -> bool:
        return not spelled(self.cells[column], GENDERS).has_nulls()

    def label_share(self, column: str) -> float:
        if self.cells.width > 2 and self.is_gender(column):  # 'f' is also false
            return 0
        return 1 - spelled(self.cells[column], LABELS | {"spoof": False}).null_count() / len(self.cells)


def _by_shape(table: Table, score: str | None, label: str | None) -> Roles:
    """The roles of the columns of a file with no header."""
    sample, width = _Sample(table), len(table.columns)
    if not (score or label):
        if width in (8, 9) and sample.is_gender("4"):  # NIST: train, adaptation, test, sex, model, segment, [side,] ...
            roles: Roles = {"train_condition": "1", "test_condition": "3", "gender": "4", "model": "5", "test": "6"}
            return roles | {"side": "7" if width == 9 else None, "score": str(width)}
        if width in (5, 7) and sample.is_gender("1") and sample.share("3", "^[01-]$") == 1:  # ALIZE: 3 is a decision
            return {"gender": "1", "model": "2", "test": "4", "score": str(width)}

    score = score or _find_score(table, sample, [name for name in table.columns if name != label])
    if label is None and score == str(width) and width in (4, 5):  # bob: claimed id, [model,] real id, probe, score
        claimed, model, real, probe = "1", "2" if width == 5 else None, str(width - 2), str(width - 1)
        unlabelled = sample.label_share(probe) < 0.5 and sample.label_share(claimed) < 1
        if unlabelled and sample.share(probe, _SIDE) < 1 and (table.cells[claimed] == table.cells[real]).any():
            return {"model_speaker": claimed, "model": model, "test_speaker": real, "test": probe, "score": score}

    label = label or _find_label(table, sample, [name for name in table.columns if name != score])
    ids = [name for name in table.columns if name not in (score, label)]
    roles = {"score": score, "label": label}
    if len(ids) >= 3 and (gender := next(filter(sample.is_gender, ids[:2]), None)):  # as in 'model sex test score'
        roles["gender"] = gender
        ids.remove(gender)
    if len(ids) >= 2:
        roles |= {"model": ids[0], "test": ids[1]}
    if len(ids) >= 3 and sample.share(ids[2], _SIDE) == 1:
        roles["side"] = ids[2]
    return roles


def _find_score(table: Table, sample: _Sample, names: list[str]) -> str:
    """Ids and labels may be numbers too, but have no fraction; labels have two values; ids come before the score."""
    numeric = [name for name in names if sample.share(name, _NUMBER) >= 0.5]
    not_labels = [name for name in numeric if sample.label_share(name) < 1]
    likely = (
        [name for name in numeric if sample.share(name, r"[.,]\d*[1-9]")]
        or (not_labels[-1:] if len(names) > 2 else not_labels)
        or [name for name in numeric if sample.cells[name].n_unique() != 2]
        or numeric
    )
    if (score := _only(table, likely, "score")) is None:
        raise InputError(f"{table.at(0)}: no column has numbers that could be the score. Is this a score file?")
    return score


def _find_label(table: Table, sample: _Sample, names: list[str]) -> str | None:
    if len(names) == 2:  # probably ids, which may well be 0 and 1: only words make a label here
        names = [name for name in names if sample.share(name, "^[A-Za-z_ -]{3,}$") > 0.5]
    shares = {name: sample.label_share(name) for name in names}
    best = [name for name, share in shares.items() if share == max(shares.values()) and share >= 0.5]
    return _only(table, best, "label")

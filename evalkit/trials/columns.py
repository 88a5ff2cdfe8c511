"""Finds the ids, the label and the score among a list's columns: for trial lists, keys and score files alike."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from evalkit.errors import InputError
from evalkit.tables import GENDERS, LABELS, Table, read_pairs, read_table, spelled
from evalkit.trials.hdf5 import is_hdf5, read_hdf5
from evalkit.trials.table import NONTARGET, SPOOF, TARGET

MODEL_NAMES = (
    *("model", "model_id", "enroll", "enrol", "enroll_id", "enrol_id", "enrollment", "enrolment", "enrollment_id"),
    *("enroll_file", "enrol_file", "enroll_wav", "enroll_utt", "ref_file", "reference", "known"),
    *("file1", "utt1", "wav1", "audio1", "path1", "spk", "speaker", "speaker_id", "bio_ref_template_id"),
)
TEST_NAMES = (
    *("test", "test_id", "recording", "recording_id", "segment", "segment_id", "utterance", "utterance_id", "utt"),
    *("utt_id", "probe", "test_file", "test_wav", "test_utt", "com_file", "questioned"),
    *("file2", "utt2", "wav2", "audio2", "path2", "filename", "file", "probe_template_id", "probe_key"),
)
LABEL_NAMES = (
    *("label", "labels", "target_type", "trial_type", "target", "is_target", "same_speaker", "asv_label", "key"),
    *("truth", "ground_truth", "y_true"),
)
SCORE_NAMES = ("score", "scores", "llr", "asv_score", "similarity", "cosine", "y_score")
MODEL_SPEAKER_NAMES = (
    *("model_speaker", "enroll_speaker", "enrol_speaker", "enroll_spk", "known_speaker", "speaker1", "spk1"),
    *("bio_ref_subject_id", "claimed_id"),
)
TEST_SPEAKER_NAMES = (
    *("test_speaker", "test_spk", "questioned_speaker", "speaker2", "spk2"),
    *("probe_subject_id", "real_id"),
)
_HEADER_NAMES = (*MODEL_NAMES, *TEST_NAMES, *LABEL_NAMES, *SCORE_NAMES, *MODEL_SPEAKER_NAMES, *TEST_SPEAKER_NAMES)
_CLASSES = {word: TARGET if is_target else NONTARGET for word, is_target in LABELS.items()} | {"spoof": SPOOF}
SCALES, UNSTATED = ("ln", "log10", "linear"), "unstated"
_SAMPLE_ROWS = 10_000
_SIDE = "^[abAB]$"
_FLAG = r"(?i)^([-+.\d]+|[ynft]|yes|no|true|false)$"  # a label, or any other yes or no
_NUMBER = r"(?i)^[-+\u2212]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)$"

Roles = dict[str, str | None]


@dataclass(frozen=True)
class Columns:
    """The user's choice of columns, by name or by number from 1. None leaves it to the header or the shape."""

    score: str | None = None
    label: str | None = None
    scale: str | None = None
    """For likelihood ratios: one of SCALES, or UNSTATED."""


def read_columns(path: Path, scores: Columns | None) -> Table:
    """A table with whichever of `model`, `test`, `side`, `label` and the two speakers the file has, and its others.

    It has a `score` too, unless `scores` is None.
    """
    if is_hdf5(path):
        return read_hdf5(path)
    chosen = scores or Columns()
    given_names = [name for name in (chosen.score, chosen.label) if name and not name.isdigit()]
    table = read_table(path, [*given_names, *_HEADER_NAMES])
    score, label = (name and _chosen_column(table, name) for name in (chosen.score, chosen.label))
    guesser = _Guesser(table, has_score=scores is not None)
    roles = guesser.by_header(score, label) if table.has_header else guesser.by_shape(score, label)
    return replace(table.named(**roles), written_as=roles)


def read_key(path: Path) -> Table:
    """Columns `model`, `test`, `label` (still text; absent from a bare index), `side` if any, and the list's others."""
    table = read_columns(path, None)
    if not table.has_header and "test" not in table.columns:
        raise InputError(f"{table.at(0)}: a trial needs a model, a test and a label, but this line has one cell.")
    return table.with_columns(model=table.text(table.require("model")), test=table.text(table.require("test")))


def read_enrollments(path: Path) -> Table:
    """Columns `model` and `recording`, and the list's others. Without a header: 'model recording recording...'."""
    if is_hdf5(path):
        return read_hdf5(path).named(recording="test")
    table = read_pairs(path, (*MODEL_NAMES, *TEST_NAMES))
    if not table.has_header:
        return table.named(model="1", recording="2")
    return table.named(model=table.require(*MODEL_NAMES), recording=table.require("recording", *TEST_NAMES))


def read_classes(table: Table) -> NDArray[np.int8]:
    """From the column `label`."""
    cells = table.cells["label"]
    classes = spelled(cells, _CLASSES)
    table.refuse("label", classes.is_null(), "is not a label. Write target or nontarget (or 1 or 0).")
    if (cells == "-1").any():
        table.refuse("label", cells == "0", "is unclear beside -1: it may mean 'no trial'. Use only one of them.")
    return classes.to_numpy().astype(np.int8)


def _chosen_column(table: Table, name: str) -> str:
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    return table.require(name)


class _Guesser:
    """Gives columns their roles, by their names and by what their cells look like in rows from all over the file."""

    def __init__(self, table: Table, has_score: bool) -> None:
        self.table, self.has_score = table, has_score
        self.sample = table.cells.gather_every(1 + len(table) // _SAMPLE_ROWS)

    def by_header(self, score: str | None, label: str | None) -> Roles:
        table = self.table
        if self.has_score and not (score := score or self._only(self._called(SCORE_NAMES), "score")):
            raise InputError(
                f"{table.path}: none of its columns, {', '.join(table.columns)}, is 'score'. Give --score-column."
            )
        label = label or self._find_label(self._called(LABEL_NAMES)) or table.find(*LABEL_NAMES)
        roles = {"score": score, "label": label}
        ids = {"model": table.find(*MODEL_NAMES), "test": table.find(*TEST_NAMES)}
        ids |= {"model_speaker": table.find(*MODEL_SPEAKER_NAMES), "test_speaker": table.find(*TEST_SPEAKER_NAMES)}
        if not score or all(ids[side] or ids[f"{side}_speaker"] for side in ("model", "test")):
            return roles | ids
        if label is None and len(table.columns) == 3:  # only a key can judge these, and the join shows if they are ids
            model, test = (name for name in table.columns if name != score)
            return roles | {"model": model, "test": test}
        return roles

    def by_shape(self, score: str | None, label: str | None) -> Roles:
        """With no header: two ids in the order model, test; the label and the score wherever their cells show them."""
        if self.has_score:
            if not (score or label) and (roles := self._submission()):
                return roles
            last = self.table.columns[-1]
            if label is None and self._share(last, _NUMBER) >= 0.5 and (roles := self._claims(score or last)):
                return roles
            score = score or self._find_score([name for name in self.table.columns if name != label])
        rest = [name for name in self.table.columns if name != score]
        label = label or self._find_label(self._places_of_a_label(rest))
        ids = [name for name in rest if name != label]
        roles = {"score": score, "label": label}
        if len(ids) >= 3 and (gender := next(filter(self._is_gender, ids[:2]), None)):  # as in 'model sex test'
            roles["gender"] = gender
            ids.remove(gender)
        if len(ids) >= 2:
            roles |= {"model": ids[0], "test": ids[1]}
        if len(ids) >= 3 and self._share(ids[2], _SIDE) == 1:
            roles["side"] = ids.pop(2)
        if len(ids) >= 3 and not (score or label):  # a key whose labels are wrong, and will be refused with their line
            roles["label"] = ids[2]
        return roles

    def _submission(self) -> Roles:
        width = len(self.table.columns)
        if width in (8, 9) and self._is_gender("4"):  # NIST: train, adaptation, test, sex, model, segment, [side,] ...
            roles: Roles = {"train_condition": "1", "test_condition": "3", "gender": "4", "model": "5", "test": "6"}
            return roles | {"side": "7" if width == 9 else None, "score": str(width)}
        if width in (5, 7) and self._is_gender("1") and self._share("3", "^[01-]$") == 1:  # ALIZE: 3 is a decision
            return {"gender": "1", "model": "2", "test": "4", "score": str(width)}
        return {}

    def _claims(self, score: str) -> Roles:
        """bob's lines: claimed id, [model,] real id, probe, score."""
        cells, width = self.table.cells, len(self.table.columns)
        if score != str(width) or width not in (4, 5):
            return {}
        claimed, real, probe = "1", str(width - 2), str(width - 1)
        unlabelled = self._label_share(probe) < 0.5 and self._label_share(claimed) < 1
        if not (unlabelled and self._share(probe, _SIDE) < 1 and (cells[claimed] == cells[real]).any()):
            return {}
        model = "2" if width == 5 else None
        return {"model_speaker": claimed, "model": model, "test_speaker": real, "test": probe, "score": score}

    def _find_score(self, names: list[str]) -> str:
        """Ids and labels may be numbers too. A fraction shows the score only where the others are needed as ids."""
        shares = {name: self._label_share(name) for name in names}
        numeric = [name for name in names if self._share(name, _NUMBER) >= 0.5]
        fractions = [name for name in numeric if self._share(name, r"[.,]\d*[1-9]")]
        labels = [name for name in names if shares[name] >= 0.5]
        labels.sort(key=lambda name: (shares[name], name not in numeric))
        labels = labels if fractions else labels[-1:]  # else '1,6' may be a score that its comma has split
        likely = [name for name in numeric if name not in labels or name in fractions]
        if len(names) - len(labels) <= 3:
            likely = fractions or likely
        if all(shares[name] == 1 for name in numeric):  # every number could be a label, and labels have two values
            likely = [name for name in numeric if self.sample[name].n_unique() != 2] or numeric
        if (score := self._only(likely, "score")) is None:
            raise InputError(f"{self.table.at(0)}: no column has numbers that could be the score. Is it a score file?")
        return score

    def _places_of_a_label(self, names: list[str]) -> list[str]:
        if len(names) > 2:  # it comes before both ids, or after them
            return [names[0], *names[2:]]
        if not self.has_score:
            return []
        if len(names) == 2:  # probably ids, which may well be 0 and 1: only words make a label here
            return [name for name in names if self._share(name, "^[A-Za-z_ -]{3,}$") > 0.5]
        return names

    def _find_label(self, names: list[str]) -> str | None:
        """Words such as 'target' can mean nothing else, so they come before flags such as Y or 1."""
        shares = {name: share for name in names if (share := self._label_share(name)) >= 0.5}
        in_words = [name for name in shares if self._share(name, _FLAG) < 0.5]
        fullest = [name for name, share in shares.items() if share == max(shares.values())]
        return self._only(in_words or fullest, "label")

    def _called(self, names: tuple[str, ...]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.table.find, names))))

    def _only(self, names: list[str], role: str) -> str | None:
        """The one column that can have this role, if any can."""
        if len(names) > 1:
            remedy = "Rename one" if self.table.has_header else "Add a header line"
            remedy += f", or give --{role}-column" if self.has_score else ""
            raise InputError(f"{self.table.path}: columns {' and '.join(names)} could each be the {role}. {remedy}.")
        return names[0] if names else None

    def _share(self, column: str, pattern: str) -> float:
        return int(self.sample[column].str.contains(pattern).sum()) / len(self.sample)

    def _is_gender(self, column: str) -> bool:
        return not spelled(self.sample[column], GENDERS).has_nulls()

    def _label_share(self, column: str) -> float:
        if self.sample.width > 2 and self._is_gender(column):  # 'f' is also false
            return 0
        return 1 - spelled(self.sample[column], _CLASSES).null_count() / len(self.sample)

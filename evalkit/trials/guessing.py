"""Finds the ids, the label and the score among a list's columns, where there is only one reading."""

from evalkit.errors import InputError
from evalkit.tables import GENDERS, Table, column_name, spelled
from evalkit.trials.headings import (
    LABEL_NAMES,
    MODEL_NAMES,
    MODEL_SPEAKER_NAMES,
    RATIO_NAMES,
    SCORE_NAMES,
    TEST_NAMES,
    TEST_SPEAKER_NAMES,
)
from evalkit.trials.labels import BONAFIDE, class_words
from evalkit.trials.table import SPOOF, TARGET

_SAMPLE_ROWS = 10_000
_SEMICOLON = '";"'
_SIDE = "^[abAB]$"
_FLAG = r"(?i)^([-+.,\de]+|[ynft]|yes|no|true|false)$"  # a label, or any other yes or no
_NUMBER = r"(?i)^[-+\u2212]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)$"

type Roles = dict[str, str | None]


class Guesser:
    """Gives columns their roles, by their names and by what their cells look like in rows from all over the file."""

    def __init__(self, table: Table, has_score: bool) -> None:
        self.table = table
        self.has_score = has_score
        self.sample = table.cells.gather_every(1 + len(table) // _SAMPLE_ROWS)
        self.words = class_words(table.meaning)
        self.given = {column_name(role) for role in (*table.meaning.roles, *table.meaning.leading)}

    def by_header(self, countermeasure: bool) -> Roles:
        table = self.table
        label = self._named_label()
        score = self._named_score(countermeasure or self._is_countermeasure(label)) if self.has_score else None
        roles = {"score": score, "label": label}
        ids = {"model": table.find(*MODEL_NAMES), "test": table.find(*TEST_NAMES)}
        ids |= {"model_speaker": table.find(*MODEL_SPEAKER_NAMES), "test_speaker": table.find(*TEST_SPEAKER_NAMES)}
        if not score or all(ids[side] or ids[f"{side}_speaker"] for side in ("model", "test")):
            return roles | ids
        if countermeasure or self._is_countermeasure(label):
            return roles | ids
        if label is None and len(table.columns) == 3:  # only a key can judge these, and the join shows if they are ids
            others = [name for name in table.columns if name not in (score, "model", "test")]
            lacking = [side for side in ("model", "test") if side not in table.columns]
            return roles | dict(zip(lacking, others, strict=True))
        return roles

    def by_shape(self) -> Roles:
        """With no header: two ids in the order model, test; the label and the score wherever their cells show them."""
        columns = self.table.columns
        free = [name for name in columns if name.isdigit()]
        roles: Roles = {}
        if self.has_score and len(free) == len(columns) and (published := self._submission() or self._claims()):
            return published
        if self.has_score and "score" not in columns:
            score = self._find_score(free, ids_needed=len({"model", "test"} - set(columns)))
            roles["score"] = score
            free.remove(score)
        sides = [side for side in ("model", "test") if side not in columns]
        label = "label" if "label" in columns else self._find_label(self._places_of_a_label(free) if sides else free)
        roles["label"] = label
        ids = [name for name in free if name != label]
        if len(sides) == 2 and ids and self._is_countermeasure(label):
            return roles | self._countermeasure_ids(ids)
        if len(ids) >= 3 and (gender := next(filter(self._is_gender, ids[:2]), None)):  # as in 'model sex test'
            roles["gender"] = gender
            ids.remove(gender)
        if len(ids) >= len(sides):
            roles |= {side: ids.pop(0) for side in sides}
            if ids and self._share(ids[0], _SIDE) == 1:
                roles["side"] = ids.pop(0)
            if ids and not (self.has_score or label):  # a key whose labels are wrong, to be refused with their line
                roles["label"] = ids[0]
        return roles

    def spoofing_columns(self) -> dict[str, str]:
        """Names for what ASVspoof's keys, which have no header, say of each trial."""
        if not any(self._share(name, "^spoof$") for name in self.sample.columns):
            return {}
        patterns = {"attack": r"^(A\d\d|bonafide|-)$", "subset": "^(eval|progress|hidden)", "gender": "^[FM]$"}
        free = [name for name in self.sample.columns if name.isdigit() and self._share(name, "^-$") < 1]
        found = {
            role: [name for name in free if self._share(name, pattern) >= 0.5] for role, pattern in patterns.items()
        }
        found["attack"] = [name for name in found["attack"] if self._share(name, r"^A\d\d$")]
        return {role: names[0] for role, names in found.items() if len(names) == 1}

    def _named_label(self) -> str | None:
        if "label" in self.given:
            return "label"
        endings = [name for name in self.table.columns if name.endswith("_label")]
        usual = self._find_label(self._called(LABEL_NAMES)) or self.table.find(*LABEL_NAMES)
        return usual or self._find_label(endings) or self.table.find("sasv_label", "cm_label")

    def _named_score(self, countermeasure: bool) -> str:
        """ASVspoof's tables have a column for each task, and dashes in those that a system leaves out."""
        if "score" in self.given:
            return "score"
        of_task = self._called(("cm_score",) if countermeasure else ("sasv_score", "asv_score"))
        filled = [name for name in of_task if self._share(name, "^-$") < 1]
        if score := self._only(self._called(SCORE_NAMES) or filled[:1] or self._called(RATIO_NAMES), "score"):
            return score
        return self.table.require("score")

    def _countermeasure_ids(self, names: list[str]) -> Roles:
        """The file is the column with the most values, and a column before it is its speaker."""
        test = max(names, key=lambda name: self.sample[name].n_unique())
        return {"test": test, "model": names[0] if names[0] != test else None}

    def _submission(self) -> Roles:
        width = len(self.table.columns)
        if width in (8, 9) and self._is_gender("4"):  # NIST: train, adaptation, test, sex, model, segment, [side,] ...
            roles: Roles = {"train_condition": "1", "test_condition": "3", "gender": "4", "model": "5", "test": "6"}
            return roles | {"side": "7" if width == 9 else None, "score": str(width)}
        if width in (5, 7) and self._is_gender("1") and self._share("3", "^[01-]$") == 1:  # ALIZE: 3 is a decision
            return {"gender": "1", "model": "2", "test": "4", "score": str(width)}
        return {}

    def _claims(self) -> Roles:
        """bob's lines: claimed id, [model,] real id, probe, score."""
        cells = self.table.cells
        width = len(self.table.columns)
        score = str(width)
        if width not in (4, 5) or self._share(score, _NUMBER) < 0.5:
            return {}
        claimed = "1"
        real = str(width - 2)
        probe = str(width - 1)
        unlabelled = self._label_share(probe) < 0.5 and self._label_share(claimed) < 1
        if not (unlabelled and self._share(probe, _SIDE) < 1 and (cells[claimed] == cells[real]).any()):
            return {}
        model = "2" if width == 5 else None
        return {"model_speaker": claimed, "model": model, "test_speaker": real, "test": probe, "score": score}

    def _find_score(self, names: list[str], ids_needed: int) -> str:
        """Ids and labels may be numbers too. A fraction shows the score only where the others are needed as ids."""
        shares = {name: self._label_share(name) for name in names}
        numeric = [name for name in names if self._share(name, _NUMBER) >= 0.5]
        fractions = [name for name in numeric if self._share(name, r"[.,]\d*[1-9]")]
        labels = [name for name in names if shares[name] >= 0.5]
        labels.sort(key=lambda name: (shares[name], name not in numeric))
        labels = labels if fractions else labels[-1:]  # else '1,6' may be a score that its comma has split
        likely = [name for name in numeric if name not in labels or name in fractions]
        if len(names) - len(labels) <= 1 + ids_needed:
            likely = fractions or likely
        if all(shares[name] == 1 for name in numeric):  # every number could be a label, and labels have two values
            likely = [name for name in numeric if self.sample[name].n_unique() != 2] or numeric
        if (score := self._only(likely, "score")) is None:
            raise InputError(f"{self.table.at(0)}: no column has numbers that could be the score. Is it a score file?")
        return score

    def _places_of_a_label(self, names: list[str]) -> list[str]:
        if len(names) > 2:  # it comes before both ids, or after them
            return [names[0], *names[2:]]
        if len(names) == 2:  # probably ids, which may well be 0 and 1: only words make a label here
            words = "^[A-Za-z_ -]{3,}$" if self.has_score else "(?i)^(bona.?fide|spoof)$"
            return [name for name in names if self._share(name, words) > 0.5]
        return names

    def _find_label(self, names: list[str]) -> str | None:
        """Words such as 'target' can mean nothing else. Then come 'bonafide' and 'spoof', and then flags such as Y."""
        shares = {name: share for name in names if (share := self._label_share(name)) >= 0.5}
        in_words = [name for name in shares if self._share(name, _FLAG) < 0.5]
        verifying = [name for name in in_words if (spelled(self.sample[name], self.words) <= TARGET).any()]
        rivals = in_words or list(shares)
        fullest = [name for name in rivals if shares[name] == max(shares[each] for each in rivals)]
        return self._only(verifying or fullest, "label")

    def _called(self, names: tuple[str, ...]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.table.find, names))))

    def _only(self, names: list[str], role: str) -> str | None:
        """The one column that can have this role, if any can."""
        if len(names) < 2:
            return names[0] if names else None
        table = self.table
        choice = table.meaning.option(f"columns.{role}", '"NAME"' if table.has_header else "NUMBER")
        message = f"{table.path}: columns {' and '.join(names)} could each be the {role}. Say which, with {choice}."
        if role == "score" and table.separator == "," and not table.has_header and len(table.columns) == 2:
            message += f" If its commas mark decimals, add {table.meaning.option('separator', _SEMICOLON)}."
        raise InputError(message)

    def _share(self, column: str, pattern: str) -> float:
        return int(self.sample[column].str.contains(pattern).sum()) / len(self.sample)

    def _is_gender(self, column: str) -> bool:
        return not spelled(self.sample[column], GENDERS).has_nulls()

    def _is_countermeasure(self, label: str | None) -> bool:
        return label is not None and {BONAFIDE} <= set(spelled(self.sample[label], self.words)) <= {BONAFIDE, SPOOF}

    def _label_share(self, column: str) -> float:
        if self.sample.width > 2 and self._is_gender(column):  # 'f' is also false
            return 0
        return 1 - spelled(self.sample[column], self.words).null_count() / len(self.sample)

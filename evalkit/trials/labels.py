"""From a list's labels to classes."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import InputError, first_few
from evalkit.tables import LABELS, Meaning, Table, spelled
from evalkit.tables.table import plain_words
from evalkit.trials.table import NONTARGET, SPOOF, TARGET

BONAFIDE = 4
"""Only while a list is read: then bona fide trials become a countermeasure's targets, and spoofs its non-targets."""

_BY_NAME = {"target": TARGET, "nontarget": NONTARGET, "spoof": SPOOF, "bonafide": BONAFIDE}
_USUAL = {word: TARGET if is_target else NONTARGET for word, is_target in LABELS.items()}
_USUAL |= {"spoof": SPOOF} | {f"bona{gap}fide": BONAFIDE for gap in ("", " ", "-", "_")}


def class_words(meaning: Meaning) -> dict[str, int]:
    """The user's words for the classes, or else the usual ones."""
    words: dict[str, int] = {}
    for name, values in meaning.labels.items():
        for word in plain_words(pl.Series(values, dtype=pl.String)):
            if words.setdefault(word, _BY_NAME[name]) != _BY_NAME[name]:
                raise InputError(f"labels: '{word}' stands for two classes. Give it to one.")
    return words or _USUAL


def read_classes(table: Table) -> NDArray[np.int8]:
    """From the column `label`."""
    cells = table.cells["label"]
    meaning = table.meaning
    classes = spelled(cells, class_words(meaning))
    choice = meaning.option("labels", "{ target = VALUE, nontarget = VALUE, spoof = VALUE }")
    if classes.has_nulls():
        values = first_few(cells.drop_nulls().unique().sort())
        table.refuse("label", classes.is_null(), f"is not a label. Say what its values ({values}) mean, with {choice}.")
    if not meaning.labels and {"0", "-1"} <= set(plain_words(cells.unique())):
        cause = f"is unclear beside -1: it may mean 'no trial'. Say what each means, with {choice}."
        table.refuse("label", plain_words(cells) == "0", cause)
    if (classes == BONAFIDE).any():
        table.refuse("label", classes <= TARGET, "does not go with the label bonafide, whose other class is spoof.")
    return classes.to_numpy().astype(np.int8)

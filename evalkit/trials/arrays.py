"""Arrays of labels and speakers, as trials."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from evalkit.errors import InputError
from evalkit.tables import spelled
from evalkit.tables.meaning import UNSTATED
from evalkit.trials.labels import BONAFIDE, class_words
from evalkit.trials.table import SPOOF, Side, Trials


def from_arrays(
    labels: ArrayLike, model_speakers: ArrayLike | None, test_speakers: ArrayLike | None, columns: dict[str, ArrayLike]
) -> Trials:
    """Each array has a value per trial. Speakers serve as the ids."""
    given = np.asarray(labels)
    if given.ndim != 1 or not len(given):
        raise InputError(f"labels must be a list with a value per trial, not an array of shape {given.shape}.")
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
    classes = _array_classes(given)
    trials = Trials.anonymous(classes, columns=texts)
    if BONAFIDE in classes:
        trials = Trials.anonymous(classes == BONAFIDE, columns=texts, countermeasure=True)
    if model_speakers is None:
        return trials
    return replace(trials, models=side(model_speakers, "model_speakers"), tests=side(test_speakers, "test_speakers"))


def _array_classes(labels: NDArray[Any]) -> NDArray[Any]:
    if labels.dtype == bool:
        return labels
    distinct, index = np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)
    classes = spelled(pl.Series(distinct.astype(str)), class_words(UNSTATED)).gather(index)
    bad = classes.is_null() | ((classes == BONAFIDE).any() & (classes < SPOOF))
    if bad.any():
        first = int(bad.arg_true()[0])
        raise InputError(
            f"labels[{first}] is {labels.tolist()[first]!r}. Use True or 1, and False, 0 or -1; or target, nontarget "
            "and spoof; or bonafide and spoof."
        )
    return classes.to_numpy()

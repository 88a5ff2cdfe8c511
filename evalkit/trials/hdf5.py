"""BOSARIS and SIDEKIT files, from matrices of models by segments to a row per trial."""

from pathlib import Path

import numpy as np
import polars as pl

from evalkit.errors import InputError
from evalkit.tables import Table, as_text, format_of, read_arrays
from evalkit.tables.containers import HDF5, NamedArrays

_ID_DATASETS = (("ID/row_ids", "ID/column_ids"), ("modelset", "segset"))


def read_matrices(path: Path) -> Table | None:
    """Columns `model` and `test`, with `label` for a key or `score` (as Float64) for scores. None for another file.

    An index has neither, and so has a key with only targets, which is the same file. A SIDEKIT IdMap gives its left
    ids as `model` and its right ids as `test`.
    """
    arrays = (read_arrays(path) if format_of(path) == HDF5 else None) or {}
    names = next((pair for pair in (("leftids", "rightids"), *_ID_DATASETS) if pair[0] in arrays), None)
    if names is None:
        return None
    try:
        models, tests = (as_text(path, arrays[name].ravel()) for name in names)
        read = _id_map if "leftids" in names else _trials
        return Table(path, read(arrays, models, tests), has_header=True)
    except (KeyError, ValueError, TypeError, pl.exceptions.PolarsError) as error:
        cause = f"it has no dataset {error}." if isinstance(error, KeyError) else error
        raise InputError(f"{path}: cannot be read as a BOSARIS or SIDEKIT file: {cause}") from None


def _trials(arrays: NamedArrays, models: pl.Series, tests: pl.Series) -> pl.DataFrame:
    def matrix(name: str) -> np.ndarray:
        if (values := arrays[name]).shape != (len(models), len(tests)):
            raise ValueError(f"{name} has shape {values.shape}, for {len(models)} models and {len(tests)} segments.")
        return values

    if "target_mask" in arrays:
        targets, nontargets = matrix("target_mask") != 0, matrix("nontarget_mask") != 0
        if (targets & nontargets).any():
            raise ValueError("a trial is in both target_mask and nontarget_mask.")
        mask = targets.astype(np.int8) - nontargets
    else:
        mask = matrix("score_mask" if "scores" in arrays else "trial_mask")
    rows, columns = np.nonzero(mask)
    if not len(rows):
        raise ValueError("its mask selects no trial.")
    if not np.isin(marks := mask[rows, columns], (-1, 1)).all():
        raise ValueError("its mask has values other than -1, 0 and 1.")
    cells = pl.DataFrame({"model": models.gather(rows), "test": tests.gather(columns)})
    if "scores" in arrays:
        return cells.with_columns(score=matrix("scores")[rows, columns].astype(np.float64))
    if "target_mask" in arrays or (marks < 0).any():
        return cells.with_columns(label=pl.Series(["nontarget", "target"]).gather((marks > 0).astype(np.uint32)))
    return cells


def _id_map(arrays: NamedArrays, models: pl.Series, tests: pl.Series) -> pl.DataFrame:
    if any((arrays[name] > 0).any() for name in ("start", "stop") if name in arrays):
        raise ValueError("it has start or stop times. Give those in the table of recordings instead.")
    return pl.DataFrame({"model": models, "test": tests})

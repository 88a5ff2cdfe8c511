"""BOSARIS and SIDEKIT HDF5 files, from matrices of models by segments to a row per trial."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evalkit import limits
from evalkit.errors import InputError, first_few, import_extra
from evalkit.tables import Table

PAIR_HINT = "For a file of each class's scores, use --targets and --nontargets."
_ID_DATASETS = (("ID/row_ids", "ID/column_ids"), ("modelset", "segset"))


def is_hdf5(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5", ".hdf")


def read_hdf5(path: Path) -> Table:
    """Columns `model` and `test`, with `label` for a key or `score` (as Float64) for scores.

    An index has neither, and so has a key with only targets, which is the same file. A SIDEKIT IdMap gives its left
    ids as `model` and its right ids as `test`.
    """
    return _read(path, "a BOSARIS or SIDEKIT file", lambda file: _id_map(file) if "leftids" in file else _trials(file))


def read_score_array(path: Path) -> Table:
    """The column `score`, from bob's file of one class's scores."""
    return _read(path, "scores in a dataset called 'array'", _score_array)


def _read(path: Path, what: str, read: Callable[[Any], pl.DataFrame]) -> Table:
    h5py = import_extra("h5py", "hdf5", f"Reading {path}")
    try:
        with h5py.File(path, "r") as file:
            return Table(path, read(file), has_header=True)
    except (OSError, KeyError, ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path}: cannot be read as {what}: {error}") from None


def _score_array(file: Any) -> pl.DataFrame:
    if not (scores := _load(file, "array")).size:
        raise ValueError("it is empty.")
    return pl.DataFrame({"score": scores.astype(np.float64).ravel()})


def _trials(file: Any) -> pl.DataFrame:
    datasets = next((pair for pair in _ID_DATASETS if pair[0] in file), None)
    if datasets is None:
        hint = f" {PAIR_HINT}" if "array" in file else ""
        raise ValueError(f"it has neither ID/row_ids nor modelset, only {first_few(file)}.{hint}")
    models, tests = (_ids(file, name) for name in datasets)

    def matrix(name: str) -> np.ndarray:
        if (values := _load(file, name)).shape != (len(models), len(tests)):
            raise ValueError(f"{name} has shape {values.shape}, for {len(models)} models and {len(tests)} segments.")
        return values

    if "target_mask" in file:
        targets, nontargets = matrix("target_mask") != 0, matrix("nontarget_mask") != 0
        if (targets & nontargets).any():
            raise ValueError("a trial is in both target_mask and nontarget_mask.")
        mask = targets.astype(np.int8) - nontargets
    else:
        mask = matrix("score_mask" if "scores" in file else "trial_mask")
    rows, columns = np.nonzero(mask)
    if not len(rows):
        raise ValueError("its mask selects no trial.")
    if not np.isin(marks := mask[rows, columns], (-1, 1)).all():
        raise ValueError("its mask has values other than -1, 0 and 1.")
    cells = pl.DataFrame({"model": models.gather(rows), "test": tests.gather(columns)})
    if "scores" in file:
        return cells.with_columns(score=matrix("scores")[rows, columns].astype(np.float64))
    if "target_mask" in file or (marks < 0).any():
        return cells.with_columns(label=pl.Series(["nontarget", "target"]).gather((marks > 0).astype(np.uint32)))
    return cells


def _id_map(file: Any) -> pl.DataFrame:
    if any((_load(file, name) > 0).any() for name in ("start", "stop") if name in file):
        raise ValueError("it has start or stop times. Give those in the table of recordings instead.")
    return pl.DataFrame({"model": _ids(file, "leftids"), "test": _ids(file, "rightids")})


def _ids(file: Any, name: str) -> pl.Series:
    return pl.Series(_load(file, name).ravel().tolist()).cast(pl.String).str.strip_chars().str.normalize("NFC")


def _load(file: Any, name: str) -> np.ndarray:
    dataset = file[name]
    if (size := getattr(dataset, "nbytes", 0)) > limits.HDF5_BYTES:
        raise ValueError(f"{name} claims {size:,} bytes; the limit is {limits.HDF5_BYTES:,}.")
    return np.asarray(dataset[()])

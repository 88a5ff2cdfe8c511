"""Trial keys: which model meets which test, and whether they are one speaker."""

from pathlib import Path

import polars as pl

from evalkit.errors import InputError
from evalkit.tables.hdf5 import is_hdf5, read_hdf5
from evalkit.tables.table import GENDERS, LABELS, Table, spelled
from evalkit.tables.text import read_pairs, read_table

MODEL_NAMES = (
    *("model", "model_id", "enroll", "enrol", "enroll_id", "enrol_id", "enrollment", "enrolment", "enrollment_id"),
    *("enroll_file", "enrol_file", "enroll_wav", "enroll_utt", "ref_file", "reference", "known"),
    *("file1", "utt1", "wav1", "audio1", "path1", "spk", "speaker", "speaker_id"),
)
TEST_NAMES = (
    *("test", "test_id", "recording", "recording_id", "segment", "segment_id", "utterance", "utterance_id", "utt"),
    *("utt_id", "probe", "test_file", "test_wav", "test_utt", "com_file", "questioned"),
    *("file2", "utt2", "wav2", "audio2", "path2", "filename", "file"),
)
LABEL_NAMES = (
    *("label", "labels", "target_type", "trial_type", "target", "is_target", "same_speaker", "asv_label", "key"),
    *("truth", "ground_truth", "y_true"),
)
_SAMPLE_ROWS = 10_000


def read_key(path: Path) -> Table:
    """Columns `model`, `test`, `label` (still text; absent from a bare index), `side` if any, and the list's others.

    Without a header: 'model test label' (Kaldi), 'label model test' (VoxCeleb), 'model,test,side,label' (NIST),
    'model sex test [label]' (NIST indexes), 'model test attack label' (ASVspoof) or 'model test'.
    """
    if is_hdf5(path):
        return read_hdf5(path)
    table = read_table(path, (*MODEL_NAMES, *TEST_NAMES, *LABEL_NAMES))
    if table.has_header:
        model, test = table.require(*MODEL_NAMES), table.require(*TEST_NAMES)
        table = table.named(model=model, test=test, label=table.find(*LABEL_NAMES))
    else:
        table = table.named(**_positions(table))
    return table.with_columns(model=table.text("model"), test=table.text("test"))


def read_enrollments(path: Path) -> Table:
    """Columns `model` and `recording`, and the list's others. Without a header: 'model recording recording...'."""
    if is_hdf5(path):
        return read_hdf5(path).named(recording="test")
    table = read_pairs(path, (*MODEL_NAMES, *TEST_NAMES))
    if not table.has_header:
        return table.named(model="1", recording="2")
    return table.named(model=table.require(*MODEL_NAMES), recording=table.require("recording", *TEST_NAMES))


def _positions(table: Table) -> dict[str, str | None]:
    if len(table.columns) < 2:
        raise InputError(f"{table.at(0)}: a trial needs a model, a test and a label, but this line has one cell.")
    sample = table.cells.gather_every(1 + len(table) // _SAMPLE_ROWS)

    def share(column: str, spellings: dict[str, bool] | dict[str, str]) -> float:
        return 1 - spelled(sample[column], spellings).null_count() / len(sample) if column in sample else 0

    labels = LABELS | {"spoof": False}
    first, third, fourth = (share(column, labels) for column in "134")
    gendered = "3" in sample and share("2", GENDERS) == 1 and third < 0.5
    if first == third == 1 and all(sample[column].str.contains(r"\d").all() for column in "13"):
        raise InputError(f"{table.path}: column 1 or column 3 could be the label. Add a header: model test label.")
    if gendered:
        return {"model": "1", "gender": "2", "test": "3", "label": table.find("4")}
    if fourth > 0.5 and sample["3"].str.contains("^[abAB]$").all():
        return {"model": "1", "test": "2", "side": "3", "label": "4"}
    if fourth > 0.5 and (sample["3"] == "bonafide").any():
        return {"model": "1", "test": "2", "label": "4"}
    if "3" in sample and first >= 0.5 and first > max(third, fourth):
        return {"label": "1", "model": "2", "test": "3"}
    return {"model": "1", "test": "2", "label": "4" if fourth > 0.5 > third else table.find("3")}


def nist_ids(names: pl.Series, sides: pl.Series | None = None) -> pl.Series:
    """One spelling for a NIST segment: 'dir/Name.sph:A', 'name_A', and 'name' with side 'a' are all 'name:a'.

    A name with no side is just 'name'.
    """
    words = names.unique().drop_nulls()
    plain = (
        words.str.to_lowercase()
        .str.replace(r"^.*[/\\]", "")
        .str.replace(r"[_-]([ab])$", ":$1")
        .str.replace(r"\.(sph|flac|wav)(:[ab])?$", "$2")
    )
    ids = names.replace_strict(words, plain, default=None, return_dtype=pl.String)
    if sides is None:
        return ids
    return (ids.str.replace(":[ab]$", "") + ":" + sides.str.to_lowercase()).fill_null(ids)

import h5py
import numpy as np
import polars as pl
import pytest

from evalkit.errors import InputError
from evalkit.tables import find_files
from evalkit.trials import nist_ids, read_enrollments, read_key
from evalkit.trials.hdf5 import read_matrices
from evalkit.trials.labels import read_classes

IDS = {"modelset": [b"m1", b"m2"], "segset": [b"007", b"t2"]}


def hdf5(path, **datasets):
    with h5py.File(path / "file.h5", "w") as file:
        for name, values in datasets.items():
            file[name] = np.array(values)
    return path / "file.h5"


@pytest.mark.parametrize(
    "line",
    [
        "m1 t1 target",
        "m1 t1 target extra",
        "1 m1 t1",
        "m1,t1,a,target,Y,N",
        "m1 f t1 target",
        "m1 t1 bonafide target",
        "modelid\tsegmentid\tside\ttargettype\nm1\tt1\ta\ttarget",
    ],
)
def test_shapes_of_keys(tmp_path, line):
    (tmp_path / "key").write_text(line)
    key = read_key(tmp_path / "key")
    assert (key.cells.select("model", "test").row(0), read_classes(key).tolist()) == (("m1", "t1"), [True])


def test_nist_spellings_agree():
    assert set(nist_ids(pl.Series(["dir/Name.SPH:B", "name_B", "x/name-b", "name:b"]))) == {"name:b"}
    assert nist_ids(pl.Series(["name.sph", "name.flac"]), pl.Series(["A", None])).to_list() == ["name:a", "name"]


@pytest.mark.parametrize(
    "masks",
    [{"trial_mask": [[1, 0], [-1, 1]]}, {"target_mask": [[1, 0], [0, 1]], "nontarget_mask": [[0, 0], [1, 0]]}],
)
def test_sidekit_and_older_keys(tmp_path, masks):
    rows = read_key(hdf5(tmp_path, **IDS, **masks)).cells.rows()
    assert rows == [("m1", "007", "target"), ("m2", "007", "nontarget"), ("m2", "t2", "target")]


def test_scores_outside_the_mask_are_ignored(tmp_path):
    path = hdf5(tmp_path, **IDS, scores=[[9, 0.5], [-2, 9]], score_mask=[[0, 1], [1, 0]])
    assert read_matrices(path).cells.rows() == [("m1", "t2", 0.5), ("m2", "007", -2)]


def test_id_map_enrols(tmp_path):
    path = hdf5(tmp_path, leftids=[b"m", b"m"], rightids=[b"a", b"b"], start=[-1, -1], stop=[-1, -1])
    assert read_enrollments(path).cells.to_dict(as_series=False) == {"model": ["m", "m"], "recording": ["a", "b"]}


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        (IDS, "no dataset 'trial_mask'"),
        ({**IDS, "trial_mask": [[1, 0, 1]]}, "has shape"),
        ({**IDS, "trial_mask": [[1, 2], [0, 0]]}, "values other than"),
    ],
)
def test_bad_hdf5(tmp_path, datasets, message):
    with pytest.raises(InputError, match=message):
        read_matrices(hdf5(tmp_path, **datasets))


def test_an_absurd_size_is_refused_before_it_is_read(tmp_path):
    with h5py.File(hdf5(tmp_path, **IDS), "a") as file:
        file.create_dataset("trial_mask", (10**6, 10**6), "i1", chunks=True)
    with pytest.raises(InputError, match="the limit"):
        read_matrices(tmp_path / "file.h5")


def test_finding_files_follows_links_but_not_loops(tmp_path):
    for name in ("real/a/X.SPH", "real/a/._X.SPH", "real/a/notes.txt", "top/y.sph"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "top/link").symlink_to(tmp_path / "real")
    (tmp_path / "real/back").symlink_to(tmp_path / "top")
    assert find_files(tmp_path / "top", "*.sph") == ["link/a/X.SPH", "y.sph"]


def test_published_voxceleb_list(shared):
    key = read_key(shared / "samples/trials/voxceleb1/voxceleb1_veri_test.txt")
    files = pl.concat([key.cells["model"], key.cells["test"]]).n_unique()
    assert (len(key), read_classes(key).sum(), files) == (37_720, 18_860, 4_715)


def test_real_bosaris_key_and_index(shared):
    key, index = (
        read_key(shared / f"samples/trials/bosaris-hdf5-hyperion/core-core_det5_{n}.h5") for n in ("key", "ndx")
    )
    assert (read_classes(key).sum(), len(key)) == (708, 708 + 29_665)
    assert (key.cells["model"].n_unique(), key.cells["test"].n_unique()) == (580, 712)
    assert index.cells.equals(key.cells.drop("label"))


def test_ids_that_are_also_column_names_make_no_header(tmp_path):
    (path := tmp_path / "list").write_text("utt1 utt2 target\nutt1 utt3 nontarget\n")
    assert read_key(path).cells["test"].to_list() == ["utt2", "utt3"]
    path.write_text("m1 t1 target known\nm1 t2 nontarget known\n")
    assert read_key(path).cells["test"].to_list() == ["t1", "t2"]
    path.write_text("spk1 utt1 utt2\nspk2 utt3\n")
    assert read_enrollments(path).cells.rows() == [("spk1", "utt1"), ("spk1", "utt2"), ("spk2", "utt3")]
    for header in ("utt1 utt2 label", "model test target"):
        path.write_text(f"{header}\nutt1 utt3 nontarget\n")
        assert read_key(path).cells["test"].to_list() == ["utt3"]

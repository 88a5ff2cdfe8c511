import unicodedata
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest

from evalkit.components import Batch
from evalkit.errors import InputError
from evalkit_plugins.embeddings import StoredVectors

VECTORS = {"007": [1.0, 2, 3], "a/b.wav": [3.0, 0, -1], unicodedata.normalize("NFD", "zoë"): [0.5, 0.5, 8]}


def embed(*examples, **options):
    batch = Batch(np.zeros(len(examples), np.uint64), examples, [[0] * len(names) for names in examples])
    return StoredVectors(**options).enroll(batch)["vectors"]


@pytest.fixture
def stores(tmp_path):
    matrix = np.array(list(VECTORS.values()))
    np.savez(tmp_path / "each.npz", **VECTORS)
    np.savez_compressed(tmp_path / "matrix.npz", ids=np.array(list(VECTORS)), vectors=matrix)
    np.save(tmp_path / "matrix.npy", matrix)
    (tmp_path / "ids.txt").write_text("\r\n".join(VECTORS), encoding="utf-8-sig")
    (tmp_path / "folder/a").mkdir(parents=True)
    for name, vector in VECTORS.items():
        np.save(tmp_path / f"folder/{name}.npy", [vector])
    for name, flags in [("binary", ""), ("text", ",t")]:
        with kaldi_native_io.FloatVectorWriter(f"ark,scp{flags}:{tmp_path}/{name}.ark,{tmp_path}/{name}.scp") as writer:
            for key, vector in VECTORS.items():
                writer.write(key, np.float32(vector))
    return tmp_path


@pytest.mark.parametrize(
    "name", ["each.npz", "matrix.npz", "matrix.npy", "folder", "binary.ark", "binary.scp", "text.ark", "text.scp"]
)
def test_vectors_are_found_by_id_and_pooled(stores, name):
    found = embed(["zoë"], ["007", "a/b.wav"], path=stores / name, ids=stores / "ids.txt")
    assert found.tolist() == [[0.5, 0.5, 8], [2, 1, 1]]


def test_files_lists_all_that_holds_a_vector(stores):
    def names(**options):
        return {Path(path).name for path in StoredVectors(**options).files()}

    assert names(path=stores / "binary.scp") == {"binary.scp", "binary.ark"}
    assert names(path=stores / "matrix.npy", ids=stores / "ids.txt") == {"matrix.npy", "ids.txt"}
    assert len(names(path=stores / "folder")) == 3


def test_a_script_may_name_archives_from_its_recipe_folder(stores):
    (stores / "exp").mkdir()
    (stores / "exp/xvector.scp").write_text("007 binary.ark:4\n")
    assert embed(["007"], path=stores / "exp/xvector.scp").tolist() == [[1, 2, 3]]


def test_kaldi_samples(shared):
    folder = shared / "samples/features/kaldi-ark-hyperion"
    examples = [["lre17_aaadilvf.flac"], ["lre17_aaatjxdu.sph"], ["lre17_aabneyok.sph"]]
    binary, *others = (embed(*examples, path=folder / f"vec1_{name}") for name in ("b.scp", "b.ark", "t.scp", "t.ark"))
    assert binary.shape == (3, 600)
    np.testing.assert_allclose(others, [binary] * 3, atol=1e-4)


def test_missing_ids_are_named_together(stores):
    with pytest.raises(InputError, match=r"each\.npz: there is no vector for 7, x\. Its ids, such as 007"):
        embed(["7", "007"], ["x"], path=stores / "each.npz")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"a": [1, 2], "b": [1, 2, 3]}, "b has 3 values, and that of a 2"),
        ({"b": [1, np.nan]}, "b: some values are NaN"),
        ({"b": np.ones((2, 2))}, "one vector is needed"),
        ({"ids": ["b", "b"], "vectors": np.ones((2, 2))}, "more than one vector"),
        ({"ids": ["b"], "vectors": np.ones((2, 2))}, "1 ids need a row each"),
        ({"ids": np.array(["b"], object), "vectors": np.ones((1, 2))}, "can run code"),
        ({}, "no vectors"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        embed(["b"], path=tmp_path / "bad.npz")


@pytest.mark.parametrize("name", ["each.npz", "matrix.npy", "binary.ark", "text.ark"])
def test_a_store_cut_short_anywhere_never_gives_its_last_vector(stores, name):
    content = (stores / name).read_bytes().rstrip(b"\n")
    for length in range(0, len(content), 1 if name.endswith("ark") else 7):
        (stores / name).write_bytes(content[:length])
        with pytest.raises(InputError, match=name):
            embed(["zoë"], path=stores / name, ids=stores / "ids.txt")


def test_a_command_in_a_script_is_not_run(tmp_path):
    (tmp_path / "bad.scp").write_text(f"a touch {tmp_path}/ran |\n")
    with pytest.raises(InputError, match=r"line 1: .*never run"):
        embed(["a"], path=tmp_path / "bad.scp")
    assert not (tmp_path / "ran").exists()

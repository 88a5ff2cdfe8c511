import struct

import numpy as np
import pytest

from evalkit.errors import InputError
from evalkit_plugins.embeddings import StoredFeatures

FRAMES = np.array([[1, -2], [3, 4], [5, 0.5]], np.float32)
KALDI = b"a \0BFM " + struct.pack("<bibi", 4, 3, 4, 2) + FRAMES.tobytes()
HTK = struct.pack(">iihh", 3, 100_000, 8, 9) + FRAMES.astype(">f4").tobytes()


def load(location, **options):
    return StoredFeatures(**options).load(str(location))


@pytest.mark.parametrize(
    ("name", "width", "first"),
    [("fea_htk.1", 39, [3.0455287, 0.20493199]), ("fbank_htk.1", 23, [20.612585]), ("plp_htk.1", 39, [-0.86344755])],
)
def test_files_from_hcopy(shared, name, width, first):
    frames = load(shared / f"samples/features/htk-kaldi/test.wav.{name}")
    assert frames.shape == (142, width)
    np.testing.assert_array_equal(frames[0, : len(first)], np.float32(first))


@pytest.mark.parametrize(("name", "twin"), [("t", "b"), ("c1", "uc1"), ("c3", "uc3"), ("c5", "uc5")])
def test_kaldi_samples_equal_their_twins(shared, name, twin):
    folder = shared / "samples/features/kaldi-ark-hyperion"
    found, expected = (
        [load(folder / line.split()[1]) for line in (folder / f"feat1_{kind}.scp").read_text().splitlines()]
        for kind in (name, twin)
    )
    assert [frames.shape for frames in found] == [(101, 80), (109, 80), (111, 80)]
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-4, rtol=0)


def test_each_format_gives_the_same_frames(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(FRAMES, ">f8"))
    (tmp_path / "a.htk").write_bytes(HTK)
    (tmp_path / "a b|.ark").write_bytes(KALDI)
    (tmp_path / "a.mat").write_bytes(KALDI[2:])
    scale, offset = np.array([2, 4]), np.array([1, -3])
    packed = np.array([scale, offset], ">f4").tobytes() + (FRAMES * scale - offset).astype(">i2").tobytes()
    (tmp_path / "packed.htk").write_bytes(struct.pack(">iihh", 7, 100_000, 4, 0x1409) + packed + b"ck")
    for name in ("a.npy", "a.htk", "packed.htk", "a b|.ark:2", "a.mat"):
        frames = load(tmp_path / name)
        assert frames.dtype == np.float32 and frames.flags.c_contiguous
        np.testing.assert_array_equal(frames, FRAMES)
    np.testing.assert_array_equal(load(tmp_path / "a b|.ark:2[1:2]"), FRAMES[1:])


def test_a_file_named_like_a_command_is_only_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        load("touch ran |")
    (tmp_path / "a; touch ran |").write_bytes(KALDI[2:])
    np.testing.assert_array_equal(load("a; touch ran |"), FRAMES)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "suffix", "cause"),
    [
        (HTK[:-4], "", "cut short"),
        (b"", "", "cut short"),
        (HTK[:4] + struct.pack(">i", 150_000) + HTK[8:], "", "15 ms apart, not 10"),
        (HTK[:-4] + b"\x7f\xc0\0\0", "", "NaN"),
        (KALDI, "", "ARCHIVE:OFFSET"),
        (KALDI[:-1], ":2", "cut short"),
        (KALDI, ":3", "no Kaldi vector or matrix"),
        (KALDI, ":" + "9" * 30, "no Kaldi vector or matrix"),
        (KALDI, ":2[5:90]", "outside the matrix"),
        (KALDI[:8] + struct.pack("<ibi", 2**30, 4, 2), ":2", "1,073,741,824 by 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(tmp_path, content, suffix, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.*{cause}"):
        load(f"{tmp_path}/bad{suffix}")


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.ones(3), "row per frame"), (np.array([[{}]]), "can run code"), (np.array([["a"]]), "not real numbers")],
)
def test_bad_arrays_are_refused(tmp_path, array, cause):
    np.save(tmp_path / "bad.npy", array)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "bad.npy")


@pytest.mark.parametrize(("original", "suffix"), [(HTK, ""), (KALDI, ":2")], ids=["htk", "kaldi"])
def test_fuzzed_files_give_frames_or_a_message(tmp_path, original, suffix):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        content = np.frombuffer(original, np.uint8).copy()
        content[rng.integers(20)] = rng.choice([0, 1, 4, 16, 68, 86, 127, 255])
        (tmp_path / "fuzzed").write_bytes(content[: rng.integers(40) if rng.random() < 0.2 else None].tobytes())
        try:
            frames = load(f"{tmp_path}/fuzzed{suffix}")
        except InputError:
            refused += 1
        else:
            assert frames.ndim == 2 and frames.size <= 12 and np.isfinite(frames).all()
    assert 0 < refused < 400

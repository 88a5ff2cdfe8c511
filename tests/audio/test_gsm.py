import numpy as np
import pytest
import soundfile

from evalkit import read_audio


def write(path, samples):
    soundfile.write(path, samples, 8000, subtype="GSM610")
    return path


@pytest.mark.parametrize("level", [0.001, 0.1, 3])
@pytest.mark.parametrize("length", [1, 320, 8001])
def test_gsm_agrees_with_libsndfile_to_the_bit(tmp_path, level, length):
    noise = np.random.default_rng(0).standard_normal(length)
    path = write(tmp_path / "a.wav", (level * (np.sin(np.arange(length) / 5) + noise / 9)).clip(-1, 1))
    np.testing.assert_array_equal(read_audio(path).samples, soundfile.read(path, dtype="float32")[0][:length])


def test_random_blocks_reach_every_code_and_saturate_alike(tmp_path):
    path, blocks = write(tmp_path / "a.wav", np.zeros(320 * 2000)), 2000
    path.write_bytes(path.read_bytes()[: -65 * blocks] + np.random.default_rng(0).bytes(65 * blocks))
    expected = soundfile.read(path, dtype="float32")[0][: 320 * blocks]
    assert expected.min() == -1
    np.testing.assert_array_equal(read_audio(path).samples, expected)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dct

from evalkit import InputError, component, read_audio
from tests.kernels import oracles
from tests.tiny import voices

SPEECH = voices()["a1"].astype(np.float32)


def triangles(corners, hertz):
    low, peak, high = corners[:-2, None], corners[1:-1, None], corners[2:, None]
    return np.maximum(0, np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)))


def mel_corners(low, high, filters):
    mels = np.linspace(*(2595 * np.log10(1 + hertz / 700) for hertz in (low, high)), filters + 2)
    return 700 * (10 ** (mels / 2595) - 1)


@pytest.mark.parametrize(
    "samples",
    [SPEECH, np.insert(SPEECH, 9000, np.zeros(1600)), np.clip(3 * SPEECH / SPEECH.max(), -1, 1)],
    ids=["plain", "digital silence", "clipped"],
)
def test_the_defaults_are_the_first_papers_front_end(samples):
    filterbank = triangles(mel_corners(0, 4000, 27), np.arange(129) * 8000 / 256)
    transform = dct(np.eye(27), norm="ortho", axis=0)[1:13]
    cepstra, variances = oracles.cepstra(samples, np.hamming(240), 120, filterbank, transform)
    energy = 20 * np.log10(np.sqrt(variances) + 1e-30)
    speech = (energy > energy.max() - 30) & (energy > -55)
    expected = oracles.standardise(oracles.deltas(oracles.rasta(cepstra), 2)[speech])
    assert 0 < speech.sum() < len(speech)
    assert_allclose(component("mfcc").extract(samples, 8000), expected, atol=2e-4, equal_nan=False)


def test_band_limits_c0_and_a_linear_scale():
    options = {"frame_ms": 25, "hop_ms": 10, "filters": 24, "low_hz": 300, "high_hz": 3200, "scale": "linear"}
    plain = {"rasta": False, "deltas": 0, "normalize": "none", "vad_range_db": 200, "vad_floor_db": -200}
    filterbank = triangles(np.linspace(300, 3200, 26), np.arange(129) * 8000 / 256)
    expected, _ = oracles.cepstra(SPEECH, np.hamming(200), 80, filterbank, dct(np.eye(24), norm="ortho", axis=0)[:13])
    assert_allclose(component("mfcc", c0=True, **options, **plain).extract(SPEECH, 8000), expected, atol=2e-4)


def test_joined_warping_ranks_the_recordings_of_an_example_together():
    joined, alone = component("mfcc", normalize="warp-joined"), component("mfcc", normalize="warp")
    parts = [joined.extract(voices()[name], 8000) for name in ("a1", "a2")]
    assert_allclose(joined.join(parts), oracles.warp(np.concatenate(parts), 500), atol=1e-6)
    assert np.array_equal(joined.join(parts[:1]), alone.extract(voices()["a1"], 8000))


@pytest.mark.parametrize("samples", [np.zeros(8000), SPEECH[:80], SPEECH[:0], 1e-4 * SPEECH])
def test_no_speech_gives_no_frames(samples):
    assert component("mfcc").extract(samples, 8000).shape == (0, 36)


@pytest.mark.parametrize("subtype", ["PCM_24", "FLOAT"])
def test_wider_samples_give_the_features_of_16_bits(tiny, subtype):
    mfcc, path = component("mfcc", normalize="none", c0=True, rasta=False), tiny.folder / "a1.wav"
    narrow = read_audio(path).samples
    tiny.write_audio("a1", narrow, subtype=subtype)
    assert_allclose(mfcc.extract(read_audio(path).samples, 8000), mfcc.extract(narrow, 8000), atol=1e-3)


def test_filters_narrower_than_a_bin_are_refused():
    with pytest.raises(InputError, match="fall between FFT bins"):
        component("mfcc", filters=200).sample_rate(8000)

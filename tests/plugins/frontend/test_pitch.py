import numpy as np
import pytest
from numpy.testing import assert_allclose

from evalkit import component

PLAIN = {"pitch": True, "rasta": False, "deltas": 0, "normalize": "none"}


def vowel(pitch, rate, lowest=0):
    """A second of harmonics that fall by 6 dB an octave, over a little noise."""
    rng, harmonics = np.random.default_rng(0), np.arange(pitch, 3400, pitch)
    harmonics = harmonics[harmonics > lowest, None]
    waves = np.cos(2 * np.pi * (harmonics * np.arange(rate) / rate + rng.random(harmonics.shape))) * 10 / harmonics
    return np.float32(waves.sum(axis=0) + rng.normal(0, 0.002, rate))


@pytest.mark.parametrize(("rate", "lowest"), [(8000, 0), (8000, 300), (16_000, 0), (44_100, 0)])
@pytest.mark.parametrize("pitch", [75, 120, 210, 330])
def test_the_pitch_is_found_even_without_its_fundamental(pitch, rate, lowest):
    frames = component("mfcc", **PLAIN).extract(vowel(pitch, rate, lowest), rate)
    assert_allclose(np.exp(frames[2:-2, -2]), pitch, rtol=0.02)


def test_voicing_changes_at_the_frame_where_the_sound_does():
    noise = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    samples = np.concatenate([noise, vowel(150, 8000)])
    frames = component("mfcc", **PLAIN, frame_ms=20, hop_ms=10).extract(samples, 8000)
    assert frames[:98, -1].max() < frames[101:-1, -1].min()  # frame 99 is centred on the change
    without = component("mfcc", **PLAIN | {"pitch": False}, frame_ms=20, hop_ms=10).extract(samples, 8000)
    assert np.array_equal(frames[:, :-2], without)


def test_level_normalisation_removes_the_gain_and_nothing_else():
    samples, options = vowel(150, 8000), PLAIN | {"c0": True}
    level = component("mfcc", **options | {"normalize": "level"})
    frames = level.extract(samples, 8000)
    assert_allclose(level.extract(samples / 4, 8000), frames, atol=1e-3)
    assert np.array_equal(frames[:, 1:], component("mfcc", **options).extract(samples, 8000)[:, 1:])


@pytest.mark.parametrize(("length", "count"), [(0, 0), (239, 0), (240, 1), (399, 2)])
def test_recordings_shorter_than_the_pitch_window(length, count):
    mfcc = component("mfcc", pitch=True, c0=True, normalize="level")
    assert mfcc.extract(vowel(150, 8000)[:length], 8000).shape == (count, 45)

import numpy as np
import pytest
from scipy import signal

from evalkit import InputError, component

NOISE = np.random.default_rng(0).normal(0, 0.05, 40_000).astype(np.float32)
NOTHING = {"seconds": None, "response_db": 0, "reverberant": 0, "noisy": 0}


def copies(samples, count, rate=8000, **options):
    channel = component("augment:channel", **NOTHING | options)
    return [channel.alter(samples, rate, np.random.default_rng(seed)) for seed in range(count)]


def decibels(part, whole):
    return 20 * np.log10(np.linalg.norm(part) / np.linalg.norm(whole))


def test_excerpts_are_unaltered_stretches_from_anywhere():
    starts, lengths = [], []
    for excerpt in copies(NOISE, 40, seconds=[0.5, 2]):
        starts.append(start := signal.correlate(NOISE, excerpt, "valid").argmax())
        lengths.append(len(excerpt))
        np.testing.assert_allclose(excerpt, NOISE[start : start + len(excerpt)], atol=1e-5)
    assert 4000 <= min(lengths) < 5000 < 13_000 < max(lengths) <= 16_000
    assert min(starts) < 5000 < 25_000 < max(starts)


@pytest.mark.parametrize("rate", [8000, 16_000])
def test_the_microphones_gain_has_the_stated_spread(rate):
    click = np.float32(np.arange(1024) == 512) / 2
    gains = 20 * np.log10(np.abs(np.fft.rfft(copies(click, 200, rate, response_db=3))))
    mels = np.log1p(np.fft.rfftfreq(1024, 1 / rate) / 700)
    even = gains[:, np.searchsorted(mels, np.linspace(0, mels[-1], 100))]
    assert np.sqrt(even.var(axis=1).mean()) == pytest.approx(3, rel=0.1)


def test_echoes_follow_the_direct_sound_and_die_away():
    for heard in copies(np.float32(np.arange(8000) == 100) / 2, 20, reverberant=1):
        assert -15.01 < decibels(heard[101:], heard[100]) < 0.01
        assert decibels(heard[2500:], heard[101:]) < -25
        assert np.abs(heard[:100]).max() < 1e-6


def test_the_stated_share_of_copies_gets_noise_at_the_stated_level():
    errors = np.array(
        [decibels(copy - NOISE + 1e-12, NOISE) for copy in copies(NOISE, 100, noisy=0.3, snr_db=[20, 20])]
    )
    assert 20 <= np.count_nonzero(errors > -80) <= 40
    np.testing.assert_allclose(errors[errors > -80], -20, atol=0.1)


@pytest.mark.parametrize("samples", [NOISE[:0], NOISE[:1], NOISE[:50], 0 * NOISE[:999], NOISE[:9000]])
def test_short_and_silent_recordings_keep_their_length_and_level(samples):
    (copy,) = copies(samples, 1, seconds=[3, 16], response_db=3, reverberant=1, noisy=1)
    assert len(copy) == len(samples)
    assert np.linalg.norm(copy) == pytest.approx(np.linalg.norm(samples), rel=1e-4)


def test_a_span_must_rise():
    with pytest.raises(InputError, match=r"lower end first, as in \[3, 16\]"):
        component("augment:channel", seconds=[16, 3])

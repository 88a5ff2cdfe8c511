import numpy as np
import pytest
import soundfile
from scipy import signal

import evalkit
from evalkit.audio import resample
from evalkit.demo.voices import Voice, speak
from evalkit.errors import InputError
from evalkit_plugins.degradations.codec import CODINGS, encode

RATE = 8000


@pytest.fixture(scope="module")
def speech():
    rng = np.random.default_rng(0)
    return 0.3 * speak(Voice.draw("m", rng), 3, rng).astype(np.float32)


def altered(samples, name, rate=RATE, seed=0, **options):
    return evalkit.component(f"audio:{name}", **options).alter(samples, rate, np.random.default_rng(seed))


def decibels(power):
    return 10 * np.log10(power)


def tone(hertz, seconds=1.0):
    return 0.1 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE).astype(np.float32)


def lag(later, earlier):
    return np.argmax(signal.correlate(later, earlier)) - len(earlier) + 1


def likeness(one, other):
    return signal.correlate(one, other).max() / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.fixture
def sounds(tmp_path):
    """Tones of different pitches, levels and lengths."""
    for number in range(1, 4):
        soundfile.write(tmp_path / f"{number}.wav", number * tone(1000 * number, 2.0**number), RATE)
    return tmp_path


@pytest.mark.parametrize("sound", ["white", "pink", "recorded", "babble"])
@pytest.mark.parametrize("snr", [-5, 10, 30])
def test_the_snr_is_that_of_the_speech_and_not_of_its_pauses(sound, snr, sounds):
    clean = np.concatenate([tone(200), np.zeros(3 * RATE, np.float32), 0.5 * tone(200)])
    path = sounds if sound in ("recorded", "babble") else None
    noise = altered(clean, "noise", snr_db=snr, sound=sound, path=path) - clean
    assert decibels((0.005 + 0.00125) / 2 / noise.var()) == pytest.approx(snr, abs=0.01)


def test_loud_noise_turns_all_down_and_does_not_clip():
    clean = 9 * tone(200)
    noisy = altered(clean, "noise", snr_db=0)
    gain = noisy @ clean / (clean @ clean)
    assert np.sum(np.abs(noisy) > 0.9999) == 1
    assert decibels((gain * clean).var() / (noisy - gain * clean).var()) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(("sound", "step"), [("white", 3), ("pink", 0)])
def test_the_power_in_each_octave(sound, step):
    clean = tone(200, 30)
    hertz, power = signal.periodogram(altered(clean, "noise", sound=sound) - clean, RATE)
    octaves = [decibels(power[(hertz >= low) & (hertz < 2 * low)].sum()) for low in (125, 250, 500, 1000, 2000)]
    assert np.diff(octaves) == pytest.approx(step, abs=0.3)


def test_babble_has_equally_loud_talkers_and_recorded_noise_has_one(sounds):
    def shares(**options):
        power = np.abs(np.fft.rfft(altered(tone(200), "noise", path=sounds, **options) - tone(200))) ** 2
        return sorted(power[[1000, 2000, 3000]] / power.sum())

    assert shares(sound="babble", talkers=3) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert shares() == pytest.approx([0, 0, 1], abs=0.01)


@pytest.mark.parametrize(("rt60", "distance"), [(0.15, 1), (0.3, 3), (0.6, 1.5)])
@pytest.mark.parametrize("fall", [20, 30])
def test_the_reverberation_time_and_the_place_of_the_direct_sound(rt60, distance, fall):
    click = np.zeros(RATE, np.float32)
    click[100] = 0.5
    for seed in range(3):
        response = altered(click, "room", seed=seed, rt60=rt60, distance=distance).astype(float)
        left = decibels(np.cumsum(response[::-1] ** 2)[::-1] / np.sum(response**2) + 1e-30)
        fitted = np.flatnonzero((left < -5) & (left > -5 - fall))
        assert -60 / np.polyfit(fitted / RATE, left[fitted], 1)[0] == pytest.approx(rt60, rel=0.2)
        assert np.argmax(np.abs(response) > 0.4 * np.abs(response).max()) in (99, 100)


def test_a_users_impulse_response(tmp_path):
    soundfile.write(tmp_path / "echo.wav", [0, 0, 0, 0.4, 0, 0.3], RATE, "FLOAT")
    heard = altered(np.array([0, 0.5, 0, 0, 0], np.float32), "room", path=tmp_path)
    assert heard == pytest.approx([0, 0.4, 0, 0.3, 0], abs=1e-6)


@pytest.mark.parametrize("name", CODINGS)
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_a_codecs_output_is_aligned_with_its_input(name, rate, speech):
    sent = resample(speech[: 2 * RATE - 7], RATE, rate)
    received = altered(sent, "codec", rate, format=name)
    assert len(received) == len(sent)
    if name == "opus":  # its filters shift the phase, by a fraction of a sample too
        received, sent = resample(received, rate, 48_000), resample(sent, rate, 48_000)
        assert abs(lag(received, sent)) <= 0.0002 * 48_000
    else:
        assert lag(received, sent) == 0
    assert 0.6 < likeness(received, sent) < 0.999999


@pytest.mark.parametrize(
    ("name", "rates"), [("g726", (16, 40)), ("opus", (6, 24)), ("mp3", (8, 32)), ("aac", (12, 32))]
)
def test_the_bit_rate_is_met_and_matters(name, rates, speech):
    long = np.tile(speech, 3)
    for kbps in rates:
        packets, _ = encode(long, RATE, CODINGS[name], kbps)
        assert 8 * sum(packet.size for packet in packets) / (len(long) / RATE) == pytest.approx(1000 * kbps, rel=0.1)
    coarse, fine = (likeness(altered(speech, "codec", format=name, kbps=kbps), speech) for kbps in rates)
    assert fine > coarse


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_every_bit_rate_of_mp3_works(rate, speech):
    sent = resample(speech[:RATE], RATE, rate)
    assert {lag(altered(sent, "codec", rate, format="mp3", kbps=kbps), sent) for kbps in CODINGS["mp3"].kbps} == {0}


def test_the_telephone_band():
    gains = [altered(tone(hertz), "band")[500:-500].std() / tone(hertz).std() for hertz in (200, 300, 1000, 3400, 3500)]
    assert gains == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.002)
    assert altered(tone(100), "band", low_hz=0)[500:-500] == pytest.approx(tone(100)[500:-500], abs=1e-4)
    assert altered(tone(3900), "band", high_hz=7000)[500:-500] == pytest.approx(tone(3900)[500:-500], abs=1e-4)


def test_clipping_counts_only_speech():
    loud = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    clean = np.pad(loud, (0, 3 * RATE))
    assert np.sum(altered(clean, "clipping", share=0.1) != clean) == pytest.approx(0.1 * RATE, abs=1)


@pytest.mark.parametrize(("share", "burst"), [(0.05, 1), (0.2, 4), (0.5, 1)])
def test_packets_are_lost_at_the_rate_and_in_bursts(share, burst):
    packets = altered(np.ones(800_000, np.float32), "packet-loss", share=share, burst=burst, packet_ms=1).reshape(-1, 8)
    assert (packets == packets[:, :1]).all()
    lost = packets[:, 0] == 0
    assert lost.mean() == pytest.approx(share, rel=0.05)
    assert lost.sum() / np.sum(lost[1:] & ~lost[:-1]) == pytest.approx(burst, rel=0.05)


def test_a_lost_packet_can_repeat_the_last():
    numbers = np.repeat(np.arange(1, 101, dtype=np.float32), 160) / 100
    silenced, repeated = (altered(numbers, "packet-loss", share=0.3, fill=fill) for fill in ("silence", "repeat"))
    assert (silenced == 0).any()
    assert np.array_equal(repeated, np.maximum.accumulate(silenced))


def test_excerpts():
    ramp = np.linspace(0, 1, 3 * RATE, dtype=np.float32)
    assert np.array_equal(altered(ramp, "length", seconds=1, start="beginning"), ramp[:RATE])
    assert np.array_equal(altered(ramp, "length", seconds=4), ramp)
    excerpts = [altered(ramp, "length", seconds=1, seed=seed) for seed in range(3)]
    assert [len(each) for each in excerpts] == [RATE] * 3
    assert len({each[0] for each in excerpts}) == 3


@pytest.mark.parametrize("name", ["length", "noise", "room", "codec", "band", "clipping", "packet-loss"])
@pytest.mark.parametrize("samples", [[], [0.5], [0.5] * 50, [0] * 500])
def test_next_to_nothing_stays_finite(name, samples):
    result = altered(np.array(samples, np.float32), name)
    assert len(result) == len(samples)
    assert np.isfinite(result).all()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("noise", {"sound": "recorded"}, "needs a path"),
        ("noise", {"sound": "pink", "path": "."}, "takes no path"),
        ("room", {"rt60": 0.3, "path": "."}, "either rt60 or a path"),
        ("room", {"rt60": 0.2, "distance": 8}, "too small"),
        ("codec", {"format": "gsm", "kbps": 8}, "only 13"),
        ("codec", {"format": "opus", "kbps": 2}, "only 6 to 128"),
        ("band", {"low_hz": 3500}, "above low_hz"),
        ("band", {"low_hz": 5000, "high_hz": 7000}, "nothing above 4000"),
    ],
)
def test_bad_options_are_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        altered(tone(200), name, **options)


@pytest.mark.parametrize("name", ["noise", "room"])
def test_a_folder_with_no_sound_is_refused(name, tmp_path):
    with pytest.raises(InputError, match="no audio file"):
        altered(tone(200), name, path=tmp_path)
    soundfile.write(tmp_path / "nothing.wav", np.zeros(100), RATE)
    with pytest.raises(InputError, match="silent"):
        altered(tone(200), name, path=tmp_path)


def test_a_run_gives_the_same_bytes_with_any_number_of_threads(tiny, sounds, tmp_path):
    stages = ["length", {"use": "room", "rt60": 0.15}, {"use": "noise", "path": str(sounds / "1.wav")}, "band"]
    stages += ["clipping", {"use": "codec", "format": "opus"}, "packet-loss"]
    settings = {"ubm.components": 8, "audio.test": stages}
    one, three = (tiny.scores(settings=settings, jobs=jobs, cache=tmp_path / f"cache{jobs}") for jobs in (1, 3))
    assert one.tobytes() == three.tobytes() != tiny.scores().tobytes()

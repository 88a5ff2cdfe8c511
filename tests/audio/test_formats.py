import hashlib
import io
import os

import av
import numpy as np
import pytest
import soundfile

from evalkit.audio import Source, probe
from evalkit.errors import InputError
from tests.audio.files import noise, read, sphere, tone, wav


def encoded(samples, kind, subtype, rate=8000):
    soundfile.write(file := io.BytesIO(), samples, rate, format=kind, subtype=subtype)
    return file.getvalue()


@pytest.fixture
def save(tmp_path):
    def write(content, name="audio.raw"):  # a name that misleads
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


LOSSLESS = [
    *[("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")],
    *[("WAVEX", "PCM_16"), ("WAVEX", "PCM_24"), ("FLAC", "PCM_16"), ("FLAC", "PCM_24")],
    *[("NIST", "PCM_16"), ("NIST", "PCM_24")],
]


@pytest.mark.parametrize(("kind", "subtype"), LOSSLESS)
def test_every_width_is_on_the_scale_of_16_bits(save, kind, subtype):
    expected = noise(4000)[:, 0] / np.float32(32768)
    path = save(encoded(expected, kind, subtype))
    audio = read(path)
    assert (audio.sample_rate, audio.samples.dtype, audio.samples.flags.c_contiguous) == (8000, np.float32, True)
    np.testing.assert_array_equal(audio.samples, expected)
    np.testing.assert_array_equal(read(path, start=0.1, end=0.25).samples, expected[800:2000])


@pytest.mark.parametrize(("kind", "subtype"), [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", None), ("WAV", "PCM_U8")])
def test_lossy_formats_keep_a_tone_and_segments_match_the_whole(save, kind, subtype):
    path, rate = save(encoded(tone(8000), kind, subtype)), 48_000 if subtype == "OPUS" else 8000
    whole = read(path).samples
    assert np.corrcoef(whole, tone(rate))[0, 1] > 0.99
    np.testing.assert_array_equal(read(path, start=0.5, end=0.75).samples, whole[rate // 2 : 3 * rate // 4])


@pytest.mark.parametrize("coding", ["ulaw", "alaw"])
def test_all_g711_codes_agree_with_libsndfile_in_each_container(save, coding):
    codes = bytes(range(256))
    expected, _ = soundfile.read(
        io.BytesIO(codes), dtype="float32", format="RAW", subtype=coding, samplerate=8000, channels=1
    )
    in_sphere = sphere(codes, sample_count=256, sample_coding=coding, sample_n_bytes=1)
    in_wav = encoded(np.zeros(256), "WAV", coding)[:-256] + codes
    for content, raw in [(codes, f"{coding}:8000"), (in_sphere, None), (in_wav, None), (in_wav, "pcm16:16000")]:
        np.testing.assert_array_equal(read(save(content), raw=raw).samples, expected)


def test_gsm_is_trimmed_to_its_fact_count(save):
    path = save(encoded(tone(8000)[:1000], "WAV", "GSM610"), "gsm.wav")
    padded, _ = soundfile.read(path, dtype="float32")
    assert len(padded) > 1000
    np.testing.assert_array_equal(read(path).samples, padded[:1000])
    np.testing.assert_array_equal(read(path, start=0.1).samples, padded[800:1000])
    assert probe(Source(str(path))).seconds == 0.125


def test_a_long_big_endian_sphere_header_and_trailing_bytes(save):
    samples = noise(100)
    content = sphere(samples.astype(">i2").tobytes() + b"junk", 2048, sample_count=100, sample_byte_format="10")
    np.testing.assert_array_equal(read(save(content, "named.wav")).samples * 32768, samples[:, 0])


@pytest.mark.parametrize(
    "options",
    [
        {"before": b"LIST\3\0\0\0abc\0", "after": b"LIST\4\0\0\0abcd"},
        *({"declared": size} for size in (0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000)),
    ],
)
def test_wav_with_other_chunks_or_written_to_a_pipe(save, options):
    samples = noise(100)
    np.testing.assert_array_equal(read(save(wav(samples.tobytes(), **options))).samples * 32768, samples[:, 0])


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *LOSSLESS,
        ("WAV", "GSM610"),
        ("WAV", "ULAW"),
        ("NIST", "ULAW"),
        ("MP3", None),
        ("AIFF", "PCM_16"),
        ("AU", "PCM_16"),
    ],
)
def test_a_file_cut_short_is_refused(save, kind, subtype):
    content = encoded(noise(16000), kind, subtype)
    with pytest.raises(InputError, match=r"audio\.raw: .*cut short"):
        read(save(content[: len(content) * 3 // 4]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"not audio at all" * 10, "raw = "),
        (wav(b"\0\0", rate=0), "sample rate of 0 Hz"),
        (wav(b"\0\0", rate=4_000_000_000), "sample rate"),
        (wav(b"\0\0", channels=0), "0 channels"),
        (sphere(b"", sample_count=10**17), "cut short"),
        (sphere(b"ajkg", sample_count=10**12, sample_coding="pcm,embedded-shorten-v2.00"), "limit is 12 hours"),
        (sphere(b"\0\0", sample_count=1, sample_coding="pcm,embedded-wavpack-1.0"), "not supported"),
        (sphere(b"\0\0", sample_count=-1), "sample_count"),
        (sphere(b"\0\0", sample_count=1, sample_byte_format="1"), "sample_byte_format"),
        (encoded([0, np.nan], "WAV", "FLOAT"), "NaN"),
        (encoded([0, -np.inf], "WAV", "FLOAT"), "infinite"),
        (encoded([0.0, -9000.0], "WAV", "FLOAT"), "reach 9000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_content_is_refused_with_its_cause(save, content, cause):
    with pytest.raises(InputError, match=rf"audio\.raw: .*{cause}"):
        read(save(content))


def test_an_mp3_that_states_no_length_is_read_whole(tmp_path):
    def write(variable):
        frame = av.AudioFrame.from_ndarray(np.vstack([noise(16000), np.zeros((64000, 1), "i2")]).T, "s16p", "mono")
        frame.sample_rate = 8000
        with av.open(str(tmp_path / "a.mp3"), "w", options={"write_xing": "0"}) as container:
            track = container.add_stream("libmp3lame", rate=8000, layout="mono")
            track.codec_context.qscale = variable
            container.mux([*track.encode(frame), *track.encode(None)])
        return tmp_path / "a.mp3"

    assert 80000 <= len(read(write(variable=False)).samples) < 83000
    assert 80000 <= len(read(write(variable=True)).samples) < 83000


def test_slight_overshoot_is_clipped(save):
    assert read(save(encoded([1.5, -1.25, 0.5], "WAV", "FLOAT"))).samples.tolist() == [1, -1, 0.5]


def test_the_length_limit_is_checked_before_reading(save):
    os.truncate(path := save(b"\0"), 12 * 3600 * 8000 + 1)  # sparse
    with pytest.raises(InputError, match="limit is 12 hours"):
        probe(Source(str(path), raw="alaw:8000"))


@pytest.mark.parametrize(("raw", "cause"), [("alow:8000", "Did you mean 'alaw'"), ("alaw", "needs a sample rate")])
def test_a_bad_raw_declaration(save, raw, cause):
    with pytest.raises(InputError, match=cause):
        read(save(b"abc"), raw=raw)


@pytest.mark.parametrize(("kind", "subtype"), [("WAV", "PCM_16"), ("WAV", "GSM610"), ("WAVEX", "ULAW"), ("NIST", None)])
def test_fuzzed_headers_give_audio_or_a_message(save, kind, subtype):
    rng = np.random.default_rng(0)
    original = np.frombuffer(encoded(noise(700), kind, subtype), np.uint8)
    alphabet, reach = (list(b"0123456789 -\n,\xff"), 170) if kind == "NIST" else ([0, 1, 2, 8, 127, 128, 255], 80)
    refused = 0
    for _ in range(400):
        content = original.copy()
        content[rng.integers(reach, size=2)] = rng.choice(alphabet, 2)
        try:
            samples = read(save(content[: rng.integers(reach) if rng.random() < 0.1 else None].tobytes())).samples
        except InputError:
            refused += 1
        else:
            assert len(samples) <= 2000 and np.all(np.abs(samples) <= 1)
    assert 0 < refused < 400


def test_sphere_samples_equal_their_wav_twins(shared):
    files = sorted((shared / "samples/sphere").glob("*/*.sph"))
    assert len(files) == 10
    for path in files:
        twin, rate = soundfile.read(path.with_name(path.stem.removesuffix("_shn") + ".wav"), always_2d=True)
        audio = read(path, channel=twin.shape[1] - 1)
        assert audio.sample_rate == rate
        np.testing.assert_array_equal(audio.samples, twin[:, -1], path.name)


def test_sphere_named_wav(shared):
    samples = (read(shared / "samples/sphere/speech-tools/ch_wave.wav").samples * 32768).astype("<i2")
    assert hashlib.md5(samples.tobytes()).hexdigest() == "e3b7ae19a9ae44b1e22acac7787cadfc"


@pytest.mark.parametrize(
    ("name", "rate", "length"),
    [
        ("lhotse/stereo.mp3", 8000, 8000),
        ("lhotse/stereo.opus", 48000, 48_260),
        ("lhotse/mono_c0.opus", 48000, 24_260),
        ("pydub/format_test.m4a", 44100, 425_984),
    ],
)
def test_compressed_samples(shared, name, rate, length):
    path = shared / "samples/audio" / name
    audio = read(path, channel=0)
    assert (audio.sample_rate, len(audio.samples)) == (rate, length)
    assert audio.samples.std() > 0.001
    assert probe(Source(str(path))).seconds == pytest.approx(length / rate)


@pytest.mark.parametrize("name", ["sphere/sph2pipe-vectors/123_1ulaw_shn.sph", "audio/pydub/format_test.m4a"])
def test_compressed_samples_cut_short(shared, save, name):
    content = (shared / "samples" / name).read_bytes()
    with pytest.raises(InputError, match="cut short"):
        read(save(content[: len(content) // 2]))


def through_ffmpeg(kind, codec, rate=16_000, **metadata):
    frame = av.AudioFrame.from_ndarray(tone(rate, 2)[None], "fltp", "mono")
    frame.sample_rate = rate
    with av.open(file := io.BytesIO(), "w", format=kind) as container:
        container.metadata.update(metadata)
        track = container.add_stream(codec, rate=rate, layout="mono")
        container.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def assert_tone(audio, seconds):
    assert len(audio.samples) / audio.sample_rate == pytest.approx(seconds, abs=0.25 * seconds**0.5)
    spectrum = np.abs(np.fft.rfft(audio.samples))
    assert spectrum.argmax() * audio.sample_rate / len(audio.samples) == pytest.approx(440, abs=2)


@pytest.mark.parametrize("raw", [None, "alaw:8000"])
@pytest.mark.parametrize(
    ("kind", "codec"),
    [("webm", "libopus"), ("adts", "aac"), ("mp4", "aac"), ("mp3", "libmp3lame"), ("aiff", "pcm_s16be")],
)
def test_a_known_container_is_decoded_whatever_raw_says(save, kind, codec, raw):
    assert_tone(read(save(through_ffmpeg(kind, codec)), raw=raw), 2)


def test_samples_that_begin_like_an_mp3_frame_are_still_raw(save):
    codes = b"\xff\xfb" + np.random.default_rng(0).bytes(7998)
    assert len(read(save(codes), raw="ulaw:8000").samples) == 8000


def test_mp3_in_a_wav_and_a_title_that_is_not_utf8(save):
    assert_tone(read(save(through_ffmpeg("wav", "libmp3lame"))), 2)
    assert_tone(read(save(through_ffmpeg("mp4", "aac", title="cafX").replace(b"cafX", b"caf\xe9"))), 2)


@pytest.mark.parametrize("kind", ["MP3", "OGG"])
def test_joined_streams_are_read_to_the_end(save, kind):
    assert_tone(read(save(encoded(tone(8000, 2), kind, None) * 3)), 6)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "NIST"])
def test_joined_files_whose_header_states_only_the_first_are_refused(save, kind):
    with pytest.raises(InputError, match="goes on past the end that its header states"):
        read(save(encoded(noise(16_000), kind, "PCM_16") * 3))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: wav(data, declared=2000),
        lambda data: sphere(data, sample_count=1000),
        lambda data: sphere(data),
        lambda data: wav(data, after=b"LIST\0\x10\0\0" + bytes(4096)),
    ],
)
def test_all_samples_are_read_where_the_header_counts_too_few(save, wrap):
    samples = noise(8000)
    np.testing.assert_array_equal(read(save(wrap(samples.tobytes()))).samples * 32768, samples[:, 0])


@pytest.mark.parametrize("order", ["1", "mu-law"])
def test_one_byte_sphere_with_no_coding_is_mu_law(save, order):
    codes = bytes(range(256))
    found = read(save(sphere(codes, sample_count=256, sample_n_bytes=1, sample_byte_format=order))).samples
    np.testing.assert_array_equal(found, read(save(codes), raw="ulaw:8000").samples)


def test_wide_sphere_as_sox_writes_it(save):
    samples = noise(100)[:, 0]
    content = sphere((samples.astype("<i4") << 16).tobytes(), sample_count=100, sample_n_bytes=4, sample_coding="pcm")
    np.testing.assert_array_equal(read(save(content)).samples * 32768, samples)


def test_a_playlist_opens_nothing(save):
    save(encoded(tone(8000), "WAV", "PCM_16"), "other.wav")
    with pytest.raises(InputError, match="not audio that can be read"):
        read(save(b"ffconcat version 1.0\nfile other.wav\n"))

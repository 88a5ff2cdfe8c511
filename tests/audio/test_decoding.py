import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from evalkit.audio import AudioInfo, Source, decode, probe, resample, split_location
from evalkit.errors import InputError
from tests.audio.files import noise, read, tone


@pytest.fixture(params=["call.wav", "call.flac"])
def call(tmp_path, request):
    """One second, with two different sides."""
    soundfile.write(tmp_path / request.param, noise(8000, 2), 8000)
    return tmp_path / request.param


def test_different_channels_need_a_choice(call):
    sides = noise(8000, 2) / 32768
    with pytest.raises(InputError, match=r"call\..*2 channels differ.*'mix'"):
        read(call)
    np.testing.assert_array_equal(read(call, channel=1).samples, sides[:, 1])
    np.testing.assert_array_equal(read(call, channel="mix").samples, sides.mean(axis=1))
    for ask in (probe, lambda source: list(decode([source]))):
        with pytest.raises(InputError, match="channel number 3 was chosen, but the file has 2"):
            ask(Source(str(call), channel=2))


def test_identical_channels_need_none(tmp_path):
    soundfile.write(tmp_path / "twin.wav", noise(100).repeat(2, axis=1), 8000)
    np.testing.assert_array_equal(read(tmp_path / "twin.wav").samples * 32768, noise(100)[:, 0])


def test_probe_measures_the_segment_and_an_end_may_be_rounded_up(call):
    assert probe(Source(str(call))) == AudioInfo(8000, 2, 1.0)
    assert probe(Source(str(call), start=0.75, end=1.2)).seconds == 0.25
    assert len(read(call, channel=0, start=0.75, end=1.2).samples) == 2000


@pytest.mark.parametrize(("start", "end"), [(1, None), (0, 1.6), (-1, 0.5), (0.5, 0.5), (0.5, 0.2), (np.nan, 1)])
def test_bad_segments_are_refused(call, start, end):
    with pytest.raises(InputError, match=r"call\..*the segment from"):
        read(call, channel=0, start=start, end=end)


def test_segments_of_a_file_that_cannot_seek_decode_it_once(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "adpcm.wav", noise(8000), 8000, "IMA_ADPCM")
    whole, reads, original = read(path).samples, [], soundfile.SoundFile.read
    monkeypatch.setattr(
        soundfile.SoundFile, "read", lambda *given, **named: reads.append(1) or original(*given, **named)
    )
    starts = [0.5, 0, 0.25, 0.5]
    for start, audio in zip(starts, decode([Source(str(path), None, at, at + 0.5) for at in starts]), strict=True):
        np.testing.assert_array_equal(audio.samples, whole[int(start * 8000) :][:4000])
        audio.samples[:] = 0  # must not reach the overlapping segments
    assert len(reads) == 1


def test_a_file_without_samples_gives_none(tmp_path):
    soundfile.write(tmp_path / "none.wav", np.empty(0), 8000)
    assert len(resample(read(tmp_path / "none.wav").samples, 8000, 16000)) == 0


def test_what_is_not_a_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [("gone", "No such file"), ("pipe", "not a file"), (".", "not a file")]:
        with pytest.raises(InputError, match=f"{tmp_path / name}: {cause}"):
            read(tmp_path / name)


def test_a_command_runs_only_when_marked(call, tmp_path):
    command = f"touch {shlex.quote(str(tmp_path / 'ran'))}; cat {shlex.quote(str(call))} |"
    with pytest.raises(InputError):
        read(command)
    assert not (tmp_path / "ran").exists()
    np.testing.assert_array_equal(read(command, command=True, channel=0).samples, read(call, channel=0).samples)
    with pytest.raises(InputError, match="status 3: no disc"):
        read("echo no disc >&2; exit 3 |", command=True)


def test_threads_agree_and_leave_no_file_open(call, tmp_path):
    (tmp_path / "bad").write_bytes(b"no audio here" * 9)

    def work(_):
        with pytest.raises(InputError):
            read(tmp_path / "bad")
        return read(call, channel=1).samples.tobytes()

    expected, before = work(0), len(os.listdir("/dev/fd"))  # noqa: PTH208
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(100))) == {expected}
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize("rate", [16000, 44100])
def test_resampling_keeps_the_band_and_removes_the_rest(rate):
    mixed = tone(rate) + tone(rate, hertz=5000)
    np.testing.assert_allclose(resample(mixed, rate, 8000)[200:-200], tone(8000)[200:-200], atol=1e-4)
    assert np.abs(resample(np.sign(tone(rate)), rate, 8000)).max() == 1


def test_split_location(tmp_path):
    assert split_location("/a/b.ark:15[0:50]") == ("/a/b.ark", ":15[0:50]")
    assert split_location("C:/a:1/b.ark:15") == ("C:/a:1/b.ark", ":15")
    assert split_location("/a/b[1].npy") == ("/a/b[1].npy", "")
    (tmp_path / "at 12:30").touch()
    assert split_location(str(tmp_path / "at 12:30"))[1] == ""


def test_one_microphone_saved_as_stereo_is_one_channel(tmp_path):
    voice, other = noise(8000, 2).T / 32768
    hum = tone(8000, hertz=50)
    for name, sides in {"lossy": (voice, voice + other / 100), "dead": (voice, 0 * voice)}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.column_stack(sides), 8000)
        assert np.corrcoef(read(tmp_path / f"{name}.wav").samples, voice)[0, 1] > 0.999
    soundfile.write(tmp_path / "call.wav", np.column_stack([hum + voice / 10, hum + other / 10]), 8000)
    for name, span in (("call.wav", {}), ("dead.wav", {"end": 0.5})):
        with pytest.raises(InputError, match="channels differ"):
            read(tmp_path / name, **span)

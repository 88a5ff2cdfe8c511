"""`verify` gives an LLR only where its calibration holds."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors

import evalkit
from evalkit import Audio, InputError
from evalkit.audio import resample
from evalkit.saved.durations import supported_llrs
from tests.saved.sounds import not_speech

SMALL = {"ubm.components": 32}


@pytest.fixture(scope="module")
def system(demo_protocol, tmp_path_factory):
    path = tmp_path_factory.mktemp("guards") / "system"
    evalkit.export(demo_protocol, "gmm-ubm", path, settings=SMALL)
    return path


@pytest.fixture(scope="module")
def verifier(system):
    return evalkit.Verifier(system)


@pytest.fixture(scope="module")
def heard(demo_protocol):
    def samples(speaker, take):
        return evalkit.read_audio(demo_protocol.parent / f"audio/eval-{speaker}/eval-{speaker}-{take}.wav").samples

    return samples


@pytest.fixture(scope="module")
def women(verifier, heard):
    return [verifier.enroll(f"f{n:02}", Audio(heard(f"f{n:02}", 1), 8000), "f") for n in range(1, 11)]


@pytest.mark.parametrize("kind", not_speech(np.random.default_rng(0), 1))
def test_what_is_not_speech_is_neither_verified_nor_enrolled(verifier, women, kind):
    sound = Audio(not_speech(np.random.default_rng(1), 6)[kind], 8000)
    with pytest.raises(InputError, match="does not sound like speech"):
        verifier.verify(sound, women)
    with pytest.raises(InputError, match="does not sound like speech"):
        verifier.enroll("noise", sound, "f")


def test_a_shorter_clip_gets_a_smaller_llr_and_a_very_short_one_is_refused(verifier, women, heard):
    def mean_size(seconds):
        clips = [Audio(heard(speaker.name, 2)[: round(seconds * 8000)], 8000) for speaker in women]
        verdicts = [verdict for clip in clips for verdict in verifier.verify(clip, women)]
        assert max(verdict.test_seconds for verdict in verdicts) <= seconds
        return np.mean([abs(verdict.llr) for verdict in verdicts])

    assert mean_size(2.2) < 0.95 * mean_size(10)
    for seconds in (0.2, 1.1):
        with pytest.raises(InputError, match=r"too short: the calibration holds from 1\."):
            verifier.verify(Audio(heard("f01", 2)[: round(seconds * 8000)], 8000), women)
    with pytest.raises(InputError, match="the calibration holds from"):
        verifier.enroll("short", Audio(heard("f01", 2)[:16_000], 8000), "f")


@pytest.mark.parametrize(
    "change",
    [
        lambda samples: Audio(samples, 8000),
        lambda samples: Audio(0.3 * samples[12_345:44_000], 8000),
        lambda samples: Audio(resample(samples, 8000, 44_100), 44_100),
    ],
)
def test_the_enrolment_itself_is_refused_even_cut_or_resampled(verifier, women, heard, change):
    with pytest.raises(InputError, match="'f03' was enrolled on it"):
        verifier.verify(change(heard("f03", 1)), women)


def test_the_voice_chooses_its_partition_and_a_contradicted_one_is_refused(verifier, women, heard):
    man = verifier.enroll("m01", Audio(heard("m01", 1), 8000))
    assert man.partition == "m"
    assert [verdict.speaker for verdict in verifier.verify(Audio(heard("m01", 2), 8000), [*women, man])] == ["m01"]
    with pytest.raises(InputError, match="sounds like 'm', and far from 'f'"):
        verifier.enroll("m01", Audio(heard("m01", 1), 8000), "f")
    with pytest.raises(InputError, match="sounds like 'm', and far from 'f'"):
        verifier.verify(Audio(heard("m01", 2), 8000), women)


def test_no_llr_passes_what_the_calibrations_trials_support(verifier, women, heard):
    """It had 96 targets and 672 non-targets."""
    clips = [Audio(np.concatenate([heard(speaker.name, take) for take in range(2, 8)]), 8000) for speaker in women]
    llrs = [verdict.llr for clip in clips for verdict in verifier.verify(clip, women)]
    assert -np.log(97) <= min(llrs) < -2
    assert 3 < max(llrs) <= np.log(673)


def test_bounds_of_separable_llrs_are_the_numbers_of_trials():
    labels = np.arange(1099) < 99
    assert np.exp(supported_llrs(np.where(labels, 20.0, -20.0), labels)) == pytest.approx([1 / 100, 991], rel=0.03)
    assert supported_llrs(np.where(labels, -5.0, 5.0), labels) == (0, 0)


def test_the_commands_print_the_seconds_of_speech(system, demo_protocol, cli):
    audio = demo_protocol.parent / "audio/eval-f01"
    assert "s of speech, as 'f'" in cli("enroll", system, audio / "eval-f01-1.wav", "--out", "a").out
    (verdict,) = json.loads(cli("verify", system, audio / "eval-f01-5.wav", "a", "--json").out)["verdicts"]
    assert f"has {verdict['test_seconds']:.1f} s of speech" in cli("verify", system, audio / "eval-f01-5.wav", "a").out
    assert 1 < verdict["test_seconds"] < verdict["enrolled_seconds"] <= 10


def test_an_export_holds_no_path_of_its_protocol_and_no_code_of_a_speaker(tiny, tmp_path):
    evalkit.export(tiny.protocol, "gmm-ubm", tmp_path / "a", settings={"ubm.components": 4, "normalizer": "zt-norm"})
    assert bytes(tiny.folder) not in (tmp_path / "a").read_bytes()
    with safetensors.safe_open(tmp_path / "a", "numpy") as file:
        names = file.keys()
    assert any("z-cohort" in name for name in names)
    assert not any("speakers" in name for name in names)


def test_a_killed_writers_half_file_is_removed_by_the_next(tmp_path):
    dying = "import os, pathlib, evalkit; pathlib.Path.replace = lambda *_: os._exit(9)"
    saving = "evalkit.Speaker('x', None, '', {}).save('a')"
    assert subprocess.run([sys.executable, "-c", f"{dying}; {saving}"], cwd=tmp_path).returncode == 9
    assert len([*tmp_path.iterdir()]) == 1
    evalkit.Speaker("x", None, "", {}).save(tmp_path / "a")
    assert [*tmp_path.iterdir()] == [tmp_path / "a"]


def test_two_voices_that_are_both_like_another_partition_are_compared_in_it(system, women, heard):
    lenient = evalkit.Verifier(system)
    lenient._guards.judge.limits[:] = 9  # as where the calibration's own labels had such voices
    as_men = [lenient.enroll(speaker.name, Audio(heard(speaker.name, 1), 8000), "m") for speaker in women]
    test = Audio(heard("f01", 2), 8000)
    assert {speaker.partition for speaker in as_men} == {"m"}
    assert lenient.verify(test, as_men) == lenient.verify(test, women)

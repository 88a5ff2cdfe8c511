"""Recordings and sizes that cannot work are refused or counted, and never dropped silently."""

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose

from evalkit import InputError
from tests.tiny import voices

NO_SPEECH = {"x1": np.zeros(8000), "y2": voices()["y2"][:80], "z3": 1e-4 * voices()["z3"]}


def test_enrolments_and_tests_with_no_speech_are_all_named_before_any_training(tiny):
    for name, samples in NO_SPEECH.items():
        tiny.write_audio(name, samples)
    with pytest.raises(InputError, match=r"no speech was found in 3 .*'x1', 'y2', 'z3'.*--no-speech neutral"):
        tiny.run()
    assert tiny.steps == ["features"]


def test_neutral_scores_keep_every_trial_and_are_counted(tiny):
    before = tiny.scores()
    for name, samples in NO_SPEECH.items():
        tiny.write_audio(name, samples)
    results = tiny.run(no_speech="neutral")
    neutral = np.array([model == "x" or test in NO_SPEECH for model, test in tiny.trials])
    assert np.array_equal(results.scored[0].scores, np.where(neutral, 0, before))
    assert "Trials of eval scored as 0 for having no speech: 10." in results.notes


def test_background_with_no_speech_is_left_out_and_counted(tiny):
    tiny.write_audio("a1", np.zeros(8000))
    results = tiny.run()
    assert results.rows[0].resolved["all"]["ubm examples"] == 17
    assert "Background recordings left out for having no speech: 1 (a1)." in results.notes


@pytest.mark.parametrize("rate", [16000, 44100])
def test_a_higher_rate_is_resampled_and_counted(tiny, rate):
    settings = {"ubm.components": 8, "features.high_hz": 3400}  # below the resampler's transition band
    before = tiny.scores(settings=settings)
    tiny.write_audio("x2", soxr.resample(voices()["x2"], 8000, rate), rate)
    results = tiny.run(settings=settings)
    assert_allclose(results.scored[0].scores, before, atol=0.1 * before.std())
    assert f"Recordings resampled to 8000 Hz: 1 (from {rate} Hz)." in results.notes


def test_every_unusable_file_is_named_at_once(tiny):
    tiny.write_audio("x2", voices()["x2"], 6000)
    (tiny.folder / "b3.wav").write_text("not audio")
    with pytest.raises(InputError, match=r"(?s)2 of the recordings.*'b3'.*'x2'.*6000 Hz, below the 8000 Hz"):
        tiny.run()


def test_a_filter_above_nyquist_is_refused_before_any_audio_is_read(tiny):
    with pytest.raises(InputError, match="0 to 7000 Hz, but audio at 8000 Hz ends at 4000 Hz"):
        tiny.run(settings={"features.high_hz": 7000})
    assert tiny.steps == []


def test_fewer_frames_than_components(tiny):
    with pytest.raises(
        InputError, match=r"8,192 components need at least as many background frames, but there are \d,"
    ):
        tiny.run(settings={"ubm.components": 8192})


def test_more_background_minutes_than_there_are(tiny):
    with pytest.raises(InputError, match=r"background.minutes is 5, but the set 'background' has 0\.\d minutes"):
        tiny.run(settings={"background.minutes": 5})


def test_a_segment_of_stored_features_is_refused_not_read_whole(tiny):
    np.save(tiny.folder / "frames.npy", np.ones((500, 3), np.float32))
    lines = ["id path set start end", "a1 a1.npy background  ", "x1 frames.npy eval 0 2", "x2 frames.npy eval 2 4"]
    np.save(tiny.folder / "a1.npy", np.zeros((500, 3), np.float32))
    tiny.write("recordings.tsv", lines)
    tiny.write("enroll.tsv", ["model recording", "x x1"])
    tiny.write_trials([("x", "x2")])
    with pytest.raises(InputError, match=r"(?s)2 of the recordings.*'x1': it has a start or end"):
        tiny.run(settings={"features": "stored"})


def test_background_minutes_that_would_change_nothing(tiny):
    tiny.protocol.write_text(tiny.protocol.read_text() + '[roles]\nubm = "few"\n[sets.few]\nwhere = { speaker = "a" }')
    with pytest.raises(InputError, match="would change nothing: on 'eval', gmm-ubm trains only on 'few'"):
        tiny.run(settings={"background.minutes": 0.1})


def test_a_protocol_with_no_background_says_so(tiny):
    tiny.protocol.write_text(tiny.protocol.read_text().replace('[background]\nwhere = { set = "background" }', ""))
    with pytest.raises(InputError, match=r"the role 'ubm' needs training data. Add a \[background\]"):
        tiny.run()

import numpy as np

from evalkit.components import UNKNOWN_SPEAKER, Need, Roc
from evalkit.testing import DummySpeech, dummy_audio, dummy_scores


def test_a_speakers_recordings_are_nearest_to_each_other():
    speech = DummySpeech()
    sides = speech.enrollments(), speech.tests()
    models, tests = (np.stack([frames.mean(axis=0) for frames in side.each_frames()]) for side in sides)
    nearest = np.linalg.norm(models[:, None] - tests, axis=2).argmin(axis=0)
    assert (nearest == speech.labels.argmax(axis=0)).mean() > 0.9
    assert all((side.speakers == UNKNOWN_SPEAKER).all() for side in sides)


def test_the_background_follows_each_need_and_holds_no_trial_speaker():
    speech = DummySpeech()
    data = speech.background([Need("pieces", seconds=0.5, cut=True), Need("whole", "speaker", limit=7)])
    assert set(data.lengths) == {50}
    assert len(data.role("whole")) == data.role("whole").speaker_count == 7
    trained_on = {names[0].split("-")[0] for batch in data for names in batch.recordings}
    assert len(trained_on) == 24
    assert trained_on.isdisjoint(names[0].split("-")[0] for names in speech.tests().recordings)


def test_scores_are_as_far_apart_as_asked():
    evidence, labels = dummy_scores(separation=2)
    roc = Roc.of(evidence.scores[:, 0], labels)
    assert abs(np.maximum(roc.p_miss, roc.p_fa).min() - 0.159) < 0.04  # the normal tail beyond one deviation


def test_audio_comes_at_the_rate_asked_for():
    assert len(dummy_audio(16_000)["voice1"]) == 2 * len(dummy_audio()["voice1"])

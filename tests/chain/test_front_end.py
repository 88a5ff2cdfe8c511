"""Audio stages and VADs."""

import numpy as np
import pytest

import evalkit
from evalkit import InputError, PluginError
from evalkit.components import AudioStage, FeatureExtractor, Vad
from evalkit.testing import check
from tests.tiny import voices

SMALL = {"ubm.components": 8}
TAKES = {"background": lambda name: name[0] < "x", "enroll": lambda name: name in ("x1", "y1", "z1")}
TAKES["test"] = lambda name: name[0] >= "x" and name[1] != "1"


class Head(AudioStage):
    name = "head"
    seconds: float = 2

    def alter(self, samples, sample_rate, rng):
        return samples[: round(self.seconds * sample_rate)]


class Backwards(AudioStage):
    name = "backwards"

    def alter(self, samples, sample_rate, rng):
        return samples[::-1]


class Hiss(AudioStage):
    name = "hiss"

    def alter(self, samples, sample_rate, rng):
        return samples + rng.normal(0, 0.01, len(samples))


class FirstWindows(Vad):
    name = "first-windows"
    count: int = 150

    def detect(self, windows):
        return np.arange(len(windows)) < self.count


class Blocks(FeatureExtractor):
    name = "blocks"
    frames_per_second = 100

    def extract(self, samples, sample_rate):
        return samples[: len(samples) // 80 * 80].reshape(-1, 80)[:, :4]


@pytest.fixture(autouse=True)
def components(registry):
    for component in (Head, Backwards, Hiss, FirstWindows, Blocks):
        evalkit.register(component)


def seconds(results):
    """Of speech in each enrolment, and in each test."""
    trials = results.scored[0].trials
    return [side.columns["speech_seconds"].to_list() for side in (trials.models, trials.tests)]


@pytest.mark.parametrize("use", TAKES)
def test_stages_give_the_scores_of_files_changed_in_that_order_and_for_that_use_alone(tiny, use):
    clean = tiny.scores()
    staged = tiny.scores(settings=SMALL | {f"audio.{use}": ["head", "backwards"]})
    for name in filter(TAKES[use], voices()):
        tiny.write_audio(name, evalkit.read_audio(tiny.folder / f"{name}.wav").samples[:16000][::-1], subtype="FLOAT")
    assert np.array_equal(staged, tiny.scores())
    assert not np.array_equal(staged, clean)


def test_a_sweep_over_test_audio_trains_and_enrols_once(tiny):
    results = tiny.run(settings=SMALL | {"audio.test": "head"}, sweep={"head.seconds": [1, 2]})
    assert [row.options["audio"]["test"][0]["seconds"] for row in results.rows] == [1, 2]
    assert tiny.steps.count("gmm-ubm: training gmm") == tiny.steps.count("gmm-ubm: models") == 1
    assert tiny.steps.count("gmm-ubm: scoring eval") == 2


def test_a_recording_that_both_enrols_and_tests_is_changed_only_as_a_test(tiny):
    tiny.write_trials([("x", "x2"), ("x", "y1"), ("y", "x1")])
    models, tests = seconds(tiny.run(settings=SMALL | {"vad": "none", "audio.test": {"use": "head", "seconds": 1}}))
    assert models == pytest.approx([3, 3], abs=0.03)
    assert tests == pytest.approx([1, 1, 1], abs=0.03)


def test_random_changes_follow_the_seed_and_not_the_list_or_the_cache(tiny, tmp_path):
    def scores(**options):
        return tiny.scores("glds-svm", {"audio.test": "hiss", "backend.degree": 1}, **options)

    first = scores()
    assert not np.allclose(scores(seed=1), first, atol=1e-4)
    tiny.write_trials(tiny.trials[:-5:-1])
    assert scores(cache=tmp_path / "other") == pytest.approx(first[:-5:-1], abs=1e-5)


def test_verify_hears_what_the_run_heard(tiny, tmp_path):
    settings = SMALL | {"audio.test": "hiss", "audio.enroll": "head", "vad": "first-windows"}
    scores = dict(zip(tiny.trials, tiny.scores(settings=settings), strict=True))
    evalkit.export(tiny.protocol, "gmm-ubm", tmp_path / "system", settings=settings, cache=tiny.cache)
    verifier = evalkit.Verifier(tmp_path / "system")
    (verdict,) = verifier.verify(tiny.folder / "y3.wav", verifier.enroll("x", tiny.folder / "x1.wav"))
    assert verdict.score == pytest.approx(scores["x", "y3"], abs=1e-5)


def test_the_default_vad_is_the_energy_rule_and_can_be_changed_swapped_or_dropped(tiny):
    default = tiny.run()
    assert default.rows[0].options["vad"]["use"] == "energy"
    assert np.array_equal(tiny.scores(settings=SMALL | {"vad": "energy"}), default.scored[0].scores)
    strict, everything = (tiny.run(settings=SMALL | change) for change in ({"vad.range_db": 6}, {"vad": "none"}))
    assert np.all(np.less(seconds(strict)[1], seconds(default)[1]))
    assert sum(seconds(default)[1]) < sum(seconds(everything)[1])
    assert seconds(everything)[1] == pytest.approx([3] * 6, abs=0.03)
    assert seconds(tiny.run(settings=SMALL | {"vad": "first-windows"})) == [[2.25] * 3, [2.25] * 6]  # 15 ms hops


def test_a_vad_cuts_the_samples_of_a_front_end_that_knows_nothing_of_it(tiny):
    assert seconds(tiny.run(settings=SMALL | {"features": "blocks"}))[0] == [3] * 3
    assert seconds(tiny.run(settings=SMALL | {"features": "blocks", "vad": "first-windows"}))[0] == [1.5] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"audio": {"tests": "head"}}, "'background', 'enroll' or 'test'"),
        ({"audio": {"test": "hed"}}, "audio.test.0: there is no audio called 'hed'. Did you mean 'head'"),
        ({"audio": {"test": {"use": "channel", "copies": 2}}}, "For copies, put it in `augment`"),
        ({"vad": "enrgy"}, "Did you mean 'energy'"),
    ],
)
def test_a_slip_in_a_system_is_named(tiny, change, message):
    with pytest.raises(InputError, match=message):
        tiny.run({"features": "mfcc", "ubm": "gmm", "backend": "map", "scorer": "llr", **change})


def test_a_vad_must_judge_every_window(tiny):
    @evalkit.register
    class Times(Vad):
        name = "times"

        def detect(self, windows):
            return np.array([[0.1, 0.9]])

    with pytest.raises(PluginError, match=r"vad 'times' on recording 'a1' gave float64 \(1, 2\), not a bool"):
        tiny.run(settings={"vad": "times"})


@pytest.mark.parametrize("component", [Head, Hiss, FirstWindows])
def test_the_conformance_check_takes_both_kinds(component):
    assert check(component) is None

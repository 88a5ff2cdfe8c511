"""No component can change another's data, hang a run, or score from ids unnoticed."""

import subprocess
import sys
import threading
import zlib

import numpy as np
import pytest

import evalkit
from evalkit import InputError, PluginError, components as kit
from evalkit.chain.calls import calling
from evalkit.testing import ConformanceError, check

pytestmark = pytest.mark.usefixtures("registry")
SYSTEM = {"name": "mine", "features": "mfcc", "ubm": {"use": "gmm", "components": 4}, "backend": "map", "scorer": "llr"}
VECTORS = {"ubm": "none", "backend": "mine", "scorer": "cosine", "features": {"use": "mfcc", "normalize": "none"}}


def made(base, **body):
    return type("Mine", (base,), {"__module__": __name__, "name": "mine", **body})


def spoil(array):
    array *= 0


def spread(self, frames):
    return frames.std(axis=0)


WRITERS = {
    "samples to copy": (kit.Augmenter, {"alter": lambda self, x, rate, rng: spoil(x)}, {"augment": "mine"}),
    "samples": (kit.AudioStage, {"alter": lambda self, x, rate, rng: spoil(x)}, {"audio.test": "mine"}),
    "windows": (kit.Vad, {"detect": lambda self, windows: spoil(windows.samples)}, {"vad": "mine"}),
    "variances": (kit.Vad, {"detect": lambda self, windows: spoil(windows.variances)}, {"vad": "mine"}),
    "frames": (kit.VectorBackend, {"embed": lambda self, frames: spoil(frames)}, VECTORS),
    "speakers": (kit.VectorBackend, {"fit": lambda self, data: spoil(data.batches[0].speakers)}, VECTORS),
    "its own state": (
        kit.VectorBackend,
        {"fit": lambda self, data: {"a": np.ones(1)}, "embed": lambda self, frames: spoil(self.state["a"])},
        VECTORS,
    ),
    "the UBM": (
        kit.VectorBackend,
        {"ubm_forms": ("gmm",), "embed": lambda self, frames: spoil(self.ubm.state["means"])},
        {"backend": "mine", "scorer": "cosine"},
    ),
    "models": (
        kit.Scorer,
        {"forms": ("gmm",), "score_block": lambda self, models, tests: spoil(models["offsets"])},
        {"scorer": "mine"},
    ),
    "the dict of models": (
        kit.Scorer,
        {"forms": ("gmm",), "score_test": lambda self, models, *_: models.pop("offsets")},
        {"scorer": "mine"},
    ),
    "scores": (kit.Normalizer, {"apply": lambda self, scores, *_: spoil(scores)}, {"normalizer": "mine"}),
}


@pytest.mark.parametrize("given", WRITERS)
def test_writing_to_an_input_fails_and_leaves_the_cache_clean(tiny, tmp_path, given):
    base, body, settings = WRITERS[given]
    evalkit.register(made(base, **body))
    with pytest.raises(PluginError, match=r"'mine'.*read-only.*test_isolation"):
        tiny.run(SYSTEM, settings)
    assert np.array_equal(tiny.scores(SYSTEM, {}), tiny.scores(SYSTEM, {}, cache=tmp_path / "clean"))


@pytest.mark.parametrize(
    "pick", [lambda evidence, labels: labels, lambda evidence, labels: evidence.scores, lambda e, _: e.trials.classes]
)
def test_a_fuser_cannot_change_its_evidence(tiny, pick):
    evalkit.register(made(kit.Fuser, fit=lambda self, evidence, labels, cost: pick(evidence, labels).fill(0)))
    with pytest.raises(PluginError, match=r"fuser 'mine'.*read-only"):
        tiny.with_six_speakers().run({"parts": [SYSTEM], "fuser": "mine"}, {})


@pytest.mark.parametrize(
    "change",
    [
        lambda roc: spoil(roc.p_miss),
        lambda roc: spoil(roc.thresholds),
        lambda roc: spoil(roc.hull[1]),
        lambda roc: spoil(roc.scores),
        lambda roc: roc.target_mean(spoil),
    ],
)
def test_a_metric_cannot_change_the_roc_of_the_others(change):
    rng = np.random.default_rng(0)
    labels = np.arange(400) < 100
    scores = rng.normal(size=400) + labels
    alone = evalkit.evaluate_scores(scores.copy(), labels, metrics=["eer", "eer_hull"]).rows[0]
    evalkit.register(made(kit.Metric, measure=lambda self, roc, cost: change(roc)))
    row = evalkit.evaluate_scores(scores, labels, metrics=["mine", "eer", "eer_hull"]).rows[0]
    assert "read-only" in row.undefined["mine"]
    assert row.intervals == alone.intervals
    assert row.metrics == alone.metrics | {"mine": None}


UNSAFE = """
import numpy as np
from evalkit.components import *

class Blocks(FeatureExtractor):
    name = "blocks"
    thread_safe = False
    frames_per_second = 100

    def extract(self, samples, sample_rate):
        return samples[: len(samples) // 80 * 80].reshape(-1, 80)[:, :4]

    def join(self, parts):
        return np.concatenate(parts)

class Spread(VectorBackend):
    name = "spread"
    thread_safe = False

    def fit(self, data):
        return {"mean": np.mean(in_parallel(lambda batch: batch.frames(0).mean(0), data.batches), 0)}

    def embed(self, frames):
        return frames.std(0)

class Dot(Scorer):
    name = "dot"
    thread_safe = False

    def score_block(self, models, tests):
        return models["vectors"] @ np.transpose(in_parallel(self.backend.embed, tests.each_frames()))
"""


def test_components_that_are_not_thread_safe_cannot_deadlock(tiny, tmp_path):
    (tmp_path / "unsafe.py").write_text(UNSAFE)
    (tmp_path / "unsafe.toml").write_text('features="blocks"\nbackend="spread"\nscorer="dot"\nnormalizer="s-norm"')
    command = ["run", tiny.protocol, "--plugin", "unsafe.py", "-s", "unsafe.toml", "--jobs", "4", "--cache", "cache"]
    done = subprocess.run([sys.executable, "-m", "evalkit", *command], cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_two_components_that_are_not_thread_safe_do_not_wait_for_each_other():
    first, second = (made(kit.Transform, thread_safe=False)() for _ in range(2))
    entered = threading.Event()

    def call_the_second():
        with calling(second):
            entered.set()

    with calling(first):
        threading.Thread(target=call_the_second).start()
        assert entered.wait(60)


class Peek(kit.VectorBackend):
    name = "mine"
    uses_frames = False

    def embed_batch(self, batch):
        seeds = [zlib.crc32(names[0][:-1].encode()) for names in batch.recordings]
        return np.stack([np.random.default_rng(seed).normal(size=32) for seed in seeds])


class Bonus(kit.Scorer):
    name = "mine"

    def score_block(self, models, tests):
        return models["vectors"] @ tests.vectors.T + ["session2" in names[0] for names in tests.recordings]


class FusedIds(kit.Fuser):
    name = "mine"

    def fit(self, evidence, labels, cost):
        return {}

    def apply(self, state, evidence):
        model, test = (evidence.trials.column(side).str.extract("^(.*)-") for side in ("model", "test"))
        return evidence.scores[:, 0] + (model == test).fill_null(False).to_numpy()


@pytest.mark.parametrize("component", [Peek, Bonus, FusedIds])
def test_scores_that_depend_on_ids_fail_the_check_unless_that_is_declared(component):
    with pytest.raises(ConformanceError, match="set `reads_ids = True`") as failure:
        check(component)
    assert failure.value.check == "recording ids"
    check(made(component, reads_ids=True))


def test_a_run_refuses_a_backend_that_scores_ids_or_says_so_if_that_is_declared(tiny):
    system = {"backend": "mine", "scorer": "cosine"}
    evalkit.register(Peek)
    with pytest.raises(InputError, match="its scores come from ids"):
        tiny.run(system, {})
    evalkit.register(made(Peek, reads_ids=True))
    assert "The backend 'mine' reads recordings' ids" in " ".join(tiny.run(system, {}).notes)

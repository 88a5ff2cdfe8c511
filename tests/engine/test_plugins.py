"""Outside components: their edits rerun their steps, and their faults are named."""

import importlib
import threading
import time

import numpy as np
import pytest

import evalkit
from evalkit import InputError, PluginError
from evalkit.components import Augmenter, FeatureExtractor, Scorer, VectorBackend
from evalkit.components.registry import installed

pytestmark = pytest.mark.usefixtures("registry")
SYSTEM = {"name": "mine", "features": {"use": "mfcc", "normalize": "none"}, "backend": "spread", "scorer": "cosine"}
SOURCE = """
from evalkit.components import VectorBackend, hookimpl
from {helpers} import power

class Spread(VectorBackend):
    name = "{name}"

    def embed(self, frames):
        return power(abs(frames).mean(axis=0), {exponent})

@hookimpl
def register_backends():
    return [Spread]
"""


def install(site, package, files):
    (site / package).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (site / package / name).write_text(text)
    (metadata := site / f"{package}-1.0.dist-info").mkdir(exist_ok=True)
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[evalkit]\n{package} = {package}\n")
    importlib.invalidate_caches()
    installed.cache_clear()


def source(name="spread", exponent=1, helpers="numpy"):
    return SOURCE.format(name=name, exponent=exponent, helpers=helpers)


def test_editing_a_plugin_file_reruns_its_steps_and_nothing_else(tiny, tmp_path):
    def run(exponent):
        (tmp_path / "mine.py").write_text(source(exponent=exponent))
        installed.cache_clear()
        installed().load_file(tmp_path / "mine.py")
        return tiny.run([SYSTEM, "gmm-ubm"]).scored[0].scores

    before = run(1)
    assert np.array_equal(run(1), before)
    assert tiny.steps == []
    assert not np.array_equal(run(2), before)
    assert set(tiny.steps) == {"mine: models", "mine: scoring eval"}


def test_editing_any_module_of_a_plugins_package_reruns_its_steps(tiny, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    install(tmp_path, "edited", {"__init__.py": source(helpers=".maths"), "maths.py": "from numpy import power"})
    tiny.run([SYSTEM, "gmm-ubm"])
    install(tmp_path, "edited", {"maths.py": "from numpy import float_power as power"})
    tiny.run([SYSTEM, "gmm-ubm"])
    assert set(tiny.steps) == {"mine: models", "mine: scoring eval"}


def test_a_class_with_no_file_of_its_own_is_never_served_from_the_cache(tiny):
    exponent = 1

    @evalkit.register
    class Spread(VectorBackend):
        name = "spread"

        def embed(self, frames):
            return abs(frames).mean(axis=0) ** exponent

    before, exponent = tiny.scores(SYSTEM, {}), 2
    assert not np.array_equal(tiny.scores(SYSTEM, {}), before)
    assert "features" not in tiny.steps


def test_a_class_that_may_be_older_than_its_file_is_not_cached(tiny, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "unreloaded.py").write_text(source())
    module = importlib.import_module("unreloaded")
    (tmp_path / "unreloaded.py").write_text(source(exponent=2))
    evalkit.register(module.Spread)
    tiny.run(SYSTEM, {})
    tiny.run(SYSTEM, {})
    assert "mine: models" in tiny.steps


def test_files_in_a_list_option_are_part_of_the_key(tiny, tmp_path):
    files = "    files_: list[Path]\n\n    def embed"
    (tmp_path / "mine.py").write_text("from pathlib import Path" + source().replace("\n    def embed", files))
    installed().load_file(tmp_path / "mine.py")
    (tmp_path / "mine.toml").write_text('features="mfcc"\nscorer="cosine"\nbackend={use="spread", files_=["a.txt"]}')
    for text, computed in [("one", True), ("one", False), ("two", True)]:
        (tmp_path / "a.txt").write_text(text)
        tiny.run(tmp_path / "mine.toml", {})
        assert ("mine: models" in tiny.steps) == computed


def test_an_export_refuses_other_plugin_code(tiny, tmp_path):
    (tmp_path / "mine.py").write_text(source())
    installed().load_file(tmp_path / "mine.py")
    evalkit.export(tiny.protocol, SYSTEM, tmp_path / "system").enroll("x", tiny.folder / "x1.wav")
    (tmp_path / "mine.py").write_text(source(exponent=2))
    installed.cache_clear()
    installed().load_file(tmp_path / "mine.py")
    with pytest.raises(InputError, match="the code of the backend 'spread' has changed since the export"):
        evalkit.Verifier(tmp_path / "system").enroll("x", tiny.folder / "x1.wav")


def test_broken_and_clashing_plugins_are_named_and_the_others_work(tiny, tmp_path, monkeypatch, cli):
    monkeypatch.syspath_prepend(tmp_path)
    install(tmp_path, "a_broken", {"__init__.py": "import no_such_module"})
    install(tmp_path, "a_clashing", {"__init__.py": source("map")})
    install(tmp_path, "sound", {"__init__.py": source()})
    listing = cli("plugins")
    assert listing.status == 0
    assert "plugin 'a_broken' (a_broken 1.0) failed to load: ModuleNotFoundError" in listing.err
    assert "a_clashing 1.0: its backend 'map' is ignored, since evalkit-speaker" in listing.err
    assert "sound 1.0" in listing.out
    assert len(tiny.run([SYSTEM, "gmm-ubm"]).rows) == 2
    with pytest.raises(InputError, match=r"no backend called 'lost'.*a_broken"):
        tiny.run(SYSTEM | {"backend": "lost"}, {})


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (lambda batch: [[np.nan if names == ["y3"] else 1] for names in batch.recordings], "NaN .* for recording 'y3'"),
        (lambda batch: np.ones((len(batch) + 1, 4)), r"shape \(4, 4\), not a row for each of 3 examples"),
        (lambda batch: [[names != ["y3"]] * 2 for names in batch.recordings], "zeros for recording 'y3'"),
        (lambda batch: np.ones(len(batch)), r"shape \(3,\)"),
        (lambda batch: 1 / 0, r"recordings 'x1', 'y1', 'z1' failed: ZeroDivisionError.*test_plugins.py, line"),
    ],
)
def test_a_backends_fault_is_named(tiny, vectors, message):
    @evalkit.register
    class Faulty(VectorBackend):
        name = "spread"

        def embed_batch(self, batch):
            return vectors(batch)

    with pytest.raises(PluginError, match=f"backend 'spread' .*{message}"):
        tiny.run(SYSTEM, {})


@pytest.mark.parametrize(("frames", "message"), [(np.full((9, 3), np.nan), "NaN"), (np.ones(9), r"shape \(9,\)")])
def test_an_extractors_fault_names_the_recording(tiny, frames, message):
    @evalkit.register
    class Faulty(FeatureExtractor):
        name = "faulty"
        frames_per_second = 100

        def extract(self, samples, sample_rate):
            return frames

    with pytest.raises(PluginError, match=f"features 'faulty' on recording 'a1' gave {message}"):
        tiny.run(settings={"features": "faulty"})


@pytest.mark.parametrize(("scores", "message"), [(lambda n: [np.inf] * n, "NaN or infinity for"), (float, "shape")])
def test_a_scorers_fault_is_named(tiny, scores, message):
    @evalkit.register
    class Faulty(Scorer):
        name = "faulty"
        forms = ("gmm",)

        def score_test(self, models, rows, tests, test):
            return scores(len(rows))

    with pytest.raises(PluginError, match=f"scorer 'faulty' .*{message}"):
        tiny.run(settings={"ubm.components": 8, "scorer": "faulty"})


@pytest.mark.parametrize("safe", [True, False])
def test_a_component_that_is_not_thread_safe_is_called_by_one_thread_at_a_time(tiny, safe):
    inside, overlaps = threading.Lock(), []

    @evalkit.register
    class Slow(FeatureExtractor):
        name = "slow"
        thread_safe = safe
        frames_per_second = 100

        def extract(self, samples, sample_rate):
            alone = inside.acquire(blocking=False)
            overlaps.append(not alone)
            time.sleep(0.005)
            if alone:
                inside.release()
            return samples[:800].reshape(-1, 4)

    tiny.run(settings={"features": "slow", "ubm.components": 2}, jobs=4)
    assert any(overlaps) == safe


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"roles": "lda"}, r'write \("lda",\) with the comma'),
        ({"__annotations__": {"name": str}}, "no annotation"),
        ({"embedd": lambda self, frames: frames[0]}, "its class must define `embed`"),
        ({"fit": lambda self, data: setattr(self, "mean", 0)}, "return 'mean' from `fit`"),
    ],
)
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_slip_in_a_class_gets_its_remedy(tiny, body, message):
    with pytest.raises((TypeError, PluginError), match=message):
        evalkit.register(type("Slip", (VectorBackend,), {"__module__": __name__, "name": "spread", **body}))
        tiny.run(SYSTEM, {})


def test_augmented_copies_train_only_their_roles_and_follow_the_seed(tiny):
    @evalkit.register
    class Hiss(Augmenter):
        name = "hiss"

        def alter(self, samples, sample_rate, rng):
            return samples + 0.01 * rng.standard_normal(len(samples))

    settings = {"ubm.components": 8, "normalizer": "t-norm", "augment": {"use": "hiss", "copies": 2, "roles": ["ubm"]}}
    results = tiny.run(settings=settings)
    assert results.rows[0].resolved["all"] == {"ubm examples": 54, "t-cohort examples": 18}
    assert np.array_equal(tiny.scores(settings=settings), results.scored[0].scores)

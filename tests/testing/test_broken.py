"""Sound components, and for each check some that are broken in just that way."""

import time
from itertools import count

import numpy as np
import polars as pl
import pytest

import evalkit
from evalkit import components as kit
from evalkit.errors import InputError
from evalkit.testing import ConformanceError, DummySpeech, check

SHARED = {}
CALLS = count()


class Mean(kit.VectorBackend):
    name = "sound"

    def fit(self, data):
        return {"centre": data.sample_frames(1000).mean(axis=0)}

    def embed(self, frames):
        return frames.mean(axis=0) - self.state["centre"]


class Dot(kit.Scorer):
    name = "sound"

    def score_block(self, models, tests):
        return models["vectors"] @ tests.vectors.T


class Double(kit.Transform):
    name = "sound"

    def apply(self, vectors):
        return 2 * vectors


class Centre(kit.Ubm):
    name = "sound"
    form = "centre"

    def start(self, data):
        return {"mean": np.zeros(12)}

    def passes(self):
        return [kit.Pass("mean")]

    def accumulate(self, batch, step):
        return {"sum": sum(frames.sum(axis=0) for frames in batch.each_frames()), "count": batch.lengths.sum()}

    def update(self, totals, step):
        return {"mean": totals["sum"] / totals["count"]}

    def statistics(self, frames):
        return {"offset": frames.mean(axis=0) - self.state["mean"]}


class Offset(kit.VectorBackend):
    name = "offset"
    ubm_forms = ("centre",)
    uses_statistics = True

    def embed_batch(self, batch):
        return batch.statistics["offset"]


class Shift(kit.Normalizer):
    name = "sound"
    roles = ("t-cohort",)

    def test_statistics(self, scores, cohort_statistics):
        return scores.mean(axis=1, keepdims=True)

    def apply(self, scores, of_models, of_tests):
        return scores - of_tests[:, 0]


class Sum(kit.Fuser):
    name = "sound"

    def fit(self, evidence, labels, cost):
        return {"offset": evidence.scores.mean()}

    def apply(self, state, evidence):
        return evidence.scores.sum(axis=1) - state["offset"]


class Errors(kit.Metric):
    name = "sound"
    vectorized = True

    def measure(self, roc, cost):
        return (roc.p_miss + roc.p_fa).min(axis=-1)


class Blocks(kit.FeatureExtractor):
    name = "sound"

    @property
    def frames_per_second(self):
        return 100

    def extract(self, samples, sample_rate):
        return samples[: len(samples) // 80 * 80].reshape(-1, 80)


class Noise(kit.Augmenter):
    name = "sound"

    def alter(self, samples, sample_rate, rng):
        return samples + rng.normal(0, 0.01, len(samples))


class Listing(kit.Reader):
    name = "sound"

    def recordings(self, path):
        return pl.DataFrame({"id": ["a", "b"], "path": ["a.wav", "b.wav"]})


def then(change):
    """A fault that changes what the sound method gives."""
    return lambda sound, *arguments: change(sound(*arguments))


def in_place(sound, self, values, *rest):
    values *= 1
    return sound(self, values, *rest)


def through_shared_memory(sound, *arguments):
    SHARED["result"] = sound(*arguments)
    time.sleep(0.0005)
    return SHARED["result"]


def add_to_state(sound, self, frames):
    self.state["latest"] = frames
    return sound(self, frames)


def update_in_place(sound, self, totals, step):
    self.state["mean"][:] = totals["sum"] / totals["count"]
    return self.state


def write_an_index(sound, self, path):
    (path / "index").touch()
    return sound(self, path)


def jitter(values):
    return values + np.random.default_rng().normal(0, 1e-3, np.shape(values))


VALID, UNCHANGED = "shapes and finite values", "inputs left unchanged"
FAULTS = [
    (VALID, "shape", Mean, "embed", then(np.diag)),
    (VALID, "NaN or infinity in 'vectors' for recordings 'speaker24", Mean, "embed", then(lambda v: v * np.nan)),
    (VALID, "not a dict of arrays", Mean, "fit", then(list)),
    (VALID, "KeyError", Mean, "fit", then(lambda state: {})),
    (VALID, "shape", Dot, "score_block", then(np.transpose)),
    (VALID, "shape", Double, "apply", then(np.ravel)),
    (VALID, "shape", Shift, "test_statistics", then(np.transpose)),
    (VALID, "finite LLRs", Sum, "apply", then(lambda llrs: llrs + np.inf)),
    (VALID, "JSON", Sum, "describe", then(lambda found: {"weights": np.ones(2)})),
    (VALID, "shape", Errors, "measure", then(np.mean)),
    (VALID, "'silence' gave NaN", Blocks, "extract", then(lambda f: f if f.any() else f + np.nan)),
    (VALID, "several sizes", Blocks, "extract", then(lambda f: f[:, : len(f) // 3])),
    (VALID, "frames_per_second is 100", Blocks, "extract", then(lambda f: f.reshape(-1, 40))),
    (VALID, "no frames", Blocks, "extract", then(lambda f: f[:0])),
    (VALID, "join", Blocks, "join", then(lambda f: f[1:])),
    (VALID, "not (samples,)", Noise, "alter", then(np.atleast_2d)),
    (VALID, "id of two recordings", Listing, "recordings", then(lambda table: pl.concat([table, table]))),
    (UNCHANGED, "test_broken.py", Mean, "embed", in_place),
    (UNCHANGED, "copy", Double, "apply", in_place),
    (UNCHANGED, "copy", Centre, "statistics", in_place),
    (UNCHANGED, "copy", Centre, "update", update_in_place),
    (UNCHANGED, "copy", Shift, "apply", in_place),
    (UNCHANGED, "copy", Blocks, "extract", in_place),
    (UNCHANGED, "copy", Noise, "alter", in_place),
    (UNCHANGED, "dict", Mean, "embed", add_to_state),
    (UNCHANGED, "wrote to", Listing, "recordings", write_an_index),
    ("repeatability", "again", Mean, "fit", then(lambda state: {"centre": jitter(state["centre"])})),
    ("repeatability", "again", Dot, "score_block", then(jitter)),
    ("repeatability", "again", Noise, "alter", then(jitter)),
    ("repeatability", "again", Listing, "recordings", then(lambda table: table.with_columns(take=next(CALLS)))),
    ("independence", "another order", Dot, "score_block", then(lambda s: s + 0.01 * np.arange(s.shape[1]))),
    ("independence", "another order", Sum, "apply", then(lambda llrs: llrs + 0.01 * np.roll(llrs, 1))),
    ("independence", "fewer examples", Mean, "embed_batch", then(lambda v: v - v.mean(axis=0))),
    ("independence", "fewer examples", Double, "apply", then(lambda v: v / v.std())),
    ("independence", "fewer trials", Shift, "apply", then(lambda s: s - s.mean())),
    ("independence", "fewer ROCs", Errors, "measure", then(lambda v: v / (1 + v.max()))),
    ("save and load", "128", Mean, "fit", then(lambda state: {"centre": state["centre"].astype(np.longdouble)})),
    ("thread safety", "thread_safe = False", Mean, "embed", through_shared_memory),
    ("thread safety", "thread_safe = False", Dot, "score_block", through_shared_memory),
    ("thread safety", "accumulate", Centre, "accumulate", through_shared_memory),
    ("thread safety", "", Blocks, "extract", through_shared_memory),
    ("score direction", "Higher must mean", Dot, "score_block", then(np.negative)),
    ("score direction", "Higher must mean", Shift, "apply", then(np.negative)),
    ("score direction", "Higher must mean", Sum, "apply", then(np.negative)),
    ("score direction", "say little", Mean, "embed", then(np.ones_like)),
    ("score direction", "lower_is_better = True", Errors, "measure", then(np.negative)),
]


def broken(sound, method, fault, **attributes):
    def faulty(*arguments):
        return fault(getattr(sound, method), *arguments)

    return type("Broken", (sound,), {"__module__": __name__, "name": "broken", method: faulty, **attributes})


def run(component, folder):
    check(component, sample=folder, backend=Offset if component.kind == "ubm" else None)


@pytest.mark.parametrize("sound", [Mean, Dot, Double, Centre, Shift, Sum, Errors, Blocks, Noise, Listing])
def test_the_sound_components_pass(sound, tmp_path):
    run(sound, tmp_path)


@pytest.mark.parametrize(("name", "words", "sound", "method", "fault"), FAULTS)
def test_each_fault_fails_its_own_check(name, words, sound, method, fault, tmp_path):
    with pytest.raises(ConformanceError) as failure:
        run(broken(sound, method, fault), tmp_path)
    assert failure.value.check == name
    assert str(failure.value).startswith(f"the {sound.kind} 'broken' fails the check '{name}': ")
    assert words in str(failure.value)


def test_learning_outside_the_state_fails_to_save_and_load():
    class Hoarder(Mean):
        def fit(self, data):
            SHARED.update(super().fit(data))
            return {}

        def embed(self, frames):
            return frames.mean(axis=0) - SHARED["centre"]

    with pytest.raises(ConformanceError, match=r"'save and load'.*arrays that it returns"):
        check(Hoarder)


def test_a_component_may_say_that_it_is_not_thread_safe():
    check(broken(Mean, "embed", through_shared_memory, thread_safe=False))


def test_what_the_caller_must_supply_is_named():
    class Sized(Mean):
        size: int

    class Patient(Mean):
        def needs(self):
            return [kit.Need("background", min_seconds=3)]

    for component, words in [(Centre, "backend="), (Listing, "sample="), (Sized, "size"), (kit.Scorer, "`name`")]:
        with pytest.raises(InputError, match=words):
            check(component)
    with pytest.raises(InputError, match="Pass a partner as ubm="):
        check(Offset, scorer=Dot)
    with pytest.raises(ConformanceError, match="more `seconds`"):
        check(Patient)
    check(Patient, speech=DummySpeech(seconds=4))


@pytest.mark.parametrize(
    ("sound", "changes", "words"),
    [
        (Dot, {"symmetric": True, "score_block": lambda _, m, t: m["vectors"] @ (t.vectors + 1).T}, "change places"),
        (Dot, {"score_pairs": lambda _, models, tests, rows, others: np.zeros(len(rows))}, "score_pairs"),
        (Dot, {"highest": lambda _, models, count: lambda tests: np.ones((len(tests), count))}, "highest scores"),
        (
            "zt-norm",
            {"symmetric": True, "test_statistics": lambda self, s, _: self.model_statistics(s) + 1},
            "symmetric",
        ),
        (
            "t-norm",
            {"highest_used": lambda _: 5, "test_statistics": lambda _, s, __: s[:, :2] ** 2 + 1},
            "highest_used",
        ),
        ("mfcc", {"extract_each": lambda self, each, rate: [self.extract(x[1:], rate) for x in each]}, "extract_each"),
    ],
)
def test_a_shortcut_must_give_what_the_plain_way_does(sound, changes, words):
    base = type(evalkit.component(sound)) if isinstance(sound, str) else sound
    with pytest.raises(ConformanceError, match=f"'shortcuts'.*{words}"):
        check(type("Hasty", (base,), {"__module__": __name__, **changes}))

"""Python encoders: how they are called, and what makes their cached vectors stale."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import welch

import evalkit
from evalkit import InputError
from evalkit.components import Batch
from evalkit.system import Settings, SystemFile
from tests.plugins.embeddings.models import SPECTRUM, require
from tests.tiny import voices

pytestmark = pytest.mark.usefixtures("registry")
EXAMPLES = Path(__file__).parents[3] / "examples" / "encoders"


def backend(model, **settings):
    changes = Settings({f"backend.{key}": value for key, value in settings.items()})
    return SystemFile.load(model).configure(settings=changes).chains[0].backend


def batch(*lengths):
    return Batch.of([np.full((length, 1), length) for length in lengths])


def script(tiny, text, name="embed"):
    (tiny.folder / "encoder.py").write_text(text)
    return f"{tiny.folder}/encoder.py:{name}"


def embedded(tiny):
    return any(step.endswith(": models") for step in tiny.steps)


def test_scores_are_the_cosines_of_its_vectors_and_no_waveform_is_cached(tiny):
    scores = tiny.scores(script(tiny, SPECTRUM), {})
    logs = {name: np.log(welch(samples, nperseg=64)[1]) for name, samples in voices().items()}
    expected = [np.corrcoef(logs[f"{model}1"], logs[test])[0, 1] for model, test in tiny.trials]
    np.testing.assert_allclose(scores, expected, atol=1e-3)
    assert sum(file.stat().st_size for file in tiny.cache.rglob("*") if file.is_file()) < voices()["x1"].nbytes / 4


def test_segments_copies_and_stages_are_made_again_as_they_would_be_stored(tiny, monkeypatch):
    from evalkit_plugins.embeddings import Waveform

    rows = [f"{name} {name[0]}1.wav {name[0]} {int(name[1]) - 1} {name[1]}" for name in voices()]
    rows = [f"{row} {'eval' if row[0] in 'xyz' else 'background'}" for row in rows]
    tiny.write("recordings.tsv", ["id path speaker start end set", *rows])
    system = {"model": script(tiny, SPECTRUM), "augment": "channel", "transforms": ["wccn"], "vad": "energy"}
    streamed = tiny.scores([system], {"audio.test": "channel"})
    monkeypatch.setattr(Waveform, "streams", False)
    assert np.array_equal(tiny.scores([system], {"audio.test": "channel"}, cache=tiny.folder / "other"), streamed)


def test_only_equal_lengths_share_a_batch_unless_it_takes_lengths():
    shapes = []

    def plain(waveforms, sample_rate=8000):
        shapes.append(waveforms.shape)
        return waveforms[:, [0, -1]]

    def masked(waveforms, lengths, sample_rate=8000):
        shapes.append(waveforms.shape)
        return np.column_stack([waveforms.sum(axis=1) / lengths, lengths])

    lengths = [90, 100, 40, 100, 100]
    for encoder, expected in [(plain, [(2, 100), (1, 100), (1, 90), (1, 40)]), (masked, [(2, 100), (2, 100), (1, 40)])]:
        shapes.clear()
        vectors = backend(encoder, batch_seconds=200 / 8000).embed_batch(batch(*lengths))
        assert vectors.tolist() == [[length, length] for length in lengths]
        assert shapes[:-1] == expected  # and one alone, as a check


def test_an_encoder_that_hears_the_padding_is_refused():
    def deaf(waveforms, lengths, sample_rate):
        return np.column_stack([waveforms.mean(axis=1), lengths])

    with pytest.raises(InputError, match="another vector alone than in a batch"):
        backend(deaf).embed_batch(batch(100, 85))
    assert backend(deaf, batch_seconds=0).embed_batch(batch(100, 85)).tolist() == [[100, 100], [85, 85]]


def test_a_long_recording_comes_in_windows(tiny):
    lengths = set()

    def embed(waveforms, sample_rate):
        lengths.add(round(waveforms.shape[1] / sample_rate, 1))
        return np.abs(waveforms[:, :8]) + 1

    tiny.run(embed, {"features.window_seconds": 1.2})
    assert lengths == {1}


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("def embed(waveforms): ...", {}, "does not say which sample rate"),
        (SPECTRUM, {"features.rate": 16000}, "states the sample rate 8000"),
        (SPECTRUM, {"features": "fbank"}, "takes the features 'waveform'"),
        (SPECTRUM, {"backend.device": "cuda"}, "`device` is set, but the encoder has no parameter"),
        (SPECTRUM, {"backend.sise": 3}, "Did you mean 'backend.size'"),
        (SPECTRUM, {"backend.arguments": {"sise": 3}}, "no parameter 'sise'"),
        ("def embed(waveforms, sample_rate, layer): ...", {}, "needs its parameter 'layer'"),
        ("def embed(waveforms, sample_rate): return waveforms[0, :9]", {}, r"gave ndarray \(9,\)"),
        (SPECTRUM, {"backend.checkpoint": "absent.pt"}, "absent.pt: there is no such checkpoint"),
        ("def embedd(waveforms): ...", {}, "Did you mean 'embedd'"),
        ("import absent_module", {}, "failed to load.*absent_module"),
    ],
)
def test_slips_are_named(tiny, text, settings, message):
    with pytest.raises(InputError, match=message):
        tiny.run(script(tiny, text), settings)


def test_annotations_may_name_what_is_never_imported(tiny):
    text = "SAMPLE_RATE = 8000\ndef embed(waveforms: Tensor, size: Size = 3):\n    return waveforms[:, :size]\n"
    assert backend(script(tiny, text), size=2).embed_batch(batch(5)).tolist() == [[5, 5]]


def test_a_fault_in_the_encoder_is_placed_in_its_file(tiny):
    with pytest.raises(evalkit.PluginError, match=r"ZeroDivisionError.*encoder\.py, line 2"):
        tiny.run(script(tiny, "def embed(waveforms, sample_rate):\n    return 1 / 0"), {})


LOADER = """
from pathlib import Path
import numpy as np
import helper

SAMPLE_RATE = 8000
HERE = Path(__file__).parent


def load(checkpoint, power=1):
    with (HERE / "loads.txt").open("a") as log:
        log.write("x")
    weights = np.load(checkpoint) + np.load(HERE / "hidden.npy")
    return lambda waveforms: helper.embed(waveforms) ** power @ weights
"""


def test_it_loads_once_and_each_thing_that_it_reads_is_in_the_key(tiny):
    rng, folder = np.random.default_rng(0), tiny.folder
    model, settings = script(tiny, LOADER, "load"), {"backend.checkpoint": folder / "weights.npy"}
    (folder / "helper.py").write_text(SPECTRUM)
    for name in ("weights", "hidden"):
        np.save(folder / name, rng.normal(size=(33, 8)))
    before = tiny.scores([model, f"adapted:{model}"], settings, jobs=2)
    assert (folder / "loads.txt").read_text() == "x"
    tiny.run([{"model": model, "transforms": ["lda"]}], settings)
    assert not embedded(tiny)
    changes = [
        lambda: np.save(folder / "weights", rng.normal(size=(33, 8))),
        lambda: np.save(folder / "hidden", rng.normal(size=(33, 8))),
        lambda: (folder / "helper.py").write_text(SPECTRUM.replace("np.log(", "np.sqrt(")),
        lambda: script(tiny, LOADER.replace("** power", "** (power + 1)")),
        lambda: settings.update({"backend.power": 2}),
    ]
    for change in changes:
        change()
        after = tiny.scores(model, settings)
        assert not np.allclose(after, before)
        before = after


def test_a_callable_is_shared_within_a_run_and_never_trusted_after_it(tiny):
    state = {"size": 64, "rows": 0}

    def embed(waveforms, sample_rate):
        state["rows"] += len(waveforms)
        return np.log(welch(waveforms, nperseg=state["size"])[1])

    first = tiny.scores([embed, {"model": embed, "name": "twin"}], {"backend.batch_seconds": 0})
    assert state["rows"] == 9
    state["size"] = 32
    assert not np.allclose(tiny.scores(embed, {"backend.batch_seconds": 0}), first)


def test_audio_that_changes_during_the_run_is_refused(tiny):
    def embed(waveforms, sample_rate):
        tiny.write_audio("z3", voices()["a1"])
        return np.abs(waveforms[:, :8]) + 1

    with pytest.raises(InputError, match=r"z3\.wav: its audio has changed during the run"):
        tiny.run(embed, {}, jobs=1)


def test_an_export_runs_its_script_only_when_asked_and_only_unchanged(demo_protocol, cli):
    from evalkit.components.registry import installed

    Path("encoder.py").write_text(SPECTRUM + "open('ran', 'w').close()")
    assert cli("export", demo_protocol, "-s", "adapted:encoder.py:embed", "--out", "system").status == 0
    audio = demo_protocol.parent / "audio/eval-f01"
    enrol = ["enroll", "system", audio / "eval-f01-1.wav", "--out", "f01", "--replace"]
    installed.cache_clear()  # as in a new process
    Path("ran").unlink()
    assert "--plugin" in cli(*enrol).err
    assert not Path("ran").exists()
    assert cli(*enrol, "--plugin", "encoder.py").status == 0
    installed.cache_clear()
    verifier = evalkit.Verifier("system", model="encoder.py:embed")
    (verdict,) = verifier.verify(audio / "eval-f01-3.wav", evalkit.Speaker.load("f01"))
    scored = evalkit.run(demo_protocol, "adapted:encoder.py:embed", resamples=0).scored[-1]
    pairs = list(zip(scored.trials.models.trial_ids, scored.trials.tests.trial_ids, strict=True))
    assert verdict.score == pytest.approx(scored.scores[pairs.index(("eval-f01", "eval-f01-3"))], abs=1e-4)
    Path("encoder.py").write_text(SPECTRUM.replace("64", "32"))
    assert "missing or different" in cli(*enrol, "--plugin", "encoder.py").err


@pytest.mark.xdist_group("torch")
def test_the_pytorch_example_gives_each_recording_what_the_module_gives_it_alone(tiny):
    require("torch")
    import runpy

    import torch

    for number, name in enumerate(voices()):
        tiny.write_audio(name, voices()[name][: 24000 - 150 * number])
    model, checkpoint = f"{EXAMPLES}/plain.py:Tdnn", tiny.folder / "weights.pt"
    for seed in (0, 1):
        torch.manual_seed(seed)
        module = runpy.run_path(str(EXAMPLES / "plain.py"))["Tdnn"]()
        torch.save(module.state_dict(), checkpoint)
        scores = tiny.scores(model, {"backend.checkpoint": checkpoint, "backend.device": "cpu"})
        np.testing.assert_allclose(tiny.scores(module, {}), scores, atol=1e-6)

        def alone(name, module=module):
            samples = torch.from_numpy(evalkit.read_audio(tiny.folder / f"{name}.wav", 16000).samples)
            return module.eval()(samples[None], torch.tensor([len(samples)])).detach()

        expected = [torch.cosine_similarity(alone(f"{name}1"), alone(test)).item() for name, test in tiny.trials]
        np.testing.assert_allclose(scores, expected, atol=1e-5)
    with pytest.raises(InputError, match=r"weights\.pt: not a plain state dict of this module.*size mismatch"):
        tiny.run(model, {"backend.checkpoint": checkpoint, "backend.channels": 8})
    with pytest.raises(InputError, match="the device 'nowhere' cannot be used"):
        tiny.run(model, {"backend.device": "nowhere"})


@pytest.mark.xdist_group("torch")
def test_a_module_in_training_runs_without_dropout_and_is_left_in_training():
    require("torch")
    import torch

    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.AdaptiveAvgPool1d(2))
    module.sample_rate = 8000
    assert backend(module).embed_batch(batch(101, 33)).tolist() == [[101, 101], [33, 33]]
    assert module[0].training


@pytest.mark.xdist_group("torch")
def test_the_hugging_face_example_sweeps_a_layer_and_is_reused(tiny):
    require("transformers")
    from evalkit.components.registry import installed

    for name, samples in voices().items():
        tiny.write_audio(name, samples[:8000])
    model = f"{EXAMPLES}/wav2vec2.py:Layer"
    low, high = tiny.run(model, {}, sweep={"backend.layer": [1, 3]}).scored
    assert (low.sweep, high.options["backend"]["arguments"]) == ({"backend.layer": 1}, {"layer": 3})
    assert not np.allclose(low.scores, high.scores, atol=1e-3)
    installed.cache_clear()
    assert np.array_equal(tiny.scores(model, {"backend.layer": 3}), high.scores)
    assert not embedded(tiny)

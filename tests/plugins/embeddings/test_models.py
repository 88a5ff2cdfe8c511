"""An ONNX model or stored vectors in place of a system, and the front end that the model gets."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from evalkit.errors import InputError
from evalkit.system import Settings, SystemFile
from tests.plugins.embeddings.models import save_model

WEIGHTS = np.eye(20) - 1 / 20
SPEAKER_3D = {"framework": "3d-speaker", "sample_rate": "8000", "normalize_samples": "1"}
NEMO = {"framework": "nemo", "feat_dim": "20", "window_size_ms": "20", "window_stride_ms": "8", "window_type": "hann"}
ON_THE_HUB = "Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"  # a text model: only its download is tried


def model(folder, metadata, **options):
    return str(save_model(folder / "net.onnx", [1, "time", 20], WEIGHTS, metadata=metadata, **options))


def chain(source, settings=None):
    return SystemFile.load(source).configure(settings=Settings(settings or {})).chains[0]


@pytest.mark.parametrize(
    ("metadata", "suffix", "name", "expected"),
    [
        (SPEAKER_3D, "", "fbank", {"rate": 8000, "window": "povey", "scale": 1, "subtract_mean": True}),
        ({"framework": "wespeaker", "normalize_samples": "0"}, "", "fbank", {"window": "hamming", "scale": 32768}),
        (SPEAKER_3D | {"feature_normalize_type": ""}, "", "fbank", {"subtract_mean": False}),
        (NEMO, "", "nemo-mels", {"frame_ms": 20, "hop_ms": 8, "standardise": True}),
        ({}, ":WeSpeaker", "fbank", {"rate": 16000, "window": "hamming", "scale": 32768}),
        ({"sample_rate": "8000"}, ":nemo", "nemo-mels", {"rate": 8000, "frame_ms": 25}),
    ],
)
def test_the_front_end_follows_the_metadata_or_the_family(tmp_path, metadata, suffix, name, expected):
    features = chain(model(tmp_path, metadata) + suffix).features
    assert (features.name, features.bins) == (name, 20)
    assert {option: getattr(features, option) for option in expected} == expected


@pytest.mark.parametrize(
    ("metadata", "settings", "message"),
    [
        ({}, {}, "does not say which front end"),
        ({"framework": "other"}, {}, "does not say which front end"),
        (SPEAKER_3D, {"features.window": "hamming"}, "needs features.window = 'povey', not 'hamming'"),
        (SPEAKER_3D, {"features.rate": 16000}, "needs features.rate = 8000, not 16000"),
        (SPEAKER_3D, {"features": "mfcc"}, "needs features.use = 'fbank', not 'mfcc'"),
        (SPEAKER_3D, {"backend.family": "nemo"}, "its family is '3d-speaker', not 'nemo'"),
        (SPEAKER_3D | {"feature_normalize_type": "sliding"}, {}, "feature_normalize_type = 'sliding'"),
        ({"sample_rate": "8000"}, {"features": "waveform"}, "needs features.rate = 8000"),
    ],
)
def test_a_missing_or_contradicted_front_end_stops_the_run(tmp_path, metadata, settings, message):
    with pytest.raises(InputError, match=message):
        chain(model(tmp_path, metadata), settings)


def test_options_that_the_metadata_leaves_open_can_be_set_and_wrong_metadata_ignored(tmp_path):
    path = model(tmp_path, SPEAKER_3D)
    assert chain({"model": path, "features": {"min_seconds": 1}}).features.min_seconds == 1
    assert chain(path, {"backend.metadata": False, "backend.family": "wespeaker"}).features.window == "hamming"


def test_a_nemo_model_gets_its_axes_and_length_and_gives_its_embedding(tmp_path):
    import onnx

    path = save_model(tmp_path / "n.onnx", [1, 20, "time"], WEIGHTS, length=True, outputs=("peaks", "embedding"))
    network = onnx.load(path)
    network.graph.node[-1].output[0] = network.graph.output[-1].name = "embs"
    onnx.helper.set_model_props(network, NEMO)
    onnx.save(network, path)
    frames = np.random.default_rng(0).normal(size=(7, 20))
    np.testing.assert_allclose(chain(path).backend.embed(frames), 7 * frames.max(axis=0) @ WEIGHTS, atol=1e-5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("absent.onnx", "absent.onnx: there is no such file"),
        ("adapted", "write adapted:MODEL"),
        ("adapted:gmm-ubm", "'gmm-ubm' is not a model"),
        ("hf:org/repo", "write hf:ORG/REPO/FILE.onnx"),
        ("hf:model.onnx", "hub"),
        ("net.onnx:kaldi", "'wespeaker', '3d-speaker' or 'nemo'"),
        ({"model": "net.onnx", "recipe": "adaptd"}, "Did you mean 'adapted'"),
    ],
)
def test_slips_are_named(source, message):
    with pytest.raises(InputError, match=message):
        chain(source)


@pytest.mark.parametrize("recipe", ["", "adapted:"])
def test_show_prints_a_system_file_that_scores_the_same(tiny, cli, recipe):
    model(Path(), SPEAKER_3D)
    Path("mine.toml").write_text(shown := cli("show", f"{recipe}net.onnx").out)
    assert tomllib.loads(shown)["features"]["window"] == "povey"
    expected = tiny.run(f"{recipe}net.onnx", {}).scored[0]
    assert expected.system == f"{recipe}net".replace(":", "-")
    assert np.array_equal(tiny.scores("mine.toml", {}), expected.scores)


def test_another_back_end_embeds_nothing_and_stored_vectors_pool_alike(tiny):
    from evalkit import read_audio

    path = model(tiny.folder, SPEAKER_3D)
    tiny.write("enroll.tsv", ["model recording", *(f"{name} {name}{take}" for name in "xyz" for take in (1, 2))])
    tiny.write_trials([(name, f"{speaker}3") for name in "xyz" for speaker in "xyz"])
    tiny.run(f"adapted:{path}", {})
    assert "adapted-net: models" in tiny.steps
    tiny.run([{"model": path, "name": "other", "transforms": ["wccn"], "scorer": "plda"}], {})
    assert not {"features", "other: models"} & set(tiny.steps)

    parts = chain(path)
    sounds = {file.stem: read_audio(file) for file in tiny.folder.glob("*.wav")}
    vectors = {name: parts.backend.embed(parts.features.extract(each.samples, 8000)) for name, each in sounds.items()}
    np.savez(tiny.folder / "vectors.npz", **vectors)
    np.testing.assert_allclose(tiny.scores(str(tiny.folder / "vectors.npz"), {}), tiny.scores(path, {}), atol=1e-6)
    assert np.isfinite(tiny.scores(f"adapted:{tiny.folder}/vectors.npz", {})).all()


def test_a_part_of_a_fusion_may_be_a_model_beside_its_file(tmp_path):
    model(tmp_path, SPEAKER_3D)
    (tmp_path / "fused.toml").write_text('parts = ["adapted:net.onnx", "gmm-ubm"]')
    first, second = SystemFile.load(tmp_path / "fused.toml").configure().chains
    assert (first.name, first.backend.path, second.name) == ("adapted-net", tmp_path / "net.onnx", "gmm-ubm")


def test_a_model_is_downloaded_from_the_hub_and_its_commit_recorded(monkeypatch):
    from huggingface_hub import constants

    from evalkit_plugins.embeddings.hub import download

    # Mirrors' settings can ask for a wait of years, which overflows in httpcore2 when it opens a connection.
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", min(constants.HF_HUB_ETAG_TIMEOUT, 86_400))
    system = SystemFile.load(f"hf:{ON_THE_HUB}:wespeaker").configure()
    commit = system.options()["backend"]["revision"]
    assert len(bytes.fromhex(commit)) == 20
    assert chain(f"hf:{ON_THE_HUB}@{commit}:wespeaker").backend == system.chains[0].backend
    assert download(ON_THE_HUB, commit)[0].stat().st_size > 1_000_000
    with pytest.raises(InputError, match="must take one float input"):
        system.chains[0].backend.embed(np.zeros((100, 80), np.float32))


def test_a_hub_model_runs_and_exports_with_no_path_of_this_machine(demo_protocol, tmp_path, monkeypatch):
    import evalkit
    from evalkit.saved import container

    folder = tmp_path / "snapshots" / ("c" * 40)
    folder.mkdir(parents=True)
    path = model(folder, SPEAKER_3D, external=True)
    asked = []

    def download(repository, file, revision):
        asked.append((repository, file, revision))
        return str(folder / file)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    evalkit.export(demo_protocol, "hf:some/where/net.onnx@v1", tmp_path / "system")
    assert asked[:2] == [("some/where", "net.onnx", "v1"), ("some/where", "weights.bin", "c" * 40)]
    description = str(container.read(tmp_path / "system", "evalkit system")[0])
    assert "c" * 40 in description
    assert path not in description

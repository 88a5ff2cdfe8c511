"""Outside features, vectors and models through `evalkit run`."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.audio.files import tone
from tests.plugins.embeddings.models import save_model

NAMES = [f"{speaker}{take}" for speaker in "abcd" for take in "12"]


def write_protocol(suffix):
    """Speakers a and b are tried against each other; c and d are the background."""
    rows = "".join(f"{name},{name}{suffix},{name[0]}\n" for name in NAMES)
    Path("recordings.csv").write_text(f"id,path,speaker\n{rows}")
    Path("trials.txt").write_text("a1 a2 target\na1 b2 nontarget\nb1 a2 nontarget\nb1 b2 target\n")
    Path("protocol.toml").write_text(
        'sample_rate = 8000\ncorpora.all = { format = "table", path = "recordings.csv" }\n'
        'background.where.speaker = ["c", "d"]\nconditions.test.trials = "trials.txt"\n'
    )


def scores(cli, system):
    Path("systems/mine.toml").write_text(system)
    out = Path(f"run{len(list(Path().glob('run*')))}")
    outcome = cli("run", "protocol.toml", "-s", "systems/mine.toml", "--out", out, "--json")
    assert outcome.status == 0, outcome.err
    assert len(json.loads(outcome.out)["results"]) == 1
    return np.loadtxt(out / "scores/mine/test.txt", usecols=2)


@pytest.fixture(autouse=True)
def systems(cli):
    Path("systems").mkdir()


def test_stored_vectors_need_no_audio_and_their_content_is_in_the_key(cli):
    write_protocol(".wav")
    system = 'backend = { use = "stored-vectors", path = "vectors.npz" }\nscorer = { use = "cosine" }'
    for a2, expected in [([3, 4], [0.6, 0, 0.8, 1]), ([4, 3], [0.8, 0, 0.6, 1])]:
        np.savez("systems/vectors.npz", a1=[2, 0], a2=a2, b1=[0, 1], b2=[0, 5])
        np.testing.assert_allclose(scores(cli, system), expected, atol=1e-6)


def test_stored_features_train_a_classical_system(cli):
    write_protocol(".npy")
    rng = np.random.default_rng(0)
    for name in NAMES:
        np.save(name, rng.normal({"a": 1, "b": -1}.get(name[0], 0), 1, (300, 3)))
    system = 'features.use = "stored"\nubm = { use = "gmm", components = 8 }\nbackend.use = "map"\nscorer.use = "llr"'
    assert np.sign(scores(cli, system)).tolist() == [1, -1, -1, 1]


def test_a_16_khz_model_runs_on_8_khz_audio_and_its_weights_are_in_the_key(cli):
    write_protocol(".wav")
    for number, name in enumerate(NAMES):
        soundfile.write(f"{name}.wav", tone(8000, hertz=400 + 800 * (number // 2) + number), 8000)
    system = 'features = { use = "fbank", bins = 20, subtract_mean = false }\n'
    system += 'backend = { use = "onnx", path = "m.onnx" }\nscorer.use = "cosine"'
    save_model("systems/m.onnx", [1, "time", 20], np.eye(20) - 1 / 20)
    first = scores(cli, system)
    assert first[[0, 3]].min() > first[[1, 2]].max() + 0.1
    save_model("systems/m.onnx", [1, "time", 20], np.ones((20, 20)))
    np.testing.assert_allclose(scores(cli, system), 1, atol=1e-5)

"""CAM++ and Silero VAD, on a few minutes of real speech."""

import numpy as np
import onnxruntime
import polars as pl
import pytest

import evalkit
from evalkit.components import Windows
from evalkit.errors import InputError
from evalkit.system import SystemFile
from evalkit_plugins.embeddings import Silero, sessions
from tests.plugins.embeddings.models import kaldi_fbank, require, save_model


@pytest.fixture(scope="module")
def recordings(shared):
    """Eight speakers of dev, each with the first recording of two chapters."""
    table = pl.read_csv(shared / "libri-gsm/recordings.tsv", separator="\t", infer_schema=False)
    table = table.filter(pl.col("set") == "dev", pl.col("start").is_null()).filter(
        pl.col("session").is_first_distinct()
    )
    table = table.group_by("speaker", maintain_order=True).head(2).head(16)
    return table.select("id", "speaker", path=f"{shared}/libri-gsm/" + pl.col("path"))


@pytest.mark.xdist_group("campplus")
def test_campplus_with_no_options_gets_its_makers_front_end(shared, recordings):
    path = shared / "models/campplus.onnx"
    (chain,) = SystemFile.load(path).configure().chains
    original = onnxruntime.InferenceSession(path)
    assert sessions._faster_session(path) is not None
    for file, seconds in zip(recordings["path"][::4], (0.3, 2, 7.77, 20), strict=True):
        samples = evalkit.read_audio(file, 16000).samples[16000:][: int(seconds * 16000)]
        found = chain.backend.embed(chain.features.extract(samples, 16000))
        expected = original.run(None, {"feats": kaldi_fbank(samples)[None]})[0][0]
        assert found @ expected / np.linalg.norm(found) / np.linalg.norm(expected) >= 0.9999


@pytest.mark.xdist_group("campplus")
def test_campplus_runs_exports_enrols_and_verifies(shared, recordings, cli, tmp_path):
    recordings.with_columns(start=1, end=11).write_csv("recordings.tsv", separator="\t")
    pairs = recordings[::2].join(recordings[1::2], how="cross")
    same = pl.col("speaker") == pl.col("speaker_right")
    trials = pairs.select(model="id", recording="id_right", label=same.cast(pl.Int8))
    trials.write_csv("trials.tsv", separator="\t")
    (tmp_path / "protocol.toml").write_text(
        'sample_rate = 8000\ncorpora.all = { format = "table", path = "recordings.tsv" }\n'
        'conditions.test.trials = "trials.tsv"\n'
    )
    model = shared / "models/campplus.onnx"
    (row,) = evalkit.run("protocol.toml", model, resamples=0).rows
    assert row.metrics["eer"] <= 1 / 8
    assert cli("export", "protocol.toml", "-s", model, "--out", "system").status == 0
    for number in (0, 2):
        assert cli("enroll", "system", recordings["path"][number], "--out", f"speaker{number}").status == 0
    speakers = [evalkit.Speaker.load(name) for name in ("speaker0", "speaker2")]
    right, wrong = evalkit.Verifier("system").verify(recordings["path"][3], speakers)
    assert right.speaker == "speaker2"
    assert right.llr > 0 > wrong.llr


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
def test_silero_keeps_speech_and_drops_noise_as_loud(recordings, rate):
    require("silero_vad")
    speech = evalkit.read_audio(recordings["path"][0], rate).samples[rate : 5 * rate]
    noise = np.random.default_rng(0).normal(0, speech.std(), 2 * rate).astype(np.float32)
    hop = rate // 100
    found = Silero().speech(Windows(np.concatenate([noise, speech]), rate, 3 * hop, hop))
    assert not found[:190].any()
    assert found[200:].mean() > 0.7


@pytest.mark.xdist_group("torch")
@pytest.mark.parametrize("rate", [8000, 16000])
def test_silero_gives_the_probabilities_of_its_makers_code(recordings, rate):
    require("torch")
    require("silero_vad")
    import silero_vad
    import torch

    samples = evalkit.read_audio(recordings["path"][0], rate).samples[: 3 * rate + 7]
    expected = silero_vad.load_silero_vad(onnx=True).audio_forward(torch.from_numpy(samples), rate)[0]
    np.testing.assert_allclose(Silero().probabilities(samples, rate), expected, atol=1e-5)


def test_silero_spans_bridge_short_pauses_and_drop_scraps():
    chunks = [0.4, *[0.6] * 4, 0.4, *[0.1] * 3, *[0.9] * 2, *[0.1] * 4, 0.4, *[0.9] * 7]
    assert Silero().spans(np.array(chunks)) == [(32 - 30, 11 * 32 + 30)]


def test_silero_refuses_another_model(tmp_path):
    with pytest.raises(InputError, match=r"not the file silero_vad\.onnx"):
        Silero(path=save_model(tmp_path / "m.onnx", [1, "time"], [[1, 2]])).probabilities(np.ones(9, np.float32), 8000)

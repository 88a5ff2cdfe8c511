import numpy as np
import pytest

from evalkit import component
from evalkit.chain.stages import Chain
from evalkit.chain.trained import TrainedChain
from evalkit.components import Batch
from evalkit.errors import InputError
from evalkit_plugins.embeddings import Fbank, NemoMels, Onnx, Waveform
from tests.audio.files import tone
from tests.plugins.embeddings.models import kaldi_fbank, save_model

WEIGHTS = [[1, 0, 1], [0, 1, 1]]
FRAMES = np.float32([[1, 2], [3, 0], [5, 6]])


@pytest.mark.parametrize("shape", [["batch", "time", 2], [1, 2, "time"]])
def test_each_recording_is_embedded_alone_and_then_pooled(tmp_path, shape):
    backend = Onnx(path=save_model(tmp_path / "m.onnx", shape, WEIGHTS))
    sources = [[FRAMES[:2], FRAMES[2:]], [FRAMES]]
    batch = Batch(np.zeros(2, np.uint64), [["a", "b"], ["c"]], [[2, 1], [3]], sources, np.concatenate)
    chain = TrainedChain(Chain(backend=backend, scorer=component("cosine"))).restore(backend, {})
    assert chain.models([batch])[0].vectors.tolist() == [[4, 4, 8], [5, 6, 11]]


@pytest.mark.parametrize("shape", [[1, "time"], [1, 1, "time"]])
def test_a_waveform_model_with_a_length_input(tmp_path, shape):
    backend = Onnx(path=save_model(tmp_path / "m.onnx", shape, [[1, -2]], length=True))
    frames = Waveform(scale=2).extract(tone(16000, hertz=4000), 16000)
    assert backend.embed(frames).tolist() == [16000, -32000]


def test_weights_in_another_file_are_listed(tmp_path):
    backend = Onnx(path=save_model(tmp_path / "m.onnx", [1, "time", 2], WEIGHTS, external=True))
    assert backend.files() == [tmp_path / "m.onnx", tmp_path / "weights.bin"]
    assert backend.embed(FRAMES).tolist() == [5, 6, 11]


def test_one_of_several_outputs_must_be_chosen(tmp_path):
    path = save_model(tmp_path / "m.onnx", [1, "time", 2], WEIGHTS, outputs=("peaks", "embedding"))
    assert Onnx(path=path, output="peaks").embed(FRAMES).tolist() == [5, 6]
    for output, message in [(None, "say which output.*peaks, embedding"), ("peak", "Did you mean 'peaks'")]:
        with pytest.raises(InputError, match=message):
            Onnx(path=path, output=output).embed(FRAMES)


def test_wrong_features_and_wrong_files_are_named(tmp_path):
    path = save_model(tmp_path / "m.onnx", [1, "time", 2], WEIGHTS)
    with pytest.raises(InputError, match=r"m\.onnx: the model failed on 0 \(4 frames of 5\)"):
        Onnx(path=path).enroll(Batch.of([np.ones((4, 5))]))
    path.write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"m\.onnx: not an ONNX model"):
        Onnx(path=path).embed(FRAMES)


def test_fbank_follows_kaldis_definition():
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 24000).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(samples * 32768.0, 400)[::160].astype(np.float64)
    windows = windows - windows.mean(axis=1, keepdims=True)
    windows = (windows - 0.97 * np.column_stack([windows[:, 0], windows[:, :-1]])) * np.hamming(400)
    mels = np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], 42)
    filters = np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / (edges[1] - edges[0]), 0)
    expected = np.log(np.abs(np.fft.rfft(windows, 512)) ** 2 @ filters)
    for subtract_mean in (False, True):
        found = Fbank(bins=40, window="hamming", subtract_mean=subtract_mean).extract(samples, 16000)
        np.testing.assert_allclose(found, expected - subtract_mean * expected.mean(axis=0), atol=1e-3)


@pytest.mark.parametrize("features", [Waveform(), NemoMels(), Fbank(), Fbank(rate=8000)])
def test_silence_and_scraps_give_no_frames(features):
    rate = features.sample_rate(8000)
    assert len(features.extract(tone(rate), rate)) == pytest.approx(features.frames_per_second, abs=2)
    for samples in (np.zeros(rate, np.float32), np.full(rate, 0.1, np.float32), tone(rate, 0.01), tone(rate, 0)):
        assert len(features.extract(samples, rate)) == 0


def test_too_many_filters_are_refused():
    with pytest.raises(InputError, match="128 filters are too narrow"):
        Fbank(rate=8000, bins=128).extract(tone(8000), 8000)


def noise(rate):
    return np.random.default_rng(rate).uniform(-0.2, 0.4, rate + 77).astype(np.float32)


@pytest.mark.parametrize(
    ("rate", "bins", "window", "scale"),
    [(16000, 80, "povey", 1), (16000, 80, "hamming", 32768), (8000, 40, "hanning", 1), (22050, 64, "povey", 1)],
)
def test_fbank_agrees_with_kaldi_native_fbank(rate, bins, window, scale):
    samples = noise(rate)
    samples[: rate // 10] = 0  # reaches the floor
    found = Fbank(rate=rate, bins=bins, window=window, scale=scale).extract(samples, rate)
    np.testing.assert_allclose(found, kaldi_fbank(samples * scale, rate, bins, window), atol=2e-3)


@pytest.mark.parametrize(("rate", "bins", "frame_ms"), [(16000, 80, 25), (16000, 64, 20), (22050, 80, 25)])
def test_nemo_mels_agree_with_librosa(rate, bins, frame_ms):
    import librosa

    samples, length = noise(rate), rate * frame_ms // 1000
    samples[: rate // 10] = 0
    emphasised = np.append(samples[0], samples[1:] - 0.97 * samples[:-1].astype(float))
    size = 1 << (length - 1).bit_length()
    framing = {"n_fft": size, "win_length": length, "hop_length": rate // 100, "window": np.hanning(length)}
    power = librosa.feature.melspectrogram(y=emphasised, sr=rate, n_mels=bins, pad_mode="reflect", **framing)
    logs = np.log(power + 2**-24).T
    for standardise, expected in [(False, logs), (True, (logs - logs.mean(0)) / (logs.std(0, ddof=1) + 1e-5))]:
        found = NemoMels(rate=rate, bins=bins, frame_ms=frame_ms, standardise=standardise).extract(samples, rate)
        np.testing.assert_allclose(found, expected, atol=2e-3)


def test_a_long_recording_is_the_mean_of_equal_windows(tmp_path):
    backend = Onnx(path=save_model(tmp_path / "m.onnx", [1, "time", 2], np.eye(2)))
    chain = Chain(features=Fbank(window_seconds=1), backend=backend, scorer=component("cosine"))
    frames = np.column_stack([np.arange(1, 241), np.ones(240)])
    (embedded,) = TrainedChain(chain).restore(backend, {}).models([Batch.of([frames, frames[:100]])])
    assert embedded.vectors.tolist() == [[(80 + 160 + 240) / 3, 1], [100, 1]]

import numpy as np
import pytest

from evalkit.components.registry import DISTRIBUTION, installed
from evalkit.testing import DummySpeech, check
from tests.plugins.embeddings.models import require

BUILT_IN = {
    f"{entry.kind}:{entry.name}": entry.item
    for entry in installed().entries.values()
    if entry.origin.startswith(DISTRIBUTION) and isinstance(entry.item, type)
}
CORPORA = {
    "table": {"recordings.tsv": "id path speaker\na1 a1.wav a\nb1 b1.wav b\n"},
    "folder": {"a/1.wav": "", "b/1.wav": ""},
    "kaldi": {"wav.scp": "a1 a1.wav\nb1 b1.wav\n", "utt2spk": "a1 a\nb1 b\n"},
    "voxceleb": {"id1/x/1.wav": "", "id2/y/1.m4a": ""},
    "nist": {"data/abcd.sph": "", "data/efgh.sph": ""},
    "librispeech": {"dev-clean/1/2/1-2-3.flac": "", "SPEAKERS.TXT": "1 | F | dev-clean\n"},
    "alize": {"test.ndx": "a1 a b\nb1 a b\n"},
}


def corpus(name, folder):
    for file, text in CORPORA[name].items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)
    return folder / file if len(CORPORA[name]) == 1 else folder


def stored_frames(folder):
    for name, frames in list(DummySpeech().recordings.items())[:4]:
        np.save(folder / name, frames)
    return sorted(folder.iterdir())


def stored_vectors(folder):
    np.savez(folder / "all.npz", **{name: frames.mean(axis=0) for name, frames in DummySpeech().recordings.items()})
    return folder / "all.npz"


def mean_network(folder):
    from onnx import TensorProto, helper, save

    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["frames"], ["vector"], axes=[1], keepdims=0)],
        "mean",
        [helper.make_tensor_value_info("frames", TensorProto.FLOAT, [1, None, 12])],
        [helper.make_tensor_value_info("vector", TensorProto.FLOAT, [1, 12])],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), folder / "mean.onnx")
    return folder / "mean.onnx"


FILES = {"backend:stored-vectors": stored_vectors, "backend:onnx": mean_network}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_component_conforms(name, tmp_path):
    component = BUILT_IN[name]
    if name in FILES:
        check(component(path=FILES[name](tmp_path)))
    elif name == "backend:python":
        (tmp_path / "mean.py").write_text("def embed(rows): return rows.reshape(len(rows), -1, 12).mean(axis=1)")
        check(component(path=tmp_path / "mean.py", encoder="embed", rate=8000))
    elif name == "vad:silero":
        require("silero_vad")
        check(component)
    elif component.kind == "reader":
        check(component, sample=corpus(component.name, tmp_path))
    elif name == "features:stored":
        check(component, sample=stored_frames(tmp_path))
    else:
        check(component)


def test_options_partners_and_data_can_be_chosen():
    small = {"ubm": BUILT_IN["ubm:gmm"](components=8), "speech": DummySpeech(dimensions=20, seconds=1)}
    check(BUILT_IN["backend:map"](adapt_weights=True, adapt_variances=True), **small)
    check(BUILT_IN["scorer:linear"], backend=BUILT_IN["backend:jfa"](iterations=2), **small)
    check(BUILT_IN["backend:ivector"](rank=20), **small)
    check(BUILT_IN["fuser:logistic"](durations=True), parts=1)

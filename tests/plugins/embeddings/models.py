import importlib.util
import os

import kaldi_native_fbank
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

SPECTRUM = """
import numpy as np
from scipy.signal import welch

SAMPLE_RATE = 8000


def embed(waveforms, size=64):
    logs = np.log(welch(waveforms, nperseg=size)[1])
    return logs - logs.mean(axis=1, keepdims=True)
"""


def save_model(path, shape, weights, *, length=False, outputs=("embedding",), external=False, metadata=None):
    """embedding = (maximum over time) @ weights, times the length if it is an input."""
    time = shape.index("time")
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peaks"], axes=[time], keepdims=int(len(shape) == 2)),
        helper.make_node("MatMul", ["peaks", "weights"], ["product" if length else "embedding"]),
    ]
    if length:
        inputs.append(helper.make_tensor_value_info("length", TensorProto.INT64, ["batch"]))
        nodes.append(helper.make_node("Cast", ["length"], ["count"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", ["product", "count"], ["embedding"]))
    results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    graph = helper.make_graph(nodes, "tiny", inputs, results, [numpy_helper.from_array(np.float32(weights), "weights")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


def require(package):
    """For what the `test` extra leaves out, since it would bring in PyTorch."""
    if importlib.util.find_spec(package) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{package} is not installed")


def kaldi_fbank(samples, rate=16000, bins=80, window="povey"):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.window_type, options.frame_opts.dither = rate, window, 0
    options.mel_opts.num_bins = bins
    bank = kaldi_native_fbank.OnlineFbank(options)
    bank.accept_waveform(rate, samples.tolist())
    bank.input_finished()
    frames = np.stack([bank.get_frame(frame) for frame in range(bank.num_frames_ready)])
    return frames - frames.mean(axis=0)

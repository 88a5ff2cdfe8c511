"""The rewritten graph against the original, in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from evalkit_plugins.embeddings import graphs, sessions

# A layer of CAM++ in small. With axis 3 the segments' means are repeated, as there; with axis 2 they are tiled.
LAYER = """
<ir_version: 8, opset_import: ["": 17]>
layer (float[1, T, 8] x) => (float[1, 16] y)
<int64[1] axis = {AXIS}, int64[4] times = {TIMES}, int64[3] flat = {0, 0, -1}, int64[1] zero = {0}, int64[1] two = {2}>
{
    turned = Transpose <perm = [0, 2, 1]> (x)
    wide = Conv <kernel_shape = [3], pads = [2, 1], dilations = [2], strides = [2]> (turned, first)
    normal = BatchNormalization (wide, gain, bias, mean, variance)
    frames = Relu (normal)
    whole = ReduceMean <axes = [-1]> (frames)
    segments = AveragePool <kernel_shape = [50], strides = [50], ceil_mode = 1> (frames)
    column = Unsqueeze (segments, axis)
    copies = Expand (column, times)
    joined = Reshape (copies, flat)
    length = Shape <start = 2> (frames)
    repeated = Slice (joined, zero, length, two)
    context = Add (whole, repeated)
    mapped = Conv <kernel_shape = [1]> (context, second, bias)
    gate = Sigmoid (mapped)
    gated = Mul (wide, gate)
    both = Concat <axis = 1> (frames, gated)
    y = ReduceMean <axes = [2], keepdims = 0> (both)
}
"""


def layer(axis=3, times="1, 1, 1, 50"):
    model, rng = parser.parse_model(LAYER.replace("AXIS", str(axis)).replace("TIMES", times)), np.random.default_rng(0)
    weights = {"first": rng.normal(size=(8, 8, 3)), "second": rng.normal(0, 0.1, (8, 8, 1))}
    weights |= {name: rng.normal(size=8) for name in ("gain", "bias", "mean")} | {"variance": rng.uniform(1, 9, 8)}
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(array), name) for name, array in weights.items())
    return model


def assert_same(session, model):
    original = onnxruntime.InferenceSession(model.SerializeToString())
    for length in (5, 100, 101, 333):
        inputs = {"x": np.random.default_rng(length).normal(size=(1, length, 8)).cumsum(axis=1).astype(np.float32)}
        np.testing.assert_allclose(session.run(None, inputs)[0], original.run(None, inputs)[0], rtol=1e-4, atol=1e-5)


def test_the_rewritten_graph_has_only_2d_convolutions_and_gives_the_same():
    model = layer()
    assert graphs.speed_up(model)
    kinds = [node.op_type for node in model.graph.node]
    assert "BatchNormalization" not in kinds
    assert kinds.index("Sigmoid") < kinds.index("Expand")
    assert not [tensor for tensor in model.graph.initializer if len(tensor.dims) == 3]
    assert_same(onnxruntime.InferenceSession(model.SerializeToString()), layer())


@pytest.mark.parametrize(("shape", "rewritten"), [((), True), ((2, "1, 1, 50, 1"), False)])
def test_a_graph_that_only_looks_alike_runs_as_it_is(tmp_path, shape, rewritten):
    onnx.save(layer(*shape), tmp_path / "m.onnx")
    assert (sessions._faster_session(tmp_path / "m.onnx") is not None) == rewritten
    assert_same(sessions.session(tmp_path / "m.onnx"), layer(*shape))

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save_model(path, shape, weights, *, length=False, outputs=("embedding",), external=False):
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
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path

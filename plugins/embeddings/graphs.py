"""Rewrites of an ONNX graph that give the same numbers, up to rounding, in less time.

ONNX Runtime keeps its fastest kernels, with channels in blocks, for 2-D convolutions. Speaker models are mostly 1-D,
so their values (batch, channels, time) are lifted to (batch, channels, 1, time).
"""

from collections import defaultdict
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

type Node = Any
FIRST_OPSET = 13  # from which Squeeze and Unsqueeze take their axes as an input
ON_EACH_VALUE = ("Relu", "Sigmoid", "Tanh")
REPETITION = ["Slice", "Reshape", "Expand", "Unsqueeze", "AveragePool"]  # from the result backwards
LONGEST_SEGMENT = 128  # so that a probe of a few seconds has several


def speed_up(model: Any) -> bool:
    """Rewrites the model in place. False if there was nothing to gain, or it has parts that are not understood."""
    graph = model.graph
    opset = max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)
    nested = any(each.type == AttributeProto.GRAPH for node in graph.node for each in node.attribute)
    replaceable = {tensor.name for tensor in graph.initializer} & {entry.name for entry in graph.input}
    if opset < FIRST_OPSET or nested or replaceable or any(node.domain for node in graph.node):
        return False
    rewriter = _Rewriter(model)
    rewriter.repeat_later()
    rewriter.lift()
    rewriter.finish()
    return bool(rewriter.lifted)


def _attributes(node: Node) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _is_mean_over_time(node: Node) -> bool:
    found = _attributes(node)
    return node.op_type == "ReduceMean" and found.get("axes") in ([-1], [2]) and found.get("keepdims", 1) == 1


class _Rewriter:
    def __init__(self, model: Any) -> None:
        self.graph = model.graph
        self.nodes = list(model.graph.node)
        self.weights = {tensor.name: tensor for tensor in self.graph.initializer}
        self.makers = {name: node for node in self.nodes for name in node.output}
        self.lifted: dict[str, str] = {}  # a value of three axes, and its twin of four
        self.repeated: set[str] = set()
        self._names = 0
        self._height = self._constant([2])

    def repeat_later(self) -> None:
        """CAM++ repeats each segment's mean for all its frames, and then maps each frame. This maps the means."""
        users = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                users[name].append(node)
        results = {output.name for output in self.graph.output}
        inserted = {}
        for cut in self.nodes:
            if (pool := self._repeated_pool(cut)) is None:
                continue
            frames, segments = cut.output[0], pool.output[0]
            while len(users[frames]) == 1 and frames not in results and self._maps_each_frame(users[frames][0], frames):
                (user,) = users[frames]
                user.input[list(user.input).index(frames)] = segments
                frames = user.output[0]
                segments = self._name()
                user.output[0] = segments
            if frames != cut.output[0]:
                inserted[segments] = self._repetition(segments, _attributes(pool)["strides"], cut, frames)
                self.repeated.add(frames)
        self.nodes = [each for node in self.nodes for each in (node, *inserted.get(node.output[0], ()))]

    def lift(self) -> None:
        """Each lifted node is followed by a Squeeze to its old result, which `finish` drops if nothing reads it."""
        original = self.nodes
        self.nodes = []
        for node in original:
            if (twin := self._twin(node)) is None:
                self.nodes.append(node)
                continue
            kind, inputs, attributes = twin
            result = self._name()
            self.nodes.append(helper.make_node(kind, inputs, [result], **attributes))
            if kind == "Mul" and self.repeated.intersection(node.input):
                result = self._in_blocks(result, self._channels(node.input[0]))
            self.lifted[node.output[0]] = result
            self.nodes.append(helper.make_node("Squeeze", [result, self._height], node.output))

    def finish(self) -> None:
        needed = {output.name for output in self.graph.output}
        kept = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                kept.append(node)
                needed.update(node.input)
        del self.graph.node[:]
        self.graph.node.extend(reversed(kept))
        del self.graph.value_info[:]
        for place in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[place].name not in needed:
                del self.graph.initializer[place]

    def _repeated_pool(self, node: Node) -> Node | None:
        for kind in REPETITION[:-1]:
            if node is None or node.op_type != kind:
                return None
            node = self.makers.get(node.input[0])
        if node is None or node.op_type != REPETITION[-1]:
            return None
        strides = _attributes(node).get("strides", [])
        return node if len(strides) == 1 and strides[0] <= LONGEST_SEGMENT else None

    def _maps_each_frame(self, node: Node, value: str) -> bool:
        if node.op_type == "Add":
            other = self.makers.get(node.input[1 - list(node.input).index(value)])
            return other is not None and _is_mean_over_time(other)
        if node.op_type == "Conv":
            found = _attributes(node)
            return found.get("kernel_shape") == found.get("strides", [1]) == [1] and not any(found.get("pads", []))
        return node.op_type in ON_EACH_VALUE

    def _repetition(self, segments: str, times: list[int], cut: Node, frames: str) -> list[Node]:
        column, copies, joined = self._name(), self._name(), self._name()
        return [
            helper.make_node("Unsqueeze", [segments, self._constant([3])], [column]),
            helper.make_node("Expand", [column, self._constant(times)], [copies]),
            helper.make_node("Reshape", [copies, self._constant([0, 0, -1])], [joined]),
            helper.make_node("Slice", [joined, *cut.input[1:]], [frames]),
        ]

    def _twin(self, node: Node) -> tuple[str, list[str], dict[str, Any]] | None:
        """The kind, inputs and attributes of the node that does the same on four axes."""
        kind = node.op_type
        inputs = list(node.input)
        follows = bool(inputs) and inputs[0] in self.lifted
        if kind == "Conv" and (kernel := self._floats(inputs[1])) is not None and kernel.ndim == 3:
            weights = self._constant(kernel[:, :, None], np.float32)
            return kind, [self._up(inputs[0]), weights, *inputs[2:]], _with_height(_attributes(node))
        if not follows:
            return None
        attributes = _attributes(node)
        if kind == "AveragePool" and not any(attributes.get("pads", [])) and "auto_pad" not in attributes:
            # With no padding this changes nothing, but that the runtime then has a fast kernel for it.
            return kind, [self._up(inputs[0])], _with_height(attributes) | {"count_include_pad": 0}
        if kind == "BatchNormalization" and len(node.output) == 1:
            return self._as_convolution(inputs, attributes.get("epsilon", 1e-5))
        if _is_mean_over_time(node):
            return "GlobalAveragePool", [self._up(inputs[0])], {}
        joins = kind in ("Add", "Mul") or (kind == "Concat" and attributes["axis"] == 1)
        if kind in ON_EACH_VALUE or (joins and all(name in self.lifted or name in self.repeated for name in inputs)):
            return kind, list(map(self._up, inputs)), attributes
        return None

    def _as_convolution(self, inputs: list[str], epsilon: float) -> tuple[str, list[str], dict[str, Any]] | None:
        """A batch normalisation as a convolution of each channel, which the runtime fuses with the next Relu."""
        arrays = [array for name in inputs[1:] if (array := self._floats(name)) is not None]
        if len(arrays) < 4:
            return None
        gain, bias, mean, variance = arrays
        scale = gain / np.sqrt(variance.astype(np.float64) + epsilon)
        weights = [self._constant(each, np.float32) for each in (scale.reshape(-1, 1, 1, 1), bias - scale * mean)]
        return "Conv", [self._up(inputs[0]), *weights], {"group": len(scale), "kernel_shape": [1, 1]}

    def _in_blocks(self, value: str, channels: int) -> str:
        """The same numbers, through a convolution. Otherwise all that they are joined to would leave its blocks."""
        if channels < 2:
            return value
        ones = self._constant(np.ones((channels, 1, 1, 1)), np.float32)
        result = self._name()
        self.nodes.append(helper.make_node("Conv", [value, ones], [result], group=channels, kernel_shape=[1, 1]))
        return result

    def _channels(self, name: str) -> int:
        """Of a convolution's result; 0 for any other value."""
        maker = self.makers.get(name)
        kernel = self.weights.get(maker.input[1]) if maker and maker.op_type == "Conv" else None
        return kernel.dims[0] if kernel else 0

    def _up(self, name: str) -> str:
        if name not in self.lifted:
            self.lifted[name] = self._name()
            self.nodes.append(helper.make_node("Unsqueeze", [name, self._height], [self.lifted[name]]))
        return self.lifted[name]

    def _floats(self, name: str) -> Any:
        tensor = self.weights.get(name)
        return numpy_helper.to_array(tensor) if tensor and tensor.data_type == TensorProto.FLOAT else None

    def _constant(self, values: Any, dtype: Any = np.int64) -> str:
        name = self._name()
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def _name(self) -> str:
        self._names += 1
        return f"evalkit/{self._names}"


def _with_height(attributes: dict[str, Any]) -> dict[str, Any]:
    per_axis: list[str] = [key for key in ("kernel_shape", "strides", "dilations") if key in attributes]
    lifted = {key: [1, *attributes[key]] for key in per_axis}
    if "pads" in attributes:
        before, after = attributes["pads"]
        lifted["pads"] = [0, before, 0, after]
    return attributes | lifted

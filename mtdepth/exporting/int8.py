"""Exports that compute in 8-bit integers, with ranges measured on the user's frames.

Only the network's body is converted. Its last layers, and all that follows them, stay in float32:
256 steps are too few for depth.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mtdepth.errors import import_extra

# The others would each be wrapped in two conversions, which take longer than they save.
ONNX_OPERATORS = ["Conv", "Gemm", "Add", "Relu", "MaxPool"]
ONNX_OPERATORS_WITH_ATTENTION = ["Conv", "Gemm", "Relu"]  # a transformer's sums span too much


class Node(NamedTuple):
    name: str
    is_convolution: bool
    inputs: Sequence[object]
    outputs: Sequence[object]


def outside_the_body(nodes: Sequence[Node]) -> list[str]:
    """The body runs from the first convolutions up to the last ones, and without those.

    `nodes` are in the order in which they run.
    """
    started, after_one = set[str](), set[object]()
    for node in nodes:
        if node.is_convolution or after_one.intersection(node.inputs):
            started.add(node.name)
            after_one.update(node.outputs)
    unfinished, before_one = set[str](), set[object]()
    for node in reversed(nodes):
        if before_one.intersection(node.outputs):
            unfinished.add(node.name)
        if node.is_convolution or node.name in unfinished:
            before_one.update(node.inputs)
    body = started & unfinished
    return [node.name for node in nodes if node.name not in body]


class _Reader:
    """The frames, as ONNX Runtime's calibration asks for them."""

    def __init__(self, frames: Iterable[np.ndarray]) -> None:
        self._inputs = ({"image": frame[None]} for frame in frames)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def onnx_in_int8(model: Any, frames: Sequence[np.ndarray]) -> Any:
    onnx, tools = import_extra("onnx", "onnx"), import_extra("onnxruntime.quantization", "onnx")
    nodes = [Node(x.name, x.op_type == "Conv", x.input, x.output) for x in model.graph.node]
    operators = ONNX_OPERATORS
    if any(node.op_type == "Softmax" for node in model.graph.node):
        operators = ONNX_OPERATORS_WITH_ATTENTION
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        # Unsigned activations: only then does ONNX Runtime fuse a ReLU into its convolution.
        tools.quantize_static(
            model,
            path,
            _Reader(frames),
            op_types_to_quantize=operators,
            nodes_to_exclude=outside_the_body(nodes),
            per_channel=True,
            activation_type=tools.QuantType.QUInt8,
            weight_type=tools.QuantType.QInt8,
            extra_options={"CalibMovingAverage": True},  # one odd frame must not set a range
        )
        return onnx.load(path)


def litert_in_int8(in_float: bytes, converter: Any, frames: Sequence[np.ndarray]) -> bytes:
    """`in_float` is what a converter like this one gives. Each converts only once."""
    schema = import_extra("ai_edge_litert.schema_py_generated", "litert")
    model = schema.ModelT.InitFromPackedBuf(in_float)
    graph, codes = model.subgraphs[0], schema.BuiltinOperator
    nodes = []
    for operator in graph.operators:
        kind = model.operatorCodes[operator.opcodeIndex].builtinCode
        name = graph.tensors[operator.outputs[0]].name.decode()
        nodes.append(Node(name, kind == codes.CONV_2D, operator.inputs, operator.outputs))

    def inputs() -> Iterator[list[np.ndarray]]:
        return ([frame[None]] for frame in frames)

    converter.optimizations, converter.representative_dataset = [tf.lite.Optimize.DEFAULT], inputs
    # The debugger is TensorFlow's only way to leave some nodes in float32.
    options = tf.lite.experimental.QuantizationDebugOptions(
        denylisted_nodes=outside_the_body(nodes)
    )
    debugger = tf.lite.experimental.QuantizationDebugger(
        converter=converter, debug_dataset=inputs, debug_options=options
    )
    return debugger.get_nondebug_quantized_model()

"""The export writers. Each returns a function that runs the file just written."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mtdepth.core.card import ModelCard
from mtdepth.core.runtime import quietly
from mtdepth.core.weights import CARD_NAME, SAVED_MODEL_CARD, read_weights, write_weights_file
from mtdepth.errors import import_extra
from mtdepth.exporting.graph import image_spec, serving_function
from mtdepth.exporting.int8 import litert_in_int8, onnx_in_int8
from mtdepth.inference.backends import LiteRTBackend, OnnxBackend
from mtdepth.inference.keras_backend import KerasBackend
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Arrays
from mtdepth.io.files import json_text, write_json
from mtdepth.layers.forms import Form
from mtdepth.models.weights import named_weights

ONNX_OPSET = 18

Runner = Callable[[np.ndarray], Arrays]


class Numbers(NamedTuple):
    """How an ONNX or LiteRT file stores its weights, if not as float32."""

    float16: bool
    int8_frames: Sequence[np.ndarray]  # that calibrate it; empty for no int8


def _module(network: keras.Model, card: ModelCard, form: Form) -> tf.Module:
    # Plain variables on a plain module: saving the Keras model would store each weight twice.
    module = tf.Module()
    module.stored = [weight.value for weight in named_weights(network).values()]
    module.serve = serving_function(network, card, form)
    return module


def write_saved_model(
    network: keras.Model, card: ModelCard, path: Path, numbers: Numbers
) -> Runner:
    module = _module(network, card, Form.CPU_INFERENCE)
    tf.saved_model.save(module, str(path), signatures=module.serve)
    write_json(path / SAVED_MODEL_CARD, {**card.to_json(), "weights": list(named_weights(network))})
    loaded = tf.saved_model.load(str(path))

    def run(images: np.ndarray) -> Arrays:
        outputs = loaded.signatures["serving_default"](image=tf.constant(images))
        return {name: value.numpy() for name, value in outputs.items()}

    return run


def write_onnx(network: keras.Model, card: ModelCard, path: Path, numbers: Numbers) -> Runner:
    onnx, tf2onnx = import_extra("onnx", "onnx"), import_extra("tf2onnx", "onnx")
    os.environ["TF2ONNX_CATCH_ERRORS"] = "FALSE"  # or it copies every weight for each of its passes
    function = serving_function(network, card, Form.CONVERTER)
    with quietly():
        model, _ = tf2onnx.convert.from_function(function, [image_spec(card)], opset=ONNX_OPSET)
    _store_captured(onnx, model.graph, function.get_concrete_function())
    _round_scales_up(onnx, model.graph)
    if numbers.int8_frames:
        with quietly():
            model = onnx_in_int8(model, numbers.int8_frames)
    if numbers.float16:
        _halve_weights(onnx, model.graph)
    model.metadata_props.add(key=CARD_NAME, value=json_text(card.to_json()))
    path.write_bytes(model.SerializeToString())
    return OnnxBackend(path).results


def _store_captured(onnx: Any, graph: Any, function: Any) -> None:
    """The converter makes an input of each tensor that a layer holds, as Keras's Normalization
    does its mean."""
    captured = {inside.name: outside for outside, inside in function.graph.captures}
    for extra in [value for value in graph.input if value.name in captured]:
        values = captured[extra.name].numpy()
        graph.initializer.append(onnx.numpy_helper.from_array(values, extra.name))
        graph.input.remove(extra)


def _round_scales_up(onnx: Any, graph: Any) -> None:
    """A resize from 160 to 752 is stored as the float32 nearest to 4.7, which is below it, and
    ONNX rounds the size down: to 751. The next float32 gives 752 in every runtime."""
    names = {node.input[2] for node in graph.node if node.op_type == "Resize"}
    for tensor in graph.initializer:
        if tensor.name in names:
            scales = onnx.numpy_helper.to_array(tensor)
            scales = np.where(scales % 1, np.nextafter(scales, np.float32(np.inf)), scales)
            tensor.CopyFrom(onnx.numpy_helper.from_array(scales, tensor.name))


def _halve_weights(onnx: Any, graph: Any) -> None:
    """Store each kernel as float16 behind a cast, which runtimes fold as they load."""
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            values, name = onnx.numpy_helper.to_array(tensor), tensor.name
            if values.size >= 4096 and abs(values).max() < 6e4:
                tensor.CopyFrom(
                    onnx.numpy_helper.from_array(values.astype(np.float16), f"{name}16")
                )
                cast = onnx.helper.make_node(
                    "Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT
                )
                graph.node.insert(0, cast)


def write_litert(network: keras.Model, card: ModelCard, path: Path, numbers: Numbers) -> Runner:
    import_extra("ai_edge_litert.interpreter", "litert")
    module = _module(network, card, Form.CONVERTER)

    def new_converter() -> Any:
        function = module.serve.get_concrete_function()
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function], module)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        if numbers.float16:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16]
        return converter

    with quietly():
        content = new_converter().convert()
        if numbers.int8_frames:
            content = litert_in_int8(content, new_converter(), numbers.int8_frames)
    path.write_bytes(content)
    # LiteRT's convention for a model's associated files: a zip archive at its end.
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as appended:
        appended.writestr(CARD_NAME, json_text(card.to_json()))
    return LiteRTBackend(path).results


def write_weights(network: keras.Model, card: ModelCard, path: Path, numbers: Numbers) -> Runner:
    write_weights_file(path, card, {name: x.numpy() for name, x in named_weights(network).items()})
    model = Model(KerasBackend(*read_weights(path), path))

    def run(images: np.ndarray) -> Arrays:
        result = model.predict(images, unrectified=bool(card.unrectified))
        as_in_a_graph = {"depth_m": np.zeros(result.image.shape[:3])} if result.withheld else {}
        return {**result.maps, **as_in_a_graph}

    return run


WRITERS = {
    "saved_model": write_saved_model,
    "onnx": write_onnx,
    "litert": write_litert,
    "weights": write_weights,
}

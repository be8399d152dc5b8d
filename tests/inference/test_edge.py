"""Exports of fixed shapes, and in int8, for the runtimes of small boards."""

import dataclasses

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from ai_edge_litert import schema_py_generated as schema
from hypothesis import given, settings
from hypothesis import strategies as st

import mtdepth
from mtdepth.exporting.int8 import Node, outside_the_body
from mtdepth.images import read_image, resize_bilinear, to_network_size, write_image
from mtdepth.layers import resampling
from tests import layouts
from tests.inference.test_export import as_deployed, assert_agrees, untrained
from tests.support import CAMERA, edit

# Of the operators that docs/operators.md of onnx/onnx-tensorrt lists as supported, those we need.
TENSORRT = """Abs Add ArgMax AveragePool BatchNormalization Cast Concat Conv Div Elu Erf Floor
Gather Gemm GlobalAveragePool Greater Less MatMul Max MaxPool Min Mul Pad Reciprocal ReduceMean
Relu Reshape Resize Sigmoid Slice Softmax Split Sqrt Squeeze Sub Transpose Unsqueeze"""
# Likewise from TensorFlow's lite/tools/versioning/gpu_compatibility.cc.
GPU_DELEGATE = """ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CAST CONCATENATION CONV_2D DEPTHWISE_CONV_2D
DIV ELU FLOOR FULLY_CONNECTED GATHER GELU GREATER LESS LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL
PAD RELU RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RSQRT SLICE SOFTMAX SPLIT SQRT SQUARE
SQUARED_DIFFERENCE STRIDED_SLICE SUB TRANSPOSE"""
FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
RECIPES = ["tiny", *(pytest.param(x, marks=pytest.mark.slow) for x in ("fast", "best", "paper"))]


@pytest.fixture
def image(unseen):
    return read_image(unseen / "left/000100.png")[None]


def in_openvino(path, images):
    results = openvino.Core().compile_model(path, "CPU", FLOAT32)({"image": images})
    return {
        name: results[name]
        for name in ("depth_m", "disparity_px", "labels", "uncertainty")
        if any(name in port.names for port in results)
    }


def in_opencv(path, images):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(images)
    names = network.getUnconnectedOutLayersNames()
    return dict(zip(names, network.forward(names), strict=True))


@pytest.mark.parametrize("name", RECIPES)
def test_a_fixed_onnx_file_runs_in_other_runtimes_and_suits_tensorrt(cli, image, tmp_path, name):
    run, path = untrained(tmp_path / "run", name, (CAMERA,)), tmp_path / "model.onnx"
    cli("export", model=run, out=path, input_size="288x96")
    expected = mtdepth.load(run).predict(image)
    for outputs in in_openvino(path, image), in_opencv(path, image):
        assert_agrees(outputs, expected)
    assert_agrees(mtdepth.load(path).predict(image).maps, expected)
    with pytest.raises(Exception, match="invalid dimensions"):
        onnxruntime.InferenceSession(path).run(None, {"image": image[:, 1:]})

    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    assert {node.op_type for node in graph.node} <= set(TENSORRT.split())
    for value in [*graph.input, *graph.value_info, *graph.output]:
        assert all(side.dim_value for side in value.type.tensor_type.shape.dim), value.name
    inner_types = {value.type.tensor_type.elem_type for value in graph.value_info}
    assert onnx.TensorProto.UINT8 not in inner_types


@pytest.mark.parametrize("name", RECIPES)
def test_a_fixed_litert_file_suits_the_gpu_delegate(cli, image, tmp_path, name):
    run, path = untrained(tmp_path / "run", name, (CAMERA,)), tmp_path / "model.tflite"
    cli("export", model=run, out=path, input_size="288x96")
    assert_agrees(as_deployed(path)(image), mtdepth.load(run).predict(image))
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    # It leaves the labels' ARG_MAX, which comes after the network, to the CPU.
    assert {names[x.builtinCode] for x in model.operatorCodes} <= {*GPU_DELEGATE.split(), "ARG_MAX"}
    for tensor in model.subgraphs[0].tensors:
        assert tensor.shapeSignature is None and len(np.atleast_1d(tensor.shape)) <= 4


def test_a_saved_model_runs_in_openvino(cli, run, image, tmp_path):
    cli("export", model=run, out=tmp_path / "saved", input_size="288x96")
    assert_agrees(in_openvino(tmp_path / "saved", image), mtdepth.load(run).predict(image))


def test_a_fixed_export_of_whole_cityscapes_frames_takes_any_image_from_python(
    cli, image, tmp_path
):
    top = dataclasses.replace(layouts.FULL_CITYSCAPES, height=819)
    run = untrained(tmp_path / "run", "tiny", (top,), "cityscapes", (32, 64))
    edit(run / "recipe.json", top_share=0.8)
    cli("export", "--same_camera", model=run, out=tmp_path / "m.onnx", input_size="256x128")
    model, fixed = mtdepth.load(run), mtdepth.load(tmp_path / "m.onnx")
    frames = np.stack([resize_bilinear(image[0], 128, 256)] * 2)
    result, expected = fixed.predict(frames), model.predict(frames, same_camera=True)
    np.testing.assert_allclose(result.depth_m, expected.depth_m, rtol=2e-3)
    assert not result.depth_m[:, 102:].any() and result.depth_m[:, :102].all()
    assert fixed.run(np.zeros((3, 32, 64, 3), np.uint8))["labels"].shape == (3, 32, 64)
    assert fixed.predict(image[0]).depth_m is None


@settings(max_examples=20)
@given(st.integers(8, 200), st.integers(8, 300))
def test_the_resize_of_a_fixed_graph_is_the_one_resize(height, width):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    pixels = resampling.to_network_size(resampling.tf.constant(image[None], "float32"), 32, 64)
    differences = abs(pixels.numpy()[0] - to_network_size(image, 32, 64))
    assert differences.max() <= 1 and differences.mean() < 0.03


def test_the_body_lies_between_the_first_convolution_and_the_heads():
    nodes = [
        Node("scale", False, ["image"], ["a"]),
        Node("stem", True, ["a"], ["b"]),
        Node("relu", False, ["b"], ["c"]),
        Node("mean", False, ["c"], ["novelty"]),
        Node("head", True, ["c"], ["d"]),
        Node("sigmoid", False, ["d"], ["depth"]),
    ]
    assert outside_the_body(nodes) == ["scale", "mean", "head", "sigmoid"]


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_an_int8_export_holds_integers_and_stays_near_its_model(
    cli, run, street, image, tmp_path, name
):
    path = tmp_path / name
    output = cli("export", "--int8", model=run, out=path, data=street, input_size="288x96")
    assert output.count("\n") == 1
    result, expected = (mtdepth.load(model).predict(image) for model in (path, run))
    assert 1e-5 < np.mean(abs(result.depth_m / expected.depth_m - 1)) < 0.03
    if name == "model.onnx":
        kernels = [x for x in onnx.load(path).graph.initializer if x.dims[2:] == [3, 3]]
        in_int8 = [x.data_type == onnx.TensorProto.INT8 for x in kernels]
    else:
        tensors = schema.ModelT.InitFromPackedBuf(path.read_bytes()).subgraphs[0].tensors
        kernels = [
            x for x in tensors if list(np.atleast_1d(x.shape)[1:3]) == [3, 3] and x.shape[0] > 1
        ]
        in_int8 = [x.type == schema.TensorType.INT8 for x in kernels]
    assert np.mean(in_int8) > 0.85


def test_an_int8_export_that_strays_is_not_written(cli, run, street, tmp_path, monkeypatch):
    monkeypatch.setattr("mtdepth.exporting.frames.MAX_CHANGE", 1e-6)
    refusal = cli.refused("export", "--int8", model=run, out=tmp_path / "m.onnx", data=street)
    assert "the depth changes by" in refusal and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input_size=96x288"], "Keep that shape"),
        (["--input_size=576x192"], "--same_camera"),
        (["--input_size=288"], "WIDTHxHEIGHT"),
        (["--int8"], "--data=DIR"),
        (["--int8", "--float16", "--data=few"], "Give one"),
        (["--int8", "--data=few"], "holds 1 images"),
        (["--int8", "--data=square"], "as it will get them"),
    ],
)
def test_a_mistaken_export_is_refused(cli, run, image, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / "few/a.png", image[0])
    for number in range(4):
        write_image(tmp_path / f"square/{number}.png", image[0, :, :96])
    assert cause in cli.refused("export", *flags, model=run, out="m.onnx")

"""Distilling: from an mtdepth model, and from an ONNX model of relative inverse depth."""

import json
import shutil

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import mtdepth
from mtdepth.data.targets.teacher import fitted
from mtdepth.demo.street import CLASSES
from mtdepth.images import find_files, read_image, to_network_size, write_image
from mtdepth.training.preparation import prepare
from mtdepth.training.sources import open_sources
from mtdepth.training.teacher import open_teacher
from tests import layouts
from tests.support import CAMERA, TINY, edit, read, tiny

pytestmark = pytest.mark.usefixtures("eager")


def prepared(folder, teacher, **changes):
    inputs = {"data": folder, "teacher": str(teacher), "list": None, "labels": None}
    recipe = tiny("fast", height=32, width=96, max_disparity=0.0, start_disparity=0.0, **changes)
    return prepare(open_sources(inputs | {"val_list": None}, recipe, False), False)


def relative_model(path, values):
    """With Depth Anything V2's interface. It gives the map `values` for any image."""
    nodes = [
        helper.make_node("ReduceMean", ["pixel_values"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "values"], ["predicted_depth"]),
    ]
    graph = helper.make_graph(
        nodes,
        "depth",
        [helper.make_tensor_value_info("pixel_values", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("predicted_depth", TensorProto.FLOAT, ["n", "y", "x"])],
        [
            numpy_helper.from_array(np.float32(values)[None], "values"),
            numpy_helper.from_array(np.zeros((), np.float32), "zero"),
        ],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), path
    )
    return path


@pytest.fixture
def photos(unseen, tmp_path):
    return shutil.copytree(unseen / "left", tmp_path / "photos")


@given(st.floats(0.01, 1000), st.floats(-5, 5))
def test_a_scale_and_a_shift_are_found_despite_gaps_and_wrong_hints(scale, shift):
    random = np.random.default_rng(0)
    truth = random.uniform(0.02, 0.3, (30, 40)).astype(np.float32)
    hints = truth.copy()
    hints[:5], hints[5:10] = random.uniform(0.01, 1, (5, 40)), 0
    np.testing.assert_allclose(fitted(scale * (truth + shift), hints, True), truth, rtol=0.03)
    np.testing.assert_allclose(fitted(scale * truth, hints, False), truth, rtol=0.01)
    assert not fitted(scale / truth, hints, True).any()


def test_plain_images_take_the_teachers_metres_and_labels(run, photos):
    data, teacher = prepared(photos, run), mtdepth.load(run)
    batch = data.pool.batch(data.records)
    images = [to_network_size(read_image(path), 32, 96) for path in find_files(photos)]
    expected = teacher.run(np.stack(images))
    assert data.cameras == teacher.card.cameras and data.pool.classes.names == CLASSES.names
    np.testing.assert_allclose(batch["left.teacher"][..., 0], expected["disparity"], rtol=2e-3)
    assert np.mean(batch["left.labels"][..., 0] == expected["labels"]) > 0.999


def test_a_student_inherits_what_its_teacher_saw_and_resumes_only_with_it(
    cli, run, street, video, photos, tmp_path
):
    student = tmp_path / "student"
    flags = {"teacher": run, "out": student, "steps": 1, "recipe": "tiny", "batch_size": 16}
    cli("train", *TINY[:-1], data=f"{video},{photos}", **flags)
    assert read(student / "status.json")["train/teacher"] > 0
    assert "trained on" in cli.refused("evaluate", data=street, model=student)
    cli("train", out=student, steps=2)
    other = shutil.copytree(student, tmp_path / "other")
    assert "--teacher is another" in cli.refused("train", out=student, steps=3, teacher=other)


def test_a_teacher_gives_no_metres_to_another_camera(cli, run, photos, tmp_path):
    def refused(folder=photos):
        return cli.refused("train", *TINY, data=folder, teacher=run, out=tmp_path / "r", steps=1)

    for path in find_files(photos):
        write_image(path, to_network_size(read_image(path), 48, 144))
    assert "144x48" in refused() and "calibration.json" in refused()
    CAMERA.resized(144, 48).write(photos / "calibration.json")
    assert prepared(photos, run).cameras[0].depth_m(1.0) == pytest.approx(CAMERA.depth_m(1.0))
    edit(photos / "calibration.json", fx=100.0)
    assert "another lens" in refused()
    assert "not only photographs" in refused(tmp_path)


def test_relative_depth_takes_its_metres_from_each_frames_hints(cli, own_street, photos, tmp_path):
    for path in own_street.glob("*/*.png"):
        if path.stem != "000000":
            path.unlink()
    truth_m = mtdepth.images.read_depth(own_street / "depth/000000.png")
    inverse = np.divide(1, truth_m, out=np.zeros_like(truth_m), where=truth_m > 0)
    teacher = relative_model(tmp_path / "relative.onnx", 37 * inverse + 2)
    data = prepared(own_street, teacher)
    disparity = data.pool.batch(data.records)["left.teacher"][0, ..., 0]
    small_m = truth_m[1::3, 1::3]
    near = (small_m > 0) & (small_m < 20)
    assert np.median(abs(CAMERA.depth_m(disparity[near]) / small_m[near] - 1)) < 0.04

    def refused(**flags):
        return cli.refused("train", *TINY, out=tmp_path / "run", steps=1, **flags)

    assert "gives no metres" in refused(data=photos, teacher=teacher)
    metres = relative_model(tmp_path / "metres.onnx", truth_m)
    assert "inverse depth" in refused(data=own_street, teacher=metres)
    assert "mtdepth label" in refused(data=own_street, teacher=layouts.segformer(tmp_path / "s"))


@pytest.mark.parametrize("has_config", [True, False])
def test_depth_anything_is_shown_images_as_its_config_says(tmp_path, monkeypatch, has_config):
    file, seen = relative_model(tmp_path / "model.onnx", np.ones((2, 2))), []
    if has_config:
        size = {"height": 518, "width": 518}
        config = {"size": size, "keep_aspect_ratio": True, "ensure_multiple_of": 14}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    teacher = open_teacher(str(file))
    monkeypatch.setattr(
        "onnxruntime.InferenceSession.run",
        lambda self, names, feed: seen.append(feed["pixel_values"]) or [np.ones((1, 2, 2))],
    )
    teacher.run(np.full((192, 640, 3), 255, np.uint8))
    teacher.run(np.zeros((1080, 1920, 3), np.uint8))
    assert [pixels.shape for pixels in seen] == [(1, 3, 154, 518), (1, 3, 518, 924)]
    np.testing.assert_allclose(seen[0][0, :, 0, 0], [2.2489, 2.4286, 2.64], rtol=1e-4)


def test_a_student_of_plain_images_keeps_its_teachers_mask(cli, own_street, photos, tmp_path):
    mask = np.full((96, 288), 255, np.uint8)
    mask[84:] = 0
    write_image(own_street / "mask.png", mask)
    cli("train", *TINY, data=own_street, out=tmp_path / "teacher", steps=1)
    data = prepared(photos, tmp_path / "teacher")
    taught = data.pool.batch(data.records)["left.teacher"][0, ..., 0] > 0
    for shown in data.mask(), taught:
        assert shown[:27].all() and not shown[28:].any()

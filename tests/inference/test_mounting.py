"""Another camera on another mounting, on the rendered street, whose depth is exact."""

import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mtdepth
from mtdepth.demo.drive import camera_pose
from mtdepth.demo.street import CAMERA_HEIGHT_M, Street, pole
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.mounting import Mounting
from mtdepth.images import read_depth, write_image
from mtdepth.inference.model import Model
from mtdepth.inference.predict import predict_files
from mtdepth.inference.viewpoint import Viewpoint
from tests.inference.test_model import CAMERA, Oracle, wall
from tests.support import TINY

OTHER = Camera(480, 300, 420.0, 420.0, 230.0, 160.0, 0.5)
EMPTY = Street((-99, 99), [pole(98, 1)], 1)
LENS = {"focal_px": 420, "principal_point": (230, 160)}


class ReadsRows(Oracle):
    """As a network on an empty road: each row has the depth of the training camera's ground."""

    def __init__(self, pitch_deg=0.0):
        super().__init__()
        self.card = dataclasses.replace(self.card, mounting=Mounting(CAMERA_HEIGHT_M, pitch_deg))
        camera = CAMERA.resized(192, 64)
        depth_m = view(camera, CAMERA_HEIGHT_M, pitch_deg, EMPTY)[1]
        self.disparity = np.where(depth_m > 0, camera.depth_m(depth_m + 1e-9), 1e-5).astype("f4")

    def __call__(self, images):
        return super().__call__(images | 1) | {
            "disparity": np.stack([self.disparity] * len(images))
        }


def view(camera, height_m, pitch_deg, street, x_m=0.0):
    return street.view(camera, camera_pose([x_m, CAMERA_HEIGHT_M - height_m, 0], 0, pitch_deg))


@settings(max_examples=15)
@given(st.floats(0.4, 3), st.floats(-6, 10), st.floats(-2, 6))
def test_the_ground_is_at_its_true_depth_from_any_height_and_pitch(height_m, pitch_deg, trained):
    image, truth_m, _ = view(OTHER, height_m, pitch_deg, EMPTY)
    model = Model(ReadsRows(trained))
    depth_m = model.predict(image, **LENS, camera_height_m=height_m, pitch_deg=pitch_deg).depth_m
    ground = (truth_m > 5 * height_m) & (truth_m < 15 * height_m) & (depth_m > 0)
    assert ground.sum() > 5000
    assert np.median(abs(depth_m[ground] / truth_m[ground] - 1)) < 0.002


@pytest.mark.parametrize("pitch_deg", [-3, 0, 2.2, 8])
def test_the_pitch_is_estimated_from_the_streets_lines(pitch_deg):
    images = [view(OTHER, 1.2, pitch_deg, Street.random(seed))[0] for seed in range(3)]
    note = Model(ReadsRows()).predict(images, **LENS, camera_height_m=1.2).note
    assert float(note.partition("--pitch_deg=")[2].rstrip(".")) == pytest.approx(pitch_deg, abs=0.3)


def test_all_the_files_of_a_command_share_one_estimate(tmp_path, caplog):
    images = view(OTHER, 1.2, 4, Street.random(0))[0], wall(300, 480)
    for number, image in enumerate(images):
        write_image(tmp_path / f"in/{number}.png", image)
    model = Model(ReadsRows())
    predict_files(model, [tmp_path / "in"], tmp_path, None, Viewpoint(**LENS, camera_height_m=1.2))
    assert np.array_equal(*(read_depth(tmp_path / f"{n}.depth.png") for n in (0, 1)))
    assert float(re.search(r"pitch_deg=(\d(\.\d)?)", caplog.text)[1]) == pytest.approx(4, abs=0.3)
    assert "No lines" in model.predict(images[1], **LENS, camera_height_m=1.2).note


def test_a_focal_length_alone_gives_no_metres_unless_the_image_is_a_crop():
    model = Model(ReadsRows())
    result = model.predict(wall(300, 480), **LENS)
    assert result.depth_m is None and "--camera_height_m" in result.note
    crop = model.predict(wall(96, 288), 200, same_camera=True).depth_m
    np.testing.assert_allclose(crop[60:90], model.predict(wall()).depth_m[76:106, 48:-48], 0.01)


def test_a_photo_that_only_has_the_training_cameras_shape_gets_no_metres():
    result = Model(Oracle()).predict(wall(1280, 3840))
    assert result.depth_m is None and result.labels is not None
    assert "--same_camera" in result.note and "384x128" in result.note


@pytest.mark.parametrize(
    ("backend", "mounting", "cause"),
    [
        (ReadsRows, {"camera_height_m": 160}, "in metres"),
        (ReadsRows, {"camera_height_m": float("nan")}, "in metres"),
        (ReadsRows, {"camera_height_m": 1, "pitch_deg": 90}, "from level"),
        (Oracle, {"camera_height_m": 1.2}, "this model has none"),
    ],
)
def test_a_mounting_that_cannot_be_used_is_refused(backend, mounting, cause):
    with pytest.raises(UserError, match=cause):
        Model(backend()).predict(wall(), 200, **mounting)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("recipe", "height_m", "pitch_deg"), [("fast", 1.1, 4), ("paper", 2, -1)])
def test_training_measures_the_height_and_pitch(cli, tmp_path, recipe, height_m, pitch_deg):
    for seed in range(6):
        for side, x_m in ("left", 0), ("right", CAMERA.baseline_m):
            image = view(CAMERA, height_m, pitch_deg, Street.random(seed), x_m)[0]
            write_image(tmp_path / f"rig/{side}/{seed}.png", image)
    CAMERA.write(tmp_path / "rig/calibration.json")
    flags = {"data": tmp_path / "rig", "out": tmp_path / "run", "recipe": recipe, "steps": 1}
    cli("train", *TINY, "--nosemantic", **flags)
    mounting = mtdepth.load(tmp_path / "run").card.mounting
    assert mounting.height_m == pytest.approx(height_m, rel=0.02)
    assert mounting.pitch_deg == pytest.approx(pitch_deg, abs=0.3)

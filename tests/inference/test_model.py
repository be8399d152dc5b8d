"""Geometry around the network, with a stand-in whose answer is known: it reads depth in
metres from the red channel, and the label from the green."""

import dataclasses

import cv2
import numpy as np
import pytest
from plyfile import PlyData

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera, RawCamera
from mtdepth.images import read_depth, read_ids, read_image, write_image
from mtdepth.inference.cloud import point_cloud
from mtdepth.inference.model import Model
from mtdepth.inference.predict import predict_files
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.video import Video, video_writer
from tests.support import read, tiny

CAMERA = Camera(384, 128, 200.0, 200.0, 191.5, 63.5, 0.5)
WIDER_LENS = RawCamera(
    384, 128, "pinhole", (160, 0, 191.5, 0, 160, 63.5, 0, 0, 1), (0,) * 4, tuple(np.eye(3).flat)
)


class Oracle:
    rectifies, size = False, (64, 192)

    def __init__(self, camera=CAMERA):
        classes = ClassTable.from_names(["wall", "sky"])
        self.card = ModelCard(tiny(height=64, width=192), (camera,), classes, "stereo", frozenset())
        self.seen = []

    def __call__(self, images):
        self.seen += list(images)
        labels = (images[..., 1] > 127).astype(np.uint8)
        disparity_px = 100 * 0.5 / images[..., 0].astype(np.float32)
        return {"disparity": disparity_px / images.shape[2], "labels": labels}

    def fingerprint(self):
        return repr(self.card)


def wall(height=128, width=384, metres=10):
    return np.full((height, width, 3), (metres, 0, 0), np.uint8)


def with_square(image, side):
    row, column = (size // 2 - side // 2 for size in image.shape[:2])
    image[row : row + side, column : column + side] = 5, 255, 0
    return image


@pytest.mark.parametrize("size", [(128, 384), (64, 194), (999, 3000)])
def test_any_resize_of_the_training_camera_gives_metres(size):
    result = Model(Oracle()).predict(wall(*size), same_camera=True)
    assert result.depth_m.shape == result.labels.shape == size
    np.testing.assert_allclose(result.depth_m, 10, rtol=1e-5)
    np.testing.assert_allclose(result.disparity_px, result.camera.fx * 0.5 / 10, rtol=1e-5)
    assert result.camera.fx == pytest.approx(200 * size[1] / 384)


def test_a_batch_is_its_images():
    result = Model(Oracle()).predict([wall(metres=4), wall(metres=9)])
    assert result.depth_m[:, 0, 0] == pytest.approx([4, 9])


@pytest.mark.parametrize("focal_px", [None, 3000])
def test_another_shape_or_too_narrow_a_view_gives_no_metres(focal_px):
    result = Model(Oracle()).predict(wall(200, 200), focal_px)
    assert result.depth_m is None and result.labels.shape == (200, 200)
    assert ("--focal_px" if focal_px is None else "20%") in result.note


@pytest.mark.parametrize(
    ("size", "focal_px"), [((100, 200), 200), ((200, 900), 400), ((64, 700), 100)]
)
def test_another_lens_is_shown_to_the_network_at_the_training_scale(size, focal_px):
    backend = Oracle()
    image = with_square(wall(*size), focal_px // 5)
    result = Model(backend).predict(image, focal_px)
    middle = backend.seen[len(backend.seen) // 2]
    assert (middle[..., 1] > 127).sum(0).max() == 100 // 5
    assert np.mean(abs(result.depth_m - image[..., 0]) < 0.01) > 0.97
    assert np.mean(result.labels == (image[..., 1] > 0)) > 0.99
    assert result.disparity_px[0, 0] == pytest.approx(focal_px * 0.5 / 10)


def test_rows_outside_the_training_view_have_labels_but_no_depth():
    image = wall(400, 384)
    image[:60, :, 1] = 255
    result = Model(Oracle()).predict(image, 200)
    assert not result.depth_m[:125].any() and not result.depth_m[-125:].any()
    np.testing.assert_allclose(result.depth_m[136:264], 10, rtol=1e-5)
    assert result.labels[:50].all() and not result.labels[70:].any()


def test_raw_frames_must_be_declared_and_are_rectified():
    backend = Oracle(dataclasses.replace(CAMERA, raw=WIDER_LENS))
    image = with_square(wall(), 32)
    with pytest.raises(UserError, match="--unrectified"):
        Model(backend).predict(image)
    assert Model(backend, unrectified=False).predict(image).labels[64].sum() == 32
    result = Model(backend, unrectified=True).predict(image)
    assert result.labels[64].sum() == 32 * 200 // 160 and result.camera == CAMERA
    with pytest.raises(UserError, match="mtdepth rectify"):
        Model(Oracle(), unrectified=True)


def test_a_size_that_only_raw_frames_have_tells(tmp_path):
    model = Model(
        Oracle(dataclasses.replace(CAMERA, raw=dataclasses.replace(WIDER_LENS, height=160)))
    )
    write_image(tmp_path / "raw.png", wall(160))
    predict_files(model, [tmp_path / "raw.png"], tmp_path / "out")
    assert read_depth(tmp_path / "out/raw.depth.png").shape == (128, 384)
    assert read(tmp_path / "out/raw.camera.json")["fx"] == 200


@pytest.mark.parametrize("image", [np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), "a.png"])
def test_what_is_not_an_image_is_refused(image):
    with pytest.raises(UserError, match="uint8 RGB"):
        Model(Oracle()).predict(image)


def test_a_tree_is_mirrored_and_no_two_inputs_share_an_output(tmp_path):
    names = {"a/x.png": 4, "a/x.BMP": 5, "a/sub/x.png": 6, "b/a/sub/x.png": 7, "a/v1.2.png": 8}
    for name, metres in names.items():
        write_image(tmp_path / name, wall(metres=metres))
    write_image(tmp_path / "a/square.png", wall(50, 50))
    predict_files(Model(Oracle()), [tmp_path / "a", tmp_path / "b/a"], tmp_path / "out")
    depths = {
        str(p.relative_to(tmp_path / "out")): read_depth(p)[0, 0]
        for p in tmp_path.rglob("*.depth.png")
    }
    stems = "a/x.png", "a/x.BMP", "a/sub/x", "b/a/sub/x", "a/v1.2"
    assert depths == {f"{stem}.depth.png": m for stem, m in zip(stems, names.values(), strict=True)}
    assert read_ids(tmp_path / "out/a/square.labels.png").shape == (50, 50)
    assert read_image(tmp_path / "out/a/square.preview.jpg").shape[1] == 480


def test_a_corrupt_file_is_reported_after_the_others_are_written(tmp_path):
    write_image(tmp_path / "in/b.png", wall())
    (tmp_path / "in/a.jpg").write_text("not a picture")
    with pytest.raises(UserError, match=r"1 of 2 inputs failed.*a\.jpg"):
        predict_files(Model(Oracle()), [tmp_path / "in"], tmp_path / "out")
    assert (tmp_path / "out/b.depth.png").exists()


def test_a_cloud_is_in_metres_without_sky_or_smeared_edges(tmp_path):
    image = wall()
    image[:, 201:, 0], image[:32, :, 1] = 20, 255
    write_image(tmp_path / "a.png", image)
    predict_files(
        Model(Oracle()),
        [tmp_path / "a.png"],
        tmp_path,
        ["cloud", "npy"],
        Viewpoint(None, (100, 64)),
    )
    points = PlyData.read(tmp_path / "a.ply")["vertex"]
    assert np.minimum(abs(points["z"] / 10 - 1), abs(points["z"] / 20 - 1)).max() < 0.12
    extent = [points["x"].min(), points["x"].max(), points["y"].min(), points["y"].max()]
    assert extent == pytest.approx([-5, 28.3, -3.2, 6.3], abs=1e-3)
    assert set(points["red"]) == {10, 20}
    assert np.load(tmp_path / "a.depth.npy")[50, 50] == pytest.approx(10)


def test_a_video_keeps_one_colour_scale_whatever_else_is_in_the_frame(tmp_path):
    with video_writer(tmp_path / "drive.mp4", 12) as write:
        for near_m in 10, 100, 200:
            write(np.hstack([wall(128, 192, 40), wall(128, 192, near_m)]))
    assert predict_files(Model(Oracle()), [tmp_path / "drive.mp4"], tmp_path / "out") == 3
    assert read_depth(tmp_path / "out/drive/000001.depth.png")[60, 300] == pytest.approx(100, abs=5)
    video = Video(tmp_path / "out/drive.preview.mp4")
    colours = np.array([frame[240, 100] for frame in video], float)
    assert video.frames_per_s == 12 and len(colours) == 3 and np.ptp(colours, axis=0).max() < 12


def test_a_cloud_keeps_a_car_and_the_ground_and_no_streak_from_its_soft_edge():
    classes = ClassTable.from_names(["wall", "road", "car"])
    card = dataclasses.replace(Oracle().card, classes=classes)
    ground = (np.arange(128)[:, None] - CAMERA.cy) / CAMERA.fy / 1.6 * np.ones(384)
    inverse, labels = np.maximum(ground, 1 / 20), (ground > 1 / 20).astype(np.uint8)
    inverse[60:96, 170:214], labels[60:96, 170:214] = 1 / 10, 2
    depth_m = 1 / cv2.GaussianBlur(inverse, (0, 0), 4).astype(np.float32)
    prediction = Prediction(
        np.dstack([labels] * 3), {"depth_m": depth_m, "labels": labels}, CAMERA, ""
    )
    points = point_cloud(prediction, card)
    assert np.sum((depth_m[:76] > 13) & (depth_m[:76] < 18.5)) > 400
    assert not np.any((points.z > 13) & (points.z < 18.5) & (points.y < 1))
    assert (np.bincount(points.red) / np.bincount(labels.ravel()) > [0.8, 0.8, 0.5]).all()

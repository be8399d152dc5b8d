"""`--steady`, on scenes whose true depth and labels are known."""

import dataclasses
import functools
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtdepth.core.classes import IGNORE
from mtdepth.demo.drive import CAMERA, CarAhead, Drive, weaving_path
from mtdepth.demo.street import CLASSES
from mtdepth.images import read_depth, write_image
from mtdepth.inference.model import Model
from mtdepth.inference.predict import predict_files
from mtdepth.inference.prediction import Prediction
from mtdepth.inference.steady import Steadier
from tests.inference.test_model import Oracle, wall

CARD = dataclasses.replace(Oracle().card, classes=CLASSES)
CAR = CLASSES.names.index("car")


@functools.cache
def drive(seed, step_m, car_m_s):
    scene = Drive.random(seed, CarAhead(20, car_m_s))
    poses = weaving_path([step_m] * 11)
    return [scene.render(CAMERA, pose, number / 10) for number, pose in enumerate(poses)]


def predicted(image, depth_m, labels=None, **maps):
    depth_m = np.float32(depth_m * np.ones(image.shape[:2]))
    disparity_px = np.divide(100, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
    maps |= {"depth_m": depth_m, "disparity_px": disparity_px}
    return Prediction(image, maps if labels is None else maps | {"labels": labels}, CAMERA, "")


def steadied(predictions):
    return list(map(Steadier(CARD), predictions))


def texture(seed, height=96, width=160):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 4 + 1, width // 4 + 1, 3))
    return cv2.resize(np.uint8(noise), (width, height))


def flickering(image, count=9):
    return [predicted(image, 10 * 1.05 ** (-1) ** number) for number in range(count)]


def test_a_noisy_moving_scene_comes_nearer_its_true_depth_and_labels():
    random, truth, noisy = np.random.default_rng(0), drive(1, 1, 0), []
    for image, depth_m, labels in truth:
        field, blots = (cv2.resize(random.normal(size=(8, 24)), CAMERA.size) for _ in "ab")
        wrong = np.where(blots > 0.8, (labels + 1) % len(CLASSES), labels)
        noisy.append(predicted(image, depth_m * np.exp(0.08 * field), wrong))

    def errors(results):
        found = []
        for result, (_, depth_m, labels) in list(zip(results, truth, strict=True))[7:]:
            ratios = result.depth_m[depth_m > 0] / depth_m[depth_m > 0]
            found.append([np.median(abs(ratios - 1)), np.mean(result.labels != labels)])
        return np.mean(found, 0)

    assert (errors(steadied(noisy)) < errors(noisy) * [0.7, 0.3]).all()


@pytest.mark.parametrize(("step_m", "car_m_s"), [(0, -10), (1, 0), (0.5, -7), (1, 10)])
def test_a_car_is_never_late_whichever_of_us_moves(step_m, car_m_s):
    truth = drive(1, step_m, car_m_s)
    results = steadied(predicted(*view) for view in truth)
    for result, (_, depth_m, labels) in zip(results, truth, strict=True):
        ahead = abs(np.arange(CAMERA.width) - CAMERA.cx) * depth_m / CAMERA.fx < 1.2
        car = ahead & (labels == CAR)
        assert np.median(result.depth_m[car] / depth_m[car]) == pytest.approx(1, abs=0.02)
        assert np.mean(result.labels[car] == CAR) > 0.85  # its outline is rounded


def test_a_wall_that_grows_comes_nearer_through_the_flicker():
    depths_m, frames = 20 - np.arange(12), []
    for number, metres in enumerate(depths_m):
        zoom = cv2.getRotationMatrix2D((80, 48), 0, 20 / metres)
        image = cv2.warpAffine(texture(0), zoom, (160, 96))
        frames.append(predicted(image, metres * 1.05 ** (-1) ** number))
    found_m = [np.median(result.depth_m) for result in steadied(frames)]
    assert found_m[-4:] == pytest.approx(depths_m[-4:], abs=0.25)  # a frame's lag is 1 m


def test_an_approach_that_the_picture_does_not_show_is_not_late_either():
    depths_m = [30, 30, 30, 29, 28, 27, 26]
    results = Model(Oracle()).stream((wall(metres=x) for x in depths_m), steady=True)
    assert [result.depth_m[64, 192] for result in results] == pytest.approx(depths_m, rel=0.002)


def test_what_steps_into_view_has_its_depth_and_label_at_once():
    scene, labels = texture(0) // 2, np.zeros((96, 160), np.uint8)
    before = [predicted(scene, 30, labels)] * 5
    scene, labels = scene.copy(), labels.copy()
    scene[30:60, 60:80], labels[30:60, 60:80] = 255, CAR
    last = steadied([*before, predicted(scene, np.where(labels, 5, 30), labels)])[-1]
    assert last.depth_m[33:57, 63:77] == pytest.approx(5) and last.labels[33:57, 63:77].all()


@pytest.mark.parametrize("break_", ["none", "cut", "withheld", "size"])
def test_the_past_is_forgotten_at_a_break(break_):
    image = {"cut": texture(1), "size": texture(0, 100)}.get(break_, texture(0))
    between = [Prediction(image, {}, CAMERA, "", withheld=True)] if break_ == "withheld" else []
    last = steadied([*flickering(texture(0)), *between, predicted(image, 9.5)])[-1]
    assert (last.depth_m == 9.5).all() == (break_ != "none")


def test_a_cut_between_two_streets_under_one_sky_is_seen():
    other = predicted(*Drive.random(2).render(CAMERA, np.eye(4)))
    assert steadied([*(predicted(*view) for view in drive(1, 1, 0)[:4]), other])[-1] is other


@settings(max_examples=25)
@given(st.integers(1, 150), st.integers(1, 400), st.floats(0.01, 0.5), st.integers(0, 9))
def test_holes_stay_and_no_depth_moves_by_more_than_its_uncertainty(height, width, doubt, seed):
    random, frames = np.random.default_rng(seed), []
    for _ in range(4):
        hole = random.random((height, width)) < 0.01
        labels = np.uint8(np.where(hole, IGNORE, random.integers(0, 3, hole.shape)))
        depth_m, uncertainty = random.uniform(5, 50) * ~hole, np.full(hole.shape, doubt, np.float32)
        frames.append(
            predicted(texture(0, height, width), depth_m, labels, uncertainty=uncertainty)
        )
    for own, result in zip(frames, steadied(frames), strict=True):
        known = own.depth_m > 0
        assert np.array_equal(result.depth_m > 0, known)
        assert np.array_equal(result.labels != IGNORE, known)
        assert (abs(np.log(result.depth_m[known] / own.depth_m[known])) <= doubt + 1e-5).all()
        np.testing.assert_allclose((result.depth_m * result.disparity_px)[known], 100, rtol=1e-5)
        assert result.uncertainty is own.uncertainty and result.depth_m.dtype == np.float32


def test_labels_alone_are_steadied_too():
    frames = [np.full((96, 160), label, np.uint8) for label in (1, 1, 2, 1, 2, 2, 2, 2)]
    results = steadied(Prediction(texture(0), {"labels": x}, None, "") for x in frames)
    assert [result.labels[48, 80] for result in results][:4] == [1] * 4
    assert (results[-1].labels == 2).all()


def test_the_command_steadies_each_folder_from_its_own_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, depths_m in ("a", [50, 52] * 6), ("b", [50]):
        for number, metres in enumerate(depths_m):
            write_image(Path(f"in/{folder}/{number}.png"), wall(metres=metres))
    predict_files(Model(Oracle()), ["in"], "out", ["depth"], steady=True)
    steady_m = [read_depth(f"out/{name}.depth.png")[64, 192] for name in ("a/10", "a/11", "b/0")]
    assert abs(steady_m[1] - steady_m[0]) < 0.5 and steady_m[2] == 50
    predict_files(Model(Oracle()), ["in"], "out", ["labels"])
    assert not list(Path("out").rglob("*.depth.png"))

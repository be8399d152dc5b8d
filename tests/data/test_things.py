"""What labels add to hints, and the ground that stereo pairs show."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtdepth.data.datasets import open_dataset
from mtdepth.data.donors import Donors
from mtdepth.data.targets.things import cutouts, following_labels
from mtdepth.demo.street import BUILDING, CAR, CLASSES, POLE
from mtdepth.motion.ground import ground_in, steady_plane
from tests.support import CAMERA, store_of


def wall():
    return np.full((40, 400), 0.01, np.float32), np.full((40, 400), BUILDING, np.uint8)


def test_a_pole_is_all_at_the_depth_of_its_matched_part():
    hints, labels = wall()
    labels[5:35, 100], hints[20:35, 100], hints[8, 100] = POLE, 0.05, 0
    mended = following_labels(hints, labels, CLASSES)
    np.testing.assert_allclose(mended[5:35, 100], 0.05)
    assert (np.delete(mended, 100, 1) == np.float32(0.01)).all()


def test_a_cars_halo_loses_its_hints_and_a_wall_at_its_depth_does_not():
    hints, labels = wall()
    labels[10:30, 100:140], hints[10:30, 98:200] = CAR, 0.05
    mended = following_labels(hints, labels, CLASSES)
    assert (mended[10:30, 98:100] == 0).all()
    np.testing.assert_array_equal(mended[:, 100:], hints[:, 100:])


def test_only_whole_things_with_hints_are_cut_out():
    hints, labels = wall()
    for columns in np.s_[:20], np.s_[50:70], np.s_[100:120], np.s_[380:]:
        labels[10:30, columns] = CAR
    labels[20:, 200:220], hints[:, 100:120] = CAR, 0
    expected = np.zeros(labels.shape, bool)
    expected[10:30, 50:70] = True
    np.testing.assert_array_equal(cutouts(hints, labels, CLASSES), expected)


def test_the_one_frame_with_a_rare_class_is_drawn_about_as_often_as_all_others():
    def record(pixels):
        notes = {"things": {"pixels": pixels}}
        return SimpleNamespace(store=None, camera=None, horizon=1.0, notes=notes)

    records = [record([100, 0]) for _ in range(50)] + [record([0, 100]), record([0, 0])]
    donors = Donors(records)
    draws = (np.full(2, draw) for draw in np.linspace(0.001, 0.999, 1000))
    plain, rare = zip(*(donors.choose(records[0], each) for each in draws), strict=True)
    assert sum(each is records[50] for each in plain) == pytest.approx(1000 / 52, abs=2)
    assert sum(each is records[50] for each in rare) == pytest.approx(500, abs=20)
    assert not any(each is records[51] for each in rare)


@given(st.floats(0.3, 3), st.floats(-5, 40))
def test_the_ground_of_a_depth_map_gives_the_cameras_height_and_pitch(height_m, pitch_deg):
    camera, pitch = dataclasses.replace(CAMERA, height=160, cy=80), np.radians(pitch_deg)
    slopes = (np.arange(160)[:, None] - 80) / camera.fy * np.ones(camera.width)
    ground = (slopes * np.cos(pitch) + np.sin(pitch)) / height_m
    plane = ground_in(np.maximum(ground, 1 / (30 * height_m)).astype(np.float32), camera)
    assert 1 / np.linalg.norm(plane) == pytest.approx(height_m, rel=0.01)
    assert np.degrees(np.arctan2(plane[2], plane[1])) == pytest.approx(pitch_deg, abs=0.1)


def test_a_wall_and_a_camera_that_is_waved_about_have_no_steady_ground():
    assert ground_in(np.full((96, 288), 0.5, np.float32), CAMERA) is None
    level, changes = np.array([0, 1.0, 0]), np.linspace(-0.3, 0.3, 9)
    np.testing.assert_allclose(steady_plane([level * (1 + x / 10) for x in changes]), level)
    assert steady_plane([level * (1 + x) for x in changes]) is None
    assert steady_plane([np.array([0, 1, x]) for x in changes]) is None
    assert steady_plane([level, *[None] * 9]) is None


def test_the_rendered_streets_pairs_show_its_ground(street):
    store = store_of(open_dataset(street), 96, 288, 0.15)
    assert 1 / np.linalg.norm(store.ground) == pytest.approx(1.6, rel=0.03)
    assert store.records[0].horizon == pytest.approx(CAMERA.cy, abs=1)

"""A well-built rig: under each usual mistake its rows stay within a pixel, and its metres fail."""

import functools

import cv2
import numpy as np
import pytest

from mtdepth.geometry.camera import Camera
from mtdepth.images import read_image
from tests.rigs import synthetic as s

K = np.array([s.K[0], s.K[0] + [[0.5, 0, 2], [0, 0.5, 0.3], [0, 0, 0]]])
D = np.array([[-0.05, 0.01, 0, 0, 0], [-0.045, 0.01, 0, 0, 0]])
R = cv2.Rodrigues(np.array([0.0005, 0.006, 0.0005]))[0]
T = np.array([-0.12, 0.0002, 0.0004])
METRES = "--baseline_unit=m"


def calibration(**changes):
    return [s.stereo(**{"M1": K[0], "D1": D[0], "M2": K[1], "D2": D[1], "R": R, "T": T} | changes)]


@functools.cache
def pair(pitch_px=0.0, roll=0.0):
    knock = cv2.Rodrigues(np.array([pitch_px / 230, 0, roll]))[0]
    return s.scene(K[0], D[0]), s.scene(K[1], D[1], knock @ R, knock @ T)


def rectified_pair():
    return [s.scene(K[0], np.zeros(5), translation=(x, 0, 0)) for x in (0, -0.12)]


def assert_true_metres(out):
    distances, rows = s.distances_m(out)
    assert np.median(distances[distances > 2.5]) == pytest.approx(s.FAR_WALL_M, 0.02)
    assert np.median(distances[distances < 1.2]) == pytest.approx(1, 0.02)
    assert abs(np.median(rows)) < 0.05


def test_the_right_reading_passes(run, out):
    run(calibration(), METRES, pairs=[pair()])
    assert_true_metres(out)


def test_so_does_one_that_lists_the_right_camera_first(run, out):
    text = calibration(M1=K[1], D1=D[1], M2=K[0], D2=D[0], R=R.T, T=-R.T @ T)
    run(text, METRES, pairs=[pair()])
    assert_true_metres(out)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"R": R.T}, "R is transposed"),
        ({"R": R.T, "T": -R.T @ T}, "the pose is the inverse one"),
        ({"T": -T}, "T has the wrong sign"),
    ],
)
def test_a_mistake_in_the_pose_is_named(run, changes, cause):
    log = run(calibration(**changes), METRES, pairs=[pair()], status=1)
    assert cause in log
    assert "As given, matching rows are 0." in log


def test_rectified_frames_with_the_raw_calibration_are_named(run):
    log = run(calibration(), METRES, pairs=[rectified_pair()], status=1)
    assert "the frames are already rectified" in log
    assert "As given, matching rows are 0." in log


def test_a_crop_is_not_taken_for_half_size(run):
    cropped = [view[60:180, 80:240] for view in s.views()]
    assert "cropped from the calibrated size" in run([s.kalibr()], pairs=[cropped], status=1)


@pytest.mark.parametrize("knock", [(1.2, 0), (0, 0.018)], ids=["steady", "not steady"])
def test_a_swap_is_named_though_the_right_way_round_is_not_perfect(run, knock):
    log = run(calibration(), METRES, pairs=[pair(*knock)[::-1]], status=1)
    assert "the cameras are swapped" in log
    assert "Also" not in log


@pytest.mark.parametrize("pitch_px", [1.2, -2.0])
def test_a_small_steady_row_offset_is_corrected(run, out, pitch_px):
    assert "corrected" in run(calibration(), METRES, pairs=[pair(pitch_px)])
    assert_true_metres(out)
    camera = Camera.read(out / "calibration.json")
    again = cv2.remap(pair()[0], camera.raw.source_pixels(camera), None, cv2.INTER_LINEAR)
    assert (read_image(out / "left/0.png") == again).all()
    assert read_image(out / "right/0.png").min() >= pair(pitch_px)[1].min()


def test_rectified_frames_lose_the_rows_that_a_correction_uncovers(run, out):
    left, _ = rectified_pair()
    right = s.scene(K[0] - np.diag([0, 1.5], 1), np.zeros(5), translation=(-0.12, 0, 0))
    zeros = np.zeros(5)
    text = calibration(M2=K[0], D1=zeros, D2=zeros, R=np.eye(3), T=T * (1, 0, 0))
    run(text, METRES, pairs=[(left, right)])
    assert_true_metres(out)
    assert (read_image(out / "left/0.png") == left[2:]).all()
    assert Camera.read(out / "calibration.json").cy == 114


def test_a_large_row_offset_is_a_knock(run):
    assert "calibrate again" in run(calibration(), METRES, pairs=[pair(6.0)], status=1)

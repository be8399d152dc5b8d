import json
import math

import cv2
import numpy as np
import pytest

from mtdepth.geometry.camera import Camera
from mtdepth.images import read_image, write_image
from tests.rigs import synthetic as s
from tests.rigs.synthetic import D, K, R, T


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_metres_are_right_and_the_raw_camera_reproduces_the_left_view(run, out, model):
    run([s.kalibr(model)], pairs=[s.views(model)])
    assert {path.name for path in out.iterdir()} == {
        "left",
        "right",
        "calibration.json",
        "rows.jpg",
    }
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.005)
    camera = Camera.read(out / "calibration.json")
    assert camera.baseline_m == pytest.approx(s.BASELINE_M, 1e-5)
    assert 190 < camera.fx < 240
    left, right = (read_image(out / side / "0.png") for side in ("left", "right"))
    pixels = camera.raw.source_pixels(camera)
    assert (left == cv2.remap(s.views(model)[0], pixels, None, cv2.INTER_LINEAR)).all()
    assert min(left.min(), right.min()) >= np.min(s.views(model))


def test_a_wide_fisheye_is_cut_to_a_usable_field(run, out):
    matrices = K.copy()
    matrices[:, [0, 1], [0, 1]] = 105
    text = s.stereo(M1=matrices[0], M2=matrices[1], D1=np.zeros(4), D2=np.zeros(4))
    pair = s.render(matrices, np.zeros((2, 4)), "fisheye", R, T)
    run([text], "--baseline_unit=m", "--lens_model=fisheye", pairs=[pair])
    field = 2 * math.degrees(math.atan(160 / Camera.read(out / "calibration.json").fx))
    assert field == pytest.approx(100, abs=1)
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.01)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_the_rows_tell_what_four_coefficients_mean(run, out, model):
    text = s.stereo(D1=D[model][0, :4], D2=D[model][1, :4])
    assert model in run([text], "--baseline_unit=m", pairs=[s.views(model)])
    assert Camera.read(out / "calibration.json").raw.model == model


def test_four_coefficients_that_fit_both_ways_are_not_guessed(run):
    distortion = np.array([0.01, 0, 0, 0])
    pair = s.render([K[0]] * 2, [[*distortion, 0]] * 2, "pinhole", np.eye(3), T * (0.1, 0, 0))
    text = s.stereo(M2=K[0], D1=distortion, D2=distortion, R=np.eye(3), T=T * (0.1, 0, 0))
    assert "--lens_model" in run([text], "--baseline_unit=m", pairs=[pair], status=1)


@pytest.mark.parametrize("doffs", [12.5, -12.5])
def test_offset_principal_points_give_zero_disparity_at_infinity(run, out, doffs):
    text = s.MIDDLEBURY.replace("174.5", str(162 + doffs)).replace("12.5", str(doffs))
    pair = s.parallel_views(K[0] + np.diag([doffs], 2))
    run([text], pairs=[pair])
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.005)
    assert (read_image(out / "left/0.png") == pair[0][:, 13 * (doffs < 0) :][:, :307]).all()
    assert read_image(out / "right/0.png").min() >= pair[1].min()


def test_rectified_frames_are_kept_and_have_no_raw_camera(run, out):
    camera = {"width": 320, "height": 240, "fx": 230, "fy": 229, "cx": 162, "cy": 116}
    pair = s.parallel_views()
    run(
        [json.dumps(camera | {"baseline_m": 0.12})],
        pairs=[pair],
        sources=["--left=a/0.png", "--right=b/0.png"],
    )
    assert Camera.read(out / "calibration.json") == Camera(**camera, baseline_m=0.12)
    assert (read_image(out / "right/0.png") == pair[1]).all()


def test_two_videos(run, out, tmp_path):
    for side, name in enumerate(["l.mp4", "r.MP4"]):
        s.write_video(tmp_path / name, [s.views()[side]] * (2 + side))
    log = run([s.kalibr()], pairs=[], sources=["--left=l.mp4", "--right=r.MP4"])
    assert "unpaired" in log
    assert s.written(out) == ["000000", "000001"]


def test_a_cross_eyed_video_that_starts_black_is_thinned(run, out, tmp_path):
    frame = np.hstack(s.views()[::-1])
    s.write_video(tmp_path / "both.mp4", [frame * 0] * 3 + [frame] * 2)
    run([s.kalibr()], "--swap_sides", "--every=4", pairs=[], sources=["--side_by_side=both.mp4"])
    assert s.written(out) == ["000000", "000004"]


def test_a_side_by_side_folder_whose_names_collide(run, out, tmp_path):
    for name in "x.png", "x.bmp":
        write_image(tmp_path / "both" / name, np.hstack(s.views()))
    run([s.kalibr()], pairs=[], sources=["--side_by_side=both"])
    assert len(s.written(out)) == 2
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.005)


def test_still_pairs_are_skipped(run, out):
    log = run([s.kalibr()], "--min_motion=2", pairs=[s.views(), s.views(), s.views(seed=1)])
    assert "Skipped 1" in log
    assert s.written(out) == ["0", "2"]


def test_frames_at_half_the_calibrated_size(run, out):
    small = [cv2.resize(view, (160, 120), interpolation=cv2.INTER_AREA) for view in s.views()]
    run([s.kalibr()], pairs=[small])
    raw = Camera.read(out / "calibration.json").raw
    assert (raw.size, raw.matrix[:6]) == ((160, 120), (115, 0, 80.75, 0, 114.5, 57.75))
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.01)


ALIAS_BOMB = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 20)}]\n" for i in range(1, 12)
)
BAD_CALIBRATIONS = {
    "--baseline_unit=m, cm or mm": [s.stereo()],
    "only one camera": [s.ros(0)],
    "only one camera, and a stereo rig has two. Give both: ": [s.euroc(0)],
    "one run of Kalibr": [s.kalibr().partition("cam1")[0]],
    "both cameras in one place": [s.euroc(0), s.euroc(0)],
    "no pose": [s.stereo(R=None, T=None)],
    "lacks a camera's distortion": [s.stereo(D2=None)],
    "is for images of 640x480": [s.kalibr(resolution=[640, 480])],
    "--side_by_side": [s.kalibr(resolution=[160, 240])],
    "another image size, about 400x300": [s.stereo(M1=K[0] + [[0, 0, 82], [0, 0, 60], [0] * 3])],
    "no section for images of 320x240": [s.ZED],
    "'omni', which is not supported": [s.kalibr(camera_model="omni")],
    "'fov', which is not supported": [s.kalibr(distortion_model="fov")],
    "transpose both camera matrices and R": [s.stereo(M1=K[0].T)],
    "not millimetres": [s.kalibr(intrinsics=[3.6, 3.6, 160, 120])],
    "rotation matrix": [s.stereo(R=2 * R)],
    "T must be 3 numbers": [s.stereo(T=T * np.nan)],
    "baseline of 9000 mm is implausible": [s.MIDDLEBURY.replace("=120", "=9000")],
    "doffs must be": [s.MIDDLEBURY.replace("=12.5", "=50")],
    "above or behind": [s.kalibr(T_cn_cnm1=np.c_[np.eye(3), [0, -0.1, 0]].tolist())],
    "no view in common": [s.kalibr(T_cn_cnm1=np.c_[np.diag([-1, 1, -1]), T].tolist())],
    "twice, with two values": [s.MIDDLEBURY + "baseline=130"],
    "Give it alone": [s.kalibr(), s.kalibr()],
    "no camera matrix": ["Dear diary"],
    "calibration0.TXT holds no": ["", s.opencv(P1=np.eye(3, 4), P2=np.eye(3, 4))],
    "cannot be parsed as YAML": [s.stereo()[:-9]],
    "cannot be parsed as XML": [s.stereo(".xml")[:-9]],
    "aliases": [ALIAS_BOMB],
    "cannot be parsed": ["[" * 100_000],
    "levels deep": ["[" * 20 + "]" * 20],
    "XML (it nests": ["<a>" * 5000 + "</a>" * 5000],
    "entities": ['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'],
    "over the limit": ["#" * 5_000_000],
    "has no Camera1.p1": [s.orb_slam_3().replace("Camera1.p1", "Other")],
    "with Camera2": [s.orb_slam_3().replace("Camera2", "Other")],
    "no pose between sockets 1 and 2": [s.oak({1: (0, s.POSE)})],
    "cameraType is '2', which is not": [s.oak().replace('Type": 0', 'Type": 2')],
    "is for images of 800x600": [s.kalibr().replace("320", "800").replace("240", "600")],
    "rows are": [s.kalibr(T_cn_cnm1=np.c_[np.eye(3), T].tolist())],
}


@pytest.mark.parametrize("cause", BAD_CALIBRATIONS)
def test_bad_calibrations_are_refused(run, cause):
    log = run(BAD_CALIBRATIONS[cause], status=1)
    assert cause in log
    assert "calibration0.TXT" in log


BAD_FRAMES = {
    "swapped": lambda left, right: [(right, left)],
    "nothing shifts": lambda left, right: [(left, left)],
    "Too few features": lambda left, right: [(left, s.views(seed=1)[1])],
    "blank": lambda left, right: [(left * 0, right * 0)],
    "one view is 300x240": lambda left, right: [(left, right[:, :300])],
    "already rectified": lambda left, right: [s.parallel_views()],
}


@pytest.mark.parametrize("cause", BAD_FRAMES)
def test_bad_frames_are_refused(run, cause):
    assert cause in run([s.kalibr()], pairs=BAD_FRAMES[cause](*s.views()), status=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--left=a", "either --left and --right"),
        ("--left=a --right=b --side_by_side=a", "either --left and --right"),
        ("--left=a --right=c", "c does not exist"),
        ("--left=a --right=b/0.png", "two folders"),
        ("--left=a --right=a", "No image in a"),
        ("--left=a --right=empty", "holds no images"),
        ("--left=a/0.png --right=a/0.png", "--side_by_side"),
        ("--side_by_side=odd.png", "not two equal views"),
        ("--left=a --right=b --every=0", "--every must be"),
    ],
)
def test_bad_sources_are_refused(run, tmp_path, flags, cause):
    (tmp_path / "empty").mkdir()
    write_image(tmp_path / "odd.png", s.views()[0][:9, :9])
    assert cause in run([s.kalibr()], sources=flags.split(), status=1)


def test_a_corrupt_frame_after_the_samples_leaves_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setattr("mtdepth.rigs.recording.SAMPLES", 1)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "9.png").write_bytes(b"\x89PNG")
    assert "9.png is truncated" in run([s.kalibr()], status=1)


def test_nothing_is_overwritten(run, out):
    out.mkdir()
    (out / "mine").touch()
    assert "already exists" in run([s.kalibr()], status=1)

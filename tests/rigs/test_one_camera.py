"""rectify --video: a lone camera's calibration, its frames, and its sources of scale."""

import json
import struct

import cv2
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from mtdepth.data.odometry import read_poses, read_travel
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.images import read_image, write_image
from mtdepth.rigs.calibration import read_lone, read_rigs
from mtdepth.rigs.naming import sortable_frames
from mtdepth.rigs.rectify import rectify
from tests.rigs import synthetic as s
from tests.rigs.synthetic import SIZE, D, K

D1 = D["pinhole"][0]
COLMAP = "# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]\n1 OPENCV 320 240 230 229 162.5 116.5 "
COLMAP += s.words(D1[:4])
RAW = {"width": 320, "height": 240, "model": "pinhole", "matrix": K[0].ravel().tolist()}
RAW |= {"distortion": D1.tolist(), "rotation": np.eye(3).ravel().tolist()}
ORB_SLAM_3 = s.orb_slam_3().replace("Camera2", "Other")
LONE = {
    "opencv": s.opencv(camera_matrix=K[0], dist_coeffs=D1),
    "opencv's sample": s.opencv(
        ".xml", image_width=320, image_height=240, camera_matrix=K[0], distortion_coefficients=D1
    ),
    "lists": json.dumps({"mtx": K[0].tolist(), "dist": [D1.tolist()], "ret": 0.3}),
    "ros": s.ros(0),
    "ost": s.ost(0),
    "kalibr": s.kalibr().partition("cam1")[0],
    "euroc": s.euroc(0),
    "ORB-SLAM3": ORB_SLAM_3,
    "ORB-SLAM2": ORB_SLAM_3.replace("Camera1", "Camera").replace("Camera.type", "Kind"),
    "matlab": json.dumps(s.matlab()["CameraParameters1"], default=np.ndarray.tolist),
    "colmap": COLMAP,
    "colmap, one for each image": COLMAP + COLMAP.replace("\n1", "\n2").replace("#", "\n#"),
    "ours": json.dumps(s.PLAIN | {"fx": 200, "raw": RAW}),
}
STEREO = {
    "opencv": [s.stereo()],
    "intrinsics alone": [s.stereo(R=None, T=None)],
    "ros, right first": [s.ros(1), s.ros(0)],
    "kalibr": [s.kalibr()],
    "kitti": [s.kitti()],
    "oak": [s.oak()],
}


def assert_is_the_left_lens(rig):
    np.testing.assert_allclose(rig.left.matrix, K[0])
    np.testing.assert_allclose(rig.left.distortion[:4], D1[:4])
    assert (rig.left.model, rig.baseline) == ("pinhole", 0)


@pytest.mark.parametrize("name", LONE)
def test_every_format_gives_the_same_lens_and_no_rig(tmp_path, name):
    paths = s.save(tmp_path, ["\ufeff" + LONE[name].replace("\n", "\r\n")])
    assert_is_the_left_lens(read_lone(paths, SIZE))
    with pytest.raises(UserError, match="only one camera"):
        read_rigs(paths, SIZE, "m")


@pytest.mark.parametrize("name", STEREO)
def test_a_stereo_file_gives_its_left_camera(tmp_path, name):
    rig = read_lone(s.save(tmp_path, STEREO[name]), SIZE)
    assert_is_the_left_lens(rig)
    assert "left" in rig.remark


def test_binary_formats(tmp_path):
    np.savez(tmp_path / "a.npz", mtx=K[0], dist=D1[None], rvecs=np.zeros((9, 3, 1)))
    scipy.io.savemat(tmp_path / "a.mat", {"s": s.matlab(new=True)["CameraParameters1"]})
    data = struct.pack("<QIiQQ8d", 1, 1, 4, 320, 240, 230, 229, 162.5, 116.5, *D1[:4])
    (tmp_path / "a.bin").write_bytes(data)
    for name in "a.npz", "a.mat", "a.bin":
        assert_is_the_left_lens(read_lone([tmp_path / name], SIZE))
    (tmp_path / "a.bin").write_bytes(data[:-1])
    with pytest.raises(UserError, match="truncated"):
        read_lone([tmp_path / "a.bin"], SIZE)


@pytest.mark.parametrize(
    ("line", "model", "distortion"),
    [
        ("SIMPLE_PINHOLE 320 240 200 160 120", "pinhole", [0, 0, 0, 0]),
        ("SIMPLE_RADIAL 320 240 200 160 120 0.1", "pinhole", [0.1, 0, 0, 0]),
        ("RADIAL_FISHEYE 320 240 200 160 120 0.1 0.2", "fisheye", [0.1, 0.2, 0, 0]),
        ("FULL_OPENCV 320 240 200 200 160 120 1 2 3 4 5 6 7 8", "pinhole", [*range(1, 9)]),
    ],
)
def test_colmaps_models(tmp_path, line, model, distortion):
    lens = read_lone(s.save(tmp_path, [f"7 {line}"]), SIZE).left
    assert lens.matrix[:2].tolist() == [[200, 0, 159.5], [0, 200, 119.5]]
    assert (lens.model, lens.distortion.tolist()) == (model, distortion)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (s.opencv(K=K[0], D=D1[:4]), "--lens_model"),
        (s.opencv(K=K[0]), "distortion coefficients"),
        (s.opencv(K=K[0].T, D=D1), "transposed"),
        (COLMAP.replace("OPENCV", "FOV"), "FOV is not supported"),
        (COLMAP + "\n2 PINHOLE 320 240 1 1 1 1", "2 different cameras"),
        (COLMAP + " 0", "must be 10 numbers"),
        (COLMAP.replace("320 240", "400 300"), "is for images of 400x300"),
        (json.dumps(s.PLAIN | {"k1": -0.2}), 'has "k1" beside fx'),
    ],
)
def test_bad_calibrations_are_refused(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_lone(s.save(tmp_path, [text]), SIZE)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_frames_become_those_of_an_ideal_camera(run, out, model):
    run([s.ros(0, model)], "--camera_height_m=1.3", pairs=[s.views(model)], sources=["--video=a"])
    values = json.loads((out / "calibration.json").read_text())
    assert values["camera_height_m"] == 1.3 and "baseline_m" not in values
    camera = Camera.read(out / "calibration.json", stereo=False)
    ideal = s.render([camera.matrix] * 2, np.zeros((2, 5)), "pinhole", s.R, s.T)[0]
    frame = read_image(out / "frames/a/0.jpg")
    assert cv2.absdiff(frame, ideal).mean() < 3 < cv2.absdiff(frame, np.roll(ideal, 1, 1)).mean()
    raw = cv2.remap(s.views(model)[0], camera.raw.source_pixels(camera), None, cv2.INTER_LINEAR)
    assert cv2.absdiff(frame, raw).mean() < 3

    # Its own frames are not undistorted a second time.
    again = rectify(out / "calibration.json", out.with_name("again"), video=out / "frames")
    assert (again.camera.fx, again.camera.raw) == (camera.fx, None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--camera_height_m (of the lens over the ground), --speed or --poses"),
        ("--camera_height_m=130", "in metres"),
        ("--camera_height_m=1 --swap_sides", "no sides"),
        ("--camera_height_m=1 --topics=/a", "--bag"),
        ("--camera_height_m=1 --side_by_side=b", "either"),
        ("--speed=x.csv,y.csv", "one file for each recording"),
    ],
)
def test_bad_flags_are_refused(run, flags, cause):
    assert cause in run([s.ros(0)], *flags.split(), sources=["--video=a"], status=1)


@given(st.lists(st.from_regex(r"[aB ]?[0-9]{1,3}([._-][0-9]{1,2})?", fullmatch=True), unique=True))
def test_names_sort_as_plain_strings_in_the_order_given(stems):
    files = [f"{name}.jpg" for name in sortable_frames(stems)]
    assert files == sorted(set(files)) and len(files) == len(stems) and " " not in "".join(files)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Four seconds at 5 frames a second. Frames 5 to 9 are the same."""
    path = tmp_path_factory.mktemp("clip") / "drive.mp4"
    s.write_video(path, [s.small(5 if 5 <= number <= 9 else number) for number in range(21)], 5)
    return path


@pytest.fixture
def scaled(clip, tmp_path):
    """Rectifies with a log. Returns the numbers of the frames kept, and the metres at each."""

    def run(flag, rows, video=clip, **options):
        (tmp_path / "log").write_text("\n".join(rows))
        calibration = s.save(tmp_path, [json.dumps(s.SMALL)])
        rectify(calibration, tmp_path / "out", video=video, **{flag: tmp_path / "log"}, **options)
        names = sorted(path.stem for path in (tmp_path / "out/frames/drive").iterdir())
        if flag == "speed":
            return names, read_travel(tmp_path / "out/speed/drive.csv", names)
        return names, read_poses(tmp_path / "out/poses/drive.txt", names)[:, 2, 3]

    return run


# The camera's speed is 2t, so it has travelled t squared.
LOGS = {
    "by frame": ("speed", ["frame,speed_m_s", *(f"{n},{0.4 * n}" for n in range(21))]),
    "a GPS": ("speed", ["time_s,speed_km_h", *(f"{t},{7.2 * t}" for t in range(9))]),
    "another clock": ("speed", ["time,v_m_s", *(f"{1.7e9 + t},{2 * t}" for t in range(5))]),
    "some frames": ("speed", ["frame,time_s,v_m_s", *(f"{5 * t},{t},{2 * t}" for t in range(5))]),
    "tum": ("poses", [f"{t:.2f} 0 0 {t * t} 0 0 0 1" for t in np.arange(0, 4.2, 0.03)]),
    "kitti": ("poses", [f"1 0 0 0 0 1 0 0 0 0 1 {(n / 5) ** 2}" for n in range(21)]),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_stays_right_when_frames_are_dropped(scaled, name):
    names, metres = scaled(*LOGS[name], every=2, min_motion=5)
    assert names == [f"{n:06d}" for n in (0, 2, 4, 6, 10, 12, 14, 16, 18, 20)]
    np.testing.assert_allclose(metres, [(int(name) / 5) ** 2 for name in names], atol=1e-3)


def test_a_long_gap_in_a_log_is_not_bridged(scaled, caplog):
    _, metres = scaled("speed", ["time_s,speed_m_s", "0,1", "0.4,1", "3.6,1", "4,1"])
    assert np.flatnonzero(np.isfinite(metres)).tolist() == [0, 1, 2, 18, 19, 20]
    assert "no value for 15 of the 21 frames" in caplog.text


@pytest.mark.parametrize("times_s", [range(900, 930), np.arange(2, 6.1, 0.5)])
def test_a_log_whose_clock_is_unclear_is_refused(scaled, times_s):
    with pytest.raises(UserError, match="since its first frame"):
        scaled("speed", ["time_s,speed_m_s", *(f"{time_s},1" for time_s in times_s)])


def test_a_folder_of_frames_is_matched_by_its_own_names(scaled, tmp_path):
    for number in 9, 10, 11:
        write_image(tmp_path / f"drive/img {number}.png", s.small(number))
    with pytest.raises(UserError, match="have no times"):
        scaled("speed", ["time_s,speed_m_s", "0,1", "1,1"], tmp_path / "drive")
    rows = ["frame,time_s,speed_m_s", *(f"img {n}.png,{n},2" for n in range(8, 12))]
    names, metres = scaled("speed", rows, tmp_path / "drive")
    assert (names, metres.tolist()) == (["img_09", "img_10", "img_11"], [0, 2, 4])


def test_frames_named_by_time_are_matched_by_it(scaled, tmp_path):
    for number, name in enumerate(["9.75", "10.0", "10.5"]):
        write_image(tmp_path / f"drive/{name}.png", s.small(number))
    rows = [f"{t} 0 0 {t} 0 0 0 1" for t in (9.9, 10.3, 10.7)]
    names, metres = scaled("poses", rows, tmp_path / "drive")
    assert names == ["09.75", "10.0", "10.5"]
    np.testing.assert_allclose(metres, [np.nan, 10, 10.5])

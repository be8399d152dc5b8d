import contextlib
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtdepth.errors import UserError
from mtdepth.rigs.calibration import read_rigs
from mtdepth.rigs.geometry import Rectification
from tests.rigs import synthetic as s
from tests.rigs.synthetic import POSE, SIZE, D, K, R, T

D1, D2 = D["pinhole"]
R1, R2, P1, P2 = s.rectified()
TURN = np.array([[0, -1, 0, 0.05], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def spelled(names, **more):
    return s.opencv(**dict(zip(names.split(), (K[0], D1, K[1], D2, R, T), strict=False)), **more)


def orb_slam():
    text = spelled("LEFT_K LEFT_D RIGHT_K RIGHT_D", LEFT_R=R1, RIGHT_R=R2, LEFT_P=P1, RIGHT_P=P2)
    body = text.partition("---")[2].replace("T_", "T.").replace("data: [", "data:[")
    return "%YAML:1.0\nCamera.k1: 0.0\nLEFT.width: 320\nLEFT.height: 240" + body


UNITLESS = {
    "yaml": [s.stereo(imageSize=np.array(SIZE, float))],
    "xml": [s.stereo(".xml", image_width=320, image_height=240)],
    "json": [s.stereo(".json")],
    "two files": [s.opencv(R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2), s.stereo(R=None, T=None)],
    "a file a camera": [s.opencv(K=K[0], D=D1), s.opencv(K=K[1], D=D2, R=R, T=T)],
    "projections": [s.stereo(R=None, T=None, R1=R1, R2=R2, P1=P1, P2=P2)],
    "rotation vector": [s.stereo(R=s.ROTATION_VECTOR)],
    "from zero": [spelled("K0 D0 K1 D1 R T")],
    "CM": [spelled("CM1 D1 CM2 D2 R T")],
    "camel case": [spelled("cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2 R T")],
    "letters": [spelled("mtxL distL mtxR distR Rot Trans")],
    "words": [spelled("K_left D_left right_camera_matrix right_dist_coeffs rotation translation")],
    "height first": [s.stereo(image_size=np.array([240.0, 320.0]))],
    "ORB-SLAM": [orb_slam()],
}
METRIC = {
    "ros": [s.ros(0), s.ros(1)],
    "ros, right first": [s.ros(1), s.ros(0)],
    "ost": [s.ost(0) + s.ost(1)],
    "kalibr": [s.kalibr()],
    "euroc": [s.euroc(0), s.euroc(1)],
    "euroc, right first": [s.euroc(1), s.euroc(0)],
    "kitti": [s.kitti()],
    "kitti-360": [s.kitti_360()],
    "ORB-SLAM3": [s.orb_slam_3()],
    "oak": [s.oak()],
    "oak, chained the other way": [s.oak({2: (1, np.linalg.inv(POSE))})],
    "oak, through the colour camera": [s.oak({1: (0, TURN), 0: (2, POSE @ np.linalg.inv(TURN))})],
    "matlab's jsonencode": [json.dumps(s.matlab(), default=np.ndarray.tolist)],
}


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", UNITLESS | METRIC)
def test_every_format_gives_the_same_rig(tmp_path, name, windows):
    texts = (UNITLESS | METRIC)[name]
    if windows:
        texts = ["\ufeff\r\n" + text.replace("\n", " \r\n\r\n") for text in texts]
    paths = s.save(tmp_path, texts)
    (rig,) = read_rigs(paths, SIZE, "m" if name in UNITLESS else None)
    np.testing.assert_allclose(rig.pose, POSE, atol=1e-7)
    np.testing.assert_allclose([rig.left.matrix, rig.right.matrix], K)
    np.testing.assert_allclose(
        [rig.left.distortion[:4], rig.right.distortion[:4]], [D1[:4], D2[:4]]
    )
    assert rig.left.model == rig.right.model == "pinhole"
    if name in UNITLESS:
        with pytest.raises(UserError, match="--baseline_unit"):
            read_rigs(paths, SIZE)


@pytest.mark.parametrize(
    ("texts", "flag", "models"),
    [
        ([s.ros(0, "fisheye"), s.ros(1, "fisheye")], None, ["fisheye"]),
        ([s.kalibr("fisheye")], "pinhole", ["fisheye"]),
        ([s.stereo(model="fisheye", fisheye_model=1)], None, ["fisheye"]),
        ([s.stereo(".xml", "fisheye", distortion_model="equidistant")], None, ["fisheye"]),
        ([s.orb_slam_3("fisheye")], None, ["fisheye"]),
        ([s.oak(model="fisheye")], None, ["fisheye"]),
        (
            [s.stereo(model="fisheye").replace("D1", "D_LEFT_FE").replace("D2", "D_RIGHT_FE")],
            None,
            ["fisheye"],
        ),
        ([s.stereo(model="fisheye")], "fisheye", ["fisheye"]),
        ([s.stereo(model="fisheye")], None, ["pinhole", "fisheye"]),
        ([s.kalibr(distortion_model="none", distortion_coeffs=[])], None, ["pinhole"]),
    ],
)
def test_lens_model(tmp_path, texts, flag, models):
    rigs = read_rigs(s.save(tmp_path, texts), SIZE, "m", flag)
    assert [rig.right.model for rig in rigs] == models


def test_units(tmp_path):
    for unit, scale in ("cm", 100), ("mm", 1000):
        (rig,) = read_rigs(s.save(tmp_path, [s.stereo(T=T * scale)]), SIZE, unit)
        assert rig.baseline == pytest.approx(s.BASELINE_M, 1e-5)
    (rig,) = read_rigs(s.save(tmp_path, [s.kalibr()]), SIZE, "cm")
    assert rig.baseline == pytest.approx(s.BASELINE_M, 1e-5)
    assert "ignored" in rig.remark


def test_an_oaks_wider_mode_shows_the_middle_rows(tmp_path):
    (rig,) = read_rigs(s.save(tmp_path, [s.oak()]), (320, 180))
    assert rig.left.matrix.tolist() == [[230, 0, 162], [0, 229, 86], [0, 0, 1]]


def test_a_zeds_frames_at_half_size_need_one_mode_that_fits(tmp_path):
    (rig,) = read_rigs(s.save(tmp_path, [s.ZED]), (640, 360))
    assert rig.left.matrix[0].tolist() == [350, 0, 319.75]
    with pytest.raises(UserError, match="no section for images of 640x360"):
        read_rigs(s.save(tmp_path, [s.ZED + s.ZED.replace("_HD", "_FHD")]), (640, 360))


def test_zed(tmp_path):
    (rig,) = read_rigs(s.save(tmp_path, [s.ZED]), (1280, 720))
    np.testing.assert_allclose(rig.pose, POSE, atol=1e-9)
    assert rig.left.matrix.tolist() == [[700, 0, 640], [0, 701, 360], [0, 0, 1]]
    assert rig.right.distortion.tolist() == [-0.16, 0.03, 0.001, 0.002, 0.004, 0, 0, 0]

    radial = "k1=1\nk2=2\nk3=3\nk4=4\n"
    newer = f"{s.ZED}[LEFT_DISTO]\n{radial}k5=5\nk6=6\np1=7\np2=8\n[RIGHT_DISTO]\n{radial}"
    (rig,) = read_rigs(s.save(tmp_path, [newer]), (1280, 720))
    assert (rig.left.model, rig.left.distortion.tolist()) == ("pinhole", [1, 2, 7, 8, 3, 4, 5, 6])
    assert (rig.right.model, rig.right.distortion.tolist()) == ("fisheye", [1, 2, 3, 4])


@pytest.mark.parametrize(
    "text",
    [
        s.kitti(),
        re.sub("S_rect.*", "", s.kitti()).replace("P_rect_0", "P"),
        s.kitti_360(),
        'Camera.type: "Rectified"\nCamera1.fx: 230\nCamera1.fy: 229\nCamera1.cx: 162\n'
        "Camera1.cy: 116\nStereo.b: 0.12\nCamera.width: 300\nCamera.height: 220",
        s.opencv(P1=np.c_[K[0], [0, 0, 0]], P2=np.c_[K[0], [-27.6, 0, 0]]),
        '{"width": 300, "height": 220, "fx": 230, "fy": 229, "cx": 162, "cy": 116,'
        '"baseline_m": 0.12}',
    ],
    ids=["kitti raw", "kitti object", "kitti-360", "ORB-SLAM3", "projections", "ours"],
)
def test_rectified_formats_leave_the_frames_alone(tmp_path, text):
    (rig,) = read_rigs(s.save(tmp_path, [text]), (300, 220), "m")
    rectification = Rectification.of(rig, (300, 220))
    assert not rectification.maps
    assert rectification.camera.to_json() == pytest.approx(
        {
            "width": 300,
            "height": 220,
            "fx": 230,
            "fy": 229,
            "cx": 162,
            "cy": 116,
            "baseline_m": 0.12,
        }
    )


@st.composite
def damaged_calibrations(draw):
    samples = [*UNITLESS.values(), *METRIC.values(), [s.ZED], [s.MIDDLEBURY]]
    texts = list(samples[draw(st.integers(0, len(samples) - 1))])
    index = draw(st.integers(0, len(texts) - 1))
    tokens = re.split(r"([-\w.]+)", texts[index])
    odd = st.sampled_from(["", "0", "-1", "1e8", "1e-300", "1e999", "nan", "[", "{}", "*a", "\n"])
    for _ in range(draw(st.integers(1, 3))):
        tokens[draw(st.integers(0, len(tokens) - 1))] = draw(odd | st.text(max_size=4))
    texts[index] = "".join(tokens)
    return texts


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(texts=damaged_calibrations() | st.lists(st.text(), min_size=1, max_size=2))
def test_any_text_gives_a_rig_or_a_user_error(tmp_path_factory, texts):
    paths = s.save(tmp_path_factory.getbasetemp(), texts)
    with contextlib.suppress(UserError):
        for rig in read_rigs(paths, (1280, 720) if "_CAM_" in texts[0] else SIZE, "m"):
            assert 0.002 <= rig.baseline <= 5

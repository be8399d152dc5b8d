import contextlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtdepth.data.odometry import read_camera_height, read_poses, read_travel
from mtdepth.errors import UserError

NAMES = ["000008", "000009", "000010"]
SPEEDS = "frame,time_s,speed_m_s\n000008,0.0,2.0\n000009,0.5,4.0\n000010,1.5,4.0\n"
TRAVEL_M = [0, 1.5, 5.5]
# The last pose has turned by 90 degrees about y.
TUM = "{} 0 0 0 0 0 0 1\n{} 0 0 1.5 0 0 0 1\n{} 1 2 3 0 0.70710678 0 0.70710678\n"
KITTI = "1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 0 0 1 0 0 0 0 1 1.5\n0 0 1 1 0 1 0 2 -1 0 0 3\n"
LAST_POSE = [[0, 0, 1, 1], [0, 1, 0, 2], [-1, 0, 0, 3], [0, 0, 0, 1]]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "log").write_bytes(text.encode())
        return tmp_path / "log"

    return save


@pytest.mark.parametrize("height", [165, "1.65", True, 0, -1.2, [1.6], float("nan")])
def test_a_height_must_be_metres(saved, height):
    assert read_camera_height(saved('{"camera_height_m": 1.65}')) == 1.65
    assert read_camera_height(saved("{}")) is None
    with pytest.raises(UserError, match="in metres"):
        read_camera_height(saved(json.dumps({"camera_height_m": height})))


@pytest.mark.parametrize(
    "text",
    [
        SPEEDS,
        "\ufeffMonday, wet\r\n\r\n" + SPEEDS.replace("\n", "\r\n,,\r\n"),
        SPEEDS.replace(",", ";").replace(".", ","),
        "# " + SPEEDS.replace(",", "\t") + "# the end",
        SPEEDS.replace(",", "  "),
        'Speed (km/h),"Frame",time [ms]\n14.4,10,1500\n-7.2,8,0\n14.4,9,500',
        "image,timestamp,v_mph\na/8.jpg,1700000000000,4.47387\na/9.jpg,1700000000500,8.94775\n"
        "a/10.jpg,1700000001500,8.94775",
        "frame,time,speed_mps\n8,2024-05-01T11:59:59.5Z,2\n9,2024-05-01 12:00:00,4\n"
        "10,2024-05-01T14:00:01+02:00,4",
    ],
)
def test_speeds_as_people_save_them(saved, text):
    np.testing.assert_allclose(read_travel(saved(text), NAMES), TRAVEL_M, atol=1e-4)


def test_travel_counts_the_rows_of_frames_that_were_dropped(saved):
    travel_m = read_travel(saved(SPEEDS), ["000008", "000010", "000011"])
    np.testing.assert_allclose(travel_m, [0, 5.5, np.nan])


def test_no_step_is_known_across_a_long_gap(saved):
    path = saved(SPEEDS + "11,3,\n12,9,1\n13,10,1\n14,11,1\n")
    steps_m = np.diff(read_travel(path, ["9", "10", "11", "12", "13"]))
    np.testing.assert_allclose(steps_m, [4, np.nan, np.nan, 1])
    steps_m = np.diff(read_travel(path, ["9", "10", "12", "13", "14"]))
    np.testing.assert_allclose(steps_m, [4, np.nan, np.nan, 1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SPEEDS.replace("speed_m_s", "speed"), "in which unit"),
        (SPEEDS.partition("\n")[2], "no header"),
        (SPEEDS.replace("frame", "note"), "must have the columns"),
        (SPEEDS.replace("2.0", "fast"), "line 2: 'fast'"),
        (SPEEDS.replace("2.0", "2,5"), "more cells than the header"),
        (SPEEDS.replace("2.0", "900"), "implausible"),
        (SPEEDS.replace("0.5", "500").replace("1.5", "1500"), "time_ms"),
        (SPEEDS + "9,2,4", "frame 9 twice"),
        (SPEEDS.replace("0000", "7"), "none of its recording's frames"),
    ],
)
def test_bad_speeds_are_refused(saved, text, cause):
    with pytest.raises(UserError, match=cause):
        read_travel(saved(text), NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "# frame tx ty tz qx qy qz qw\n" + TUM.format(*NAMES),
        "000007 9 9 9 0 0 0 1\n" + TUM.format(*(f"{name}.png" for name in NAMES)),
        TUM.format(8, 9, 10) + "11 9 9 9 0 0 0 1",
        TUM.format(9.0, 9.5, 10.0),
        "My walk\r\nt;x;y;z;qx;qy;qz;qw\r\n" + TUM.format(0, 1, 2).replace(" ", ";"),
        "t,x,y,z,qw,qx,qy,qz\n0,0,0,0,1,0,0,0\n1,0,0,1.5,1,0,0,0\n2,1,2,3,0.7071068,0,0.7071068,0",
        KITTI,
        KITTI.replace("\n", " 0 0 0 1\n"),
    ],
)
def test_poses_as_tools_write_them(saved, text):
    poses = read_poses(saved(text), NAMES)
    np.testing.assert_allclose(poses[:, 2, 3], [0, 1.5, 3])
    np.testing.assert_allclose(poses[2], LAST_POSE, atol=1e-6)


def test_poses_by_time_are_interpolated_but_not_across_gaps(saved):
    path = saved(TUM.format(1700000000.0, 1700000005.0, 1700000005.4))
    poses = read_poses(path, [f"170000000{ms:04d}000000" for ms in (0, 2000, 5200, 6000)])
    assert np.isnan(poses[[1, 3]]).all()
    np.testing.assert_allclose(poses[0], np.eye(4), atol=1e-5)
    np.testing.assert_allclose(poses[2, 0], [0.5**0.5, 0, 0.5**0.5, 0.5], atol=1e-5)


def test_a_lost_tracker_gives_no_pose(saved):
    poses = read_poses(saved(TUM.format(*NAMES).replace("1.5 0 0 0 1", "0 0 0 0 0")), NAMES)
    assert np.isnan(poses).all(axis=(1, 2)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KITTI * 2, "6 poses for 3 frames"),
        (TUM.format(8.0, 8.5, 9.0) + "10.0 0 0 0 0 0 0 1", "neither by name nor by time"),
        (KITTI + "1 0 0", "line 4, has 3 values"),
        (KITTI.replace("-1", "1"), "line 3, does not hold a rotation"),
        (TUM.format(*NAMES).replace("1.5 0 0 0 1", "0 0 1 0 1.5"), "line 2, does not hold"),
        ("Nothing yet", "fewer than two"),
    ],
)
def test_bad_poses_are_refused(saved, text, cause):
    with pytest.raises(UserError, match=cause):
        read_poses(saved(text), NAMES)


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(
    text=st.sampled_from([SPEEDS, KITTI, TUM.format(*NAMES)]),
    place=st.integers(0, 70),
    cut=st.integers(0, 8),
    odd=st.sampled_from(["", "nan", "1e999", "1e300", "-", '"', "\n", "#", ";", ":", "\0"]),
)
def test_any_damage_gives_values_or_a_user_error(tmp_path_factory, text, place, cut, odd):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text[:place] + odd + text[place + cut :])
    for read in read_travel, read_poses:
        with contextlib.suppress(UserError):
            assert len(read(path, NAMES)) == 3


def test_the_sample_data(shared_data):
    travel_m = read_travel(shared_data / "video_truth/speed/drive0001.csv", ["000000", "000001"])
    assert travel_m[1] == pytest.approx(0.1031 * (13.173 + 13.131) / 2)
    names = sorted(path.stem for path in (shared_data / "room/frames/kitchen").iterdir())
    poses = read_poses(shared_data / "room/poses/kitchen.txt", names)
    assert np.isfinite(poses).all() and poses[1, 0, 3] == -0.317817

import json
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mtdepth.data.odometry import read_travel
from mtdepth.errors import UserError
from mtdepth.images import read_image
from mtdepth.rigs.bags.pixels import decode
from mtdepth.rigs.rectify import rectify
from tests.rigs import bags as b
from tests.rigs import synthetic as s

K = np.array([[50, 0, 32], [0, 50, 24], [0, 0, 1.0]])
INFO = "/cam/camera_info", 0, b.camera_info((64, 48), K)
COLOR = np.full((4, 4, 3), (200, 100, 30), np.uint8)
BGR = COLOR[..., ::-1].copy()


def frames(topic="/cam/image_raw", first=0):
    return [(topic, n / 2, b.image(s.small(first + n))) for n in range(5)]


def travel_m(out, name="drive"):
    return read_travel(out / f"speed/{name}.csv", [f"{n:06d}" for n in range(5)])


@pytest.mark.parametrize("name", ["drive.bag", "drive", "drive.mcap"])
def test_one_topic_gives_a_video_folder_with_the_odometrys_speed(tmp_path, out, name):
    odometry = [("/odom", t, b.odometry(-2 * t)) for t in np.arange(0, 2.2, 0.3)]
    other = [("/rear/camera_info", 0, b.camera_info((64, 48), 2 * K)), *frames("/cam/depth")]
    bag = b.write(tmp_path / name, [*other, INFO, *frames(), *odometry])
    assert rectify(out=out, bag=bag).camera.matrix.tolist() == K.tolist()
    np.testing.assert_allclose(travel_m(out), [0, 0.25, 1, 2.25, 4], atol=1e-3)
    assert cv2.absdiff(read_image(out / "frames/drive/000003.jpg"), s.small(3)).mean() < 4


@pytest.mark.parametrize("has_twist", [True, False])
def test_a_camera_away_from_the_odometrys_origin_has_its_own_speed(tmp_path, out, has_twist):
    """At 1 rad/s on a circle of 2 m, a camera 4 m ahead and 1 m outside circles at 5 m."""
    odometry = [
        ("/odom", t, b.odometry(2 * has_twist, has_twist, 2 * np.sin(t), -2 * np.cos(t), t))
        for t in np.arange(0, 2.3, 0.05)
    ]
    mount = b.transforms(("base", "mast", 4, 0, np.pi / 2), ("/mast", "eye", -1, 0, 0.3))
    messages = [INFO, *frames(), *odometry, ("/tf_static", 0, mount)]
    rectify(out=out, bag=b.write(tmp_path / "drive.bag", messages))
    np.testing.assert_allclose(np.diff(travel_m(out))[1:], 2.5, rtol=1e-3)


def test_without_the_cameras_place_a_turn_on_the_spot_has_no_speed(tmp_path, out):
    odometry = [("/odom", n / 4, b.odometry(n < 6, n >= 6)) for n in range(9)]
    rectify(out=out, bag=b.write(tmp_path / "drive.bag", [INFO, *frames(), *odometry]))
    np.testing.assert_allclose(travel_m(out), [0, 0.5, 1, np.nan, np.nan])


def test_two_topics_give_a_stereo_folder_paired_by_their_stamps(tmp_path, out):
    rectified = s.rectified()
    messages = [("/right/image_raw", 0.0, b.image(s.views(seed=1)[1]))]
    for side, name in enumerate(["left", "right"]):
        info = b.camera_info(s.SIZE, s.K[side], s.D["pinhole"][side], *rectified[side::2])
        view = b.image(s.views()[side])
        messages += [(f"/{name}/camera_info", 0, info), (f"/{name}/image_raw", 1, view)]
    result = rectify(out=out, bag=b.write(tmp_path / "rig.bag", messages))
    assert result.camera.baseline_m == pytest.approx(s.BASELINE_M, 1e-5)
    assert s.written(out) == ["000000"]
    assert s.wall_distance_m(out) == pytest.approx(s.WALL_M, 0.005)


def test_a_rect_topic_is_not_undistorted_again(tmp_path, out):
    info = b.camera_info((64, 48), K * [[1.1], [1.1], [1]], [-0.3, 0, 0, 0, 0], p=K @ np.eye(3, 4))
    bag = b.write(tmp_path / "a.bag", [("/cam/camera_info", 0, info), *frames("/cam/image_rect")])
    camera = rectify(out=out, bag=bag, camera_height_m=1).camera
    assert (camera.matrix.tolist(), camera.raw) == (K.tolist(), None)


def test_a_binned_region_of_12_bit_images(tmp_path, out):
    region = {"x_offset": 36, "y_offset": 30, "width": 128, "height": 96}
    info = b.camera_info((200, 150), [100, 0, 100.5, 0, 100, 78.5, 0, 0, 1], roi=region)
    grey = s.small(0)[..., 1]
    images = [b.image(grey.astype(np.uint16) * gain, "mono16") for gain in (2, 16, 16)]
    messages = zip(["/camera_info", *["/image"] * 3], [0, 0, 1, 1], [info, *images], strict=True)
    result = rectify(out=out, bag=b.write(tmp_path / "a.bag", messages), camera_height_m=1)
    assert (result.camera.matrix.tolist(), result.pairs) == (K.tolist(), 2)
    assert json.loads((out / "calibration.json").read_text())["pixel_range"] == [0, 4095]
    assert read_image(out / "frames/a/000000.jpg").mean() == pytest.approx(grey.mean() / 8, abs=1)


def test_several_bags_and_one_more(tmp_path, out, cli):
    for first, name in enumerate(["day/a.bag", "day/b", "c.bag"]):
        (tmp_path / "day").mkdir(exist_ok=True)
        b.write(tmp_path / name, [INFO, *frames(first=10 * first), *frames("/rear/image")])
    cli("rectify", bag=tmp_path / "day", topics="cam/image_raw", camera_height_m=1, out=out)
    cli("rectify", "--add", bag=tmp_path / "c.bag", topics="/cam/image_raw", out=out)
    assert sorted(path.name for path in (out / "frames").iterdir()) == ["a", "b", "c"]


def mosaic(pattern):
    values = dict(zip("rgb", COLOR[0, 0], strict=True))
    return np.tile(np.reshape([values[letter] for letter in pattern], (2, 2)), (2, 2))


def yuv(*order):
    values = {"y": 121, "u": 81, "v": 177}  # COLOR by BT.601
    return np.tile(np.uint8([values[key] for key in order]), 8).reshape(4, 4, 2)


@pytest.mark.parametrize(
    "message",
    [
        b.image(BGR, "bgr8", padding=3),
        b.image(np.dstack([BGR, BGR[..., :1]]), "bgra8"),
        b.image(COLOR.astype(">u2"), "rgb16", padding=1),
        *(b.image(mosaic(name), f"bayer_{name}8") for name in ("rggb", "bggr", "gbrg", "grbg")),
        b.image(mosaic("grbg").astype("<u2"), "bayer_grbg16"),
        b.image(yuv(*"uyvy"), "yuv422"),
        b.image(yuv(*"yuyv"), "yuv422_yuy2"),
        b.compressed(cv2.imencode(".jpg", BGR)[1], "rgb8; jpeg compressed bgr8"),
        b.compressed(cv2.imencode(".png", mosaic("rggb"))[1], "bayer_rggb8; png compressed "),
    ],
    ids=lambda message: message[1].get("encoding") or message[1]["format"],
)
def test_every_encoding_gives_the_same_colour(message):
    values = message[1] | {"data": message[1]["data"].ravel()}
    np.testing.assert_allclose(decode(SimpleNamespace(**values), "").astype(int), COLOR, atol=3)


JPEG = cv2.imencode(".jpg", s.small(0))[1]
BAD_BAGS = {
    "no Image or CompressedImage": [INFO],
    "/a/image, /b/image. Name one": [*frames("/a/image"), *frames("/b/image")],
    "--calibration is required": [
        ("/cam/camera_info", 0, b.camera_info((64, 48), 0 * K)),
        *frames(),
    ],
    "has none of its own": [INFO, *frames("/rear/image")],
    "'32FC1', which is not supported": [INFO, ("/cam/image", 0, b.image(COLOR, "32FC1"))],
    "48 bytes for 4x4 rgba8": [INFO, ("/cam/image", 0, b.image(COLOR, "rgba8"))],
    "'h264' data": [INFO, ("/cam/image", 0, b.compressed(np.arange(99), "h264"))],
    "cut short": [INFO, ("/cam/image", 0, b.compressed(JPEG[: len(JPEG) * 3 // 4], "jpeg"))],
    "stand still": [("/image", 1, b.image(COLOR))] * 4,
}


@pytest.mark.parametrize("cause", BAD_BAGS)
def test_bad_bags_are_refused(tmp_path, out, cause):
    with pytest.raises(UserError, match=cause):
        rectify(out=out, bag=b.write(tmp_path / "a.bag", BAD_BAGS[cause]), camera_height_m=1)
    assert not out.exists()


def test_what_a_bag_lacks_is_named(tmp_path, out, cli, monkeypatch):
    bag = b.write(tmp_path / "a.bag", [INFO, *frames(), ("/odom", 0, b.odometry())])
    assert "no source of scale" in cli.refused("rectify", bag=bag, out=out)
    assert "from /cam/image_raw" in cli.refused("rectify", bag=bag, out=out, topics="/eye")
    bag.write_bytes(bag.read_bytes()[:20_000])
    assert "rosbag reindex" in cli.refused("rectify", bag=bag, out=out)
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    assert ".[ros]" in cli.refused("rectify", bag=bag, out=out)


def test_a_real_bag(shared_data, out):
    result = rectify(out=out, bag=shared_data / "bag/aruco_images.bag", camera_height_m=0.3)
    assert result.recordings == {"aruco_images": 1}
    assert result.camera.raw.matrix[0] == pytest.approx(1014.3431)
    assert read_image(out / "frames/aruco_images/000000.jpg").shape == (960, 1280, 3)

"""The renderer, against geometry worked out on paper and against optical flow."""

import cv2
import numpy as np
import pytest

from mtdepth.data.datasets import open_dataset
from mtdepth.data.odometry import read_poses, read_travel
from mtdepth.demo import street
from mtdepth.demo.drive import CAMERA, CarAhead, Drive, camera_pose, weaving_path, write_drive
from mtdepth.geometry.camera import Camera

SMALL = Camera(97, 33, 56.0, 56.0, 48.0, 16.0)


def test_a_camera_that_looks_down_meets_the_road_where_it_should():
    pose = camera_pose((0, 0.6, 300), yaw_deg=180, pitch_deg=30, roll_deg=10)  # 1 m high
    _, depth_m, labels = Drive.random(0).render(SMALL, pose)
    assert (depth_m[16, 48], labels[16, 48]) == (pytest.approx(2), street.ROAD)
    assert depth_m[16, 58] < depth_m[16, 38]
    assert camera_pose((0, 0, 0), yaw_deg=90)[:3, 2] == pytest.approx([1, 0, 0])


def test_no_box_is_lost_by_casting_only_the_rays_near_it(monkeypatch):
    drive, random = Drive.random(1), np.random.default_rng(0)
    poses = [
        camera_pose((0, -0.5, 20), *random.uniform(-1, 1, 3) * (180, 40, 30)) for _ in range(6)
    ]
    culled = [drive.render(SMALL, pose)[1] for pose in poses]
    monkeypatch.setattr(street, "_windows", lambda boxes, *_: enumerate([np.s_[:, :]] * len(boxes)))
    assert np.array_equal(culled, [drive.render(SMALL, pose)[1] for pose in poses])


def test_corners_move_as_depth_and_poses_say():
    poses = weaving_path([500, 0.5], [0, 1], height_m=1.3, pitch_deg=3)[1:]
    (first, depth_m, _), (second, _, _) = (Drive.random(2).render(CAMERA, pose) for pose in poses)
    first, second = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (first, second))
    corners = cv2.goodFeaturesToTrack(first, 300, 0.001, 6, mask=np.uint8(depth_m > 0))[:, 0]
    tracked = cv2.calcOpticalFlowPyrLK(first, second, corners, None, winSize=(9, 9))[0]
    rays = np.c_[corners, np.ones(len(corners))] @ np.linalg.inv(CAMERA.matrix).T
    points = rays * depth_m[tuple(corners.astype(int).T[::-1])][:, None]
    motion = np.linalg.inv(poses[1]) @ poses[0]
    seen = (points @ motion[:3, :3].T + motion[:3, 3]) @ CAMERA.matrix.T
    assert np.median(np.linalg.norm(seen[:, :2] / seen[:, 2:] - tracked, axis=1)) < 0.25


def test_a_car_ahead_at_our_speed_keeps_its_place_and_its_texture():
    drive = Drive.random(3, CarAhead(start_m=6, speed_m_s=7))
    before, after = (drive.render(SMALL, camera_pose((0, 0, 7 * t)), t) for t in (0, 1))
    back = np.s_[22:27, 44:53]
    assert (after[2][back] == street.CAR).all() and after[1][back] == pytest.approx(6)
    assert abs(before[0][back].astype(int) - after[0][back]).max() <= 1


def test_a_path_stops_and_turns_on_the_spot():
    _, moved, stopped, turned = weaving_path([1, 0, 0], [0, 0, 20])
    assert np.array_equal(moved, stopped) and np.array_equal(turned[:, 3], moved[:, 3])
    assert turned[:3, 2] @ moved[:3, 2] == pytest.approx(np.cos(np.radians(20)), abs=1e-4)


def test_a_written_drive_is_a_video_folder_with_every_scale(tmp_path):
    poses = weaving_path([0.5] * 3, height_m=1.2)
    write_drive(tmp_path, "day", 0, poses, SMALL, scales=("height", "speed", "poses"))
    dataset = open_dataset(tmp_path, calibrated=True)
    dataset.refuse_faults()
    assert [sample.camera for sample in dataset.samples] == [SMALL] * 4
    assert dataset.layout.camera_height_m(tmp_path) == 1.2
    speed, logged = dataset.layout.scale_files(tmp_path, "frames/day")
    names = [f"{number:06d}" for number in range(4)]
    assert read_travel(speed, names) == pytest.approx([0, 0.5, 1, 1.5], abs=0.01)
    assert read_poses(logged, names) == pytest.approx(poses, abs=1e-5)

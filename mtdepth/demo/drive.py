"""A drive down an endless synthetic street, as one camera's video with exact depth and labels.

A pose is [4, 4], from the camera to the world of `street.py`: at the origin's level a camera is
`CAMERA_HEIGHT_M` over the ground.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from mtdepth.demo import street
from mtdepth.demo.street import CAMERA_HEIGHT_M, CAR_SIZE_M, CLASSES, VIEW_M, Box, Street, View
from mtdepth.geometry.camera import Camera
from mtdepth.images import encode_depth, write_image
from mtdepth.io.files import write_json, write_text
from mtdepth.io.parallel import thread_map

CAMERA = dataclasses.replace(street.CAMERA, baseline_m=0.0)
SCALES = "height", "speed", "poses"
BLOCK_M = 50.0  # the street is made a block at a time, as it comes into view
GRAINS_PER_M = 0.7, 2.5, 9, 25  # so that there is something to follow both far and near
LENS_BLUR_PX = 0.6  # softens the steps in outlines


@dataclass(frozen=True)
class CarAhead:
    """A car in the middle of the camera's lane."""

    start_m: float  # where its back is along the street at time 0
    speed_m_s: float


@dataclass(frozen=True)
class Drive:
    """Nothing is parked within 2 m of the line x = 0."""

    seed: int
    kerbs_m: tuple[float, float]
    light: float
    car_ahead: CarAhead | None = None

    @classmethod
    def random(cls, seed: int, car_ahead: CarAhead | None = None) -> Drive:
        random = np.random.default_rng(seed)
        kerbs = -random.uniform(4.5, 7), random.uniform(4, 6)
        return cls(seed, kerbs, random.uniform(0.85, 1.1), car_ahead)

    def render(self, camera: Camera, pose: np.ndarray, time_s: float = 0.0) -> View:
        """The image, depth in metres (0 for sky) and labels."""
        first, last = (math.floor((pose[2, 3] + way * VIEW_M) / BLOCK_M) for way in (-1, 1))
        blocks = (_block(self.seed, self.kerbs_m, number) for number in range(first, last + 1))
        boxes = [box for block in blocks for box in block]
        if self.car_ahead:
            driven_m = self.car_ahead.speed_m_s * time_s
            random = np.random.default_rng(self.seed)
            car = street.random_car(random, 0, self.car_ahead.start_m + driven_m)
            boxes.append(dataclasses.replace(car, driven_m=driven_m))
        scene = Street(self.kerbs_m, boxes, self.light, GRAINS_PER_M, antialiased=True)
        image, depth_m, labels = scene.view(camera, pose)
        return cv2.GaussianBlur(image, (0, 0), LENS_BLUR_PX), depth_m, labels


@functools.lru_cache(64)
def _block(seed: int, kerbs_m: tuple[float, float], number: int) -> list[Box]:
    """The buildings, poles and parked cars of one stretch of the street."""
    random = np.random.default_rng([seed, number % 2**32])
    start, end = number * BLOCK_M, (number + 1) * BLOCK_M
    boxes = []
    for kerb in kerbs_m:
        z = start
        while z < end:
            building = street.random_building(random, kerb, z)
            z = min(building.high[2], end)
            boxes.append(dataclasses.replace(building, high=(*building.high[:2], z)))
        boxes += [street.pole(kerb, z) for z in random.uniform(start, end, 2).tolist()]
        bays = np.arange(start, end - CAR_SIZE_M[2], CAR_SIZE_M[2] + 2)
        for z in random.choice(bays, 2, replace=False).tolist():
            boxes.append(street.random_car(random, kerb - math.copysign(1, kerb), z))
    return boxes


def camera_pose(
    position_m: ArrayLike, yaw_deg: float = 0.0, pitch_deg: float = 0.0, roll_deg: float = 0.0
) -> np.ndarray:
    """Positive angles turn the camera right, make it look down, and lower its right side."""
    pose = np.eye(4)
    angles = [yaw_deg, -pitch_deg, roll_deg]
    pose[:3, :3] = Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()
    pose[:3, 3] = position_m
    return pose


def weaving_path(
    steps_m: ArrayLike,
    turns_deg: ArrayLike = 0.0,
    *,
    height_m: float = CAMERA_HEIGHT_M,
    pitch_deg: float = 0.0,
) -> np.ndarray:
    """[N + 1, 4, 4]: the poses before and after N steps along the street.

    The camera weaves by 0.5 m and rocks a little as it goes, so a step of 0 leaves it still.
    `turns_deg` pans it to the right at each step, without changing where it goes.
    """
    steps, turns = np.broadcast_arrays(np.asarray(steps_m, float), turns_deg)
    poses = []
    for z, pan_deg in zip(np.cumsum([0, *steps]), np.cumsum([0, *turns]), strict=True):
        position = 0.5 * math.sin(z / 10), CAMERA_HEIGHT_M - height_m, z
        heading_deg = math.degrees(math.atan(0.05 * math.cos(z / 10)))
        nod_deg, roll_deg = 0.2 * math.sin(z / 2), 0.3 * math.sin(z / 3)
        poses.append(camera_pose(position, heading_deg + pan_deg, pitch_deg + nod_deg, roll_deg))
    return np.array(poses)


def write_drive(
    folder: Path,
    recording: str,
    seed: int,
    poses: np.ndarray,
    camera: Camera = CAMERA,
    *,
    fps: float = 10.0,
    scales: Collection[str] = ("height",),
    car_ahead: CarAhead | None = None,
    suffix: str = ".png",
) -> Path:
    """Add a recording with labels and depth to a video folder, and write its calibration.json.

    `scales` are the sources of metres to write, from `SCALES`.
    """
    assert set(scales) <= set(SCALES), f"scales must be among {SCALES}"
    drive = Drive.random(seed, car_ahead)
    names = [f"{number:06d}" for number in range(len(poses))]

    def write(number: int) -> None:
        image, depth_m, labels = drive.render(camera, poses[number], number / fps)
        name = f"{recording}/{names[number]}"
        write_image(folder / f"frames/{name}{suffix}", image)
        write_image(folder / f"labels/frames/{name}.png", labels)
        write_image(folder / f"depth/{name}.png", encode_depth(depth_m))

    list(thread_map(write, range(len(poses))))
    CLASSES.write(folder / "labels" / "classes.json")
    calibration = dataclasses.replace(camera, baseline_m=0.0).to_json()
    if "height" in scales:
        calibration["camera_height_m"] = round(CAMERA_HEIGHT_M - float(poses[:, 1, 3].mean()), 4)
    write_json(folder / "calibration.json", calibration)
    if "speed" in scales:
        write_text(folder / "speed" / f"{recording}.csv", _speed_table(names, poses, fps))
    if "poses" in scales:
        write_text(folder / "poses" / f"{recording}.txt", _pose_table(names, poses))
    return folder


def _speed_table(names: list[str], poses: np.ndarray, fps: float) -> str:
    steps_m = np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1)
    speeds_m_s = np.gradient(np.cumsum([0, *steps_m])) * fps
    rows = (f"{name},{i / fps:.4f},{speeds_m_s[i]:.3f}" for i, name in enumerate(names))
    return "\n".join(["frame,time_s,speed_m_s", *rows, ""])


def _pose_table(names: list[str], poses: np.ndarray) -> str:
    values = np.hstack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat()])
    rows = (" ".join([name, *(f"{x:.6f}" for x in values[i])]) for i, name in enumerate(names))
    return "\n".join(["# frame tx ty tz qx qy qz qw: camera to world, metres", *rows, ""])

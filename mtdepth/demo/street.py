"""A synthetic street, ray-cast as stereo pairs with exact depth and labels."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.geometry.camera import Camera
from mtdepth.images import encode_depth, write_image
from mtdepth.io.parallel import thread_map

CAMERA = Camera(384, 128, 224.0, 224.0, 191.5, 57.5, 0.54)
CLASSES = ClassTable.from_names(
    ["road", "sidewalk", "building", "pole", "sky", "car"], "exact labels of a synthetic street"
)
ROAD, SIDEWALK, BUILDING, POLE, SKY, CAR = range(6)
CAMERA_HEIGHT_M = 1.6
STREET_LENGTH_M = 70.0
_NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 3.5, (256, 256)), (0, 0), 1)


@dataclass(frozen=True)
class Box:
    low: tuple[float, float, float]  # metres on the left camera's axes: right, down, forward
    high: tuple[float, float, float]
    label: int
    color: np.ndarray


@dataclass(frozen=True)
class Street:
    kerbs_m: tuple[float, float]
    boxes: list[Box]
    light: float

    @classmethod
    def random(cls, seed: int) -> Street:
        random, ground = np.random.default_rng(seed), CAMERA_HEIGHT_M
        kerbs = -random.uniform(3.5, 7), random.uniform(3, 6)
        boxes = []

        def stand(
            label: int, x: float, z: float, size: tuple[float, ...], color: np.ndarray
        ) -> None:
            width, height, length = size
            low, high = (x - width / 2, ground - height, z), (x + width / 2, ground, z + length)
            boxes.append(Box(low, high, label, color))

        for side, kerb in zip((-1, 1), kerbs, strict=True):
            z = 0.5
            while z < STREET_LENGTH_M:
                size = 12.0, random.uniform(5, 14), random.uniform(8, 16)
                x = kerb + side * (random.uniform(2, 4) + size[0] / 2)
                stand(BUILDING, x, z, size, random.uniform(0.45, 0.8) * random.uniform(0.8, 1.1, 3))
                z += size[2]
            for z in random.uniform(7, 35, 2):
                stand(POLE, kerb + side * 0.5, z, (0.3, 5, 0.3), np.array([0.2, 0.25, 0.2]))
        stand(
            BUILDING,
            0,
            STREET_LENGTH_M,
            (60, random.uniform(6, 16), 5),
            random.uniform(0.5, 0.7, 3),
        )
        for z in 7 + np.cumsum(random.uniform(0, 6, random.integers(2, 5)) + 4.5) - 4.5:
            x = random.uniform(kerbs[0] + 1, kerbs[1] - 1)
            stand(CAR, x, z, (1.8, 1.45, 4.0), random.permutation([0.9, 0.15, random.random()]))
        return cls(kerbs, boxes, random.uniform(0.85, 1.1))

    def render(self, camera: Camera, x_m: float = 0.0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The image, depth in metres (0 for sky) and labels, from `x_m` right of the origin."""
        u = (np.arange(camera.width, dtype=np.float32)[None] - camera.cx) / camera.fx + 1e-7
        v = (np.arange(camera.height, dtype=np.float32)[:, None] - camera.cy) / camera.fy + 1e-7
        depth = np.where(v > 0, CAMERA_HEIGHT_M / v, np.inf) + 0 * u
        hit = np.full(depth.shape, -1)
        for index, box in enumerate(self.boxes):
            across = (box.low[0] - x_m) / u, (box.high[0] - x_m) / u
            down = box.low[1] / v, box.high[1] / v
            enter = np.maximum(np.maximum(np.minimum(*across), box.low[2]), np.minimum(*down))
            leave = np.minimum(np.minimum(np.maximum(*across), box.high[2]), np.maximum(*down))
            nearer = (enter <= leave) & (enter < depth)
            depth[nearer], hit[nearer] = enter[nearer], index
        sky = depth > 3 * STREET_LENGTH_M
        depth[sky] = 0
        x, y = x_m + u * depth, v * depth
        on_road = (x > self.kerbs_m[0]) & (x < self.kerbs_m[1])
        labels = np.array([box.label for box in self.boxes], np.uint8)[hit]
        labels[hit < 0] = np.where(on_road, ROAD, SIDEWALK)[hit < 0]
        labels[sky] = SKY

        color = np.array([box.color for box in self.boxes])[hit]
        color[labels == ROAD], color[labels == SIDEWALK] = (0.3, 0.3, 0.33), (0.62, 0.56, 0.52)
        lane = abs(x - np.mean(self.kerbs_m)) < 0.1
        color[(labels == ROAD) & lane & (depth % 6 < 3)] = 0.9
        # Texture is fixed to the surfaces, so that it has the right disparity.
        along, up = np.where(hit < 0, x, x + depth), np.where(hit < 0, depth / 3, y)
        windows = (labels == BUILDING) & (along % 3 < 1.3) & (up % 3 > 1.7)
        color[windows | ((labels == CAR) & ((y < 0.65) | (y > 1.35)))] *= 0.45
        color *= 1 + 0.12 * (_noise(2.5 * along, 2.5 * up) + _noise(9 * along, 9 * up))[..., None]
        color[sky] = np.broadcast_to((0.55, 0.72, 0.95) + 0.6 * v[..., None], color.shape)[sky]
        return (255 * self.light * color).clip(0, 255).astype(np.uint8), depth, labels


def _noise(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = ((place % len(_NOISE)).astype(np.float32) for place in (x, y))
    return cv2.remap(_NOISE, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def write_street(folder: Path, seeds: range, camera: Camera = CAMERA) -> Path:
    """A stereo folder with labels/ and depth/, one street for each seed."""

    def write(seed: int) -> None:
        street, name = Street.random(seed), f"{seed:06d}.png"
        for side, x_m in ("left", 0.0), ("right", camera.baseline_m):
            image, depth_m, labels = street.render(camera, x_m)
            write_image(folder / side / name, image)
            write_image(folder / "labels" / side / name, labels)
            if side == "left":
                write_image(folder / "depth" / name, encode_depth(depth_m))

    list(thread_map(write, seeds))
    camera.write(folder / "calibration.json")
    CLASSES.write(folder / "labels" / "classes.json")
    return folder

"""A synthetic street, ray-cast from any pose with exact depth and labels.

The world's axes are right, down and forward along the street, in metres. The ground is
`CAMERA_HEIGHT_M` below the origin.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
VIEW_M = 210.0  # anything farther is sky
CAR_SIZE_M = 1.8, 1.45, 4.0  # width, height and length

_NOISE = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 3.5, (256, 256)), (0, 0), 1)
_ROAD_COLOR, _SIDEWALK_COLOR, _LANE_COLOR = (0.3, 0.3, 0.33), (0.62, 0.56, 0.52), (0.9, 0.9, 0.9)
_GROUND = -1  # in place of a box's index

View = tuple[np.ndarray, np.ndarray, np.ndarray]  # the image, depth in metres (0 for sky), labels


@dataclass(frozen=True)
class Box:
    low: tuple[float, float, float]
    high: tuple[float, float, float]
    label: int
    color: np.ndarray
    driven_m: float = 0.0  # how far along the street it has carried its texture

    @classmethod
    def standing(
        cls, label: int, x: float, z: float, size: tuple[float, ...], color: np.ndarray
    ) -> Box:
        """A box on the ground, whose near face has its middle at `x`, `z`."""
        width, height, length = size
        low = x - width / 2, CAMERA_HEIGHT_M - height, z
        return cls(low, (x + width / 2, CAMERA_HEIGHT_M, z + length), label, color)


def random_building(random: np.random.Generator, kerb_m: float, z: float) -> Box:
    size = 12.0, random.uniform(5, 14), random.uniform(8, 16)
    x = kerb_m + np.sign(kerb_m).item() * (random.uniform(2, 4) + size[0] / 2)
    color = random.uniform(0.45, 0.8) * random.uniform(0.8, 1.1, 3)
    return Box.standing(BUILDING, x, z, size, color)


def pole(kerb_m: float, z: float) -> Box:
    x = kerb_m + np.sign(kerb_m).item() * 0.5
    return Box.standing(POLE, x, z, (0.3, 5, 0.3), np.array([0.2, 0.25, 0.2]))


def random_car(random: np.random.Generator, x: float, z: float) -> Box:
    return Box.standing(CAR, x, z, CAR_SIZE_M, random.permutation([0.9, 0.15, random.random()]))


@dataclass(frozen=True)
class Street:
    kerbs_m: tuple[float, float]
    boxes: Sequence[Box]
    light: float
    grains_per_m: tuple[float, ...] = (2.5, 9)  # of each layer of noise in the texture
    antialiased: bool = False  # whether texture is averaged over a pixel, so that it cannot flicker

    @classmethod
    def random(cls, seed: int) -> Street:
        """A dead end with cars anywhere on it, to be seen from the origin."""
        random = np.random.default_rng(seed)
        kerbs = -random.uniform(3.5, 7), random.uniform(3, 6)
        boxes = []
        for kerb in kerbs:
            z = 0.5
            while z < STREET_LENGTH_M:
                boxes.append(random_building(random, kerb, z))
                z = boxes[-1].high[2]
            boxes += [pole(kerb, z) for z in random.uniform(7, 35, 2)]
        size = 60, random.uniform(6, 16), 5
        boxes.append(Box.standing(BUILDING, 0, STREET_LENGTH_M, size, random.uniform(0.5, 0.7, 3)))
        for z in 7 + np.cumsum(random.uniform(0, 6, random.integers(2, 5)) + 4.5) - 4.5:
            boxes.append(random_car(random, random.uniform(kerbs[0] + 1, kerbs[1] - 1), z))
        return cls(kerbs, boxes, random.uniform(0.85, 1.1))

    def render(self, camera: Camera, x_m: float = 0.0) -> View:
        """The view straight ahead from `x_m` right of the origin."""
        pose = np.eye(4)
        pose[0, 3] = x_m
        return self.view(camera, pose)

    def view(self, camera: Camera, pose: np.ndarray) -> View:
        """`pose` is [4, 4], from the camera to the world."""
        rays = _rays(camera, pose)
        depth, hit = _cast(self.boxes, camera, pose, rays)
        sky = depth > VIEW_M
        depth[sky] = 0
        x, y, z = (
            start + ray * depth for start, ray in zip(pose[:3, 3].tolist(), rays, strict=True)
        )
        labels = np.array([*(box.label for box in self.boxes), SIDEWALK], np.uint8)[hit]
        labels[(hit == _GROUND) & (x > self.kerbs_m[0]) & (x < self.kerbs_m[1])] = ROAD
        labels[sky] = SKY
        color = self._paint(hit, labels, x, y, z)
        color[sky] = (0.55, 0.72, 0.95) + 0.6 * rays[1][sky, None]
        return (255 * self.light * color).clip(0, 255).astype(np.uint8), depth, labels

    def _paint(
        self, hit: np.ndarray, labels: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """The colour of each point. Texture is fixed to the surfaces, so it moves as they do."""
        ground = hit == _GROUND
        driven_m = np.array([*(box.driven_m for box in self.boxes), 0], np.float32)[hit]
        along = self._axis(np.where(ground, x, x + z - driven_m))
        up = self._axis(np.where(ground, z / 3, y))

        colors = np.array([*(box.color for box in self.boxes), _SIDEWALK_COLOR], np.float32)
        color: np.ndarray = colors.take(hit, axis=0)
        middle = sum(self.kerbs_m) / 2
        lane = along.between(middle - 0.1, middle + 0.1) * up.stripes(2, 0, 1)
        for share, paint in (along.between(*self.kerbs_m), _ROAD_COLOR), (lane, _LANE_COLOR):
            weight = (share * ground).astype(np.float32)
            color = cv2.blendLinear(color, _filled(color, paint), 1 - weight, weight)

        windows = (labels == BUILDING) * along.stripes(3, 0, 1.3) * up.stripes(3, 1.7, 3)
        glass_and_tyres = (labels == CAR) * (1 - up.between(0.65, 1.35))
        noise = sum(_noise(along, up, grains) for grains in self.grains_per_m)
        color *= ((1 - 0.55 * (windows + glass_and_tyres)) * (1 + 0.12 * noise))[..., None]
        return color

    def _axis(self, place_m: np.ndarray) -> _Axis:
        if not self.antialiased:
            return _Axis(place_m, None)
        # Of the steps to two opposite neighbours, the larger may be to another surface.
        padded = np.pad(place_m, 1, "reflect")
        down, across = abs(np.diff(padded[:, 1:-1], axis=0)), abs(np.diff(padded[1:-1], axis=1))
        pixel_m = np.minimum(down[:-1], down[1:]) + np.minimum(across[:, :-1], across[:, 1:])
        return _Axis(place_m, np.maximum(pixel_m, 1e-3))


@dataclass(frozen=True)
class _Axis:
    """One coordinate of the texture at each pixel, and how much of it the pixel covers."""

    place_m: np.ndarray
    pixel_m: np.ndarray | None  # None to take a pixel as a point

    def between(self, low: float, high: float) -> np.ndarray:
        """The share of each pixel that lies from `low` to `high`."""
        if self.pixel_m is None:
            return ((self.place_m > low) & (self.place_m < high)).astype(np.float32)
        start, end = self.place_m - self.pixel_m / 2, self.place_m + self.pixel_m / 2
        return (end.clip(low, high) - start.clip(low, high)) / self.pixel_m

    def stripes(self, period: float, low: float, high: float) -> np.ndarray:
        """As `between`, again in each `period`."""

        def covered(place_m: np.ndarray) -> np.ndarray:
            periods = np.floor(place_m / period)
            return periods * (high - low) + (place_m - periods * period).clip(low, high)

        if self.pixel_m is None:
            within = self.place_m % period
            return ((within >= low) & (within < high)).astype(np.float32)
        half = self.pixel_m / 2
        return (covered(self.place_m + half) - covered(self.place_m - half)) / self.pixel_m


def _noise(along: _Axis, up: _Axis, grains_per_m: float) -> np.ndarray:
    """It fades out where its grains are smaller than a pixel."""
    size = len(_NOISE)
    x, y = (grains_per_m * axis.place_m for axis in (along, up))
    x, y = (place - size * np.floor(place / size) for place in (x, y))
    noise = cv2.remap(_NOISE, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP).astype(np.float32)
    if along.pixel_m is None or up.pixel_m is None:
        return noise
    grains_in_pixel = grains_per_m * np.maximum(along.pixel_m, up.pixel_m)
    return noise * (2 - grains_in_pixel / 1.25).clip(0, 1)


def _filled(image: np.ndarray, color: tuple[float, ...]) -> np.ndarray:
    return np.tile(np.array(color, image.dtype), (*image.shape[:2], 1))


def _rays(camera: Camera, pose: np.ndarray) -> list[np.ndarray]:
    """The world's x, y and z of each pixel's ray, for one metre of depth. None is ever 0."""
    u = (np.arange(camera.width, dtype=np.float32)[None] - camera.cx) / camera.fx + 1e-7
    v = (np.arange(camera.height, dtype=np.float32)[:, None] - camera.cy) / camera.fy + 1e-7
    rays = [(a * u + b * v + c).astype(np.float32) for a, b, c in pose[:3, :3].tolist()]
    return [np.where(ray == 0, 1e-9, ray) for ray in rays]


def _cast(
    boxes: Sequence[Box], camera: Camera, pose: np.ndarray, rays: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The depth of what each ray meets first, and that box's index or `_GROUND`."""
    origin = pose[:3, 3].tolist()
    depth = np.where(rays[1] > 0, (CAMERA_HEIGHT_M - origin[1]) / rays[1], np.inf)
    hit = np.full(depth.shape, _GROUND)
    for index, window in _windows(boxes, camera, pose):
        enter, leave = np.zeros_like(depth[window]), depth[window]
        for low, high, start, ray in zip(
            boxes[index].low, boxes[index].high, origin, rays, strict=True
        ):
            first, second = float(low - start) / ray[window], float(high - start) / ray[window]
            enter = np.maximum(enter, np.minimum(first, second))
            leave = np.minimum(leave, np.maximum(first, second))
        nearer = (enter > 0) & (enter <= leave) & (enter < depth[window])
        np.copyto(depth[window], enter, where=nearer)
        np.copyto(hit[window], index, where=nearer)
    return depth, hit


def _windows(
    boxes: Sequence[Box], camera: Camera, pose: np.ndarray
) -> Iterator[tuple[int, tuple[slice, slice]]]:
    """The index of each box that may be in view, with rows and columns that hold all of it."""
    lows, highs = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    centres = ((lows + highs) / 2 - pose[:3, 3]) @ pose[:3, :3]
    reaches = (highs - lows) / 2 @ abs(pose[:3, :3])
    bounds = np.stack([centres - reaches, centres + reaches])  # [2, N, 3], on the camera's axes
    slopes = bounds[:, None, :, :2] / bounds[None, :, :, 2:].clip(1e-3)
    pixels = slopes * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    starts = (pixels.min((0, 1)) - 1).clip(0, camera.size).astype(int)
    ends = (pixels.max((0, 1)) + 2).clip(0, camera.size).astype(int)
    in_view = (starts < ends).all(1) & (bounds[1, :, 2] > 0) & (bounds[0, :, 2] < VIEW_M)
    for index in np.flatnonzero(in_view).tolist():
        (left, top), (right, bottom) = starts[index], ends[index]
        yield index, (slice(top, bottom), slice(left, right))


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

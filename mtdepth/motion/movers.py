"""Depth for people and vehicles. Motion misplaces those that move, but they stand on the ground."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from mtdepth.core.classes import GROUNDS, MOVERS, PEOPLE, VEHICLES, ClassTable
from mtdepth.geometry.camera import Camera
from mtdepth.motion.flow import PATCH_PX, pixel_rays
from mtdepth.motion.ground import fit_plane, ground_patch

MIN_PIXELS = 20
# A hint between these factors of the inverse depth at its thing's feet says that it is at rest.
# Bumpers overhang, so it may well be nearer.
FARTHEST, NEAREST = 0.75, 1.6
MIN_AGREEING_SHARE = 0.3  # of the pixels in a part of a thing
REACH = 0.2  # of a thing's height: a column's feet are the lowest within this distance
MIN_DROP_PX = 4  # nearer to the horizon, a row tells too little


def with_movers_grounded(
    inverse_depth: np.ndarray,
    labels: np.ndarray,
    classes: ClassTable,
    camera: Camera,
    ground: np.ndarray | None,
) -> np.ndarray:
    """A thing whose hints miss its feet takes its feet's depth, or none if they do not show.

    With no steady `ground`, nothing tells whether a thing moves, so none keeps its hints.
    """
    if ground is None:
        return np.where(np.isin(labels, classes.indices(MOVERS)), 0, inverse_depth)
    on_ground = _ground_map(inverse_depth, camera, ground)
    least = MIN_DROP_PX * np.linalg.norm(ground) / camera.fy
    grounds = classes.indices(GROUNDS)
    is_ground = np.isin(labels, grounds) if grounds else np.ones(labels.shape, bool)
    result, moving = inverse_depth.copy(), np.zeros(labels.shape, np.uint8)
    for rows, columns in _things(labels, classes):
        thing, hints = _Thing(rows, columns), inverse_depth[rows, columns]
        feet, feet_show = thing.feet(on_ground), thing.stands_on(is_ground)
        feet_show &= feet > least
        # A thing whose feet are hidden may be any amount nearer than its lowest pixel's ground.
        agree = (hints > np.maximum(FARTHEST * feet, 0)) & ((hints < NEAREST * feet) | ~feet_show)
        at_rest = thing.share_nearby(agree) > MIN_AGREEING_SHARE
        result[rows, columns] = np.where(at_rest, hints * agree, feet * feet_show)
        moving[rows, columns] = ~at_rest
    # A thing that moves drags the flow of what lies around it.
    halo = cv2.dilate(moving, np.ones((PATCH_PX + 1,) * 2, np.uint8)) > 0
    halo &= ~np.isin(labels, classes.indices(MOVERS))
    result[halo] = np.where(is_ground & (on_ground > least), on_ground, 0)[halo]
    return result


def _ground_map(inverse_depth: np.ndarray, camera: Camera, usual: np.ndarray) -> np.ndarray:
    """The inverse depth of this frame's ground, which tilts as a vehicle brakes."""
    rays, down = pixel_rays(camera), usual / np.linalg.norm(usual)
    patch = ground_patch(camera, down) & (inverse_depth > 0)
    plane = fit_plane(rays[patch], inverse_depth[patch], down)
    if plane is None or np.linalg.norm(plane - usual) > 0.1 * np.linalg.norm(usual):
        plane = usual
    return rays @ plane.astype(np.float32)


def _things(labels: np.ndarray, classes: ClassTable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and columns of each connected region of people, and of vehicles."""
    for names in PEOPLE, VEHICLES:
        mask = np.isin(labels, classes.indices(names)).view(np.uint8)
        count, regions, boxes, _ = cv2.connectedComponentsWithStats(mask)
        for region in range(1, count):
            left, top, width, height, pixels = boxes[region]
            if pixels >= MIN_PIXELS:
                rows, columns = np.nonzero(
                    regions[top : top + height, left : left + width] == region
                )
                yield top + rows, left + columns


class _Thing:
    """Judged column by column, since a row of parked cars and one that passes may be one region.

    Each method gives a value for each of its pixels.
    """

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        self._columns = np.arange(columns.min(), columns.max() + 1)
        self._places = columns - columns.min()
        self._heights = np.bincount(self._places)
        self._lowest = np.zeros(len(self._columns), int)
        np.maximum.at(self._lowest, self._places, rows)

    def feet(self, on_ground: np.ndarray) -> np.ndarray:
        """The inverse depth of the ground at its lower end."""
        window = 1 + 2 * round(REACH * self._heights.max())
        under = on_ground[self._lowest, self._columns]
        return cv2.dilate(under[None], np.ones((1, window), np.uint8))[0, self._places]

    def stands_on(self, is_ground: np.ndarray) -> np.ndarray:
        under = np.pad(is_ground, [(0, 2), (0, 0)])[self._lowest + 2, self._columns]
        return self.share_nearby(under[self._places]) > 0.5

    def share_nearby(self, holds: np.ndarray) -> np.ndarray:
        """For how many of the pixels it `holds`, within half the thing's height to each side."""
        window = self._heights.max() | 1, 1
        sums = np.array([np.bincount(self._places, holds), self._heights], np.float32)
        held, every = cv2.blur(sums, window, borderType=cv2.BORDER_CONSTANT)
        return (held / every)[self._places]

"""What labels add to the hints of *things*: people, vehicles, poles and signs.

Matching misses much of a thin thing, and spreads every thing's depth over what lies beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from mtdepth.core.classes import PEOPLE, THIN, THINGS, VEHICLES, ClassTable
from mtdepth.data.decoding import Decoded
from mtdepth.data.frames import FRAMES, by_frame
from mtdepth.geometry.camera import Camera
from mtdepth.io.cache import Entry

MIN_HINTS = 3  # in a thing
OWN_QUANTILE = 0.75  # of a thing's hints: the farther ones may be of what lies behind it
SAME_DEPTH = 1.15  # a factor
STEP = 1.3  # the factor from a thing to what lies clearly behind it
HALO_REACH, BEHIND_REACH = 1 / 200, 1 / 64  # of the width


@dataclass(frozen=True)
class Things:
    """The things that may be pasted elsewhere, as "left.cutouts", and the mended hints."""

    classes: ClassTable
    hints_name: str  # of the target that gives the depth
    mends: bool
    name = "things"

    def derive(
        self,
        arrays: Mapping[str, np.ndarray],
        camera: Camera | None,
        decoded: Callable[[], Decoded],
    ) -> Entry:
        frames = [frame for frame in FRAMES if frame in arrays]
        labels = [arrays[f"{frame}.labels"][..., 0] for frame in frames]
        hints = [arrays[f"{frame}.{self.hints_name}"][..., 0] for frame in frames]
        made = {}
        if self.mends:
            hints = [following_labels(*x, self.classes) for x in zip(hints, labels, strict=True)]
            made = by_frame(self.hints_name, [view.astype(np.float16) for view in hints])
        whole = cutouts(hints[0], labels[0], self.classes)
        counts = np.bincount(labels[0][whole], minlength=len(self.classes))
        return made | by_frame("cutouts", [whole]), {"pixels": counts.tolist()}


def following_labels(hints: np.ndarray, labels: np.ndarray, classes: ClassTable) -> np.ndarray:
    """A person or a thin thing is all at its own depth, and no thing has a halo of hints."""
    hints = hints.astype(np.float32)
    for names in THIN, PEOPLE:
        for box, inside in _regions(labels, classes.indices(names), hints):
            known = np.sort(hints[box][inside & (hints[box] > 0)])
            own = known[round(OWN_QUANTILE * (len(known) - 1))]
            hints[box][inside & (hints[box] < own / SAME_DEPTH)] = own
    is_thing = np.isin(labels, classes.indices(THINGS))
    halo_px, behind_px = (1 + 2 * round(x * hints.shape[1]) for x in (HALO_REACH, BEHIND_REACH))
    thing = cv2.dilate(hints * is_thing, np.ones((halo_px, halo_px), np.uint8))
    behind = cv2.erode(np.where(hints > 0, hints, np.inf), np.ones((1, behind_px), np.uint8))
    hints[~is_thing & (hints > thing / SAME_DEPTH) & (behind < thing / STEP)] = 0
    return hints


def cutouts(hints: np.ndarray, labels: np.ndarray, classes: ClassTable) -> np.ndarray:
    """The mask of the things that have hints, and that the frame's sides and bottom do not cut."""
    height, width = labels.shape
    whole = np.zeros(labels.shape, bool)
    for names in THIN, PEOPLE, VEHICLES:
        for (rows, columns), inside in _regions(labels, classes.indices(names), hints):
            if columns.start > 0 and columns.stop < width and rows.stop < height:
                whole[rows, columns] |= inside
    return whole


def _regions(
    labels: np.ndarray, indices: list[int], hints: np.ndarray
) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """Each connected region of these classes that has hints: its box, and its mask in that."""
    count, regions, boxes, _ = cv2.connectedComponentsWithStats(
        np.isin(labels, indices).view(np.uint8)
    )
    for region in range(1, count):
        left, top, width, height, _ = boxes[region]
        box = slice(top, top + height), slice(left, left + width)
        inside = regions[box] == region
        if np.count_nonzero(hints[box][inside]) >= MIN_HINTS:
            yield box, inside

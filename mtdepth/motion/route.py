"""The route that a camera took, from its frames alone, and so in no known unit.

Corners are followed from frame to frame. Whenever they show enough parallax, a *leg* of the route
ends: its motion comes from its two ends, and the frames between are placed among its points. A cut,
or a turn on the spot, leaves a gap between legs.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.motion import two_view
from mtdepth.motion.flow import View
from mtdepth.motion.ground import find_ground
from mtdepth.motion.tracks import NO_TRACKS, Tracks, followed, refilled
from mtdepth.motion.two_view import rays_of

LEG_PARALLAX_PX = 3.0
STILL_PX = 0.3  # the corners' median shift, below which a frame repeats the one before
MIN_SHARED = 30  # corners
MAX_LEG_FRAMES = 240
TOLERANCE_PX = 0.7
MIN_AGREEING_SHARE = 0.5
MAX_SCATTER = 0.25  # between the quartiles of the corners' depths in one leg over those in the last


class Lack(enum.Enum):
    """Why a frame teaches nothing, as it reads after a count."""

    STILL = "were taken standing still"
    NO_PARALLAX = "have no parallax, as in a turn on the spot"
    NO_MATCH = "match no neighbour, as in a blank scene or between two cuts"
    UNREADABLE = "cannot be read"
    NO_SCALE = "have no scale: no ground in view, or no speed or pose"
    NO_NEIGHBOUR = "have no neighbour at a useful distance"
    FEW_HINTS = "have too few pixels that match"


@dataclass(frozen=True)
class Leg:
    """Lengths are in the leg's own unit, which is the distance between its ends."""

    frames: list[int]  # their numbers, from the first to the last
    poses: np.ndarray  # [frames, 4, 4]: from each one's axes to the first's
    growth: float | None  # its length over that of the leg before, if that can be told
    inverse_depth: float  # of its typical corner
    ground: np.ndarray | None  # the plane, as the last frame sees it


@dataclass
class Route:
    legs: list[Leg] = field(default_factory=list)
    lacks: dict[int, Lack] = field(default_factory=dict)  # by frame, for those in no leg
    cuts: list[int] = field(default_factory=list)  # the frames that do not match the one before

    def to_entry(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """As arrays and JSON, for the cache."""
        legs = [
            [
                leg.frames,
                leg.growth,
                leg.inverse_depth,
                None if leg.ground is None else [*leg.ground],
            ]
            for leg in self.legs
        ]
        poses = np.concatenate([np.empty((0, 4, 4)), *(leg.poses for leg in self.legs)])
        lacks = [[frame, lack.name] for frame, lack in self.lacks.items()]
        return {"poses": poses}, {"legs": legs, "lacks": lacks, "cuts": self.cuts}

    @classmethod
    def from_entry(cls, arrays: dict[str, np.ndarray], note: dict[str, Any]) -> Route:
        legs, start = [], 0
        for frames, growth, inverse_depth, ground in note["legs"]:
            poses = arrays["poses"][start : start + len(frames)]
            legs.append(Leg(frames, poses, growth, inverse_depth, ground and np.array(ground)))
            start += len(frames)
        return cls(legs, {frame: Lack[name] for frame, name in note["lacks"]}, note["cuts"])


def find_route(views: Iterable[View | None], camera: Camera) -> Route:
    """None stands for a frame that cannot be read. Only three images are held at a time."""
    walker = _Walker(camera)
    for number, view in enumerate(views):
        if view is None:
            walker.route.lacks[number] = Lack.UNREADABLE
        else:
            walker.take(number, view)
    walker.give_up_leg()
    for leg in walker.route.legs:
        for number in leg.frames:
            walker.route.lacks.pop(number, None)
    return walker.route


class _Walker:
    def __init__(self, camera: Camera) -> None:
        self.camera, self.route = camera, Route()
        self._open: dict[int, Tracks] = {}  # the frames of the leg that has not ended yet
        self._first_view = self._last_view = View(np.empty(0), np.empty(0))
        self._last = NO_TRACKS
        self._motion: np.ndarray | None = None  # over the last leg
        self._inverse_depths: dict[int, float] = {}  # by corner, at the open leg's first frame

    def take(self, number: int, view: View) -> None:
        tracks = followed(self._last, self._last_view.grey, view.grey)
        _, before, after = self._last.shared_with(tracks)
        if len(after) < MIN_SHARED:
            self.give_up_leg()
            self.route.cuts.append(number)
            tracks = NO_TRACKS
        elif np.median(np.linalg.norm(after - before, axis=1)) < STILL_PX:
            self.route.lacks[number] = Lack.STILL
            return
        else:
            self._extend_leg(number, tracks, view)
        # No frame has more corners than pixels, so no id is given twice.
        tracks = refilled(tracks, view.grey, view.shown, number * view.grey.size)
        if not self._open:
            self._open, self._first_view = {number: tracks}, view
        self._last, self._last_view = tracks, view

    def give_up_leg(self) -> None:
        for number in self._open:
            if len(self._open) > 1:
                self.route.lacks[number] = Lack.NO_PARALLAX
            elif self.route.lacks.get(number + 1) is Lack.STILL:
                self.route.lacks[number] = Lack.STILL
            else:
                self.route.lacks[number] = Lack.NO_MATCH
        self._open, self._inverse_depths = {}, {}

    def _extend_leg(self, number: int, tracks: Tracks, view: View) -> None:
        ids, *points = next(iter(self._open.values())).shared_with(tracks)
        if len(ids) < MIN_SHARED or len(self._open) >= MAX_LEG_FRAMES:
            self.give_up_leg()
            return
        self._open[number] = tracks
        first, last = (rays_of(view.astype(float), self.camera) for view in points)
        parallax_px = two_view.parallax(first, last) * self.camera.fx
        # With few corners left, half the parallax is better than none.
        if parallax_px < (LEG_PARALLAX_PX if len(ids) > 3 * MIN_SHARED else LEG_PARALLAX_PX / 2):
            return
        motion = two_view.find_motion(first, last, TOLERANCE_PX / self.camera.fx, self._motion)
        if motion is None:
            return
        agree = two_view.agreeing(motion, first, last, TOLERANCE_PX / self.camera.fx)
        if agree.mean() < MIN_AGREEING_SHARE:
            return
        self._end_leg(motion, ids[agree], first[agree], last[agree], view)

    def _end_leg(
        self,
        motion: np.ndarray,
        ids: np.ndarray,
        first: np.ndarray,
        last: np.ndarray,
        view: View,
    ) -> None:
        self._motion, back = motion, np.linalg.inv(motion)
        at_first = two_view.triangulate(motion, first, last)
        at_last = two_view.triangulate(back, last, first)
        inverse_depth = np.maximum(at_first.inverse_depth, 1e-4)
        points = first / inverse_depth[:, None]
        between = list(self._open.values())[1:-1]
        poses = [np.eye(4), *(self._place(tracks, ids, points) for tracks in between), back]

        parallax_px = inverse_depth * at_first.leverage * self.camera.fx
        clear = parallax_px > np.median(parallax_px)
        ratios = [
            own / self._inverse_depths[corner]
            for corner, own in zip(ids[clear], inverse_depth[clear], strict=True)
            if self._inverse_depths.get(corner, 0) > 0
        ]
        growth = _agreed(ratios)
        ground = find_ground(view, self._first_view, self.camera, back)
        typical = float(np.median(inverse_depth))
        self.route.legs.append(Leg(list(self._open), np.array(poses), growth, typical, ground))
        self._open, self._inverse_depths = {}, dict(zip(ids, at_last.inverse_depth, strict=True))

    def _place(self, tracks: Tracks, ids: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The pose of a frame that shows the corners `ids`, which lie at `points`."""
        pixels = tracks.points[np.searchsorted(tracks.ids, ids)].astype(float)
        start = np.zeros((3, 1)), np.zeros((3, 1))
        turn, shift = cv2.solvePnPRefineLM(points, pixels, self.camera.matrix, None, *start)
        return np.linalg.inv(two_view.as_motion(cv2.Rodrigues(turn)[0], shift))


def _agreed(ratios: list[float]) -> float | None:
    """Their median, unless they scatter: then one of the two legs has a wrong motion."""
    if len(ratios) < MIN_SHARED / 3:
        return None
    low, middle, high = np.percentile(ratios, [25, 50, 75]).tolist()
    return middle if high - low < MAX_SCATTER * middle else None

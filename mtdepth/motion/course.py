"""A route in metres, and each frame's neighbours on it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from mtdepth.motion import scale as scales
from mtdepth.motion.poses import on_camera_axes
from mtdepth.motion.route import MAX_LEG_FRAMES, Lack, Route

# The distances to a frame's neighbours, over the depth of its typical corner. The near one
# matches surely, and guides the matching of the far ones, to which an error of pose matters less.
NEAR, FAR = 0.025, 0.16
MIN_DISTANCE = 0.012
MAX_TURN = np.cos(np.radians(25))  # a neighbour that looks elsewhere shares too little
SIDEWAYS = 0.7  # of a motion's length: with less of it forward, each side shows other pixels


@dataclass(frozen=True)
class Course:
    """Each array has a row for each frame."""

    poses: np.ndarray  # [N, 4, 4]: from the camera to the world of its stretch. NaN if unknown
    stretches: np.ndarray  # poses of two stretches have nothing to do with each other
    inverse_depths: np.ndarray  # of the typical corner
    ground: np.ndarray | None  # the plane, if it is steady
    lacks: dict[int, Lack]  # of the frames without a pose
    is_precise: bool = True  # whether the poses fit the frames to a fraction of a pixel

    def motion(self, frame: int, other: int) -> np.ndarray:
        return np.linalg.solve(self.poses[other], self.poses[frame])

    def neighbours(self, frame: int) -> list[int]:
        """The frames to match it in, the nearest first."""
        if frame in self.lacks:
            return []
        sides = [side for way in (-1, 1) if (side := self._side(frame, way))]
        if not sides:
            return []
        # A camera that stood farther back shows all that this one does.
        sides.sort(key=lambda side: -self.motion(frame, next(iter(side)))[2, 3])
        near = _nearest(sides[0], NEAR)
        shift = self.motion(frame, near)[:3, 3]
        is_sideways = abs(shift[2]) < SIDEWAYS * np.linalg.norm(shift)
        if self.is_precise and not is_sideways:
            return [near]  # a far neighbour would put thin things at their background's depth
        return list(dict.fromkeys([near, *(_nearest(side, FAR) for side in sides)]))

    def _side(self, frame: int, way: int) -> dict[int, float]:
        """The frames before (`way` -1) or after it that could serve, with their distances."""
        others = frame + way * np.arange(1, 4 * MAX_LEG_FRAMES)
        others = others[(others >= 0) & (others < len(self.poses))]
        others = others[self.stretches[others] == self.stretches[frame]]
        own, poses = self.poses[frame], self.poses[others]
        distances = (
            np.linalg.norm(poses[:, :3, 3] - own[:3, 3], axis=1) * self.inverse_depths[frame]
        )
        turned_away = np.cumsum(poses[:, :3, 2] @ own[:3, 2] < MAX_TURN) > 0
        far_enough = distances > FAR
        past_far = np.cumsum(far_enough) > far_enough
        useful = (distances > MIN_DISTANCE) & ~turned_away & ~past_far
        return dict(zip(others[useful].tolist(), distances[useful].tolist(), strict=True))


def _nearest(distances: dict[int, float], wanted: float) -> int:
    return min(distances, key=lambda other: abs(np.log(distances[other] / wanted)))


def find_course(route: Route, frames: int, scale: scales.Scale | None, source: object) -> Course:
    """Without a `scale`, each stretch has a unit of its own."""
    legs = route.legs
    if scale is None:
        return _along_legs(route, frames, scales.chained_lengths(legs), in_metres=False)
    if scale.poses is not None:
        poses = on_camera_axes(scale.poses, legs, f"The poses file of {source}")
        scale = dataclasses.replace(scale, poses=poses)
    course = _along_legs(route, frames, scales.leg_lengths_m(legs, scale, source), in_metres=True)
    if scale.poses is None or len(course.lacks) == frames or scales.is_precise(legs, scale.poses):
        return course
    return _along_poses(course, scale.poses, route.cuts)


def _along_legs(route: Route, frames: int, lengths: np.ndarray, in_metres: bool) -> Course:
    poses, inverse_depths = np.full((frames, 4, 4), np.nan), np.full(frames, np.nan)
    stretches, lacks = np.full(frames, -1), dict(route.lacks)
    for leg, length in zip(route.legs, lengths, strict=True):
        first = leg.frames[0]
        if np.isnan(length):
            lacks |= {frame: Lack.NO_SCALE for frame in leg.frames if stretches[frame] < 0}
            continue
        if stretches[first] < 0 or not (in_metres or leg.growth):
            poses[first], stretches[first] = np.eye(4), first
            lacks.pop(first, None)
        scaled = leg.poses.copy()
        scaled[:, :3, 3] *= length
        poses[leg.frames], stretches[leg.frames] = poses[first] @ scaled, stretches[first]
        inverse_depths[leg.frames] = leg.inverse_depth / length
    ground = scales.ground_in_metres(route.legs, lengths) if in_metres else None
    return Course(poses, stretches, inverse_depths, ground, lacks)


def _along_poses(seen: Course, poses: np.ndarray, cuts: list[int]) -> Course:
    """For a shaky or blurred camera, whose own poses are better than what its frames tell."""
    frames = np.arange(len(poses))
    lacks = dict.fromkeys(np.flatnonzero(np.isnan(poses[:, 0, 0])).tolist(), Lack.NO_SCALE)
    lacks |= {
        frame: lack for frame, lack in seen.lacks.items() if lack in (Lack.STILL, Lack.UNREADABLE)
    }
    stretches = np.searchsorted(cuts, frames, side="right")
    stretches[list(lacks)] = -1
    known = np.isfinite(seen.inverse_depths)
    inverse_depths = np.interp(frames, frames[known], seen.inverse_depths[known])
    return Course(poses, stretches, inverse_depths, seen.ground, lacks, is_precise=False)

"""Reading a user's poses as the frames show them: programs differ in their axes."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from mtdepth.errors import UserError
from mtdepth.motion.route import Leg
from mtdepth.motion.two_view import as_motion, best_rotation

MAX_MISS_DEG = 30  # between a leg's direction by the poses and by the frames, in the median
CLEARLY_BETTER = 0.5
SQUARE = np.cos(np.radians(12))  # axes that are this near to the camera's are taken to be those


def on_camera_axes(poses: np.ndarray, legs: Sequence[Leg], source: object) -> np.ndarray:
    """`poses`, [N, 4, 4], from our camera's axes to the world, whichever way they were meant."""
    known = np.isfinite(poses).all(axis=(1, 2))
    legs = [leg for leg in legs if known[leg.frames[0]] and known[leg.frames[-1]]]
    if not legs:
        return poses
    inverted = poses.copy()
    inverted[known] = np.linalg.inv(poses[known])
    axes, miss_deg = _best_axes(poses, legs)
    other_axes, other_miss_deg = _best_axes(inverted, legs)
    if other_miss_deg + 1 < CLEARLY_BETTER * miss_deg:
        poses, axes, miss_deg = inverted, other_axes, other_miss_deg
    if miss_deg > MAX_MISS_DEG:
        raise UserError(
            f"{source} does not fit the frames: its direction of travel is {miss_deg:.0f} degrees "
            "from theirs, on any axes. Check that it is this recording's, and in step with it."
        )
    if abs(axes).max(axis=1).min() > SQUARE:
        axes = axes.round()
    return poses @ as_motion(axes, np.zeros(3))


def _best_axes(poses: np.ndarray, legs: Sequence[Leg]) -> tuple[np.ndarray, float]:
    """The rotation from the camera's axes to the poses' own, and the miss that it leaves."""
    seen = np.array([leg.poses[-1] for leg in legs])
    stated = np.array(
        [np.linalg.solve(poses[leg.frames[0]], poses[leg.frames[-1]]) for leg in legs]
    )
    seen_ways, stated_ways = _directions(seen), _directions(stated)
    # On a straight and level drive nothing tells the roll, and the last term keeps it as it is.
    axes = best_rotation(
        np.vstack([seen_ways, 10 * _turns(seen), 0.1 * np.eye(3)]),
        np.vstack([stated_ways, 10 * _turns(stated), 0.1 * np.eye(3)]),
    )
    likeness = np.median((seen_ways @ axes.T * stated_ways).sum(axis=1))
    return axes, float(np.degrees(np.arccos(np.clip(likeness, -1, 1))))


def _directions(motions: np.ndarray) -> np.ndarray:
    shifts = motions[:, :3, 3]
    return shifts / (np.linalg.norm(shifts, axis=1, keepdims=True) + 1e-12)


def _turns(motions: np.ndarray) -> np.ndarray:
    return np.array([cv2.Rodrigues(motion[:3, :3])[0].ravel() for motion in motions])

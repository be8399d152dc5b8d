"""The camera's speed, from a bag's odometry and the camera's place on the vehicle.

Odometry describes a point such as the middle of the rear axle. In a turn the camera moves at
v + w x r, where r leads from that point to the camera. Speed is written, not poses, because it
needs only r: nothing says which way the axes of an image's frame_id really point.
"""

from __future__ import annotations

import array
import itertools
import logging
from typing import Any

import numpy as np

from mtdepth.data.odometry.poses import pose_matrices
from mtdepth.data.odometry.speeds import MAX_SPEED_M_S, Speeds
from mtdepth.rigs.bags.bag import Bag

log = logging.getLogger(__name__)

# Without r, speed is unknown where a camera this far off would move sideways at this share of it.
ASSUMED_OFFSET_M, MAX_SIDEWAYS_SHARE = 0.5, 0.3
_SLOW_TURN_RAD_S = 0.02
_USUAL_TOPICS = ("/odometry/filtered", "/odom")
_TF_MESSAGES = 2000  # a mount that is published on /tf is repeated many times a second


def frame_speeds(bag: Bag, camera_frame: str, times_s: np.ndarray) -> Speeds | None:
    """The camera's speed at each of `times_s`. None if the bag's odometry does not tell."""
    counts = bag.topics("Odometry")
    if not counts:
        return None
    topic = max(counts, key=lambda name: (name.endswith(_USUAL_TOPICS), counts[name]))
    body_frame = next(bag.messages(topic))[1].child_frame_id
    offset_m = _offset_m(bag, body_frame, camera_frame)
    logged_s, linear, angular = _velocities(bag, topic)
    if offset_m is None:
        m_s = np.linalg.norm(linear, axis=1)
        turn_rad_s = np.linalg.norm(angular, axis=1)
        sharp = turn_rad_s * ASSUMED_OFFSET_M > MAX_SIDEWAYS_SHARE * m_s
        unknown = sharp & (turn_rad_s > _SLOW_TURN_RAD_S)
        place = "No transform leads from there to the camera, so sharp turns are left out"
    else:
        m_s = np.linalg.norm(linear + np.cross(angular, offset_m), axis=1)
        unknown = np.zeros(len(m_s), bool)
        place = f"The camera is {np.linalg.norm(offset_m):.2f} m from there"
    m_s[m_s > MAX_SPEED_M_S] = np.nan  # as when odometry is reset
    speeds = Speeds(logged_s, m_s).at(times_s)
    if unknown.any():
        speeds[np.interp(times_s, logged_s, unknown) > 0] = np.nan
    if np.isfinite(speeds).sum() < 2 or not np.nanmax(speeds):
        log.warning("%s in %s shows no motion at the times of the images.", topic, bag.path)
        return None
    log.info(
        "%s in %s gives the speed of %s. %s.", topic, bag.path, body_frame or "its body", place
    )
    return Speeds(times_s, speeds)


def _velocities(bag: Bag, topic: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, and the linear and angular velocities [N, 3] along the body's own axes."""
    from scipy.spatial.transform import Rotation

    numbers = array.array("d")
    for time_s, message in bag.messages(topic):
        pose, twist = message.pose.pose, message.twist.twist
        numbers.extend([time_s, *_xyz(twist.linear), *_xyz(twist.angular)])
        numbers.extend([*_xyz(pose.position), *_xyzw(pose.orientation)])
    rows = np.reshape(numbers, (-1, 14))
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if np.nan_to_num(rows[:, 1:4]).any():
        return rows[:, 0], rows[:, 1:4], rows[:, 4:7]
    # Visual and LiDAR odometry often fill in only the pose.
    rows = rows[np.isfinite(rows[:, 7:]).all(axis=1) & rows[:, 10:].any(axis=1)]
    if len(rows) < 2:
        return np.empty(0), np.empty((0, 3)), np.empty((0, 3))
    steps_s, turns = np.diff(rows[:, :1], axis=0), Rotation.from_quat(rows[:, 10:])
    turned = (turns[:-1].inv() * turns[1:]).as_rotvec()
    midway = turns[:-1] * Rotation.from_rotvec(turned / 2)
    moved = midway.inv().apply(np.diff(rows[:, 7:10], axis=0))
    return rows[:-1, 0] + steps_s[:, 0] / 2, moved / steps_s, turned / steps_s


def _offset_m(bag: Bag, body_frame: str, camera_frame: str) -> np.ndarray | None:
    """The camera's position along the body's axes, if the bag's transforms join the two."""
    parents: dict[str, tuple[str, Any]] = {}
    for topic in bag.topics("TFMessage", "tfMessage"):
        for _, read in itertools.islice(bag.unread(topic), _TF_MESSAGES):
            for link in read().transforms:
                parent = link.header.frame_id.lstrip("/")
                parents.setdefault(link.child_frame_id.lstrip("/"), (parent, link.transform))
    body, camera = (_ancestors(frame.lstrip("/"), parents) for frame in (body_frame, camera_frame))
    shared = next((frame for frame in camera if frame and frame in body), None)
    if shared is None:
        return None
    return (np.linalg.pinv(body[shared]) @ camera[shared])[:3, 3]


def _ancestors(frame: str, parents: dict[str, tuple[str, Any]]) -> dict[str, np.ndarray]:
    """The pose of `frame` in itself and in each frame above it, the nearest first."""
    poses = {frame: np.eye(4)}
    while frame in parents and parents[frame][0] not in poses:
        parent, transform = parents[frame]
        values = np.array([[*_xyz(transform.translation), *_xyzw(transform.rotation)]])
        if not np.isfinite(values).all():
            break
        poses[parent] = pose_matrices(values[:, :3], values[:, 3:])[0] @ poses[frame]
        frame = parent
    return poses


def _xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _xyzw(quaternion: Any) -> tuple[float, float, float, float]:
    return *_xyz(quaternion), quaternion.w

"""A camera's path, in TUM's or KITTI's format."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.odometry.cells import is_number, number_in, unix_seconds
from mtdepth.data.odometry.matching import covered, frame_key, named_times, pick, rows_of, stem_of
from mtdepth.errors import UserError, first_few, naming_missing_packages
from mtdepth.io.files import Row, read_rows

MAX_POSE_GAP_S = 0.5


@dataclass(frozen=True)
class Poses:
    """A log's lines. NaN is a pose that is not known."""

    matrices: np.ndarray  # [N, 4, 4], from the camera to the world
    keys: list[str] | None  # each line's first cell, a name or a time. KITTI's format has none

    @property
    def times_s(self) -> np.ndarray | None:
        """The first cells as seconds, if they can be."""
        if self.keys is None or not all(map(is_number, self.keys)):
            return None
        times_s = unix_seconds(np.array(self.keys, float))
        return times_s if (np.diff(times_s) >= 0).all() else None

    def at(self, times_s: np.ndarray, logged_s: np.ndarray) -> np.ndarray:
        """The pose at each time, given those of the lines. NaN outside them, and in long gaps."""
        with naming_missing_packages():
            from scipy.spatial.transform import Rotation, Slerp

        known = np.isfinite(self.matrices).all(axis=(1, 2)) & np.isfinite(logged_s)
        logged_s, firsts = np.unique(logged_s[known], return_index=True)
        matrices = self.matrices[known][firsts]
        if len(matrices) < 2:
            return np.full((len(times_s), 4, 4), np.nan)
        poses = np.tile(np.eye(4), (len(times_s), 1, 1))
        turn = Slerp(logged_s, Rotation.from_matrix(matrices[:, :3, :3]))
        poses[:, :3, :3] = turn(times_s.clip(logged_s[0], logged_s[-1])).as_matrix()
        for axis in range(3):
            poses[:, axis, 3] = np.interp(times_s, logged_s, matrices[:, axis, 3])
        poses[~covered(times_s, logged_s, MAX_POSE_GAP_S)] = np.nan
        return poses


def read_poses(path: Path, names: Sequence[str]) -> np.ndarray:
    """[N, 4, 4], from the camera to the world at each of the frames `names`. NaN is unknown."""
    poses = read_pose_log(path)
    times_s, logged_s = named_times(names), poses.times_s
    if times_s is not None and logged_s is not None:
        matrices = poses.at(times_s, logged_s)
        if np.isfinite(matrices).any():
            return matrices
    rows = pose_rows(poses, names, path)
    if rows is None:
        raise UserError(
            f"{path} has {len(poses.matrices):,} poses for {len(names):,} frames, and they match "
            f"neither by name nor by time (the frames are {first_few(names, 2)}). Give one line "
            "a frame, start each line with its frame's name, or use mtdepth rectify --poses."
        )
    return pick(poses.matrices, rows)


def pose_rows(poses: Poses, names: Sequence[str], path: Path) -> np.ndarray | None:
    """Each frame's line, by name or else by order. None if the lines are not one for each frame."""
    keys = poses.keys or []
    spelt_alike = set(map(stem_of, keys)) & set(names)
    if len(spelt_alike) > min(len(keys), len(names)) / 2:
        return rows_of(names, keys, path)
    if len(poses.matrices) == len(names):
        return np.arange(len(names))
    # Frame numbers may have lost their zeros. Whole seconds are written with a decimal point.
    alike = {frame_key(key) for key in keys if key.isdigit()} & set(map(frame_key, names))
    return rows_of(names, keys, path) if len(alike) > min(len(keys), len(names)) / 2 else None


def read_pose_log(path: Path) -> Poses:
    """TUM's format (a time or a name, tx ty tz qx qy qz qw), or KITTI's (a matrix's rows)."""
    rows = read_rows(path)
    lines = [row for row in rows if not row.is_comment]
    lines = [row._replace(cells=[cell for cell in row.cells if cell]) for row in lines]
    while lines and sum(map(is_number, lines[0].cells)) <= len(lines[0].cells) / 2:
        del lines[0]  # a title or a header
    if len(lines) < 2:
        raise UserError(f"{path} has fewer than two poses. Give a TUM or KITTI trajectory.")
    count = len(lines[0].cells)
    for row in lines:
        if len(row.cells) != count or count not in (8, 12, 13, 16, 17):
            raise UserError(
                f"{path}, line {row.line}, has {len(row.cells)} values. Every line must have TUM's "
                "8 (time or frame, tx ty tz qx qy qz qw), or every line KITTI's 12 or 16."
            )
    first = 0 if count in (12, 16) else 1
    values = np.array([[number_in(row, i, path) for i in range(first, count)] for row in lines])
    if count == 8:
        titles = " ".join(" ".join(row.cells) for row in rows if row.line < lines[0].line)
        if re.search(r"(?i)\bq_?w\W+q_?x\b", titles):
            values[:, 3:] = np.roll(values[:, 3:], -1, axis=1)
        matrices = pose_matrices(values[:, :3], values[:, 3:])
    else:
        matrices = np.tile(np.eye(4), (len(lines), 1, 1))
        matrices[:, : values.shape[1] // 4] = values.reshape(len(lines), -1, 4)
    return Poses(_rigid(matrices, lines, path), [row.cells[0] for row in lines] if first else None)


def pose_matrices(positions: np.ndarray, quaternions: np.ndarray) -> np.ndarray:
    """[N, 4, 4] from (x, y, z) and (qx, qy, qz, qw). A quaternion's length scales its rotation."""
    with naming_missing_packages():
        from scipy.spatial.transform import Rotation

    lengths = np.linalg.norm(quaternions, axis=1)
    turns = Rotation.from_quat(np.where(lengths[:, None] > 0, quaternions, 1.0))
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3] = turns.as_matrix() * lengths[:, None, None]
    matrices[:, :3, 3] = positions
    return matrices


def _rigid(matrices: np.ndarray, lines: list[Row], path: Path) -> np.ndarray:
    """The poses, with NaN for the zeros and the NaNs that a tracker writes when it is lost."""
    lost = ~np.isfinite(matrices).all(axis=(1, 2)) | ~matrices[:, :3, :3].any(axis=(1, 2))
    matrices[lost] = np.eye(4)
    turns = matrices[:, :3, :3]
    wrong = abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)) > 0.05
    wrong |= (np.linalg.det(turns) < 0) | (abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) > 1e-3)
    if wrong.any():
        raise UserError(
            f"{path}, line {lines[wrong.argmax()].line}, does not hold a rotation and a position. "
            "Give tx ty tz and then a unit quaternion, or a 3x4 matrix row by row."
        )
    matrices[lost] = np.nan
    return matrices

"""Where a lone camera's metres come from: its height, a table of speeds, or a file of poses."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError, first_few
from mtdepth.images import IMAGE_SUFFIXES
from mtdepth.io.files import Row, read_json, read_rows

HEIGHT_RANGE_M = (0.02, 10.0)
MAX_SPEED_M_S = 120.0
MAX_SPEED_GAP_S = 2.5  # a GPS gives a row a second, and may miss one
MAX_POSE_GAP_S = 0.5
SPEED_HEADER = "frame,time_s,speed_m_s"
# Unix time in milli-, micro- or nanoseconds, or any seconds with a decimal point.
TIMESTAMP = re.compile(r"(?<!\d)(?:(1\d{9})_?((?:\d{3}){1,3})|(\d+)\.(\d+))(?!\d)")

_SAME_TIME_S = 1e-3
# Column names, without case or punctuation.
_FRAME_COLUMN = "(frame|image|file)(name|number|no|id|index|idx)?"
_TIME_COLUMN = "(gps|utc|unix|video|elapsed)?(t|time|timestamp|stamp|datetime|seconds)(utc)?"
_SPEED_COLUMN = "(gps|ground|wheel|vehicle)?(speed|velocity|v)"
_SECONDS_PER_UNIT = {"|s|sec|seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_M_S_PER_UNIT = {"ms|mps|ms1": 1.0, "kmh|kph|kmph": 1 / 3.6, "mph": 0.44704, "kn|knots": 0.514444}
_UNKNOWN = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")


@dataclass(frozen=True)
class Speeds:
    """A log's rows. NaN is a speed that is not known."""

    times_s: np.ndarray | None  # rising
    m_s: np.ndarray  # never negative
    frames: list[str] | None = None

    def at(self, times_s: np.ndarray) -> np.ndarray:
        """The speed at each time. NaN outside the log, and in its long gaps."""
        assert self.times_s is not None
        known = np.isfinite(self.m_s)
        if not known.any():
            return np.full(len(times_s), np.nan)
        speeds = np.interp(times_s, self.times_s[known], self.m_s[known])
        return np.where(_covered(times_s, self.times_s[known], MAX_SPEED_GAP_S), speeds, np.nan)


@dataclass(frozen=True)
class Poses:
    """A log's lines. NaN is a pose that is not known."""

    matrices: np.ndarray  # [N, 4, 4], from the camera to the world
    keys: list[str] | None  # each line's first cell, a name or a time. KITTI's format has none

    @property
    def times_s(self) -> np.ndarray | None:
        """The first cells as seconds, if they can be."""
        if self.keys is None or not all(map(_is_number, self.keys)):
            return None
        times_s = _unix_seconds(np.array(self.keys, float))
        return times_s if (np.diff(times_s) >= 0).all() else None

    def at(self, times_s: np.ndarray, logged_s: np.ndarray) -> np.ndarray:
        """The pose at each time, given those of the lines. NaN outside them, and in long gaps."""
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
        poses[~_covered(times_s, logged_s, MAX_POSE_GAP_S)] = np.nan
        return poses


def read_camera_height(calibration_json: Path) -> float | None:
    """The file's camera_height_m, if it states one."""
    height = read_json(calibration_json).get("camera_height_m")
    if height is None:
        return None
    return check_camera_height(height, f'{calibration_json}: "camera_height_m"')


def check_camera_height(height: object, source: str) -> float:
    low, high = HEIGHT_RANGE_M
    if isinstance(height, bool) or not isinstance(height, int | float) or not low <= height <= high:
        raise UserError(
            f"{source} is {height!r:.40}, and must be a plain number from {low:g} to {high:g}. "
            "Give the height of the lens over the ground in metres, such as 1.3."
        )
    return float(height)


def read_travel(path: Path, names: Sequence[str]) -> np.ndarray:
    """The metres driven up to each of the frames `names`, from the table's first row.

    A frame without a speed has NaN, as has the first frame after a long gap in the table.
    Travel across a NaN is only an estimate.
    """
    speeds = read_speeds(path)
    if speeds.frames is None or speeds.times_s is None:
        raise UserError(
            f"{path} must have the columns {SPEED_HEADER}. Add the missing one, or give the log "
            "to mtdepth rectify --speed, which writes them."
        )
    known = np.isfinite(speeds.m_s)
    times_s, m_s = speeds.times_s[known], speeds.m_s[known]
    travel_m = np.full(len(known), np.nan)
    travel_m[known] = np.cumsum([0, *(np.diff(times_s) * (m_s[1:] + m_s[:-1]) / 2)])
    rows = rows_of(names, speeds.frames, path)
    gap_ends_s = times_s[1:][np.diff(times_s) > MAX_SPEED_GAP_S + _SAME_TIME_S]
    gaps_passed = pick(np.searchsorted(gap_ends_s, speeds.times_s, "right").astype(float), rows)
    travel_m = pick(travel_m, rows)
    after_gap = (np.diff(gaps_passed) > 0) & np.isfinite(travel_m[:-1])
    travel_m[1:][after_gap] = np.nan
    return travel_m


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
    spelt_alike = set(map(_stem, keys)) & set(names)
    if len(spelt_alike) > min(len(keys), len(names)) / 2:
        return rows_of(names, keys, path)
    if len(poses.matrices) == len(names):
        return np.arange(len(names))
    # Frame numbers may have lost their zeros. Whole seconds are written with a decimal point.
    alike = {_frame_key(key) for key in keys if key.isdigit()} & set(map(_frame_key, names))
    return rows_of(names, keys, path) if len(alike) > min(len(keys), len(names)) / 2 else None


def rows_of(names: Sequence[str], cells: Sequence[str], path: Path) -> np.ndarray:
    """The place of each of the frames `names` among a table's `cells`, or -1."""
    places: dict[object, int] = {}
    for place, cell in enumerate(cells):
        if cell and places.setdefault(_frame_key(cell), place) != place:
            raise UserError(f"{path} lists frame {cell} twice. Give each recording its own file.")
    rows = np.array([places.get(_frame_key(name), -1) for name in names], int)
    if len(rows) and rows.max() < 0:
        raise UserError(
            f"{path} lists none of its recording's frames: it has {first_few(cells, 2)}, and they "
            f"are {first_few(names, 2)}. Name each frame as its image is named."
        )
    return rows


def pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, with NaN for a row of -1."""
    picked = values[rows]
    picked[rows < 0] = np.nan
    return picked


def named_time(name: str) -> float | None:
    """The seconds in a name that has one timestamp in it."""
    found = TIMESTAMP.findall(name)
    return float(".".join(filter(None, found[0]))) if len(found) == 1 else None


def named_times(names: Sequence[str]) -> np.ndarray | None:
    """The frames' seconds, if every name has a timestamp and no two have the same."""
    times_s = [named_time(name) for name in names]
    return None if None in times_s or len(set(times_s)) < len(names) else np.array(times_s, float)


def read_speeds(path: Path) -> Speeds:
    """A table with a column of speeds, and one of times, of frames or of both."""
    rows = read_rows(path)
    headers = (row for row in rows if _is_speed_header(row))
    header = next(headers, None)
    if header is None:
        raise UserError(
            f"{path} has no header with a speed, and a time or a frame. Name its columns as in "
            f"{SPEED_HEADER}. The speed may also be speed_km_h or speed_mph."
        )
    frame = _column(header, _FRAME_COLUMN, {"": 1})
    time = _column(header, _TIME_COLUMN, _SECONDS_PER_UNIT)
    speed = _column(header, _SPEED_COLUMN, _M_S_PER_UNIT)
    if speed is None:
        raise UserError(
            f"{path} does not say in which unit its speed is. Name that column speed_m_s, "
            "speed_km_h, speed_mph or speed_knots."
        )
    rows = [row for row in rows if row.line > header.line and not row.is_comment]
    rows = [row for row in rows if row.cells != header.cells]
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise UserError(
                f"{path}, line {row.line}, has more cells than the header. Write decimals with a "
                "point, or part the cells with semicolons."
            )
    times_s = None
    if time is not None:
        times_s = np.array([_time(row, time[0], path) for row in rows])
        times_s = _unix_seconds(times_s) if time[1] == 1 else times_s * time[1]
        order = np.argsort(times_s, kind="stable")[: np.isfinite(times_s).sum()]
        times_s, rows = times_s[order], [rows[place] for place in order]
    m_s = abs(np.array([_number(row, speed[0], path) for row in rows])) * speed[1]
    _check_speeds(m_s, times_s, rows, path)
    return Speeds(times_s, m_s, [_cell(row, frame[0]) for row in rows] if frame else None)


def _check_speeds(m_s: np.ndarray, times_s: np.ndarray | None, rows: list[Row], path: Path) -> None:
    if np.isfinite(m_s).sum() < 2:
        raise UserError(f"{path} has fewer than two speeds. Give the whole log.")
    if (fastest := np.nanmax(m_s)) > MAX_SPEED_M_S:
        raise UserError(
            f"{path}, line {rows[np.nanargmax(m_s)].line}: a speed of {fastest:g} m/s is "
            "implausible. Correct it, or name the column for its unit, as in speed_km_h."
        )
    if times_s is not None and not 0 < (step_s := np.median(np.diff(times_s))) <= 10:
        raise UserError(
            f"{path}: its rows are {step_s:g} s apart, which is implausible. Give times with all "
            "their digits, and name the column for their unit: time_s, time_ms or time_ns."
        )


def _is_speed_header(row: Row) -> bool:
    has_speed = _column(row, _SPEED_COLUMN, {".*": 1})
    has_time = _column(row, _TIME_COLUMN, _SECONDS_PER_UNIT)
    return bool(has_speed and (has_time or _column(row, _FRAME_COLUMN, {"": 1})))


def _column(header: Row, name: str, units: dict[str, float]) -> tuple[int, float] | None:
    """The place of the first column with such a name, and the size of its unit."""
    for place, cell in enumerate(header.cells):
        for unit, size in units.items():
            if re.fullmatch(f"{name}({unit})", re.sub("[^a-z0-9]", "", cell.lower())):
                return place, size
    return None


def read_pose_log(path: Path) -> Poses:
    """TUM's format (a time or a name, tx ty tz qx qy qz qw), or KITTI's (a matrix's rows)."""
    rows = read_rows(path)
    lines = [row for row in rows if not row.is_comment]
    lines = [row._replace(cells=[cell for cell in row.cells if cell]) for row in lines]
    while lines and sum(map(_is_number, lines[0].cells)) <= len(lines[0].cells) / 2:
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
    values = np.array([[_number(row, i, path) for i in range(first, count)] for row in lines])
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


def _covered(times_s: np.ndarray, logged_s: np.ndarray, max_gap_s: float) -> np.ndarray:
    """Which times are a log's own, or lie between two of them that are close together."""
    padded = np.concatenate([[-np.inf], logged_s, [np.inf]])
    places = np.searchsorted(logged_s, times_s)
    before, after = times_s - padded[places], padded[places + 1] - times_s
    return (before + after <= max_gap_s + _SAME_TIME_S) | (np.minimum(before, after) < _SAME_TIME_S)


def _unix_seconds(times: np.ndarray) -> np.ndarray:
    """Unix time in milli-, micro- or nanoseconds is told from seconds by its size."""
    largest = np.nanmax(times, initial=0)
    return times / next((unit for unit in (1e9, 1e6, 1e3) if largest > 1e9 * unit), 1)


def _cell(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|nan|inf)", cell))


def _number(row: Row, place: int, path: Path) -> float:
    cell = _cell(row, place)
    if cell.lower() in _UNKNOWN:
        return math.nan
    if not _is_number(cell):
        raise UserError(
            f"{path}, line {row.line}: {cell!r:.40} is not a plain number. Correct it there."
        )
    return float(cell) if math.isfinite(float(cell)) else math.nan


def _time(row: Row, place: int, path: Path) -> float:
    """A number, or the seconds of a date and time such as 2024-05-01T12:00:00.5Z."""
    cell = _cell(row, place)
    try:
        moment = datetime.fromisoformat(cell) if ":" in cell else None
    except ValueError:
        moment = None
    if moment is None:
        return _number(row, place, path)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _stem(cell: str) -> str:
    name = re.split(r"[/\\]", cell)[-1]
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _frame_key(cell: str) -> object:
    """What 000012, 12, 12.0 and 000012.jpg have in common."""
    stem = _stem(cell)
    return Decimal(stem) if _is_number(stem) else stem

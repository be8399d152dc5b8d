"""Tables of speeds, from wheel odometry or a GPS."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.odometry.cells import cell_of, number_in, time_in, unix_seconds
from mtdepth.data.odometry.matching import SAME_TIME_S, covered, pick, rows_of
from mtdepth.errors import UserError
from mtdepth.io.files import Row, read_rows

MAX_SPEED_M_S = 120.0
MAX_SPEED_GAP_S = 2.5  # a GPS gives a row a second, and may miss one
SPEED_HEADER = "frame,time_s,speed_m_s"
# Column names, without case or punctuation.
_FRAME_COLUMN = "(frame|image|file)(name|number|no|id|index|idx)?"
_TIME_COLUMN = "(gps|utc|unix|video|elapsed)?(t|time|timestamp|stamp|datetime|seconds)(utc)?"
_SPEED_COLUMN = "(gps|ground|wheel|vehicle)?(speed|velocity|v)"
_SECONDS_PER_UNIT = {"|s|sec|seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_M_S_PER_UNIT = {"ms|mps|ms1": 1.0, "kmh|kph|kmph": 1 / 3.6, "mph": 0.44704, "kn|knots": 0.514444}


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
        return np.where(covered(times_s, self.times_s[known], MAX_SPEED_GAP_S), speeds, np.nan)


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
    gap_ends_s = times_s[1:][np.diff(times_s) > MAX_SPEED_GAP_S + SAME_TIME_S]
    gaps_passed = pick(np.searchsorted(gap_ends_s, speeds.times_s, "right").astype(float), rows)
    travel_m = pick(travel_m, rows)
    after_gap = (np.diff(gaps_passed) > 0) & np.isfinite(travel_m[:-1])
    travel_m[1:][after_gap] = np.nan
    return travel_m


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
        times_s = np.array([time_in(row, time[0], path) for row in rows])
        times_s = unix_seconds(times_s) if time[1] == 1 else times_s * time[1]
        order = np.argsort(times_s, kind="stable")[: np.isfinite(times_s).sum()]
        times_s, rows = times_s[order], [rows[place] for place in order]
    m_s = abs(np.array([number_in(row, speed[0], path) for row in rows])) * speed[1]
    _check_speeds(m_s, times_s, rows, path)
    return Speeds(times_s, m_s, [cell_of(row, frame[0]) for row in rows] if frame else None)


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

"""A logger's speeds or poses, as a value for each frame of a recording."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.odometry.matching import pick, rows_of
from mtdepth.data.odometry.poses import MAX_POSE_GAP_S, Poses, pose_rows, read_pose_log
from mtdepth.data.odometry.speeds import MAX_SPEED_GAP_S, SPEED_HEADER, Speeds, read_speeds
from mtdepth.errors import UserError, first_few
from mtdepth.images import find_files
from mtdepth.io.files import write_text
from mtdepth.rigs.recording import Recording, Timeline

log = logging.getLogger(__name__)

_LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".tum")
_POSES_HEADER = "# frame tx ty tz qx qy qz qw: camera to world, metres"
_UNIX_TIME_S = 1e8  # no recording's own clock gets this far


@dataclass(frozen=True)
class Motion:
    """What is known of a camera's motion, at every frame of its source. NaN is unknown."""

    names: list[str]
    speeds: Speeds | None
    poses: np.ndarray | None  # [N, 4, 4]

    def write(self, folder: Path, recording: str, kept: Collection[str]) -> None:
        """The speeds of the frames that were not `kept` are written too: travel is their sum."""
        if self.speeds:
            write_text(folder / "speed" / f"{recording}.csv", _speed_text(self.names, self.speeds))
        if self.poses is not None:
            text = _poses_text(self.names, self.poses, set(kept))
            write_text(folder / "poses" / f"{recording}.txt", text)


def assign(paths: Sequence[Path], recordings: Sequence[Recording], flag: str) -> list[Path | None]:
    """Each recording's log: by name if they are so named or are in a folder, otherwise in order."""
    if not paths:
        return [None] * len(recordings)
    in_folders = [file for path in paths if path.is_dir() for file in _logs_in(path, flag)]
    files = [*in_folders, *(path for path in paths if not path.is_dir())]
    named = [_named_after(recording, files) for recording in recordings]
    used = [file for file in named if file]
    if sorted(used) == sorted(files):
        return named
    if not in_folders and len(files) == len(recordings):
        return list(files)
    if in_folders and used and len(set(used)) == len(used):
        return named
    raise UserError(
        f"{flag} gives {first_few(files)} for {first_few([each.source for each in recordings])}. "
        "Give one file for each recording, in their order, or name each file as its recording."
    )


def _logs_in(folder: Path, flag: str) -> list[Path]:
    files = find_files(folder, _LOG_SUFFIXES)
    if not files:
        raise UserError(f"{flag}: {folder} holds no .csv or .txt file. Check the path.")
    return files


def _named_after(recording: Recording, files: Sequence[Path]) -> Path | None:
    path = recording.path.absolute()
    found = [file for file in files if file.stem == path.name]
    if len(found) > 1:
        found = [file for file in found if file.absolute().parent.name == path.parent.name]
    return found[0] if len(found) == 1 else None


def read_motion(recording: Recording, speed: Path | None, poses: Path | None) -> Motion | None:
    """From the logs that are given, or else from a bag's own odometry. None with neither."""
    timeline = recording.timeline
    assert timeline is not None
    speeds = matrices = None
    if speed:
        speeds = _frame_speeds(read_speeds(speed), timeline, speed, recording.source)
        _check_coverage(np.isfinite(speeds.m_s), speed, recording.source)
    if poses:
        matrices = _frame_poses(read_pose_log(poses), timeline, poses, recording.source)
        _check_coverage(np.isfinite(matrices[:, 0, 0]), poses, recording.source)
    if not (speed or poses):
        if recording.speeds is None:
            return None
        speeds = recording.speeds
        _check_coverage(np.isfinite(speeds.m_s), "The odometry", recording.source)
    return Motion(timeline.names, speeds, matrices)


def _check_coverage(known: np.ndarray, path: object, source: str) -> None:
    if known.sum() < 2:
        raise UserError(
            f"{path} gives a value for fewer than two frames of {source}. Give this recording's "
            f"log, with rows at most {MAX_SPEED_GAP_S:g} s apart for speeds and "
            f"{MAX_POSE_GAP_S:g} s for poses."
        )
    if not known.all():
        log.warning(
            "%s gives no value for %s of the %s frames of %s, which lie outside it or in its gaps.",
            *(path, f"{(~known).sum():,}", f"{len(known):,}", source),
        )


def _frame_speeds(speeds: Speeds, timeline: Timeline, path: Path, source: str) -> Speeds:
    """Each frame's time and speed."""
    if speeds.frames is not None:
        rows = rows_of(timeline.given_names, speeds.frames, path)
        return _listed_speeds(speeds, rows, timeline, path, source)
    assert speeds.times_s is not None
    if timeline.times_s is None and len(speeds.m_s) == len(timeline.names):
        return speeds
    times_s = _on_logs_clock(timeline, speeds.times_s, path, source)
    return Speeds(times_s, speeds.at(times_s))


def _listed_speeds(
    speeds: Speeds, rows: np.ndarray, timeline: Timeline, path: Path, source: str
) -> Speeds:
    """For a log that names its frames. Its own times count first: a video may be a time-lapse."""
    listed = np.flatnonzero(rows >= 0)
    if speeds.times_s is None:
        times_s = _frame_times(timeline, path, source)
    else:
        logged_s = speeds.times_s[rows[listed]]
        times_s = np.interp(np.arange(len(rows)), listed, logged_s, np.nan, np.nan)
    if (np.diff(times_s[listed]) < 0).any():
        raise UserError(
            f"By the times in {path}, the frames of {source} are out of order. Correct the times, "
            "or name the frames so that they sort by time."
        )
    return Speeds(times_s, Speeds(times_s[listed], speeds.m_s[rows[listed]]).at(times_s))


def _frame_poses(poses: Poses, timeline: Timeline, path: Path, source: str) -> np.ndarray:
    times_s, logged_s = timeline.times_s, poses.times_s
    if times_s is not None and logged_s is not None and _share_a_date(times_s, logged_s):
        return poses.at(times_s, logged_s)
    rows = pose_rows(poses, timeline.given_names, path)
    if rows is not None:
        matrices = pick(poses.matrices, rows)
        return matrices if times_s is None else Poses(matrices, None).at(times_s, times_s)
    if logged_s is None:
        raise UserError(
            f"{path} has {len(poses.matrices):,} poses for the {len(timeline.names):,} frames of "
            f"{source}. Give one line a frame, or start each with a frame's name or a rising time."
        )
    return poses.at(_on_logs_clock(timeline, logged_s, path, source), logged_s)


def _frame_times(timeline: Timeline, path: Path, source: str) -> np.ndarray:
    if timeline.times_s is None:
        raise UserError(
            f"The frames of {source} have no times to match {path} with. Give it one row a frame, "
            f"or name each row's frame, as in {SPEED_HEADER}."
        )
    return timeline.times_s


def _share_a_date(times_s: np.ndarray, logged_s: np.ndarray) -> bool:
    """Whether the frames have a clock that did not start with them, and the log runs on it."""
    return times_s[0] != 0 and _overlap(times_s, logged_s)


def _overlap(first_s: np.ndarray, second_s: np.ndarray) -> bool:
    return bool(first_s[0] <= second_s[-1] and second_s[0] <= first_s[-1])


def _on_logs_clock(timeline: Timeline, logged_s: np.ndarray, path: Path, source: str) -> np.ndarray:
    """The frames' times as the log counts time, where only one reading of its clock fits."""
    times_s = _frame_times(timeline, path, source)
    if _share_a_date(times_s, logged_s):
        return times_s
    elapsed_s = times_s - times_s[0]
    steps_s = [float(np.median(np.diff(each))) for each in (logged_s, times_s) if len(each) > 1]
    slack_s = 1.01 * max(steps_s)
    as_long = abs(np.ptp(logged_s) - elapsed_s[-1]) <= slack_s
    row_a_frame = as_long and len(logged_s) == len(times_s)
    on_own_clock = _overlap(elapsed_s, logged_s)
    if on_own_clock and not row_a_frame and (logged_s[0] <= slack_s or not as_long):
        return elapsed_s
    two_dates = min(times_s[0], logged_s[0]) > _UNIX_TIME_S
    if row_a_frame and not two_dates:
        return logged_s
    if as_long and not (on_own_clock or two_dates):
        log.warning("%s is as long as %s, and is taken to start with it.", path, source)
        return elapsed_s + logged_s[0]
    raise UserError(
        f"{path} runs from {logged_s[0]:.2f} to {logged_s[-1]:.2f} s, and {source} from "
        f"{times_s[0]:.2f} to {times_s[-1]:.2f} s, so it is not clear which row goes with which "
        "frame. Give this recording's log, with times in seconds since its first frame and a row "
        "at or before 0."
    )


def _speed_text(names: Sequence[str], speeds: Speeds) -> str:
    assert speeds.times_s is not None
    lines = [SPEED_HEADER]
    elapsed_s = speeds.times_s - np.nanmin(speeds.times_s)
    for name, time_s, m_s in zip(names, elapsed_s, speeds.m_s, strict=True):
        if np.isfinite(time_s):
            lines.append(f"{name},{time_s:.6f}," + (f"{m_s:.4f}" if np.isfinite(m_s) else ""))
    return "\n".join(lines) + "\n"


def _poses_text(names: Sequence[str], poses: np.ndarray, kept: set[str]) -> str:
    from scipy.spatial.transform import Rotation

    lines = [_POSES_HEADER]
    for name, pose in zip(names, poses, strict=True):
        if name not in kept:
            continue
        values = [np.nan] * 7
        if np.isfinite(pose).all():
            values = [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]
        lines.append(" ".join([name, *(f"{value:.6f}" for value in values)]))
    return "\n".join(lines) + "\n"

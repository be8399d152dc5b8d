"""Turn raw recordings and their calibration into a stereo folder or a video folder to train on.

One camera (--video) needs a source of metres: --camera_height_m, --speed or --poses.
Every stereo pair is measured. It is refused if the rows do not line up, if a usual mistake with
the calibration fits them better, or if the cameras fall out of step.
See docs/recordings.md and docs/calibration-files.md."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_path
from mtdepth.errors import first_few


class _PathsParser(absl_flags.ListParser):
    """Paths joined by commas, or one that has a comma in its name."""

    def parse(self, argument: Any) -> list[Any]:
        is_one = os.path.exists(Path(argument).expanduser())  # noqa: PTH110 (a list may be long)
        names = [argument] if is_one else super().parse(argument)
        if not any(names):
            raise ValueError("the path is empty")
        return [Path(name).expanduser() for name in names if name]


def _define_paths(flags: absl_flags.FlagValues, name: str, text: str) -> None:
    absl_flags.DEFINE(_PathsParser(), name, None, text, flags, absl_flags.CsvListSerializer(","))


def define(flags: absl_flags.FlagValues) -> None:
    _define_paths(
        flags,
        "video",
        "SRC[,SRC...] of one camera: videos, folders of frames, or a folder of videos.",
    )
    _define_paths(flags, "left", "Instead: a rig's left frames, in the same forms, or one image.")
    _define_paths(
        flags,
        "right",
        "The right camera's. It can be the same folder, if names have side markers (left01, im0).",
    )
    _define_paths(flags, "side_by_side", "Instead: sources with both views in each frame.")
    _define_paths(flags, "bag", "Instead: ROS 1 or ROS 2 bags, MCAP files, or a folder of them.")
    text = "The bag's image topic, or LEFT,RIGHT. Needed if it has several cameras."
    absl_flags.DEFINE_list("topics", None, text, flags)
    _define_paths(
        flags,
        "calibration",
        "FILE[,FILE] from OpenCV, NumPy, MATLAB, ROS, Kalibr, EuRoC, ORB-SLAM, COLMAP, a ZED, an "
        "OAK, Middlebury or KITTI, or a calibration.json. Required, except for a bag with "
        "camera_info and when adding to a video folder.",
    )
    define_path(flags, "out", "The folder to make, or with --add to extend.", required=True)
    absl_flags.DEFINE_bool("add", False, "Add recordings of the same camera to --out.", flags)
    absl_flags.DEFINE_float(
        "camera_height_m", None, "The height of the lens over the ground.", flag_values=flags
    )
    _define_paths(
        flags,
        "speed",
        "A table for each recording, or a folder of them: time_s or frame, and speed_m_s, "
        "speed_km_h or speed_mph.",
    )
    _define_paths(flags, "poses", "Likewise, the camera's path in metres, in TUM or KITTI format.")
    absl_flags.DEFINE_enum(
        "baseline_unit",
        None,
        ["m", "cm", "mm"],
        "The unit of the calibration board's squares. Required for a rig in OpenCV's matrices.",
        flags,
    )
    absl_flags.DEFINE_enum(
        "lens_model",
        None,
        ["pinhole", "fisheye"],
        "For a file that names no model and has 4 coefficients, if the frames do not tell.",
        flags,
    )
    absl_flags.DEFINE_bool("swap_sides", False, "Exchange the left and right frames.", flags)
    absl_flags.DEFINE_float(
        "max_gap_ms", 10.0, "The most that a pair's timestamps differ.", flag_values=flags
    )
    absl_flags.DEFINE_integer("every", 1, "Keep every nth frame or pair.", flag_values=flags)
    absl_flags.DEFINE_float(
        "min_motion",
        0.0,
        "Skip a frame that differs from the last one kept by fewer grey levels than this, on "
        "average. 2 drops the frames of a camera that stands still.",
        flag_values=flags,
    )


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.rigs.rectify import rectify

    result = rectify(**flags.flag_values_dict())
    camera, alignment = result.camera, result.alignment
    noun = ("pair" if alignment else "frame") + ("" if result.pairs == 1 else "s")
    baseline = f", baseline {camera.baseline_m:.4f} m" if alignment else ""
    print(
        f"{'Added' if flags.add else 'Wrote'} {result.pairs:,} {noun} of {camera.width}x"
        f"{camera.height} to {flags.out}: focal length {camera.fx:.1f} px{baseline}."
    )
    if flags.add or len(result.recordings) > 1 or not alignment:
        counts = [f"{name} ({count:,})" for name, count in result.recordings.items()]
        print(f"Recordings: {first_few(counts, 10)}.")
    if alignment:
        picture = "" if flags.add else f" (see {flags.out / 'rows.jpg'})"
        print(
            f"Matching rows are {alignment.row_offset_px:.2f} px apart{picture}, "
            f"and the median disparity is {alignment.disparity_px[1]:.1f} px."
        )
    if flags.add and (flags.out / "labels").is_dir():
        print("The new frames have no labels yet: run mtdepth label again.")

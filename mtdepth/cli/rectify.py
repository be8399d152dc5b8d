"""Turn a rig's raw frames and its calibration into a stereo folder to train on.

Every pair is measured. It is refused if the rows do not line up, if a usual mistake with the
calibration fits them better, or if the cameras fall out of step.
See docs/calibration-files.md."""

from __future__ import annotations

from pathlib import Path

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_path


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "left", "The left camera's frames: a folder, a video or one image.")
    define_path(
        flags,
        "right",
        "The right camera's. It can be the same folder, if names have side markers (left01, im0).",
    )
    define_path(flags, "side_by_side", "Instead: a video, folder or image with both views a frame.")
    absl_flags.DEFINE_list(
        "calibration",
        None,
        "FILE[,FILE] from OpenCV, NumPy, MATLAB, ROS, Kalibr, EuRoC, ORB-SLAM, a ZED, an OAK, "
        "Middlebury or KITTI, or a calibration.json for rectified frames. Required.",
        flags,
        required=True,
    )
    define_path(flags, "out", "The stereo folder to make.", required=True)
    absl_flags.DEFINE_enum(
        "baseline_unit",
        None,
        ["m", "cm", "mm"],
        "The unit of the calibration board's squares. Required for OpenCV's matrices.",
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
    absl_flags.DEFINE_integer("every", 1, "Keep every nth pair.", flag_values=flags)
    absl_flags.DEFINE_float(
        "min_motion",
        0.0,
        "Skip a pair that differs from the last one kept by fewer grey levels than this, on "
        "average. 2 drops the frames of a rig that stands still.",
        flag_values=flags,
    )


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.rigs.rectify import rectify

    options = flags.flag_values_dict()
    options["calibration"] = [Path(name).expanduser() for name in flags.calibration if name]
    result = rectify(**options)
    camera, alignment = result.camera, result.alignment
    noun = "pair" if result.pairs == 1 else "pairs"
    print(
        f"Wrote {result.pairs:,} {noun} of {camera.width}x{camera.height} "
        f"to {flags.out}: focal length {camera.fx:.1f} px, baseline {camera.baseline_m:.4f} m.\n"
        f"Matching rows are {alignment.row_offset_px:.2f} px apart (see {flags.out / 'rows.jpg'}), "
        f"and the median disparity is {alignment.disparity_px[1]:.1f} px."
    )

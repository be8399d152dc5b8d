"""Write depth, labels, previews and point clouds for images, videos and folders of them."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import (
    define_frame_kind,
    define_mounting,
    define_path,
    define_plugin,
    frame_kind,
)
from mtdepth.errors import UserError

ARGUMENTS = "INPUT..."


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "model", "A run folder or an export.", required=True)
    define_path(flags, "out", "The folder for the results.", required=True)
    text = "Any of depth, labels, preview (the default three), uncertainty, npy and cloud."
    absl_flags.DEFINE_list("outputs", None, text, flags)
    text = (
        "F or FX,FY in the image's pixels, for a crop or a lens other than the training camera's."
    )
    absl_flags.DEFINE_string("focal_px", None, text, flags)
    text = "CX,CY in the image's pixels. By default the training camera's, or the image's centre."
    absl_flags.DEFINE_string("principal_point", None, text, flags)
    define_mounting(flags, "Another camera's height over the ground.")
    text = "The images are resizes of the training camera's, or with --focal_px crops of them."
    absl_flags.DEFINE_bool("same_camera", False, text, flags)
    define_frame_kind(flags)
    define_plugin(flags)


def _pair(flags: absl_flags.FlagValues, name: str, form: str) -> tuple[float, float] | None:
    text = flags[name].value
    if text is None:
        return None
    words = text.split(",")
    try:
        one_for_both = name == "focal_px" and len(words) == 1
        first, second = map(float, [*words, *words] if one_for_both else words)
    except ValueError as error:
        raise UserError(f"--{name} is {text!r}. Give {form} in pixels.") from error
    return first, second


def main(flags: absl_flags.FlagValues, inputs: list[str]) -> None:
    from mtdepth.inference.model import load
    from mtdepth.inference.predict import predict_files
    from mtdepth.inference.viewpoint import Viewpoint

    viewpoint = Viewpoint(
        _pair(flags, "focal_px", "F or FX,FY"),
        _pair(flags, "principal_point", "CX,CY"),
        flags.camera_height_m,
        flags.pitch_deg,
        flags.same_camera,
    )
    model = load(flags.model, frame_kind(flags))
    count = predict_files(model, inputs, flags.out, flags.outputs, viewpoint)
    print(f"Wrote the results for {count:,} {'image' if count == 1 else 'images'} to {flags.out}.")

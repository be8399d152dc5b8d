"""Write depth, labels, previews and point clouds for images, videos and folders of them.

An INPUT may also be a camera, as 0 or /dev/video0, or a stream's URL. Ctrl-C then ends the run."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli import signals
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
    text = "Calm the flicker of a video, a camera or a folder of frames, from past frames only."
    absl_flags.DEFINE_bool("steady", False, text, flags)
    text = "How long to keep trying when a camera or a stream is lost; inf is for ever."
    absl_flags.DEFINE_float("reconnect_s", 30.0, text, flag_values=flags)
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
    from mtdepth.inference.live import predict_live
    from mtdepth.inference.model import load
    from mtdepth.inference.predict import predict_files
    from mtdepth.inference.stream import live_source
    from mtdepth.inference.viewpoint import Viewpoint
    from mtdepth.io.live import is_live

    viewpoint = Viewpoint(
        _pair(flags, "focal_px", "F or FX,FY"),
        _pair(flags, "principal_point", "CX,CY"),
        flags.camera_height_m,
        flags.pitch_deg,
        flags.same_camera,
    )
    model = load(flags.model, frame_kind(flags))
    settings = flags.out, flags.outputs, viewpoint, flags.steady
    if not any(map(is_live, inputs)):
        count = predict_files(model, inputs, *settings)
    elif len(inputs) > 1:
        raise UserError(
            "A camera or a stream has no end, so it must be the only input. Run one command for "
            "each, and put a URL in quotes."
        )
    else:
        source = live_source(inputs[0], model, viewpoint, flags.reconnect_s)
        with signals.as_calls(source.stop):
            count = predict_live(model, source, *settings)
    print(f"Wrote the results for {count:,} {'image' if count == 1 else 'images'} to {flags.out}.")

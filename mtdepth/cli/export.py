"""Write a model with its pre- and post-processing, camera and classes, ready to deploy."""

from __future__ import annotations

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_frame_kind, define_path, define_plugin, frame_kind


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "model", "A run folder, a SavedModel or a weights file.", required=True)
    text = "saved_model, onnx, litert or weights. By default as --out's suffix says."
    absl_flags.DEFINE_string("format", None, text, flags)
    define_path(flags, "out", "A new file, or for saved_model a new folder.", required=True)
    absl_flags.DEFINE_bool("float16", False, "Store weights as float16 (onnx, litert).", flags)
    text = "Give metres for any resize of the training camera's images, not only for their size."
    absl_flags.DEFINE_bool("same_camera", False, text, flags)
    text = "WIDTHxHEIGHT. Fix every shape for one image of this size, as edge runtimes need."
    absl_flags.DEFINE_string("input_size", None, text, flags)
    absl_flags.DEFINE_bool("int8", False, "Compute in 8 bits (onnx, litert). Needs --data.", flags)
    define_path(flags, "data", "Frames from the camera, which calibrate and judge --int8.")
    define_frame_kind(flags)
    define_plugin(flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.exporting.export import export

    difference = export(
        flags.model,
        flags.out,
        flags.format,
        unrectified=frame_kind(flags),
        float16=flags.float16,
        same_camera=flags.same_camera,
        input_size=flags.input_size,
        int8=flags.int8,
        data=flags.data,
    )
    within = (
        f"{difference:.1%} of the model's (mean)"
        if flags.int8
        else f"{difference:.1e} of the model's (median)"
    )
    print(f"Wrote {flags.out}. Its depth is within {within}.")

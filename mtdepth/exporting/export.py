"""`mtdepth export`: write a model in a deployable format, and check it before it takes its name."""

from __future__ import annotations

import re
from pathlib import Path

from mtdepth.core.devices import exact_float32
from mtdepth.core.runtime import import_tensorflow
from mtdepth.core.weights import read_weights
from mtdepth.errors import UserError
from mtdepth.exporting.frames import Frames, judge, read_frames
from mtdepth.exporting.sizes import for_frames, frame_size
from mtdepth.gate.outputs import check_new
from mtdepth.inference.model import Model
from mtdepth.io.files import StrPath, atomic

FORMATS = ("saved_model", "onnx", "litert", "weights")
_BY_SUFFIX = {
    ".onnx": "onnx",
    ".tflite": "litert",
    ".litert": "litert",
    ".safetensors": "weights",
    ".savedmodel": "saved_model",
    ".saved_model": "saved_model",
}


def export(
    model: StrPath,
    out: StrPath,
    format: str | None = None,
    *,
    unrectified: bool | None = None,
    float16: bool = False,
    same_camera: bool = False,
    input_size: str | tuple[int, int] | None = None,
    int8: bool = False,
    data: StrPath | None = None,
) -> float:
    """Export a run folder, a SavedModel or a weights file to `out`, which must be new.

    Args:
        model: The model to export.
        out: The file, or for a SavedModel the folder.
        format: By default, as the suffix of `out` says.
        unrectified: Whether the export takes raw frames.
        float16: Halve a LiteRT or ONNX file by rounding its weights.
        same_camera: Give metres for any resize of the training camera's images.
        input_size: "WIDTHxHEIGHT", or a pair: fix every shape, for one image of that size.
        int8: Compute in 8-bit integers, in a LiteRT or ONNX file.
        data: Frames from the camera, which calibrate and judge `int8`.

    Returns:
        The export's relative difference in depth from the model: the median, or for int8 the mean.
    """
    path = Path(out)
    format = _format_of(path, format)
    _check_numbers(format, float16, int8, data)
    check_new(path)
    if path.is_dir() and format != "saved_model":
        raise UserError(f"--out: {path} is a folder. Give the name of the file to write.")
    card, weights = read_weights(Path(model))
    card = for_frames(card, unrectified, same_camera, input_size)
    if input_size and format == "weights":
        raise UserError("--input_size is for a graph, and --format=weights has none. Drop it.")
    frames = read_frames(Path(data), card, frame_size(card)) if data else Frames([], [])
    import_tensorflow()
    from mtdepth.exporting import formats
    from mtdepth.exporting.probe import difference_on_probes
    from mtdepth.inference.keras_backend import KerasBackend

    reference = Model(KerasBackend(card, weights, model))
    numbers = formats.Numbers(float16, frames.calibrating)
    with atomic(path) as partial, exact_float32():
        try:
            run = formats.WRITERS[format](reference.network, card, partial, numbers)
            if int8:
                return judge(reference, run, frames.judging)
            return difference_on_probes(reference, run, float16)
        except (UserError, OSError, MemoryError):
            raise
        except Exception as error:  # the converters' errors share no base class
            raise UserError(
                f"The model cannot be converted to {format} ({error!r:.600}). If its encoder is a "
                "plugin's, replace that operator, or choose another --format."
            ) from error


def _check_numbers(format: str, float16: bool, int8: bool, data: StrPath | None) -> None:
    for flag, is_set in ("--float16", float16), ("--int8", int8):
        if is_set and format not in ("onnx", "litert"):
            raise UserError(
                f"{flag} is for --format=litert or onnx. Drop it, or choose one of those."
            )
    if float16 and int8:
        raise UserError("--float16 and --int8 are two ways to store the weights. Give one.")
    if int8 != bool(data):
        raise UserError("--int8 is calibrated on the frames of --data=DIR. Give both, or neither.")


def _format_of(path: Path, stated: str | None) -> str:
    if stated and stated not in FORMATS:
        raise UserError(f"--format must be one of {', '.join(FORMATS)}, not {stated!r}.")
    suffix = path.suffix.lower()
    if not re.fullmatch(r"\.(?!v\d+$)[a-z]\w*", suffix):  # none, or a version as in depth-1.2
        return stated or "saved_model"
    named = _BY_SUFFIX.get(suffix)
    if named is None or (stated and stated != named):
        raise UserError(
            f"--out ends in {path.suffix}, which is not the suffix of {stated or 'any format'}. "
            "End it in .onnx for onnx, .tflite for litert or .safetensors for weights; a "
            "saved_model is a folder, with none."
        )
    return named

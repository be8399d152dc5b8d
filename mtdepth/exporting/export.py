"""`mtdepth export`: write a model in a deployable format, and check it before it takes its name."""

from __future__ import annotations

import dataclasses
import re
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.runtime import import_tensorflow
from mtdepth.core.weights import read_weights
from mtdepth.errors import UserError
from mtdepth.gate.outputs import check_new
from mtdepth.geometry.camera import same_aspect
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Arrays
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
) -> float:
    """Export a run folder, a SavedModel or a weights file to `out`, which must be new.

    Returns the export's median relative difference in depth from the model. With `unrectified` it
    takes raw frames. `float16` halves a LiteRT or ONNX file by rounding its weights. With
    `same_camera` it gives metres for any resize of the training camera's images.
    """
    path = Path(out)
    format = _format_of(path, format)
    if float16 and format not in ("onnx", "litert"):
        raise UserError(
            "--float16 is for --format=litert or onnx. Drop it, or choose one of those."
        )
    check_new(path)
    if path.is_dir() and format != "saved_model":
        raise UserError(f"--out: {path} is a folder. Give the name of the file to write.")
    card, weights = read_weights(Path(model))
    unrectified, same_camera = _frame_kind(card, unrectified), same_camera or card.same_camera
    card = dataclasses.replace(card, unrectified=unrectified, same_camera=same_camera)
    import_tensorflow()
    from mtdepth.exporting import formats
    from mtdepth.exporting.probe import probe_for
    from mtdepth.inference.keras_backend import KerasBackend

    reference = Model(KerasBackend(card, weights, model))
    with atomic(path) as partial:
        probe = probe_for(reference.network, card)
        try:
            got = formats.WRITERS[format](reference.network, card, partial, float16)(probe)
        except (UserError, OSError, MemoryError):
            raise
        except Exception as error:  # the converters' errors share no base class
            raise UserError(
                f"The model cannot be converted to {format} ({error!r:.600}). If its encoder is a "
                "plugin's, replace that operator, or choose another --format."
            ) from error
        return _difference(reference, probe, got, float16)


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


def _frame_kind(card: ModelCard, stated: bool | None) -> bool | None:
    stated = card.unrectified if stated is None else stated
    camera = card.camera
    if stated is None and camera and camera.raw and same_aspect(camera.size, camera.raw.size):
        raise UserError(
            "This model learned on rectified frames, and the camera's raw frames have the same "
            "shape. Say which the export will be given: --unrectified (raw) or --rectified."
        )
    return stated


def _difference(reference: Model, probe: np.ndarray, got: Arrays, float16: bool) -> float:
    """Refuse unless every output is within its tolerance. Returns the difference in depth."""
    expected = reference.predict(probe, unrectified=bool(reference.unrectified)).maps
    differences = {}
    for output in reference.outputs:
        difference = differences[output.name] = output.difference(got, expected)
        if not difference <= (output.float16_tolerance if float16 else output.tolerance):
            raise UserError(
                f"The export differs from the model ({output.name} by {difference:.1e}), so it "
                "was not written. Drop --float16 if it is set, and install the versions in "
                "constraints.txt."
            )
    return differences.get("disparity", 0.0)

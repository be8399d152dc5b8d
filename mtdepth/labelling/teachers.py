"""Teachers: models that give class probabilities for an image."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core.classes import CITYSCAPES_LABEL_IDS, ClassTable
from mtdepth.core.weights import CARD_NAME
from mtdepth.errors import UserError
from mtdepth.images import IMAGENET_DEVIATION, IMAGENET_MEAN, to_network_size
from mtdepth.inference.backends import onnx_session
from mtdepth.inference.model import load
from mtdepth.io import hub
from mtdepth.io.files import content_digest, read_json, value_digest
from mtdepth.io.pixel_range import PixelRange
from mtdepth.labelling.sizes import InputSize

log = logging.getLogger(__name__)

_CONFIGS = "config.json", "preprocessor_config.json"
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_DEVIATION}


@dataclass(frozen=True)
class Teacher:
    name: str
    fingerprint: str  # of its weights and settings, wherever they lie
    classes: ClassTable
    batch_size: int
    resize: Callable[[np.ndarray], np.ndarray]  # an image, to the uint8 size that `logits` takes
    logits: Callable[[np.ndarray], np.ndarray]  # [N, H, W, 3] to [N, h, w, classes]
    has_confidence: bool = True
    pixel_range: PixelRange | None = None  # of the 16-bit images that it learned from


def open_teacher(name: str) -> Teacher:
    """An mtdepth model, an ONNX segmentation model's file or folder, or its Hugging Face name."""
    path = Path(name).expanduser()
    if not path.exists():
        if (
            not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)
            or path.parent.exists()
            or path.suffix == ".onnx"
        ):
            raise UserError(
                f"--teacher: {name} does not exist. Give a run folder, an export, an ONNX file "
                "or a Hugging Face name such as owner/model."
            )
        fix = "pass the folder with it and the repository's two config files as --teacher"
        *_, fetched = (hub.fetch(name, part, fix) for part in (*_CONFIGS, "onnx/model.onnx"))
        return _transformers_teacher(name, fetched, onnx_session(fetched, gpu=True))
    files = (
        file for file in (path, path / "model.onnx", path / "onnx/model.onnx") if file.is_file()
    )
    file = next((file for file in files if file.suffix.lower() == ".onnx"), None)
    if file:
        session = onnx_session(file, gpu=True)
        if CARD_NAME not in session.get_modelmeta().custom_metadata_map:
            return _transformers_teacher(str(path.resolve()), file, session)
    return _mtdepth_teacher(file or path)


def _mtdepth_teacher(path: Path) -> Teacher:
    model = load(path)
    if not model.classes:
        raise UserError(
            f"--teacher: {path} has no semantic task. Give a model trained with labels."
        )
    one_hot = 30 * np.eye(len(model.classes), dtype=np.float32)
    # An ONNX or LiteRT export gives labels alone, which stand in for certain predictions.
    logits = getattr(model.backend, "logits", None)
    return Teacher(
        str(path.resolve()),
        model.backend.fingerprint(),
        model.classes,
        model.batch_size,
        lambda image: to_network_size(image, *model.size),
        logits or (lambda images: one_hot[model.run(images)["labels"]]),
        has_confidence=logits is not None,
        pixel_range=model.pixel_range,
    )


def _transformers_teacher(name: str, file: Path, session: Any) -> Teacher:
    """A model with Transformers' interface: float [N, 3, H, W] in, logits [N, C, h, w] out."""
    folder = file.parent.parent if file.parent.name == "onnx" else file.parent
    config, processing = (read_json(folder / n) if (folder / n).is_file() else {} for n in _CONFIGS)
    if not (config and processing):
        log.warning(
            f"{folder} lacks {' or '.join(_CONFIGS)}: assuming Cityscapes' 19 classes and "
            "ImageNet's normalisation for what they would say."
        )
    inputs = session.get_inputs()
    shape = inputs[0].shape
    if (
        len(inputs) != 1
        or inputs[0].type != "tensor(float)"
        or len(shape) != 4
        or (isinstance(shape[1], int) and shape[1] != 3)
    ):
        raise UserError(
            f"{file} does not take one float image [N, 3, H, W]. Give a model that does."
        )
    try:
        classes = CITYSCAPES_LABEL_IDS.by_index()
        if names := config.get("id2label"):
            classes = ClassTable.from_names([names[str(i)] for i in range(len(names))], str(folder))
        size = InputSize.of(shape[2:], config, processing)
        scale = (
            float(processing.get("rescale_factor", 1 / 255))
            if processing.get("do_rescale", True)
            else 1.0
        )
        mean, deviation = (
            np.array(processing.get(k, v), np.float32).reshape(3) for k, v in _IMAGENET.items()
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"The config files in {folder} are not a SegFormer's ({error!r}). Fetch them again."
        ) from error
    if not processing.get("do_normalize", True):
        mean, deviation = np.zeros(3, np.float32), np.ones(3, np.float32)

    def resize(image: np.ndarray) -> np.ndarray:
        return to_network_size(image, *size.for_image(*image.shape[:2]))

    def logits(images: np.ndarray) -> np.ndarray:
        pixels = ((images * np.float32(scale) - mean) / deviation).transpose(0, 3, 1, 2)
        scores = session.run(None, {inputs[0].name: np.ascontiguousarray(pixels)})[0]
        if scores.ndim != 4 or scores.shape[1] != len(classes):
            raise UserError(
                f"{file} gives {list(scores.shape)}, not logits [N, {len(classes)}, h, w]. Put its "
                "config.json, with id2label, beside it."
            )
        return scores.transpose(0, 2, 3, 1)

    # A large model keeps its weights in a file beside its graph.
    parts = file, Path(f"{file}_data"), Path(f"{file}.data"), file.with_suffix(".data")
    weights = [content_digest(part) for part in parts if part.is_file()]
    digest = value_digest([weights, repr(size), scale, mean.tolist(), deviation.tolist()])
    return Teacher(name, digest, classes, 1 if isinstance(shape[0], int) else 2, resize, logits)

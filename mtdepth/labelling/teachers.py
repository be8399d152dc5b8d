"""Teachers: models that give class probabilities for an image."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.core import nvidia, onnx_engine
from mtdepth.core.classes import CITYSCAPES_LABEL_IDS, ClassTable
from mtdepth.core.devices import use_device
from mtdepth.core.weights import is_weights_file
from mtdepth.errors import UserError
from mtdepth.images import to_network_size
from mtdepth.inference.foreign import CONFIGS, ForeignModel, device_of, find_teacher
from mtdepth.inference.model import load
from mtdepth.io.pixel_range import PixelRange

log = logging.getLogger(__name__)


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


def open_teacher(name: str, device: str = "auto") -> Teacher:
    """An mtdepth model, an ONNX segmentation model's file or folder, or its Hugging Face name."""
    found = find_teacher(name, {}, gpu=device != "cpu")
    if isinstance(found, Path):
        return _mtdepth_teacher(found, device)
    if device != "cpu" and found.device == "CPU":
        nvidia.refuse_idle_card("ONNX Runtime", onnx_engine.why_no_gpu)
    log.info("The teacher runs on the %s.", found.device)
    return _transformers_teacher(found)


def _mtdepth_teacher(path: Path, device: str) -> Teacher:
    if path.is_dir() or is_weights_file(path):
        use_device(device)
    model = load(path)
    if not model.classes:
        raise UserError(
            f"--teacher: {path} has no semantic task. Give a model trained with labels."
        )
    log.info("The teacher runs on the %s.", device_of(model))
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


def _transformers_teacher(model: ForeignModel) -> Teacher:
    """A model that gives logits [N, C, h, w]."""
    if not model.has_configs:
        log.warning(
            f"{model.folder} lacks {' or '.join(CONFIGS)}: assuming Cityscapes' 19 classes and "
            "ImageNet's normalisation for what they would say."
        )
    classes = CITYSCAPES_LABEL_IDS.by_index()
    try:
        if names := model.config.get("id2label"):
            in_order = [names[str(index)] for index in range(len(names))]
            classes = ClassTable.from_names(in_order, str(model.folder))
    except (KeyError, TypeError) as error:
        raise model.bad_configs(error) from error

    def logits(images: np.ndarray) -> np.ndarray:
        scores = model(images)
        if scores.ndim != 4 or scores.shape[1] != len(classes):
            raise UserError(
                f"{model.file} gives {list(scores.shape)}, not logits [N, {len(classes)}, h, w]. "
                "Put its config.json, with id2label, beside it."
            )
        return scores.transpose(0, 2, 3, 1)

    return Teacher(model.name, model.fingerprint(), classes, model.batch_size, model.resize, logits)

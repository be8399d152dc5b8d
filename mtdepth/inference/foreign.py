"""Other people's ONNX models with Transformers' interface: a float image in, a map out."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core import devices, onnx_engine
from mtdepth.core.weights import CARD_NAME
from mtdepth.errors import UserError
from mtdepth.images import IMAGENET_DEVIATION, IMAGENET_MEAN, to_network_size
from mtdepth.inference.backends import FileBackend, onnx_session
from mtdepth.inference.input_size import InputSize
from mtdepth.inference.model import Model
from mtdepth.io import hub
from mtdepth.io.files import content_digest, read_json, value_digest

CONFIGS = "config.json", "preprocessor_config.json"
_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_DEVIATION}


class ForeignModel:
    """`assumed` stands in for a missing preprocessor_config.json."""

    def __init__(self, name: str, file: Path, session: Any, assumed: Mapping[str, Any]) -> None:
        self.name, self.file, self._session = name, file, session
        self.device = "GPU" if onnx_engine.is_on_gpu(session) else "CPU"
        self.folder = file.parent.parent if file.parent.name == "onnx" else file.parent
        paths = [self.folder / name for name in CONFIGS]
        self.config, stated = (read_json(path) if path.is_file() else {} for path in paths)
        self.has_configs = bool(self.config and stated)
        self._input = _image_input(session, file)
        self.batch_size = 1 if isinstance(self._input.shape[0], int) else 2
        processing = stated or dict(assumed)
        try:
            self._size = InputSize.of(self._input.shape[2:], self.config, processing)
            self._scale = float(processing.get("rescale_factor", 1 / 255))
            self._mean, self._deviation = (
                np.array(processing.get(k, v), np.float32).reshape(3) for k, v in _IMAGENET.items()
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self.bad_configs(error) from error
        if not processing.get("do_rescale", True):
            self._scale = 1.0
        if not processing.get("do_normalize", True):
            self._mean, self._deviation = np.zeros(3, np.float32), np.ones(3, np.float32)

    def bad_configs(self, error: Exception) -> UserError:
        return UserError(
            f"The config files in {self.folder} are not as Transformers writes them ({error!r}). "
            "Fetch them again."
        )

    def resize(self, image: np.ndarray) -> np.ndarray:
        """To the size that the model takes."""
        return to_network_size(image, *self._size.for_image(*image.shape[:2]))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Its first output, for resized uint8 [N, H, W, 3]."""
        pixels = (images * np.float32(self._scale) - self._mean) / self._deviation
        planes = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        try:
            return self._session.run(None, {self._input.name: planes})[0]
        except Exception as error:  # its errors share no base class
            fix = "Check that its config files are its own."
            if self.device == "GPU":
                fix = "If the card is full or too old for ONNX Runtime, pass --device=cpu."
            raise UserError(
                f"{self.file} fails on the {self.device} ({error!s:.400}). {fix}"
            ) from error

    def fingerprint(self) -> str:
        """Of its weights and settings, wherever they lie."""
        file = self.file  # a large model keeps its weights in a file beside its graph
        parts = file, Path(f"{file}_data"), Path(f"{file}.data"), file.with_suffix(".data")
        weights = [content_digest(part) for part in parts if part.is_file()]
        pixels = self._scale, self._mean.tolist(), self._deviation.tolist()
        return value_digest([weights, repr(self._size), *pixels])


def find_teacher(name: str, assumed: Mapping[str, Any], gpu: bool) -> ForeignModel | Path:
    """What `--teacher` names: an ONNX model's file, folder or Hugging Face name, or else the path
    of an mtdepth model."""
    path = Path(name).expanduser()
    if not path.exists():
        is_hub_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and path.suffix != ".onnx"
        if not is_hub_name or path.parent.exists():
            raise UserError(
                f"--teacher: {name} does not exist. Give a run folder, an export, an ONNX file "
                "or a Hugging Face name such as owner/model."
            )
        fix = "pass the folder with it and the repository's two config files as --teacher"
        *_, fetched = (hub.fetch(name, part, fix) for part in (*CONFIGS, "onnx/model.onnx"))
        return ForeignModel(name, fetched, onnx_session(fetched, gpu), assumed)
    for file in path, path / "model.onnx", path / "onnx/model.onnx":
        if file.is_file() and file.suffix.lower() == ".onnx":
            session = onnx_session(file, gpu)
            if CARD_NAME in session.get_modelmeta().custom_metadata_map:
                return file
            return ForeignModel(str(path.resolve()), file, session, assumed)
    return path


def device_of(model: Model) -> str:
    """Where an mtdepth model computes."""
    if isinstance(model.backend, FileBackend):
        return "CPU, as every ONNX or LiteRT export does"
    return devices.device_name()


def _image_input(session: Any, file: Path) -> Any:
    first, *others = session.get_inputs()
    is_image = first.type == "tensor(float)" and len(first.shape) == 4
    if others or not is_image or (isinstance(first.shape[1], int) and first.shape[1] != 3):
        raise UserError(
            f"{file} does not take one float image [N, 3, H, W]. Give a model that does."
        )
    return first

"""Opening a run folder or an export. Nothing stored in a model is ever run as a program: a
network is rebuilt from its recipe and weights, and ONNX and LiteRT hold only arithmetic."""

from __future__ import annotations

import abc
import functools
import threading
import zipfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.onnx_engine import import_onnxruntime, open_session
from mtdepth.core.runtime import import_tensorflow, quietly
from mtdepth.core.weights import CARD_NAME, is_weights_file, read_weights
from mtdepth.errors import UserError, import_extra
from mtdepth.inference.outputs import outputs_of
from mtdepth.inference.prediction import Arrays
from mtdepth.io import limits
from mtdepth.io.files import content_digest, parse_json
from mtdepth.io.parallel import CORES


class Backend(Protocol):
    """A model that any number of threads may call at once."""

    card: ModelCard

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) of the images that it takes."""

    @property
    def rectifies(self) -> bool:
        """Whether its graph takes raw frames."""

    def __call__(self, images: np.ndarray) -> Arrays:
        """For uint8 [N, H, W, 3]: each output's map, by its name."""

    def fingerprint(self) -> str:
        """A name for what the model computes, the same wherever its files are."""


def open_backend(path: Path) -> Backend:
    if path.is_dir() or is_weights_file(path):
        card, weights = read_weights(path)
        import_tensorflow()
        from mtdepth.inference.keras_backend import KerasBackend

        return KerasBackend(card, weights, path)
    if not path.exists():
        raise UserError(f"The model {path} does not exist. Give a run folder or an export.")
    with path.open("rb") as file:
        is_litert = file.read(8)[4:] == b"TFL3"
    return LiteRTBackend(path) if is_litert else OnnxBackend(path)


def onnx_session(path: Path, gpu: bool = False) -> Any:
    options = import_onnxruntime().SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, min(CORES, 16)
    # The cores also decode and write, so its threads spin only briefly, and not between calls.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "50")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        return open_session(path, options, gpu)
    except Exception as error:  # its errors share no base class
        raise UserError(
            f"{path} is damaged, or not a model. Give a run folder, or what mtdepth export wrote."
        ) from error


class FileBackend(abc.ABC):
    """An export that holds its whole graph."""

    card: ModelCard

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    @abc.abstractmethod
    def results(self, images: np.ndarray) -> Arrays:
        """What the graph itself gives."""

    @property
    def rectifies(self) -> bool:
        return bool(self.card.unrectified)

    @property
    def size(self) -> tuple[int, int]:
        card = self.card
        if card.input_size:
            return card.kept_rows(*card.input_size), card.input_size[0]
        if card.unrectified and card.camera and card.camera.raw:
            return card.camera.raw.height, card.camera.raw.width
        return card.recipe.height, card.recipe.width

    def __call__(self, images: np.ndarray) -> Arrays:
        below = self.card.input_size[1] - images.shape[1] if self.card.input_size else 0
        if below:  # the graph cuts the bonnet's rows off, and puts them back
            results = self.results(np.pad(images, [(0, 0), (0, below), (0, 0), (0, 0)]))
            results = {name: values[:, :-below] for name, values in results.items()}
        else:
            results = self.results(images)
        return {out.name: out.from_results(results) for out in outputs_of(self.card.recipe)}

    def fingerprint(self) -> str:
        return self._digest

    @functools.cached_property
    def _digest(self) -> str:
        return content_digest(self._path)


class OnnxBackend(FileBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._session = onnx_session(path)
        text = self._session.get_modelmeta().custom_metadata_map.get(CARD_NAME)
        if text is None:
            raise UserError(f"{path} carries no camera or classes. Write it with mtdepth export.")
        self.card = ModelCard.from_json(parse_json(text, path), path)
        self._names = [output.name for output in self._session.get_outputs()]

    def results(self, images: np.ndarray) -> Arrays:
        return dict(zip(self._names, self._session.run(None, {"image": images}), strict=True))


class LiteRTBackend(FileBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()  # an interpreter has one set of input and output buffers
        litert = import_extra("ai_edge_litert.interpreter", "litert")
        try:
            with zipfile.ZipFile(path) as appended, appended.open(CARD_NAME) as file:
                text = file.read(limits.LIST_BYTES).decode()
            self.card = ModelCard.from_json(parse_json(text, path), path)
            interpreter = litert.Interpreter(str(path), num_threads=min(CORES, 16))
            self._run = interpreter.get_signature_runner()
            width, height = self.card.input_size or (2, 2)
            with quietly():  # it announces its delegate on the first call
                self._run(image=np.zeros((1, height, width, 3), np.uint8))
        except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError) as error:
            raise UserError(f"{path} is damaged, or not from mtdepth. Export it again.") from error

    def results(self, images: np.ndarray) -> Arrays:
        with self._lock:
            return self._run(image=images)

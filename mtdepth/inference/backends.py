"""Opening a run folder or an export. Nothing stored in a model is ever run as a program:
a SavedModel is rebuilt from its recipe and weights, and ONNX and LiteRT hold only arithmetic."""

from __future__ import annotations

import functools
import hashlib
import logging
import threading
import zipfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mtdepth import limits
from mtdepth.card import ModelCard
from mtdepth.errors import UserError, import_extra
from mtdepth.files import content_digest, parse_json, read_json, value_digest
from mtdepth.parallel import CORES
from mtdepth.places import SAVED_MODEL_CARD
from mtdepth.runs import RunFolder
from mtdepth.runtime import import_tensorflow, quietly

log = logging.getLogger(__name__)

CARD_NAME = "mtdepth.json"  # a file in a SavedModel's assets.extra/, or a metadata key

Arrays = dict[str, np.ndarray]


class Backend(Protocol):
    """A model that any number of threads may call at once."""

    card: ModelCard
    rectifies: bool  # whether its graph takes raw frames

    def __call__(self, images: np.ndarray) -> Arrays:
        """For uint8 [N, H, W, 3]: "disparity_px" and "labels", as the model's tasks give."""


def open_backend(path: Path) -> Backend:
    if path.is_dir():
        card, weights = read_weights(path)
        import_tensorflow()
        from mtdepth.inference.graph import KerasBackend

        return KerasBackend(card, weights, path)
    if not path.exists():
        raise UserError(f"The model {path} does not exist. Give a run folder or an export.")
    with path.open("rb") as file:
        is_litert = file.read(8)[4:] == b"TFL3"
    return LiteRTBackend(path) if is_litert else OnnxBackend(path)


def fingerprint(backend: Backend) -> str:
    """A name for what a model computes, the same wherever its files are."""
    if isinstance(backend, _FileBackend):
        return backend.digest
    weights = hashlib.sha256()
    for array in backend.network.get_weights() if hasattr(backend, "network") else ():
        weights.update(np.ascontiguousarray(array).data)
    return value_digest([backend.card.to_json(), weights.hexdigest()])


def read_weights(path: Path) -> tuple[ModelCard, Arrays]:
    """The card and the named weights of a run folder or a SavedModel."""
    run = RunFolder(path)
    if run.exists():
        card = run.card()
        weights, state = run.restore("average/" if card.recipe.average_share else "network/")
        if state["step"] < state["steps"]:
            log.warning(
                "%s is unfinished: using step %d of %d.", path, state["step"], state["steps"]
            )
        return card, weights
    if not (path / SAVED_MODEL_CARD).is_file():
        if path.is_file():
            raise UserError(
                f"{path} is a file, and ONNX and LiteRT files hold weights only in a fused form. "
                "Give the run folder, or a SavedModel."
            )
        raise UserError(
            f"{path} is not a run folder (it has no recipe.json) nor a SavedModel from mtdepth. "
            "Give the --out of mtdepth train or of mtdepth export."
        )
    values = read_json(path / SAVED_MODEL_CARD, limits.LIST_BYTES)
    import_tensorflow()
    import tensorflow as tf

    try:
        reader = tf.train.load_checkpoint(str(path / "variables" / "variables"))
        weights = {
            name: reader.get_tensor(f"stored/{i}/.ATTRIBUTES/VARIABLE_VALUE")
            for i, name in enumerate(values["weights"])
        }
    except (tf.errors.OpError, ValueError, KeyError, IndexError, RuntimeError) as error:
        raise UserError(f"{path / 'variables'} is damaged. Copy or export it again.") from error
    return ModelCard.from_json(values, path), weights


def onnx_session(path: Path, gpu: bool = False) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, min(CORES, 16)
    # Between calls the cores decode and write, so its threads must not spin.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    wanted = ["CUDAExecutionProvider"] * gpu + ["CPUExecutionProvider"]
    providers = [name for name in wanted if name in runtime.get_available_providers()]
    try:
        return runtime.InferenceSession(path, options, providers)
    except Exception as error:  # its errors share no base class
        raise UserError(
            f"{path} is damaged, or not a model. Give a run folder, or what mtdepth export wrote."
        ) from error


class _FileBackend:
    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    @functools.cached_property
    def digest(self) -> str:
        return content_digest(self._path)


class OnnxBackend(_FileBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._session = onnx_session(path)
        text = self._session.get_modelmeta().custom_metadata_map.get(CARD_NAME)
        if text is None:
            raise UserError(f"{path} carries no camera or classes. Write it with mtdepth export.")
        self.card = ModelCard.from_json(parse_json(text, path), path)
        self.rectifies = bool(self.card.unrectified)
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, images: np.ndarray) -> Arrays:
        return dict(zip(self._names, self._session.run(None, {"image": images}), strict=True))


class LiteRTBackend(_FileBackend):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()  # an interpreter has one set of input and output buffers
        litert = import_extra("ai_edge_litert.interpreter", "litert")
        try:
            with zipfile.ZipFile(path) as appended, appended.open(CARD_NAME) as file:
                text = file.read(limits.LIST_BYTES).decode()
            interpreter = litert.Interpreter(str(path), num_threads=min(CORES, 16))
            self._run = interpreter.get_signature_runner()
            with quietly():  # it announces its delegate on the first call
                self._run(image=np.zeros((1, 2, 2, 3), np.uint8))
        except (zipfile.BadZipFile, KeyError, ValueError, RuntimeError) as error:
            raise UserError(f"{path} is damaged, or not from mtdepth. Export it again.") from error
        self.card = ModelCard.from_json(parse_json(text, path), path)
        self.rectifies = bool(self.card.unrectified)

    def __call__(self, images: np.ndarray) -> Arrays:
        with self._lock:
            return self._run(image=images)

"""The run folder: its files, its lock and its checkpoints. Only its curves need TensorFlow."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.runtime import import_tensorflow
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io import limits, tensorfile
from mtdepth.io.files import (
    PARTIAL,
    StrPath,
    inside,
    read_json,
    remove_partials,
    write_json,
    write_text,
)
from mtdepth.plugins import SCRIPT

log = logging.getLogger(__name__)

KEPT_CHECKPOINTS = 2
_DESCRIPTIONS = "recipe.json", "frames.json", "calibration.json", "classes.json", "status.json"


def is_run(folder: Path) -> bool:
    """Whether `mtdepth train` made the folder. Anyone may have a file called recipe.json."""
    recipe = folder / "recipe.json"
    if not recipe.is_file():
        return False
    if any(folder.glob("checkpoints/step-*.safetensors")):
        return True
    with recipe.open("rb") as file:
        start = file.read(100)
    return b'"format_version"' in start and b'"recipe"' in start


class RunFolder:
    """docs/training.md describes its files."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.logs = self.path / "logs"
        self._checkpoints = self.path / "checkpoints"

    def exists(self) -> bool:
        return is_run(self.path)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for one training process. The system frees it if the process dies."""
        for name in (*_DESCRIPTIONS, "checkpoints", "logs", ".lock"):
            inside(self.path, name)
        others = (p for p in self.path.glob("*") if not p.name.startswith((".lock", PARTIAL)))
        if self.path.is_file() or (not self.exists() and any(others)):
            raise UserError(f"--out: {self.path} exists and is not a run. Choose a new folder.")
        created = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or choose another --out."
            ) from error
        try:
            remove_partials(self.path)
            remove_partials(self._checkpoints)
            for leftover in self._checkpoints.glob(".tmp??????"):  # safetensors' own
                leftover.unlink()
            yield
        finally:
            lock.release()
            if not self.exists():
                with contextlib.suppress(OSError):
                    (self.path / ".lock").unlink(missing_ok=True)
                    if created:
                        self.path.rmdir()

    def describe(self, card: ModelCard, about: dict[str, Any], samples: dict[str, str]) -> None:
        """Write all that is fixed when a run starts. `samples` maps names to content digests."""
        values = card.to_json()
        elsewhere = "cameras", "classes", "trained_on", "unrectified", "same_camera", "input_size"
        own = {name: value for name, value in values.items() if name not in elsewhere}
        # First, so that a process killed here leaves a folder that is known as a run.
        write_json(
            self.path / "recipe.json", {**own, "other_cameras": values["cameras"][1:], **about}
        )
        write_json(
            self.path / "frames.json", {"samples": samples, "trained_on": values["trained_on"]}
        )
        for name, part in ("calibration.json", card.camera), ("classes.json", card.classes):
            if part:
                part.write(self.path / name)
            else:
                (self.path / name).unlink(missing_ok=True)

    def keep_plugin(self, name: str, source: str) -> None:
        """A copy for the user, should the file change. mtdepth never runs it."""
        if name != SCRIPT:
            write_text(inside(self.path, f"plugins/{name}"), source)

    def about(self) -> dict[str, Any]:
        return read_json(self.path / "recipe.json", limits.LIST_BYTES)

    def frames(self) -> dict[str, Any]:
        return read_json(self.path / "frames.json", limits.LIST_BYTES)

    def card(self) -> ModelCard:
        values = {**self.about(), **self.frames()}
        calibration, classes = self.path / "calibration.json", self.path / "classes.json"
        main = [Camera.read(calibration).to_json()] if calibration.exists() else []
        values["cameras"] = main and [*main, *values.get("other_cameras", ())]
        values["classes"] = read_json(classes) if classes.exists() else None
        return ModelCard.from_json(values, self.path)

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self._checkpoints.glob(f"step-{'[0-9]' * 10}.safetensors"), reverse=True)

    def save(self, arrays: Mapping[str, np.ndarray], state: dict[str, Any]) -> None:
        """Write a checkpoint. Older ones go only once it is safely on disk."""
        path = inside(self.path, f"checkpoints/step-{state['step']:010d}.safetensors")
        tensorfile.save(path, arrays, state, durable=True)
        earlier = [old for old in self.checkpoints() if old <= path]
        for old in set(self.checkpoints()) - set(earlier[:KEPT_CHECKPOINTS]):
            old.unlink()

    def status(self) -> dict[str, Any]:
        path = self.path / "status.json"
        return read_json(path) if path.exists() else {}

    def write_status(self, status: dict[str, Any]) -> None:
        write_json(self.path / "status.json", status)

    def restore(self, prefix: str = "") -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The arrays under `prefix`, and the state, of the newest checkpoint that is whole."""
        for path in self.checkpoints():
            try:
                return tensorfile.load(path, prefix)
            except tensorfile.DamagedFile as error:
                log.warning("%s: falling back to the checkpoint before it.", error)
        raise UserError(
            f"{self.path} has no whole checkpoint. Restore its checkpoints/ from a backup, or "
            "empty that folder and train again."
        )


def read_curves(run: StrPath) -> dict[str, dict[int, float]]:
    """Every scalar that a run logged for TensorBoard, as {name: {step: value}}."""
    import_tensorflow()  # TensorBoard would, noisily
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    curves: dict[str, dict[int, float]] = {}
    for path in sorted(RunFolder(run).logs.glob("events.*")):
        for event in EventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if not value.tensor.tensor_shape.dim:
                    curves.setdefault(value.tag, {})[event.step] = make_ndarray(value.tensor).item()
    return curves

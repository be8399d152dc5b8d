"""The folder that `rectify` makes, or with --add extends, whole or not at all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.data.odometry import read_camera_height
from mtdepth.errors import UserError
from mtdepth.gate.outputs import Inputs, check_new, check_place
from mtdepth.geometry.camera import Camera
from mtdepth.images import IMAGE_SUFFIXES, find_files
from mtdepth.io.files import atomic, inside, real_path, remove_partials, scratch_folder

APART = "Write it to another --out, and train on both with mtdepth train --data=A,B."
# Training finds a recording by its left/ or frames/, so those are moved in last.
_PARTS = ("speed", "poses", "right", "left", "frames")
_NAMED_BY_RECORDING = (*_PARTS, "depth", "labels/left", "labels/right", "labels/frames")
_LOCK = ".rectify.lock"


@dataclass(frozen=True)
class Destination:
    path: Path
    camera: Camera | None = None  # of the recordings that it holds. None for a new folder
    camera_height_m: float | None = None

    @classmethod
    def new(cls, path: Path, inputs: Sequence[Path]) -> Destination:
        if (path / CALIBRATION).exists():
            raise UserError(
                f"{path} already exists. Pass --add to extend it, or choose another --out."
            )
        check_new(path, Inputs(*inputs))
        return cls(path)

    @classmethod
    def existing(cls, path: Path, inputs: Sequence[Path]) -> Destination:
        check_place(path, inputs=Inputs(*inputs))
        is_stereo = (path / "left").is_dir()
        if not (path / CALIBRATION).is_file() or not (is_stereo or (path / "frames").is_dir()):
            raise UserError(
                f"--add extends a stereo or video folder, and {path} is neither: it needs "
                f"{CALIBRATION}, and left/ or frames/. Check --out, or drop --add to make one."
            )
        for part in _PARTS:
            inside(path, part)
        camera = Camera.read(path / CALIBRATION, is_stereo)
        if not is_stereo:
            _check_scale_keeps_its_owner(path)
        return cls(path, camera, read_camera_height(path / CALIBRATION))

    def check_sources(self, sources: Sequence[Path]) -> None:
        for source in sources:
            if self.camera and real_path(self.path).is_relative_to(real_path(source)):
                raise UserError(
                    f"{source} holds --out, whose frames would be read again. Name the new "
                    "recordings themselves."
                )

    def taken_names(self) -> list[str]:
        """Those of its recordings, and of any that have left labels or a log behind."""
        entries = [entry for part in _NAMED_BY_RECORDING for entry in (self.path / part).glob("*")]
        return [entry.name if entry.is_dir() else entry.stem for entry in entries]

    def recordings(self) -> list[Path]:
        """The folders that hold its recordings' left or only views."""
        images = [*find_files(self.path / "left"), *find_files(self.path / "frames")]
        return list(dict.fromkeys(image.parent for image in images))

    @contextlib.contextmanager
    def writing(self) -> Iterator[Path]:
        """An empty folder, whose content is the destination's once the block ends."""
        if self.camera is None:
            with atomic(self.path) as folder:
                yield folder
            return
        with _alone_in(self.path):
            remove_partials(self.path)
            with scratch_folder(self.path) as folder:
                yield folder
                _move_in(folder, self.path)


def _check_scale_keeps_its_owner(folder: Path) -> None:
    """A log belongs to frames that have no folder of their own only while they are alone."""
    frames = folder / "frames"
    logs = [*find_files(folder / "speed", ("",)), *find_files(folder / "poses", ("",))]
    if logs and any(path.name.lower().endswith(IMAGE_SUFFIXES) for path in frames.iterdir()):
        name = logs[0].stem
        raise UserError(
            f"{logs[0]} would no longer be known as the log of the images directly in {frames}. "
            f"First move those into {frames / name}, and any in labels/frames and depth likewise."
        )


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another command is adding to {folder}. Wait for it to end.") from error
    try:
        yield
    finally:
        lock.release()
        (folder / _LOCK).unlink(missing_ok=True)


def _move_in(written: Path, folder: Path) -> None:
    """Move all that was `written` into `folder`. A failure moves it back."""
    with contextlib.ExitStack() as undo:
        for part in _PARTS:
            is_new = not os.path.lexists(folder / part)
            paths = [written / part] if is_new else sorted((written / part).glob("*"))
            for path in filter(Path.exists, paths):
                target = inside(folder, path.relative_to(written))
                if os.path.lexists(target):
                    raise UserError(f"{target} has appeared meanwhile. Run the command again.")
                path.rename(target)
                undo.callback(target.rename, path)
        undo.pop_all()

"""A user's video folder: one camera's frames/, calibration.json, and perhaps speed/ or poses/."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from mtdepth.data.benchmark import Benchmark
from mtdepth.data.layouts.base import HoldsImages
from mtdepth.data.layouts.folder import CALIBRATION, DEPTH_FOLDER, SCALE_SUFFIXES, UserFolder
from mtdepth.data.layouts.recordings import in_time_order
from mtdepth.data.samples import Sample
from mtdepth.errors import UserError
from mtdepth.images import find_files

log = logging.getLogger(__name__)


class VideoFolder(UserFolder):
    name = "video"
    description = "a video folder (frames/, calibration.json), as mtdepth rectify --video writes"
    benchmarks: Mapping[str, Benchmark] = {"video": DEPTH_FOLDER}
    image_folders = ("frames",)
    has_one_camera = True

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        # Many a folder is called frames, so the name alone does not make a dataset.
        marks = folder.parent / CALIBRATION, folder.parent / "labels" / "frames"
        return super().owns(folder, holds_images) and any(mark.exists() for mark in marks)

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        recordings: dict[Path, list[Path]] = {}
        for path in find_files(root / "frames"):
            recordings.setdefault(path.parent, []).append(path)
        frames = [path for paths in recordings.values() for path in _by_time(paths)]
        return _with_depth(root, frames) if for_testing else frames

    def right_of(self, left: str) -> str:
        return f"right/{left}"  # which no video folder has

    def has_own_metres(self, root: Path) -> bool:
        has_logs = any((root / kind).is_dir() for kind in SCALE_SUFFIXES)
        return has_logs or self.camera_height_m(root) is not None

    def unpaired(self, root: Path, samples: Sequence[Sample]) -> list[Sample]:
        raise UserError(
            f"{root} is a video folder, which has no right views. For stereo pairs, put the left "
            "views in left/ and the right views in right/."
        )


def _with_depth(root: Path, frames: list[Path]) -> list[Path]:
    """Depth is often measured less often than frames are taken. With none, all are kept."""
    measured = [
        path
        for path in frames
        if (root / "depth" / path.relative_to(root / "frames")).with_suffix(".png").is_file()
    ]
    if 0 < len(measured) < len(frames):
        log.info(f"Scoring the {len(measured):,} of {len(frames):,} frames that are in depth/.")
    return measured or frames


def _by_time(paths: list[Path]) -> list[Path]:
    places = {stem: place for place, stem in enumerate(in_time_order(path.stem for path in paths))}
    return sorted(paths, key=lambda path: places[path.stem])

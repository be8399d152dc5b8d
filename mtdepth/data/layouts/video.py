"""A user's video folder: one camera's frames/, calibration.json, and perhaps speed/ or poses/."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from mtdepth.data.benchmark import Benchmark
from mtdepth.data.layouts.base import HoldsImages
from mtdepth.data.layouts.folder import CALIBRATION, DEPTH_FOLDER, UserFolder
from mtdepth.data.layouts.recordings import in_time_order
from mtdepth.data.samples import Sample
from mtdepth.errors import UserError
from mtdepth.images import find_files


class VideoFolder(UserFolder):
    name = "video"
    description = "a video folder (frames/, calibration.json), as mtdepth rectify --video writes"
    benchmarks: Mapping[str, Benchmark] = {"video": DEPTH_FOLDER}
    image_folders = ("frames",)

    def owns(self, folder: Path, holds_images: HoldsImages) -> bool:
        # Many a folder is called frames, so the name alone does not make a dataset.
        marks = folder.parent / CALIBRATION, folder.parent / "labels" / "frames"
        return super().owns(folder, holds_images) and any(mark.exists() for mark in marks)

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        recordings: dict[Path, list[Path]] = {}
        for path in find_files(root / "frames"):
            recordings.setdefault(path.parent, []).append(path)
        return list(itertools.chain.from_iterable(map(_by_time, recordings.values())))

    def right_of(self, left: str) -> str:
        return f"right/{left}"  # which no video folder has

    def unpaired(self, root: Path, samples: Sequence[Sample]) -> list[Sample]:
        raise UserError(
            f"{root} is a video folder, which has no right views. For stereo pairs, put the left "
            "views in left/ and the right views in right/."
        )


def _by_time(paths: list[Path]) -> list[Path]:
    places = {stem: place for place, stem in enumerate(in_time_order(path.stem for path in paths))}
    return sorted(paths, key=lambda path: places[path.stem])

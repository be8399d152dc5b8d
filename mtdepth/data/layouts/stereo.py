"""A user's stereo folder: left/, right/, calibration.json, and perhaps labels/ and depth/."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mtdepth.data.benchmark import Benchmark
from mtdepth.data.layouts.folder import CALIBRATION, DEPTH_FOLDER, UserFolder
from mtdepth.data.samples import Sample
from mtdepth.errors import UserError
from mtdepth.images import find_files


class StereoFolder(UserFolder):
    name = "stereo"
    description = "a stereo folder (left/, right/, calibration.json), as mtdepth rectify writes"
    benchmarks: Mapping[str, Benchmark] = {"stereo": DEPTH_FOLDER}
    image_folders = "left", "right"

    def left_images(self, root: Path, for_testing: bool) -> list[Path]:
        return find_files(root / "left")

    def right_of(self, left: str) -> str:
        return re.sub("^left/", "right/", left)

    def has_single_images(self, root: Path) -> bool:
        return not (root / "right").exists() and not (root / CALIBRATION).exists()

    def has_own_metres(self, root: Path) -> bool:
        return (root / "right").exists()

    def unpaired(self, root: Path, samples: Sequence[Sample]) -> list[Sample]:
        if not (root / "right").is_dir():
            raise UserError(
                f"{root} has no right/ folder, so depth cannot be learned from it. Add the right "
                "views, or pass --nodepth."
            )
        paired = {sample.images[1] for sample in samples}
        names = (path.relative_to(root).as_posix() for path in find_files(root / "right"))
        fault = "{} has no left view of the same name. Restore that, or remove this."
        return [
            Sample((name, name), (None, None), None, None, fault.format(root / name))
            for name in names
            if name not in paired
        ]

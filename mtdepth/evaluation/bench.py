"""What a score is measured on: a dataset, its protocol, and the pixels that count."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mtdepth.data.benchmark import CROPS, MAX_DEPTH_M, MIN_DEPTH_M, Benchmark, Crop
from mtdepth.data.datasets import open_dataset
from mtdepth.data.layouts import detect_layout, find_benchmark
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError, first_few
from mtdepth.inference.viewpoint import Viewpoint
from mtdepth.io.files import StrPath


@dataclass(frozen=True)
class Bench:
    name: str  # of the benchmark
    protocol: Benchmark
    dataset: Dataset
    has_depth: bool  # or else only labels can be scored
    crop_name: str
    crop: Crop
    max_depth_m: float
    depth_unit: str | None
    median_scaling: bool
    camera_height_m: float | None  # as the flag gives it
    pitch_deg: float | None  # likewise

    @property
    def is_folder(self) -> bool:
        """Whether it is a user's own, and so has no published protocol to keep to."""
        return self.dataset.layout.has_own_truth


def open_bench(
    benchmark: str | None,
    data: StrPath,
    list_name: StrPath | None = None,
    *,
    crop: str | None = None,
    max_depth_m: float = MAX_DEPTH_M,
    depth_unit: str | None = None,
    median_scaling: bool = False,
    camera_height_m: float | None = None,
    pitch_deg: float | None = None,
) -> Bench:
    if not MIN_DEPTH_M < max_depth_m < math.inf:
        raise UserError(f"--max_depth_m is {max_depth_m:g}. Give a depth in metres, such as 80.")
    name = benchmark or own_benchmark(data)
    protocol, dataset = open_benchmark(name, data, list_name)
    if depth_unit and not protocol.has_unit:
        raise UserError(f"The {name} benchmark has its own unit. Drop --depth_unit.")
    stated = Viewpoint(camera_height_m=camera_height_m, pitch_deg=pitch_deg)  # which checks them
    if stated.states_mounting and not dataset.layout.has_own_truth:
        raise UserError(
            f"The {name} benchmark shows every model its images as they are. Drop "
            "--camera_height_m and --pitch_deg."
        )
    has_depth = dataset.layout.has_depth_truth(dataset.root)
    options = *_crop(name, protocol, crop), max_depth_m, depth_unit, median_scaling
    return Bench(name, protocol, dataset, has_depth, *options, camera_height_m, pitch_deg)


def own_benchmark(data: StrPath) -> str:
    """The benchmark of a user's folder. A public dataset's protocol is never guessed."""
    layout = detect_layout(Path(data))
    if not layout.has_own_truth or len(layout.benchmarks) != 1:
        choices = " or ".join(f"--benchmark={name}" for name in layout.benchmarks)
        fix = f"Pass {choices}." if choices else "Score on a stereo or video folder with depth/."
        raise UserError(f"{data} is {layout.description}, which needs a benchmark. {fix}")
    return next(iter(layout.benchmarks))


def open_benchmark(
    name: str, data: StrPath, list_name: StrPath | None
) -> tuple[Benchmark, Dataset]:
    wanted, protocol = find_benchmark(name)
    layout = detect_layout(Path(data))
    if layout is not wanted:
        fitting = "".join(f", or pass --benchmark={other}" for other in layout.benchmarks)
        raise UserError(
            f"--benchmark={name} needs data in the {wanted.name} layout, and {data} is "
            f"{layout.name}. Correct --data{fitting}."
        )
    return protocol, open_dataset(
        data,
        list_name or protocol.default_list,
        right=False,
        labelled=None if layout.has_own_truth else False,
        calibrated=layout.has_depth_truth(Path(data)),
        for_testing=True,
    )


def _crop(name: str, protocol: Benchmark, crop: str | None) -> tuple[str, Crop]:
    if crop not in (None, *CROPS):
        raise UserError(f"--crop must be one of {', '.join(CROPS)}, not {crop!r}.")
    if protocol.own_crop:
        if crop:
            raise UserError(f"The {name} benchmark has its own crop. Drop --crop.")
        return name, protocol.own_crop
    return crop or protocol.crop, CROPS[crop or protocol.crop]


def require_truth(paths: Sequence[Path], source: str) -> None:
    if missing := [path for path in paths if not path.is_file()]:
        raise UserError(
            f"The truth of {len(missing):,} of {len(paths):,} frames is missing: "
            f"{first_few(missing, 2)}. Add it ({source}), or correct --list."
        )

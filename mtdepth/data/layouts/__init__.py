"""The table of dataset layouts. Each has a file here, and one line in `LAYOUTS`."""

from __future__ import annotations

from pathlib import Path

from mtdepth.data.benchmark import Benchmark
from mtdepth.data.layouts import cityscapes, images, kitti, kitti2015, stereo, video
from mtdepth.data.layouts.base import Layout
from mtdepth.errors import UserError

LAYOUTS: list[Layout] = [
    stereo.StereoFolder(),
    cityscapes.Cityscapes(),
    kitti2015.Kitti2015(),
    kitti.KittiRaw(),
    video.VideoFolder(),
]


def detect_layout(root: Path, may_be_plain: bool = False) -> Layout:
    """With `may_be_plain`, a folder that is no dataset is taken for a plain one of images."""
    if not root.is_dir():
        raise UserError(f"--data: {root} is not a folder. Check the path.")
    for layout in LAYOUTS:
        if layout.is_at(root):
            return layout
    if may_be_plain:
        return images.PlainImages()
    expected = "; ".join(layout.description for layout in LAYOUTS)
    raise UserError(f"--data: {root} is not a dataset. Expected one of: {expected}.")


def find_benchmark(name: str) -> tuple[Layout, Benchmark]:
    for layout in LAYOUTS:
        if name in layout.benchmarks:
            return layout, layout.benchmarks[name]
    known = ", ".join(name for layout in LAYOUTS for name in layout.benchmarks)
    raise UserError(f"There is no benchmark {name!r}. Choose from: {known}.")

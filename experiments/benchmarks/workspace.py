"""What the benchmarks run on, and how they time it."""

from __future__ import annotations

import functools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mtdepth.core.classes import CITYSCAPES_LABEL_IDS
from mtdepth.data.layouts import kitti
from mtdepth.errors import UserError
from mtdepth.images import read_image, write_image

FRAME_SIZE = 640, 192


def median_s(action: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def command(*arguments: object) -> tuple[float, float]:
    """Run mtdepth in a process of its own. Returns its seconds, and its peak memory in MB."""
    # Linux counts a parent's peak in its child's, so a small process stands between the two.
    meter = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak_kb = output_of(
        sys.executable, "-c", meter, sys.executable, "-m", "mtdepth", *arguments
    ).split()
    return float(seconds), float(peak_kb) / 1e3


def output_of(*arguments: object) -> str:
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"A benchmark's process failed:\n{done.stderr[-2000:]}")
    return done.stdout


@dataclass
class Workspace:
    """Datasets and models in a scratch folder, made on first use from one KITTI pair and scan.

    `scale` shrinks every count, to try the benchmarks out.
    """

    kitti: Path
    folder: Path
    torch_python: str
    scale: float

    def count(self, full: int) -> int:
        return max(2, round(full * self.scale))

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def empty_cache(self) -> None:
        os.environ["MTDEPTH_CACHE"] = str(self.fresh())

    def peer(self, script: str, *arguments: object) -> str:
        return output_of(self.torch_python, Path(__file__).with_name(script), *arguments)

    @functools.cached_property
    def pair(self) -> list[Path]:
        right = min(self.kitti.glob("2011_*/*/image_03/data/*.png"), default=None)
        if right is None:
            raise UserError(f"--kitti: {self.kitti} holds no raw pair as PNG. Give KITTI's root.")
        return [right.parents[2] / "image_02/data" / right.name, right]

    @functools.cached_property
    def stereo(self) -> Path:
        """A stereo folder of 96 copies of the pair, with made-up labels."""
        folder = self.fresh()
        kitti.read_camera(self.pair[0].parents[3]).write(folder / "calibration.json")
        CITYSCAPES_LABEL_IDS.by_index().write(folder / "labels/classes.json")
        labels = folder / "made-up.png"
        write_image(labels, read_image(self.pair[0])[..., 1] // 64)
        for side, image in zip(("left", "right"), self.pair, strict=True):
            copies(image, folder / side, self.count(96))
            copies(labels, folder / "labels" / side, self.count(96))
        return folder

    def run(self, recipe: str = "fast") -> Path:
        """At 192x640 after a few steps: its weights do not change its speed."""
        out = self.folder / recipe
        if not out.exists():
            flags = "--steps=12", "--batch_size=2", "--encoder_weights=random"
            command("train", f"--recipe={recipe}", f"--data={self.stereo}", f"--out={out}", *flags)
        return out

    def export(self, recipe: str, suffix: str, fixed: bool = False, int8: bool = False) -> Path:
        path = self.folder / f"{recipe}{'-fixed' * fixed}{'-int8' * int8}.{suffix}"
        flags = ["--same_camera", f"--model={self.run(recipe)}", f"--out={path}"]
        if fixed:
            flags.append(f"--input_size={FRAME_SIZE[0]}x{FRAME_SIZE[1]}")
        if int8:
            flags += ["--int8", f"--data={self.stereo}"]
        if not path.exists():
            command("export", *flags)
        return path


def copies(source: Path, folder: Path, count: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return [Path(shutil.copy(source, folder / f"{i:010d}{source.suffix}")) for i in range(count)]

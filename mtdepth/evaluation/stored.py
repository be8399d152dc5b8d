"""Predictions that are already on disk: one array, or a folder of depth PNGs."""

from __future__ import annotations

from pathlib import Path, PurePosixPath
from typing import Protocol

import numpy as np

from mtdepth.data.benchmark import DEFAULT_UNIT, steps_per_m
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.predicted import Predicted, inverse
from mtdepth.evaluation.saving import is_own_array, require_baseline
from mtdepth.images import find_files, read_depth
from mtdepth.inference.outputs import all_files

DISPARITY, MONODEPTH2, METRES = "disparity", "monodepth2", "m"
MONODEPTH2_SCALE = 5.4  # it trains as if KITTI's baseline of 0.54 m were 0.1
# The values that an array may hold in each unit. monodepth2's are 0.01 to 10, but for rounding.
RANGES = {DISPARITY: (0, 1), MONODEPTH2: (0.0099, 10.01), METRES: (0, 1e6)}
_UNITS_OF_ARRAYS = (
    "disparity (as a fraction of width), monodepth2 (its inverse depth) or m (depth in metres)"
)


class Stored(Protocol):
    path: Path
    known_unit: str | None  # if mtdepth wrote it
    choices: str  # of --predictions_unit, for messages

    def likely_units(self) -> list[str]:
        """Those that it may be read in without being told."""

    def read(self, index: int, unit: str) -> Predicted:
        """One frame, by its place in the list."""


def open_stored(path: Path, bench: Bench) -> Stored:
    if not path.exists():
        raise UserError(f"--predictions: {path} does not exist. Give a .npy or a folder of PNGs.")
    return DepthImages(path, bench) if path.is_dir() else Array(path, bench)


class Array:
    """Floats [N, H, W] in list order, as monodepth and monodepth2 save them."""

    choices = _UNITS_OF_ARRAYS

    def __init__(self, path: Path, bench: Bench) -> None:
        self.path, self._bench, frames = path, bench, len(bench.dataset.samples)
        expected = f"a .npy of floats [{frames}, H, W] in list order, or a folder of depth PNGs"
        try:
            maps = np.lib.format.open_memmap(path, "r")
        except (ValueError, EOFError) as error:
            raise UserError(f"{path} is not a plain array ({error}). Give {expected}.") from error
        if maps.ndim != 3 or len(maps) != frames or maps.dtype.kind != "f" or not maps.size:
            raise UserError(f"{path} holds {maps.dtype} {list(maps.shape)}. Give {expected}.")
        self._maps, self._low, self._high = maps, float(maps.min()), float(maps.max())
        self.known_unit = DISPARITY if is_own_array(path) else None

    def likely_units(self) -> list[str]:
        units = [unit for unit in (DISPARITY, MONODEPTH2) if self._fits(unit)]
        if DISPARITY in units:
            require_baseline(self._bench.dataset, "--predictions")
        if units:
            return units
        raise UserError(
            f"{self.path} runs from {self._low:g} to {self._high:g}: outside 0 to 1, so it is no "
            "disparity as a fraction of width, and outside monodepth2's 0.01 to 10. For depth in "
            "metres, pass --predictions_unit=m."
        )

    def read(self, index: int, unit: str) -> Predicted:
        if unit not in RANGES:
            raise UserError(f"--predictions_unit is {unit!r}. For a .npy give {self.choices}.")
        if not self._fits(unit):
            raise UserError(
                f"{self.path} runs from {self._low:g} to {self._high:g}, which is outside the "
                f"range of --predictions_unit={unit}. Give one of {self.choices}."
            )
        values = np.array(self._maps[index], np.float32)
        if unit == METRES:
            return Predicted(inverse(values), 1.0, has_holes=True)
        if unit == MONODEPTH2:
            return Predicted(values, MONODEPTH2_SCALE)
        require_baseline(self._bench.dataset, "--predictions")
        return Predicted(values, has_holes=self._bench.is_folder)

    def _fits(self, unit: str) -> bool:
        low, high = RANGES[unit]
        return low <= self._low <= self._high <= high


class DepthImages:
    """A 16-bit PNG of each whole image, at any size, with 0 for no value."""

    choices = "kitti (1/256 m), mm, cm, or a length such as 0.25mm"

    def __init__(self, path: Path, bench: Bench) -> None:
        self.path, self._top_share = path, bench.protocol.top_share
        self._files = _match_files(path, [sample.name for sample in bench.dataset.samples])
        is_own = self._files[0].name.endswith(all_files()["depth"].ending)
        self.known_unit = DEFAULT_UNIT if is_own else None

    def likely_units(self) -> list[str]:
        return [DEFAULT_UNIT]

    def read(self, index: int, unit: str) -> Predicted:
        depth_m = read_depth(self._files[index], steps_per_m(unit, "--predictions_unit"))
        rows = round(len(depth_m) * self._top_share)
        return Predicted(inverse(depth_m[:rows]), 1.0, has_holes=True)


def _match_files(folder: Path, names: list[str]) -> list[Path]:
    """Each frame's PNG: under the end of its image's path, or else numbered in list order."""
    found = {path.relative_to(folder).as_posix() for path in find_files(folder, (".png",))}
    stems = [PurePosixPath(name).with_suffix("").parts for name in names]
    schemes = [
        ["/".join(parts[skipped:]) + ending for parts in stems]
        for ending in (all_files()["depth"].ending, ".png")
        for skipped in range(min(map(len, stems)))
    ]
    # A scheme that gives two frames one file would score one prediction for both.
    schemes = [scheme for scheme in schemes if len(set(scheme)) == len(set(names))]
    if len(found) == len(names):
        schemes.append([f"{index:010d}.png" for index in range(len(names))])
    best = max(schemes, key=lambda scheme: sum(name in found for name in scheme))
    if missing := [name for name in best if name not in found]:
        raise UserError(
            f"--predictions: {folder} lacks the depth of {len(missing):,} of {len(names):,} "
            f"frames, such as {missing[0]}. Name each PNG as its image is named, as mtdepth "
            "predict does, or number them in list order from 0000000000.png."
        )
    return [folder / name for name in best]

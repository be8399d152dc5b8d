"""Depth: the network's disparity, as pixels and as metres."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.images import encode_depth, write_image
from mtdepth.inference.cloud import write_cloud
from mtdepth.inference.lens import Seen
from mtdepth.inference.outputs.base import Array, File, Output, median_relative_difference
from mtdepth.inference.prediction import Prediction
from mtdepth.recipes import Recipe

TINY = 1e-12  # keeps a disparity of 0 from dividing by zero


def _write_png(path: Path, prediction: Prediction, card: ModelCard) -> None:
    write_image(path, encode_depth(prediction.maps["depth_m"]))


def _write_npy(path: Path, prediction: Prediction, card: ModelCard) -> None:
    np.save(path, prediction.maps["depth_m"])


class Depth(Output):
    name = "disparity"  # as a fraction of width
    source = "disparity_0"
    task = "depth"
    files: Mapping[str, File] = {
        "depth": File(".depth.png", "depth_m", _write_png, by_default=True),
        "npy": File(".depth.npy", "depth_m", _write_npy),
        "cloud": File(".ply", "depth_m", write_cloud),
    }

    def is_in(self, recipe: Recipe) -> bool:
        return recipe.depth

    def results(self, values: Array, width: Array, depth_scale: Array | None) -> dict[str, Array]:
        maps = {"disparity_px": values * width}
        if depth_scale is not None:
            maps["depth_m"] = depth_scale / (values + TINY)
        return maps

    def from_results(self, results: Mapping[str, np.ndarray]) -> np.ndarray:
        disparity_px = results["disparity_px"]
        return disparity_px / disparity_px.shape[2]

    def through_lens(self, values: np.ndarray, seen: Seen) -> np.ndarray:
        return values * seen.disparity_factor

    def difference(
        self, got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
    ) -> float:
        name = "depth_m" if "depth_m" in expected else "disparity_px"
        return median_relative_difference(got[name], expected[name])

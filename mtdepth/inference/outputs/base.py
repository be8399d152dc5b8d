"""What one of a model's outputs must say about itself."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.images import resize_bilinear, resize_nearest
from mtdepth.inference.lens import Seen
from mtdepth.inference.prediction import Prediction
from mtdepth.recipes import Recipe

Array = Any  # of NumPy in `Model`, and of TensorFlow in an export's graph


@dataclass(frozen=True)
class File:
    """One choice of `predict --outputs`."""

    ending: str
    needs: str  # the prediction's map, without which it cannot be written
    write: Callable[[Path, Prediction, ModelCard], None]
    by_default: bool = False


class Output(abc.ABC):
    """One map, from the network to a prediction, its files and every export.

    The defaults suit a float map with one channel, which is its own result.
    """

    name: str  # in `Model.run`
    source: str  # the network's output that it is read from
    task: str  # for messages
    files: Mapping[str, File] = {}
    is_smooth = True  # resized and blended bilinearly; or else by the nearest pixel
    needs_scene = True  # whether it has no value under a mask, or outside the trained view
    dtype = "float32"
    no_value = 0
    tolerance = 1e-3  # of `difference`, in an export
    float16_tolerance = 1e-2

    @abc.abstractmethod
    def is_in(self, recipe: Recipe) -> bool:
        """Whether that recipe's network has it."""

    def from_network(self, tensor: Array, size: tuple[int, int]) -> Array:
        """TensorFlow's float32 [N, h, w, 1], at most of the network's `size`, from its `source`."""
        return tensor[..., :1] if tensor.shape[3] > 1 else tensor

    def resized(self, values: np.ndarray, height: int, width: int) -> np.ndarray:
        resize = resize_bilinear if self.is_smooth else resize_nearest
        return resize(values, height, width)

    def results(self, values: Array, width: Array, depth_scale: Array | None) -> dict[str, Array]:
        """The maps of a prediction or an export, from `values` at the image's size.

        `depth_scale` is depth times disparity for the image's camera, if that is known.
        """
        return {self.name: values}

    def from_results(self, results: Mapping[str, np.ndarray]) -> np.ndarray:
        """The inverse of `results`, for what an export gave."""
        return results[self.name]

    def through_lens(self, values: np.ndarray, seen: Seen) -> np.ndarray:
        """The network's `values` for another camera."""
        return values

    def difference(
        self, got: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray]
    ) -> float:
        """How far an export's results are from the model's."""
        return median_relative_difference(got[self.name], expected[self.name])


def median_relative_difference(got: np.ndarray, expected: np.ndarray) -> float:
    known = expected != 0
    return float(np.median(abs(got[known] / expected[known] - 1)))

"""Predicting a folder whose lens is not the training camera's, as `predict --focal_px` does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.samples import Dataset
from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_bilinear
from mtdepth.inference import lens
from mtdepth.inference.backends import Arrays


def other_camera(card: ModelCard, dataset: Dataset) -> Camera | None:
    """A folder's camera, if its field of view is new to the model.

    The published protocols show the network the whole image, whatever it trained on.
    """
    camera = dataset.samples[0].camera
    if not (camera and card.cameras and dataset.layout.has_own_truth):
        return None
    return None if any(camera.has_view_of(own) for own in card.cameras) else camera


def disparity_through(
    camera: Camera, image: np.ndarray, card: ModelCard, run: Callable[[np.ndarray], Arrays]
) -> np.ndarray:
    """What `camera` would see with the model's baseline, at the network's size."""
    assert card.camera
    trained = card.camera.resized(card.recipe.width, card.recipe.height)
    maps, _ = lens.at_training_scale(image, camera, trained, run, True, {"disparity"})
    disparity = maps["disparity"] * float(_focals(camera)[0] / _focals(trained)[0])
    return resize_bilinear(disparity, trained.height, trained.width)


def _focals(camera: Camera) -> np.ndarray:
    return np.divide((camera.fx, camera.fy), camera.size)

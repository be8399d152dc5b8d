"""A model whose answers are known, and folders to score it on."""

import dataclasses

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.geometry.camera import Camera
from mtdepth.images import encode_depth, write_image
from mtdepth.inference.model import Model
from tests.support import tiny

LONE = Camera(64, 64, 50.0, 50.0, 31.5, 31.5)
SHAPE = 64, 64


class Backend:
    rectifies = False

    def __init__(self, card, uncertainty):
        self.card, self.uncertainty = card, uncertainty
        self.size = card.recipe.height, card.recipe.width

    def __call__(self, images):
        maps = {"disparity": self.card.camera.depth_m(10), "uncertainty": self.uncertainty}
        return {
            name: np.full(images.shape[:3], values, np.float32)
            for name, values in maps.items()
            if values is not None
        }


def wall(camera=LONE, baseline_m=0.3, uncertainty=None, **card):
    """A model without labels, trained on video, which sees everything at 10 m."""
    camera = dataclasses.replace(camera, baseline_m=baseline_m)
    recipe = tiny("paper" if uncertainty is None else "fast", semantic=False)
    card = ModelCard(recipe, (camera,), None, "video", frozenset(), **card)
    return Model(Backend(card, uncertainty))


def folder_of(root, depths_m, images="frames", camera=LONE):
    for number, depth_m in enumerate(depths_m):
        write_image(root / images / f"{number}.png", np.full((*SHAPE, 3), 128, np.uint8))
        write_image(root / f"depth/{number}.png", encode_depth(np.broadcast_to(depth_m, SHAPE)))
    camera.write(root / "calibration.json")
    return root

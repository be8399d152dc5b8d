"""What a model carries beside its weights, in a run folder and in every export."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera, same_aspect
from mtdepth.geometry.mounting import Mounting
from mtdepth.io.pixel_range import PixelRange
from mtdepth.plugins import Origin
from mtdepth.recipes import Recipe

# Cards from before "top_share" was stored imply it by their layout.
_IMPLIED_TOP_SHARES = {"cityscapes": 4 / 5}


@dataclass(frozen=True)
class ModelCard:
    recipe: Recipe
    cameras: tuple[Camera, ...]  # one per image size in the training data, the commonest first
    classes: ClassTable | None
    layout: str  # of the training data, by its name
    trained_on: frozenset[str]  # frame identities, with those of the model it started from
    unrectified: bool | None = None  # the kind of frames that an export takes, if it was stated
    pixel_range: PixelRange | None = None  # of the training camera's 16-bit images
    # bool, at the network's size: where the training camera shows the scene. None for everywhere.
    mask: np.ndarray | None = dataclasses.field(default=None, compare=False)
    top_share: float = 1.0  # of a frame's rows that the network saw, and that `cameras` describe
    plugins: dict[str, Origin] = dataclasses.field(default_factory=dict)  # see `plugins.used_by`
    mounting: Mounting | None = None  # of the training camera, if the ground under it was steady
    same_camera: bool = False  # whether an export takes any resize to be the training camera's
    input_size: tuple[int, int] | None = None  # (width, height), for an export of fixed shapes

    @property
    def camera(self) -> Camera | None:
        return self.cameras[0] if self.cameras else None

    @property
    def class_count(self) -> int:
        return len(self.classes or ())

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names if self.classes else ()

    @property
    def reference_baseline_m(self) -> float | None:
        """The baseline whose disparity the network predicts, whichever rig a sample came from."""
        return self.camera.baseline_m if self.camera and self.recipe.reference_camera else None

    def camera_for(self, width: int, height: int, may_be_resized: bool = True) -> Camera | None:
        """The training camera at this image size, or None if the image cannot be its own."""
        for camera in self.cameras:
            if camera.size == (width, height):
                return dataclasses.replace(camera, raw=None)
        if may_be_resized and self.camera and same_aspect(self.camera.size, (width, height)):
            return self.camera.resized(width, height)
        return None

    @property
    def uncut_size(self) -> tuple[int, int] | None:
        """The (width, height) of whole frames, where `cameras` describe only their top rows."""
        if not self.camera or self.top_share == 1:
            return None
        return self.camera.width, math.ceil(self.camera.height / self.top_share)

    def kept_rows(self, width: int, height: int) -> int:
        """How many rows, from the top, the network sees of such an image from its own camera."""
        is_uncut = self.uncut_size and same_aspect(self.uncut_size, (width, height))
        return int(height * self.top_share) if is_uncut else height

    def to_json(self) -> dict[str, Any]:
        return {
            "recipe": dataclasses.asdict(self.recipe),
            "cameras": [camera.to_json() for camera in self.cameras],
            "classes": self.classes and self.classes.to_json(),
            "layout": self.layout,
            "unrectified": self.unrectified,
            "pixel_range": self.pixel_range and self.pixel_range.to_json(),
            "mask": None if self.mask is None else masks.to_text(self.mask),
            "top_share": self.top_share,
            "plugins": {name: dataclasses.asdict(origin) for name, origin in self.plugins.items()},
            "mounting": self.mounting and dataclasses.asdict(self.mounting),
            "same_camera": self.same_camera,
            "input_size": self.input_size,
            "trained_on": sorted(self.trained_on),
        }

    @classmethod
    def from_json(cls, values: dict[str, Any], source: object) -> ModelCard:
        try:
            card = cls(
                Recipe(**values["recipe"]),
                tuple(Camera.from_json(camera, source) for camera in values["cameras"]),
                values["classes"] and ClassTable.from_json(values["classes"], source),
                values["layout"],
                frozenset(values["trained_on"]),
                values.get("unrectified"),
                PixelRange.from_json(values, source),
                masks.from_text(values["mask"]) if values.get("mask") else None,
                float(values.get("top_share") or _IMPLIED_TOP_SHARES.get(values["layout"], 1)),
                {name: Origin(**origin) for name, origin in values.get("plugins", {}).items()},
                Mounting(**values["mounting"]) if values.get("mounting") else None,
                bool(values.get("same_camera")),
                tuple(values["input_size"]) if values.get("input_size") else None,
            )
            if (card.recipe.depth and not card.cameras) or (
                card.recipe.semantic and not card.classes
            ):
                raise KeyError("its camera or its classes")
        except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
            raise UserError(
                f"{source}: the model's description is incomplete or damaged ({error}). "
                "Copy the model again."
            ) from error
        return card

"""What a model gives for an image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mtdepth.geometry.camera import Camera


class Prediction:
    """Maps are `[H, W]` at the size of `image`, or `[N, H, W]` for a batch.

    Attributes:
        image: The input; the rectified frame, for unrectified input.
        depth_m: Metres, with 0 for no value. None if the model lacks the task, or if the metres
            cannot be known.
        disparity_px: What a second camera at the training baseline would see.
        labels: uint8 indices into the model's classes, with 255 for none.
        camera: The intrinsics that the maps hold for. None if the metres cannot be known.
        note: Why anything is missing.
    """

    depth_m: np.ndarray | None = None
    disparity_px: np.ndarray | None = None
    labels: np.ndarray | None = None

    def __init__(
        self, image: np.ndarray, maps: Mapping[str, np.ndarray], camera: Camera | None, note: str
    ) -> None:
        self.image, self.maps, self.camera, self.note = image, maps, camera, note
        for name, values in maps.items():
            setattr(self, name, values)

    @classmethod
    def stacked(cls, parts: Sequence[Prediction]) -> Prediction:
        """Several predictions for one camera, as a batch."""
        first = parts[0]
        maps = {name: np.stack([part.maps[name] for part in parts]) for name in first.maps}
        note = max((part.note for part in parts), key=len)
        return cls(np.stack([part.image for part in parts]), maps, first.camera, note)

"""What a model gives for an image."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mtdepth.geometry.camera import Camera

Arrays = dict[str, np.ndarray]


class Prediction:
    """Maps are `[H, W]` at the size of `image`, or `[N, H, W]` for a batch.

    Attributes:
        image: The input; the rectified frame, for unrectified input.
        depth_m: Metres, with 0 for no value. None if the model lacks the task, if the metres
            cannot be known, or if the frame is `withheld`.
        uncertainty: The expected |error| / depth, so 0.1 is 10%. It is 1 where a frame is withheld
            or a pixel hidden. None for `paper`, and for models from before version 0.5.0.
        disparity_px: What a second camera at the training baseline would see.
        labels: uint8 indices into the model's classes, with 255 for none.
        camera: The intrinsics that the maps hold for. None if the metres cannot be known.
        note: Why anything is missing.
        withheld: Whether the frame is unlike the training data, and so has no depth. For a batch,
            whether all are; one that is withheld among others has a `depth_m` of 0.
    """

    depth_m: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    disparity_px: np.ndarray | None = None
    labels: np.ndarray | None = None

    def __init__(
        self,
        image: np.ndarray,
        maps: Mapping[str, np.ndarray],
        camera: Camera | None,
        note: str,
        withheld: bool = False,
    ) -> None:
        self.image, self.maps, self.camera, self.note = image, maps, camera, note
        self.withheld = withheld
        for name, values in maps.items():
            setattr(self, name, values)

    @classmethod
    def stacked(cls, parts: Sequence[Prediction]) -> Prediction:
        """Several predictions for one camera, as a batch."""
        fullest = max(parts, key=lambda part: len(part.maps))
        maps = {
            name: np.stack([part.maps.get(name, np.zeros_like(values)) for part in parts])
            for name, values in fullest.maps.items()
        }
        note = " ".join(dict.fromkeys(part.note for part in parts if part.note))
        images, withheld = np.stack([part.image for part in parts]), all(p.withheld for p in parts)
        return cls(images, maps, fullest.camera, note, withheld)

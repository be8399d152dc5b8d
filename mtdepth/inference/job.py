"""One image on its way through a model, and what follows the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_nearest
from mtdepth.inference.lens import Lens
from mtdepth.inference.outputs.base import Output
from mtdepth.inference.outputs.uncertainty import is_withheld
from mtdepth.inference.prediction import Prediction

UNLIKE = (
    "the image is unlike those that the model learned from. If it is neither blank, noisy nor "
    "turned over, train on such scenes"
)


@dataclass(frozen=True)
class Job:
    image: np.ndarray
    pixels: np.ndarray  # what the backend takes
    camera: Camera | None
    rows: int  # how many of the image's rows, from the top, the network sees
    mask: np.ndarray | None  # where those show the scene; None for everywhere
    note: str = ""  # why there is no camera, or else how its pitch was found
    lens: Lens | None = None  # None for the training camera on its own mounting
    was_raw: bool = False

    def finish(
        self,
        outputs: Sequence[Output],
        small: Mapping[str, np.ndarray],
        inside: np.ndarray | None = None,
    ) -> Prediction:
        """From each output's `small` map. `inside` is where the training camera's view reaches."""
        width, below = self.image.shape[1], len(self.image) - self.rows
        withheld = "uncertainty" in small and is_withheld(small["uncertainty"])
        depth_scale = self.camera.depth_m(1.0) if self.camera and not withheld else None
        hidden, notes = self._hidden(inside)
        maps = {}
        for output in outputs:
            values = output.resized(small[output.name], self.rows, width)
            for name, result in output.results(values, width, depth_scale).items():
                for pixels in hidden if output.needs_scene else ():
                    result[pixels] = output.no_value
                if below:
                    result = np.pad(result, [(0, below), (0, 0)], constant_values=output.no_value)
                maps[name] = result
        if self.note and not self.camera:
            notes = [f"No depth in metres: {self.note}."]
        elif withheld:
            notes = [f"No depth in metres: {UNLIKE}."]
        elif self.note:
            notes.append(self.note)
        if below:
            notes.append("The bottom rows, where the car's bonnet is, have no depth or labels.")
        return Prediction(self.image, maps, self.camera, " ".join(notes), withheld)

    def _hidden(self, inside: np.ndarray | None) -> tuple[list[np.ndarray], list[str]]:
        """Masks of the pixels that get no depth, and why."""
        hidden, notes = [], []
        if inside is not None and not inside.all():
            hidden.append(resize_nearest(~inside, self.rows, self.image.shape[1]))
            notes.append("Depth is 0 in the rows above and below the training camera's view.")
        if self.mask is not None:
            hidden.append(~self.mask)
            notes.append("Depth is 0 where a black border or the camera's mask hides the scene.")
        return hidden, notes

"""One image on its way through a model, and what follows the network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_bilinear, resize_nearest
from mtdepth.inference.outputs.base import Output
from mtdepth.inference.prediction import Prediction


@dataclass(frozen=True)
class Job:
    image: np.ndarray
    pixels: np.ndarray  # what the backend takes
    camera: Camera | None
    rows: int  # how many of the image's rows, from the top, the network sees
    mask: np.ndarray | None  # where those show the scene; None for everywhere
    note: str = ""  # why there is no camera
    other_lens: bool = False
    has_axis: bool = False
    was_raw: bool = False

    def finish(
        self,
        outputs: Sequence[Output],
        small: Mapping[str, np.ndarray],
        seen_rows: np.ndarray | None = None,
    ) -> Prediction:
        """From each output's `small` map. `seen_rows` lie inside the training camera's view."""
        width, below = self.image.shape[1], len(self.image) - self.rows
        depth_scale = self.camera.depth_m(1.0) if self.camera else None
        hidden, notes = self._hidden(seen_rows)
        maps = {}
        for output in outputs:
            resize = resize_bilinear if output.is_smooth else resize_nearest
            values = resize(small[output.name], self.rows, width)
            for name, result in output.results(values, width, depth_scale).items():
                for pixels in hidden if output.needs_scene else ():
                    result[pixels] = output.no_value
                if below:
                    result = np.pad(result, [(0, below), (0, 0)], constant_values=output.no_value)
                maps[name] = result
        if self.note:
            notes.insert(0, f"No depth in metres: {self.note}.")
        if below:
            notes.append("The bottom rows, where the car's bonnet is, have no depth or labels.")
        return Prediction(self.image, maps, self.camera, " ".join(notes))

    def _hidden(self, seen_rows: np.ndarray | None) -> tuple[list[np.ndarray], list[str]]:
        """Indices of the rows or pixels that get no depth, and why."""
        hidden, notes = [], []
        if seen_rows is not None and not seen_rows.all():
            hidden.append(~resize_nearest(seen_rows[:, None], self.rows, 1)[:, 0])
            notes.append("Depth is 0 in the rows above and below the training camera's view.")
        if self.mask is not None:
            hidden.append(~self.mask)
            notes.append("Depth is 0 where a black border or the camera's mask hides the scene.")
        return hidden, notes

"""How a camera sits over the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mtdepth.errors import UserError

MAX_PITCH_DEG = 60.0


@dataclass(frozen=True)
class Mounting:
    height_m: float
    pitch_deg: float  # positive when the camera looks down

    @classmethod
    def of_plane(cls, plane: np.ndarray) -> Mounting:
        """From the ground's plane, as `motion.ground` gives it."""
        height_m = 1 / float(np.linalg.norm(plane))
        return cls(round(height_m, 4), round(math.degrees(math.asin(plane[2] * height_m)), 3))


def check_pitch(pitch_deg: float, source: object) -> None:
    if not abs(pitch_deg) <= MAX_PITCH_DEG:
        raise UserError(
            f"{source} is {pitch_deg:g}, which is over {MAX_PITCH_DEG:g} degrees from level. Give "
            "it in degrees, positive when the camera looks down."
        )

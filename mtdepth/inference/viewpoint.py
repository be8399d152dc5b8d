"""What a user says about the camera that took some images."""

from __future__ import annotations

from dataclasses import dataclass

from mtdepth.data.odometry.height import check_camera_height
from mtdepth.geometry.mounting import check_pitch

Pair = tuple[float, float]


@dataclass(frozen=True)
class Viewpoint:
    """The keywords of `Model.predict`. With none, the images are the training camera's."""

    focal_px: float | Pair | None = None
    principal_point: Pair | None = None
    camera_height_m: float | None = None
    pitch_deg: float | None = None
    same_camera: bool = False
    unrectified: bool | None = None
    pitch_doubt_deg: float = 0.0  # how far off `pitch_deg` may be, where it is an estimate

    def __post_init__(self) -> None:
        if self.camera_height_m is not None:
            check_camera_height(float(self.camera_height_m), "--camera_height_m")
        if self.pitch_deg is not None:
            check_pitch(float(self.pitch_deg), "--pitch_deg")

    @property
    def lacks_pitch(self) -> bool:
        return self.camera_height_m is not None and self.pitch_deg is None

    @property
    def states_mounting(self) -> bool:
        return self.camera_height_m is not None or self.pitch_deg is not None


TRAINING_CAMERA = Viewpoint()

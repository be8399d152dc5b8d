"""The names in a batch. A batch is a flat dictionary of arrays whose first axis is the sample.

Each frame has a name, under which its image is kept. Its other arrays are "FRAME.PART":

| Part | Array |
|---|---|
| `intrinsics` | float32 [3, 3]: the camera matrix, in the network's pixels |
| `pose` | float32 [4, 4]: from the input frame's camera to this frame's, in metres |
| `mask` | [H, W, 1]: where the scene shows. Only if the dataset has a border or a mask |
| `horizon` | float32 [1]: its row at the centre, or NaN without a steady ground |
| `hand_held` | bool [1]: whether it has hints, and no steady ground |
| A target's name | [H, W, 1], such as "left.labels" and "left.hints" |

A batch that will be rearranged has further frames, `DONORS`: see `data.rearrange`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mtdepth.geometry.camera import Camera

FRAMES = "left", "right"  # a stereo sample's. The first is the network's input
DONORS = "donor", "rare_donor"
DEPTHS = "hints", "teacher"  # the targets that are disparities in a batch
LONE_HINTS = "inverse_depth"  # a lone camera's hints as they are stored: one over metres


def by_frame(part: str, maps: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Each view's [H, W] map under its name in a batch."""
    return {f"{frame}.{part}": x[..., None] for frame, x in zip(FRAMES, maps, strict=False)}


def inverse_depth_hints(
    arrays: Mapping[str, np.ndarray], frame: str, camera: Camera
) -> np.ndarray | None:
    """A frame's stored hints, [H, W], as one over metres. None if it has none."""
    if f"{frame}.hints" in arrays:
        return arrays[f"{frame}.hints"][..., 0].astype(np.float32) / camera.depth_m(1.0)
    if f"{frame}.{LONE_HINTS}" in arrays:
        return arrays[f"{frame}.{LONE_HINTS}"][..., 0].astype(np.float32)
    return None


def geometry_of(camera: Camera) -> dict[str, np.ndarray]:
    """The intrinsics and poses of a lone frame, or of a rectified pair."""
    intrinsics, right = camera.matrix.astype(np.float32), np.eye(4, dtype=np.float32)
    arrays = {"left.intrinsics": intrinsics, "left.pose": np.eye(4, dtype=np.float32)}
    if not camera.baseline_m:
        return arrays
    right[0, 3] = -camera.baseline_m
    return arrays | {"right.intrinsics": intrinsics, "right.pose": right}

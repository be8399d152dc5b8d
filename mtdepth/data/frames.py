"""The names in a batch. A batch is a flat dictionary of arrays whose first axis is the sample.

Each frame has a name, under which its image is kept. Its other arrays are "FRAME.PART":

| Part | Array |
|---|---|
| `intrinsics` | float32 [3, 3]: the camera matrix, in the network's pixels |
| `pose` | float32 [4, 4]: from the input frame's camera to this frame's, in metres |
| `mask` | [H, W, 1]: where the scene shows. Only if the dataset has a border or a mask |
| A target's name | [H, W, 1], such as "left.labels" and "left.hints" |
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mtdepth.geometry.camera import Camera

FRAMES = "left", "right"  # a stereo sample's. The first is the network's input


def by_frame(part: str, maps: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Each view's [H, W] map under its name in a batch."""
    return {f"{frame}.{part}": x[..., None] for frame, x in zip(FRAMES, maps, strict=False)}


def stereo_geometry(camera: Camera) -> dict[str, np.ndarray]:
    """The intrinsics and poses of a rectified pair."""
    intrinsics, right = camera.matrix.astype(np.float32), np.eye(4, dtype=np.float32)
    right[0, 3] = -camera.baseline_m
    return {
        "left.intrinsics": intrinsics,
        "left.pose": np.eye(4, dtype=np.float32),
        "right.intrinsics": intrinsics,
        "right.pose": right,
    }


def in_reference_units(batch: Mapping[str, Any], baseline_m: float | None) -> dict[str, Any]:
    """A batch of NumPy or TensorFlow arrays, for a network that predicts one reference camera.

    Its output is the disparity that a rig of `baseline_m` would see, which is inverse depth. The
    "hints" are converted to that, and "baseline_ratio" [B, 1, 1, 1] converts it back to each
    sample's own rig. With no `baseline_m`, the network predicts each rig's own disparity.
    """
    converted = dict(batch)
    if baseline_m and "right.pose" in batch:
        ratio = -batch["right.pose"][:, 0, 3, None, None, None] / np.float32(baseline_m)
        converted["baseline_ratio"] = ratio
        if "hints" in batch:
            converted["hints"] = batch["hints"] / ratio
    return converted

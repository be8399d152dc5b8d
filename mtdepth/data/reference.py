"""Bringing the samples of several rigs to the units of one reference camera."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mtdepth.data.frames import DEPTHS


def in_reference_units(batch: Mapping[str, Any], baseline_m: float | None) -> dict[str, Any]:
    """A batch for a network that predicts one reference camera.

    Its output is the disparity that a rig of `baseline_m` would see, which is inverse depth. The
    "hints" are converted to that, and "baseline_ratio" [B, 1, 1, 1] converts it back to each
    sample's own rig. With no `baseline_m`, the network predicts each rig's own disparity.
    A lone frame among pairs has a ratio of 0, and its hints are the reference's already.
    """
    converted = dict(batch)
    if "right.pose" not in batch:
        return converted
    own_m = -batch["right.pose"][:, 0, 3, None, None, None]
    is_pair = own_m > 0
    ratio = own_m / np.float32(baseline_m) if baseline_m else tf.cast(is_pair, tf.float32)
    converted["baseline_ratio"] = ratio
    for name in (name for name in DEPTHS if name in batch):
        converted[name] = batch[name] / tf.where(is_pair, ratio, 1.0)
    return converted

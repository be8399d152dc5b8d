"""An image topic's camera_info, as the calibration file that ROS would have written for it."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth.rigs.bags.bag import Bag
from mtdepth.rigs.documents import Document, flatten


def read(bag: Bag, image_topic: str) -> Document | None:
    """None if the topic has no camera_info, or one of a camera that was never calibrated."""
    topic = _topic_beside(image_topic, list(bag.topics("CameraInfo")))
    if topic is None:
        return None
    _, info = next(bag.messages(topic))
    matrix, projection = _field(info, "K").reshape(3, 3), _field(info, "P").reshape(3, 4)
    distortion, rotation = _field(info, "D"), _field(info, "R")
    model = info.distortion_model or "plumb_bob"
    # By ROS's convention, image_rect has had the distortion and R taken out, and its camera is P.
    if re.search(r"(?<![a-z])rect(ified)?(?![a-z])", image_topic.lower()):
        matrix = projection[:, :3] if projection.any() else matrix
        distortion, rotation, model = np.zeros(5), np.eye(3), "plumb_bob"
    if not matrix[0, 0]:
        return None
    width, height = info.width, info.height
    if info.roi.width and info.roi.height:
        width, height = info.roi.width, info.roi.height
        matrix = matrix - [[0, 0, info.roi.x_offset], [0, 0, info.roi.y_offset], [0, 0, 0]]
    values = {
        "camera_matrix": matrix,
        "distortion_model": model,
        "distortion_coefficients": distortion if distortion.size else np.zeros(5),
        "rectification_matrix": rotation if rotation.any() else np.eye(3),
        "projection_matrix": projection if projection.any() else matrix @ np.eye(3, 4),
    }
    if width and height:
        values["image_size"] = [width, height]
    return Document(Path(f"{bag.path}:{topic}"), flatten(values))


def _field(info: Any, name: str) -> np.ndarray:
    """ROS 1 names them in capitals, and ROS 2 does not."""
    return np.array(getattr(info, name if hasattr(info, name) else name.lower()), float)


def _topic_beside(image_topic: str, topics: list[str]) -> str | None:
    """Of the topics in the image's namespace or above it, the one most like it."""
    likeness = {
        topic: len(os.path.commonprefix([topic, image_topic]))  # noqa: RUF071 (by letter)
        for topic in topics
        if image_topic.startswith(posixpath.dirname(topic).rstrip("/") + "/") or "/" not in topic
    }
    best = [topic for topic in likeness if likeness[topic] == max(likeness.values())]
    return best[0] if len(best) == 1 else None

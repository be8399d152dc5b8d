"""Depth in metres and semantic labels from one image, learned from video or stereo pairs.

The names below are imported on first use, so that `import mtdepth` does not load TensorFlow.
"""

from __future__ import annotations

import importlib
import os
from typing import Any

from mtdepth.errors import naming_missing_packages

__version__ = "0.5.0"

# These libraries read their settings once, when they are imported.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")

_PUBLIC = {
    "Camera": "geometry.camera",
    "Recipe": "recipes",
    "UserError": "errors",
    "benchmark_frames": "evaluation.frames",
    "compare": "reporting.report",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "get_recipe": "recipes",
    "label": "labelling.label",
    "load": "inference.model",
    "open_dataset": "data.datasets",
    "read_curves": "core.runs",
    "read_image": "images",
    "rectify": "rigs.rectify",
    "register_encoder": "plugins",
    "register_loss": "plugins",
    "report": "reporting.report",
    "train": "training.train",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'mtdepth' has no attribute {name!r}")
    with naming_missing_packages():
        return getattr(importlib.import_module(f"mtdepth.{_PUBLIC[name]}"), name)

"""The native libraries: keeping their start-up noise off the terminal, and what they can use."""

from __future__ import annotations

import contextlib
import functools
import io
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from mtdepth.errors import naming_missing_packages


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Drop what is printed, also by native code that writes before it reads any setting."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null, contextlib.redirect_stdout(io.StringIO()):
            os.dup2(null.fileno(), 2)
            yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


@functools.cache
def onednn_has(instructions: str) -> bool:
    """Whether TensorFlow's CPU kernels can use an instruction set, named as Linux names it."""
    features = Path("/proc/cpuinfo")
    enabled = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    return enabled and features.exists() and instructions in features.read_text().split()


def import_tensorflow() -> None:
    """Call this before importing any module that needs TensorFlow."""
    if "tensorflow" not in sys.modules:
        with naming_missing_packages(), quietly():
            import tensorflow as tf
        tf.get_logger().setLevel(logging.ERROR)

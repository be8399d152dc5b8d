"""The native libraries: starting them quickly and quietly, and what they can use."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mtdepth.errors import naming_missing_packages

# It imports these if it finds them, for audio, plots and tables. That takes about a second.
_OPTIONAL_TO_KERAS = "IPython", "matplotlib", "pandas", "scipy.signal", "scipy.sparse", "sklearn"
_claimed = False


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
def processor() -> tuple[str, ...]:
    """The words in which Linux gives its model and its instruction sets. Empty on other systems."""
    about = Path("/proc/cpuinfo")
    lines = about.read_text().splitlines() if about.exists() else []
    fixed = {line for line in lines if line.startswith(("model", "flags", "CPU part", "Features"))}
    return tuple(" ".join(sorted(fixed)).split())


def onednn_has(instructions: str) -> bool:
    """Whether TensorFlow's CPU kernels can use an instruction set, named as Linux names it."""
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and instructions in processor()


def claim_process() -> None:
    """Say that the process runs one command, so that settings for all of it trouble no one."""
    global _claimed
    _claimed = True


def is_claimed() -> bool:
    return _claimed


def import_tensorflow() -> None:
    """Call this before importing any module that needs TensorFlow."""
    # Otherwise the first process takes all of a card's memory, and leaves none for a second.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "tensorflow" not in sys.modules:
        unused = _OPTIONAL_TO_KERAS if _claimed else ()
        with naming_missing_packages(), quietly(), uncollected(), _hidden(unused):
            import tensorflow as tf
        tf.get_logger().setLevel(logging.ERROR)


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Keep the garbage collector off what the block makes, for good, if the process is claimed.

    Importing TensorFlow and tracing a step make millions of objects that stay to the end, and
    the collector would go through them again and again.
    """
    if not _claimed:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def _hidden(modules: Sequence[str]) -> Iterator[None]:
    """Inside the block, those that are not yet imported look as if they were not installed."""
    hidden: dict[str, Any] = {name: None for name in modules if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]

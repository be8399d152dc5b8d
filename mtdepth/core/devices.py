"""`--device`, and the GPUs that TensorFlow computes on."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from mtdepth.core import nvidia
from mtdepth.core.runtime import import_tensorflow
from mtdepth.errors import UserError, first_few, installed_version

DEVICES = ("auto", "cpu")
INSTALL_CUDA = 'In mtdepth\'s folder, run: pip install ".[cuda]"'
CUDNN = "nvidia-cudnn-cu12"
TURING = 7, 5  # the compute capability of the oldest cards that cuDNN 9.11 runs on

Gpu = dict[str, Any]  # TensorFlow's details of one


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise UserError(f"--device must be one of {', '.join(DEVICES)}, not {device!r}.")


def use_device(device: str) -> None:
    """Keep TensorFlow to the CPU, or else make sure that it can use the cards that there are.

    Call it before the first operation, which fixes the devices for the whole process.
    """
    import_tensorflow()
    import tensorflow as tf

    if device == "cpu":
        try:
            tf.config.set_visible_devices([], "GPU")
        except RuntimeError as error:
            raise UserError(
                "TensorFlow has already started on a GPU in this process. Ask for the CPU first "
                'in a new one, or start it with CUDA_VISIBLE_DEVICES="".'
            ) from error
    elif tf.config.list_physical_devices("GPU"):
        _check_cudnn(gpus())
    else:
        nvidia.refuse_idle_card("TensorFlow", _why_no_gpu)


def gpus() -> list[Gpu]:
    """Those in use."""
    import tensorflow as tf

    visible = tf.config.get_visible_devices("GPU")
    return [tf.config.experimental.get_device_details(device) for device in visible]


def are_nvidia(devices: list[Gpu]) -> bool:
    """Only CUDA's devices have a compute capability: Apple's and other plugins' do not."""
    return bool(devices) and all("compute_capability" in device for device in devices)


def device_name() -> str:
    """Of the first device in use."""
    import tensorflow as tf

    if devices := gpus():
        return devices[0].get("device_name", "GPU")
    is_hidden = nvidia.are_hidden() or tf.config.list_physical_devices("GPU")
    return "CPU (GPUs are hidden)" if is_hidden else "CPU (no GPU is visible)"


@contextlib.contextmanager
def exact_float32() -> Iterator[None]:
    """Since Ampere, a GPU rounds float32 to 10 bits (TF32) to multiply it. Not in this block."""
    import tensorflow as tf

    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def _check_cudnn(devices: list[Gpu]) -> None:
    """With such a pair, TensorFlow lists the card and fails at the first convolution."""
    version = installed_version(CUDNN)
    if not version or [int(part) for part in version.split(".")[:2]] < [9, 11]:
        return
    for device in devices:
        if device.get("compute_capability", TURING) < TURING:
            raise UserError(
                f"cuDNN {version} does not run on the {device.get('device_name', 'GPU')}, and "
                f"9.10 does. {INSTALL_CUDA}. To use the CPU, pass --device=cpu."
            )


def _why_no_gpu() -> str:
    import tensorflow as tf

    if sys.platform == "win32":
        return "It has no GPU support on Windows itself: install mtdepth in WSL 2."
    if not tf.test.is_built_with_cuda():
        return "This TensorFlow is built without CUDA: install the tensorflow for x86-64 Linux."
    if missing := _missing_cuda_packages():
        return f"CUDA's libraries are missing ({first_few(missing, 2)}). {INSTALL_CUDA}."
    return (
        "CUDA's libraries are installed and do not load. Unset LD_LIBRARY_PATH if it leads to "
        "another CUDA; TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's own reason."
    )


def _missing_cuda_packages() -> list[str]:
    """Of those that `tensorflow[and-cuda]` brings."""
    from packaging.requirements import Requirement

    wanted = [
        Requirement(line).name
        for distribution in metadata.distributions(name="tensorflow")
        for line in distribution.requires or ()
        if "and-cuda" in line
    ]
    return [name for name in wanted if not installed_version(name)]

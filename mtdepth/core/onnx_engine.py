"""Importing ONNX Runtime, and getting it onto a GPU."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any

from mtdepth.core import nvidia
from mtdepth.core.devices import INSTALL_CUDA
from mtdepth.core.runtime import quietly
from mtdepth.errors import UserError, import_extra, installed_version

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
GPU_PACKAGE = "onnxruntime-gpu>=1.21,<1.27"  # later ones need CUDA 13, and TensorFlow brings 12
# The two packages write the same files, so both go first.
REMOVE_BOTH = "pip uninstall -y onnxruntime onnxruntime-gpu"
INSTALL_FOR_GPU = f'Run: {REMOVE_BOTH} && pip install "{GPU_PACKAGE}"'


def import_onnxruntime() -> ModuleType:
    try:
        return import_extra("onnxruntime", "onnx")
    except ImportError as error:
        has_gpu_package = installed_version("onnxruntime-gpu")
        fix = f"Run: {REMOVE_BOTH} && pip install onnxruntime"
        raise UserError(
            f"ONNX Runtime does not load ({error}). {INSTALL_FOR_GPU if has_gpu_package else fix}"
        ) from error


def open_session(path: Path, options: Any, gpu: bool) -> Any:
    """With `gpu`, on a card if that is possible: `is_on_gpu` tells."""
    runtime = import_onnxruntime()
    if not gpu or nvidia.are_hidden() or CUDA not in runtime.get_available_providers():
        return runtime.InferenceSession(path, options, [CPU])
    with quietly():  # where CUDA fails, both calls say so at length, and go on without it
        if hasattr(runtime, "preload_dlls"):
            runtime.preload_dlls()  # pip puts CUDA's libraries where no loader looks
        session = runtime.InferenceSession(path, options, [CUDA, CPU])
    session.disable_fallback()  # or a later failure would move it to the CPU
    return session


def is_on_gpu(session: Any) -> bool:
    return CUDA in session.get_providers()


def why_no_gpu() -> str:
    runtime = import_onnxruntime()
    if CUDA not in runtime.get_available_providers():
        return f"This build of it is for the CPU. {INSTALL_FOR_GPU}."
    if not getattr(runtime, "cuda_version", "12").startswith("12"):
        return f"This build of it needs CUDA {runtime.cuda_version}, not 12. {INSTALL_FOR_GPU}."
    return f"CUDA's libraries are missing or do not load. {INSTALL_CUDA}."

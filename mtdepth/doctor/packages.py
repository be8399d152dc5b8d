"""The packages that mtdepth uses, and whether each is there and loads."""

from __future__ import annotations

import importlib
from typing import NamedTuple

from mtdepth.core.onnx_engine import INSTALL_FOR_GPU, import_onnxruntime
from mtdepth.doctor.isolation import isolated
from mtdepth.errors import UserError, how_to_install, installed_version, is_small_install

# Each distribution, and a module that shows whether it works. setup.py has the same lists.
TO_RUN_AN_EXPORT = {
    "absl-py": "absl.flags",
    "av": "av",
    "filelock": "filelock",
    "numpy": "numpy",
    "opencv-python-headless": "cv2",
    "pillow": "PIL.Image",
    "pillow-heif": "pillow_heif",
    "plyfile": "plyfile",
    "pydantic": "pydantic.main",
    "safetensors": "safetensors",
    "tqdm": "tqdm",
}
FOR_THE_REST = {
    "huggingface_hub": "huggingface_hub",
    "jinja2": "jinja2",
    "keras": "keras",
    "matplotlib": "matplotlib",
    "pyyaml": "yaml",
    "requests": "requests",
    "scipy": "scipy.linalg",
    "tabulate": "tabulate",
    "tensorboard": "tensorboard",
    "tensorflow": "tensorflow",
}
ENGINES = {"onnxruntime": "onnxruntime", "ai-edge-litert": "ai_edge_litert.interpreter"}
OTHER_EXTRAS = {"onnx": "onnx", "tf2onnx": "tf2onnx", "rosbags": "rosbags.highlevel"}
EXTRA_OF = {
    **dict.fromkeys(["onnxruntime", "onnx", "tf2onnx"], "onnx"),
    "ai-edge-litert": "litert",
    "rosbags": "ros",
}


class Package(NamedTuple):
    name: str
    version: str  # empty if it is absent or broken
    advice: str = ""
    is_fault: bool = False


def check_packages() -> list[Package]:
    """Those of this install, and the extras that it can have."""
    modules = TO_RUN_AN_EXPORT | ENGINES
    if not is_small_install():
        modules |= FOR_THE_REST | OTHER_EXTRAS
    try:
        return isolated(_check_all, modules)
    except UserError:  # one of them ends the process, so each gets its own
        return [_check_alone(name, module) for name, module in modules.items()]


def _check_all(modules: dict[str, str]) -> list[Package]:
    return [_check(name, module) for name, module in modules.items()]


def _check_alone(name: str, module: str) -> Package:
    try:
        return isolated(_check, name, module)
    except UserError as error:
        return _broken(name, error)


def _check(name: str, module: str) -> Package:
    top, extra = module.partition(".")[0], EXTRA_OF.get(name, "")
    try:
        if name == "onnxruntime" and installed_version("onnxruntime-gpu"):
            return _check_onnxruntime_gpu()
        loaded = importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == top:
            advice = f"{name} is not installed. {how_to_install(top, extra)}"
            return Package(name, "", advice, is_fault=not extra)
        return _broken(name, error)
    # Another distribution may have brought the module, as opencv-python does cv2.
    return Package(name, installed_version(name) or getattr(loaded, "__version__", "unknown"))


def _check_onnxruntime_gpu() -> Package:
    name = "onnxruntime-gpu"
    if installed_version("onnxruntime"):
        advice = f"onnxruntime and {name} have overwritten each other's files. {INSTALL_FOR_GPU}"
        return Package(name, "", advice, is_fault=True)
    try:
        return Package(name, import_onnxruntime().__version__)
    except UserError as error:
        return Package(name, "", str(error), is_fault=True)


def _broken(name: str, error: Exception) -> Package:
    advice = (
        f"{name} does not load ({' '.join(str(error).split()):.400}). In mtdepth's folder, run: "
        f"pip install --force-reinstall --constraint constraints.txt {name}"
    )
    return Package(name, "", advice, is_fault=True)

"""The small install: the same package, with only the dependencies that running an export needs."""

import runpy
from pathlib import Path

from setuptools import setup

FULL = runpy.run_path(str(Path(__file__).resolve().parents[1] / "setup.py"))

setup(
    name="mtdepth-runtime",
    description="Runs mtdepth's ONNX and LiteRT exports, without TensorFlow",
    package_dir={"mtdepth": "../mtdepth"},
    install_requires=FULL["TO_RUN_AN_EXPORT"],
    extras_require=FULL["ENGINES"],
    **FULL["COMMON"],
)

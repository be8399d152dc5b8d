"""The full install. runtime/setup.py makes the small one from the lists here."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.*)"', (HERE / "mtdepth/__init__.py").read_text())[0]

TO_RUN_AN_EXPORT = [
    "absl-py>=2.1",
    "av>=14,<19",  # 19 drops arguments of av.open
    "filelock>=3.13",
    "numpy>=2.0",
    "opencv-python-headless>=4.10",
    "pillow>=11",
    "pillow-heif>=1.0",
    "plyfile>=1.1",
    "pydantic>=2.9",
    "safetensors>=0.5",
    "tqdm>=4.66",
]
FOR_THE_REST = [
    "huggingface_hub>=1.0",
    "jinja2>=3.1",
    "keras>=3.16,<4",
    "matplotlib>=3.9",
    "pyyaml>=6",
    "requests>=2.32",
    "scipy>=1.13",
    "tabulate>=0.9",
    "tensorboard>=2.22",
    "tensorflow>=2.22,<2.23",
]
ENGINES = {"onnx": ["onnxruntime>=1.20"], "litert": ["ai-edge-litert>=2.0"]}
EXTRAS = {
    "onnx": [*ENGINES["onnx"], "onnx>=1.17", "tf2onnx>=1.17"],
    "litert": ENGINES["litert"],
    "ros": ["rosbags>=0.11"],
    "notebooks": ["ipykernel", "nbclient", "nbformat"],
    "dev": [
        "hypothesis",
        "import-linter",
        "mkdocs<2",
        "mkdocstrings[python]",
        "mypy",
        "openvino",
        "pytest",
        "pytest-xdist",
        "ruff",
        "setuptools>=70.1",
        "types-PyYAML",
        "types-requests",
        "types-tabulate",
        "types-tqdm",
    ],
}
EXTRAS["all"] = sorted({package for extra in EXTRAS.values() for package in extra})
EXTRAS["cuda"] = [
    "tensorflow[and-cuda]>=2.22,<2.23",
    "nvidia-cudnn-cu12<9.11",  # 9.11 drops the V100 and older cards
]

COMMON = {
    "version": VERSION,
    "license": "MIT",
    "python_requires": ">=3.11",
    "packages": find_packages(HERE, include=["mtdepth", "mtdepth.*"]),
    "package_data": {"mtdepth": ["py.typed", "reporting/*.html"]},
    "entry_points": {"console_scripts": ["mtdepth = mtdepth.cli.main:run"]},
}

if __name__ == "__main__":
    setup(
        name="mtdepth",
        description=(
            "Depth in metres and semantic labels from one image, learned from video or stereo"
        ),
        long_description=(HERE / "README.md").read_text(encoding="utf-8"),
        long_description_content_type="text/markdown",
        install_requires=TO_RUN_AN_EXPORT + FOR_THE_REST,
        extras_require=EXTRAS,
        **COMMON,
    )

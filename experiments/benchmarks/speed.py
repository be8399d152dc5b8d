"""Measure mtdepth beside its peers on this machine, and print a Markdown table."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

from absl import flags as absl_flags

from experiments.benchmarks import commands, peers
from experiments.benchmarks.workspace import Workspace, output_of
from mtdepth.cli.main import run_script
from mtdepth.cli.parsing import define_path
from mtdepth.errors import UserError
from mtdepth.io.parallel import CORES

WITH_TORCH = [peers.step, peers.pipeline, peers.inference]
OTHERS = [
    peers.startup,
    peers.scoring,
    commands.preparing,
    commands.predicting,
    commands.deploying,
    commands.scaling,
]
BENCHMARKS = {function.__name__: function for function in (*WITH_TORCH, *OTHERS)}
_TORCH = """import torch
print(torch.__version__, "on", torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU")
"""


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "kitti", "KITTI raw: one drive is enough.", required=True)
    absl_flags.DEFINE_list("only", ",".join(BENCHMARKS), "Which benchmarks to run.", flags)
    absl_flags.DEFINE_string(
        "torch_python", sys.executable, "A Python with torch, onnx and pillow.", flags
    )
    absl_flags.DEFINE_float(
        "scale", 1, "Shrinks every count, for a trial.", 0, 1, flag_values=flags
    )


def main(flags: absl_flags.FlagValues) -> None:
    if unknown := set(flags.only) - set(BENCHMARKS):
        raise UserError(f"--only has no {min(unknown)!r}. Choose from: {', '.join(BENCHMARKS)}.")
    chosen = [BENCHMARKS[name] for name in flags.only]
    packages = "tensorflow", "keras", "onnxruntime", "ai-edge-litert", "numpy"
    versions = [f"{name} {importlib.metadata.version(name)}" for name in packages]
    if set(chosen) & set(WITH_TORCH):
        versions.append(f"torch {output_of(flags.torch_python, '-c', _TORCH).strip()}")
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{processor[1] if processor else platform.machine()}, {CORES} cores; {', '.join(versions)}"
    )
    print("\n| What | mtdepth | Peer | Ratio |\n|---|---|---|---|", flush=True)
    # A peer needs the GPU's memory too, so this process takes only what it uses.
    growth = {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, growth):
        space = Workspace(flags.kitti, Path(folder), flags.torch_python, flags.scale)
        space.empty_cache()
        for benchmark in chosen:
            for line in benchmark(space):
                print(line, flush=True)


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))

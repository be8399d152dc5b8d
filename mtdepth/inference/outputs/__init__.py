"""The table of a model's outputs. Each has a file here, and one line in `OUTPUTS`."""

from __future__ import annotations

from mtdepth.inference.outputs import depth, labels, uncertainty
from mtdepth.inference.outputs.base import File, Output
from mtdepth.recipes import Recipe

OUTPUTS: list[Output] = [
    depth.Depth(),
    labels.Labels(),
    uncertainty.Uncertainty(),
]
# The network's outputs that only the losses read.
TRAINING_ONLY = {"disparity_1", "disparity_2", "disparity_3"}


def outputs_of(recipe: Recipe) -> list[Output]:
    return [output for output in OUTPUTS if output.is_in(recipe)]


def all_files() -> dict[str, File]:
    """By their names in `predict --outputs`."""
    return {name: file for output in OUTPUTS for name, file in output.files.items()}

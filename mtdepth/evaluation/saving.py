"""The files that `evaluate` writes: its result, and a model's predictions."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.gate.outputs import Inputs, OutputFile
from mtdepth.gate.ownership import untouched_json
from mtdepth.io.files import StrPath


def claim(
    json: StrPath | None, save_predictions: StrPath | None, inputs: Inputs
) -> tuple[OutputFile | None, OutputFile | None]:
    """The result's file and the predictions', as far as they are asked for."""
    if json and save_predictions:
        first, second = (Path(os.path.realpath(path)) for path in (json, save_predictions))
        if first.is_relative_to(second) or second.is_relative_to(first):
            raise UserError("--json and --save_predictions name one path. Give each its own.")
    result = maps = None
    if json:
        result = OutputFile(json, "--json", "scores", inputs, _is_unsealed_result)
    if save_predictions:
        maps = OutputFile(save_predictions, "--save_predictions", "predictions", inputs)
    return result, maps


def _is_unsealed_result(path: Path) -> bool:
    """Version 0.2.0 ended a result with its version."""
    values = untouched_json(path) or {}
    return list(values.items())[-1:] == [("mtdepth_version", "0.2.0")]


@contextlib.contextmanager
def array_on_disk(file: OutputFile | None, shape: tuple[int, ...]) -> Iterator[np.ndarray | None]:
    """An array for the predictions, which appears as `file` if scoring succeeds."""
    if file is None:
        yield None
        return
    with file.write() as partial:
        maps = np.lib.format.open_memmap(partial, "w+", np.float32, shape)
        yield maps
        maps.flush()

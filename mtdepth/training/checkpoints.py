"""Saving a step's variables into the run folder, and putting them back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from mtdepth.core.runs import RunFolder
from mtdepth.errors import UserError, first_few
from mtdepth.training.timer import Timer

INTERVALS_S = 30.0, 600.0  # between these, saving is kept to its share of the time
SAVING_SHARE = 0.01


class Checkpoints:
    def __init__(
        self, folder: RunFolder, variables: Mapping[str, tf.Variable], every_s: float | None
    ) -> None:
        self._folder, self._variables = folder, variables
        self._adapts = every_s is None
        self.timer = Timer(INTERVALS_S[0] if every_s is None else every_s)

    def restore(self) -> dict[str, Any]:
        """Fill the variables from the newest checkpoint. Returns the state that it holds."""
        arrays, state = self._folder.restore()
        wanted = {name: tuple(variable.shape) for name, variable in self._variables.items()}
        stored = {name: array.shape for name, array in arrays.items()}
        if odd := sorted(name for name in wanted | stored if wanted.get(name) != stored.get(name)):
            raise UserError(
                f"The checkpoint in {self._folder.path} does not fit its recipe.json "
                f"({first_few(odd)}). Restore that file, or choose another --out."
            )
        for name, variable in self._variables.items():
            variable.assign(arrays.pop(name))
        return state

    def save(self, state: dict[str, Any], strategy: tf.distribute.Strategy) -> None:
        """Restart `timer` first, and before any work that is done only for the checkpoint."""
        arrays = {
            name: np.asarray(strategy.experimental_local_results(variable)[0].read_value())
            for name, variable in self._variables.items()
        }
        if broken := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
            raise UserError(
                f"Training diverged: {first_few(broken)} overflowed by step {state['step']:,}, and "
                "nothing was saved. Train in a new --out with a lower --learning_rate."
            )
        try:
            self._folder.save(arrays, state)
        except OSError as error:
            raise UserError(
                f"Cannot save step {state['step']:,} ({error}). The last good checkpoint is kept. "
                "Free some disk space, and run the same command to resume from it."
            ) from error
        if self._adapts:
            self.timer.interval_s = float(
                np.clip(self.timer.elapsed_s / SAVING_SHARE, *INTERVALS_S)
            )
        self.timer.restart()

"""What a run shows as it goes: the progress bar and TensorBoard."""

from __future__ import annotations

import collections
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from mtdepth.training.step import UNLOGGED
from mtdepth.training.timer import Timer
from mtdepth.training.validation import Validation

SUMMARY_EVERY_S = 5.0
_ON_THE_BAR = ("loss", "image", "hint", "semantic")


class Reporter:
    def __init__(self, logs: Path, batch_size: int, steps: range) -> None:
        self.latest: dict[str, float] = {}
        self.timer = Timer(SUMMARY_EVERY_S)
        self._batch_size = batch_size
        self._writer = tf.summary.create_file_writer(str(logs))
        self._pending: dict[str, list[float]] = collections.defaultdict(list)
        self._waited_s = 0.0
        self._bar = tqdm(
            desc="Training",
            total=steps.stop,
            initial=steps.start,
            unit="step",
            mininterval=0.5 if sys.stderr.isatty() else 30,
            bar_format="{l_bar}{bar}| {n}/{total} [{elapsed}, {remaining} left{postfix}]",
        )

    def observe(self, scalars: Mapping[str, float], waited_s: float) -> None:
        """Take in one step."""
        if scalars["applied"]:
            for name in scalars.keys() - UNLOGGED:
                self._pending[name].append(scalars[name])
        self._pending["skipped"].append(1 - scalars["applied"])
        self._waited_s += waited_s
        self._bar.update()
        if self._bar.n == self._bar.initial + 1:  # a log file would show no step for 30 s
            self._bar.refresh()

    def summarise(self, step: int) -> None:
        """Log the means of the steps since the last call."""
        elapsed_s, steps = self.timer.elapsed_s, len(self._pending["skipped"])
        if not steps:
            return
        means = {name: float(np.mean(values)) for name, values in sorted(self._pending.items())}
        means["pairs_per_s"] = steps * self._batch_size / elapsed_s
        means["waiting_share"] = self._waited_s / elapsed_s
        self._write({f"train/{name}": value for name, value in means.items()}, step)
        shown = [f"{name} {means[name]:.3f}" for name in _ON_THE_BAR if name in means]
        shown.append(f"{means['pairs_per_s']:.1f} pairs/s")
        self._bar.set_postfix_str(", ".join(shown), refresh=False)
        self._pending.clear()
        self._waited_s = 0.0
        self.timer.restart()

    def show(self, validation: Validation, step: int) -> None:
        with self._writer.as_default(step):
            pictures = validation.pictures
            tf.summary.image("predictions", pictures, max_outputs=len(pictures))
        self._write({f"val/{name}": value for name, value in validation.scores.items()}, step)

    def _write(self, scalars: dict[str, float], step: int) -> None:
        self.latest |= scalars
        with self._writer.as_default(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)

    def close(self) -> None:
        self._bar.close()
        self._writer.close()

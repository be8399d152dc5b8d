"""What changes in a run: the learning and averaging rates, and the cross-task loss's start."""

from __future__ import annotations

import math
from dataclasses import dataclass

from mtdepth.recipes import Recipe

WARM_UP_SHARE = 0.1
WINDOWS = 50  # the semantic loss is averaged over this many parts of a run
MIN_WINDOW = 20
MIN_GAIN = 0.01
PATIENCE = 2


def learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    """The rate of step `step`, counted from 0, in a run of `steps`."""
    if recipe.schedule == "halving":
        if 5 * step >= 4 * steps:
            return recipe.learning_rate / 4
        return recipe.learning_rate / 2 if 5 * step >= 3 * steps else recipe.learning_rate
    done = (step + 0.5) / steps
    falling = (1 + math.cos(math.pi * (done - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
    return recipe.learning_rate * (done / WARM_UP_SHARE if done < WARM_UP_SHARE else falling)


def averaging_rate(recipe: Recipe, step: int, steps: int) -> float:
    """How far the averaged weights move to this step's. Until averaging starts, all the way."""
    return 1 / max(1, step + 1 - int((1 - recipe.average_share) * steps))


def window(steps: int) -> int:
    return max(MIN_WINDOW, steps // WINDOWS)


@dataclass
class CrossTaskSwitch:
    """Section 3.3: the cross-task loss starts once the semantic loss has stopped improving."""

    started_at: int | None = None
    total: float = 0.0
    count: int = 0
    best: float | None = None
    stale_windows: int = 0

    def is_on(self, recipe: Recipe, step: int, steps: int) -> bool:
        if recipe.cross_task_start >= 0:
            due = step >= recipe.cross_task_start
        else:
            due = self.stale_windows >= PATIENCE or 2 * step >= steps
        if due and self.started_at is None:
            self.started_at = step
        return self.started_at is not None

    def observe(self, semantic_loss: float, step: int, steps: int) -> None:
        """Take in step `step`'s loss. The verdict changes only at the end of a `window`."""
        if math.isfinite(semantic_loss):
            self.total, self.count = self.total + semantic_loss, self.count + 1
        if (step + 1) % window(steps) or not self.count:
            return
        mean, self.total, self.count = self.total / self.count, 0.0, 0
        if self.best is None or mean < self.best * (1 - MIN_GAIN):
            self.best, self.stale_windows = mean, 0
        else:
            self.stale_windows += 1

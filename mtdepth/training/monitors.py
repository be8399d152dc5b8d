"""Watching a run: stop it when it has gone wrong, or when the system asks."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mtdepth.errors import UserError
from mtdepth.recipes import Recipe

MAX_SKIPPED_STEPS = 25  # float16's loss scale may need 15 halvings to find its level
MAX_FLAT_STEPS = 50
FLAT_SPREAD = 0.002  # the deviation of a disparity map, over its mean
MIN_DISPARITY = 1e-5


@dataclass
class Health:
    """Counts the latest steps in a row that were not finite, or gave a constant map."""

    skipped: int = 0
    flat: int = 0

    @property
    def suspect(self) -> bool:
        """Whether the weights may be broken, and so should not displace a checkpoint."""
        return self.skipped > 1 or self.flat > MAX_FLAT_STEPS // 2

    def observe(self, scalars: Mapping[str, float]) -> None:
        self.skipped = 0 if scalars["applied"] else self.skipped + 1
        if "spread" in scalars and scalars["applied"]:
            mean = scalars["disparity"]
            is_flat = scalars["spread"] < FLAT_SPREAD * mean or mean < MIN_DISPARITY
            self.flat = self.flat + 1 if is_flat else 0

    def check(self, recipe: Recipe, step: int, strict: bool = False) -> None:
        """Raise a diagnosis. `strict` is for a run's end, where there is no time to recover."""
        slower = f"a lower --learning_rate, such as {min(recipe.learning_rate / 4, 1e-3):g}"
        if self.skipped >= (3 if strict else MAX_SKIPPED_STEPS):
            raise UserError(
                f"Training diverged: the loss or its gradient was not finite for {self.skipped} "
                f"steps in a row, up to step {step}. Those steps changed no weight and were not "
                f"saved. Train in a new --out with {slower}, or with --precision=float32."
            )
        if self.flat >= (MAX_FLAT_STEPS // 5 if strict else MAX_FLAT_STEPS):
            raise UserError(
                f"Training collapsed: the disparity map was constant for {self.flat} steps in a "
                f"row, up to step {step}. Look at the pairs with mtdepth check, then train in a "
                f"new --out with {slower}."
            )


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that SIGINT, SIGTERM and SIGHUP set, instead of ending the process."""
    asked = threading.Event()
    # Python delivers signals to the main thread only.
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if on_main_thread else []
    hang_up = getattr(signal, "SIGHUP", None)  # Windows has none, and nohup ignores it
    if on_main_thread and hang_up and signal.getsignal(hang_up) != signal.SIG_IGN:
        numbers.append(hang_up)
    previous = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

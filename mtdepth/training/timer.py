"""Doing something every so many seconds."""

from __future__ import annotations

import time


class Timer:
    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self.restart()

    def restart(self) -> None:
        self._started = time.perf_counter()

    @property
    def elapsed_s(self) -> float:
        return time.perf_counter() - self._started

    @property
    def is_due(self) -> bool:
        return self.elapsed_s >= self.interval_s

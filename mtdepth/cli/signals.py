"""SIGTERM and SIGHUP as exceptions, so that a command removes what it was writing."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator


class Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.status = 128 + number


@contextlib.contextmanager
def as_exceptions() -> Iterator[None]:
    """A signal that is ignored, as under nohup, or that has a handler, stays so."""
    numbers = []
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        ending = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
        numbers = [number for number in ending if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def as_calls(stop: Callable[[], None]) -> Iterator[None]:
    """For work without an end: Ctrl-C, SIGTERM and SIGHUP call `stop`, and raise nothing."""
    before = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if signal.getsignal(number) in (_terminate, signal.default_int_handler):
                before[number] = signal.signal(number, lambda number, frame: stop())
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _terminate(number: int, frame: object) -> None:
    # A closing terminal sends two signals. The second must not cut the cleaning up short.
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise Terminated(number)

"""Stages that work at the same time, and pass each item on as soon as it is ready."""

from __future__ import annotations

import collections
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from mtdepth.io.parallel import CORES

T = TypeVar("T")
R = TypeVar("R")

WORKERS = min(CORES, 16)
PATIENCE_S = 1.0  # for a source that is waiting for its next item


class Pipeline:
    """Leaving its `with` block ends all its stages.

    Unlike `thread_map`, no stage waits for a later item before it gives an earlier one, so the
    source may be slow or live. A stage's exception is raised after the items before it.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._is_closed = False
        self._threads: list[threading.Thread] = []
        self._pool = ThreadPoolExecutor(WORKERS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if sys.is_finalizing():  # the threads are frozen, and may hold the lock
            return
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        # Nothing can interrupt the first stage's source. Its thread ends when that returns.
        for number, thread in enumerate(self._threads):
            if thread is not threading.current_thread():  # the garbage collector runs on any
                thread.join(None if number else PATIENCE_S)
        self._pool.shutdown(cancel_futures=True)

    def ahead(self, items: Iterable[T], count: int = 1) -> Iterator[T]:
        """`items`, made on a thread of their own, at most `count` before they are asked for."""
        ready: collections.deque[T] = collections.deque()
        endings: list[BaseException | None] = []

        def make() -> None:
            ending = None
            try:
                for item in items:
                    with self._changed:
                        ready.append(item)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self._is_closed or len(ready) < count)
                        if self._is_closed:
                            break
            except BaseException as error:
                ending = error
            with self._changed:
                endings.append(ending)
                self._changed.notify_all()

        def take() -> Iterator[T]:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_closed or ready or endings)
                    if self._is_closed:
                        return
                    if not ready:
                        break
                    item = ready.popleft()
                    self._changed.notify_all()
                yield item
            if endings[0]:
                raise endings[0]

        thread = threading.Thread(target=make, name="mtdepth stage", daemon=True)
        thread.start()
        self._threads.append(thread)
        return take()

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`map`, on all cores and in order."""
        futures = self.ahead((self._pool.submit(function, item) for item in items), WORKERS)
        return (future.result() for future in futures)

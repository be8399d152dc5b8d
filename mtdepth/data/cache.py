"""The disk cache: results keyed by what they were made from, under one size cap."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mtdepth import __version__, tensorfile
from mtdepth.errors import UserError
from mtdepth.files import StrPath, cache_folder

log = logging.getLogger(__name__)

DEFAULT_CAP_GB = 64.0
KEEP_FREE_BYTES = 4 * 10**9  # the disk's last space belongs to checkpoints

Entry = tuple[dict[str, np.ndarray], Any]


def cache_key(settings: object, *sources: StrPath | None) -> str:
    """A name that changes with `settings` and whenever one of the files is written or replaced."""
    stamps = [
        status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for status in (None if source is None else os.stat(source) for source in sources)  # noqa: PTH116
    ]
    names = [source and os.path.abspath(source) for source in sources]  # noqa: PTH100
    return hashlib.sha256(repr((__version__, settings, names, stamps)).encode()).hexdigest()[:32]


class Cache:
    """When it is full, the entries used longest ago make room, except those in `keep`.

    With no room left, or no way to write, results are simply made each time.
    """

    def __init__(self, keep: Iterable[str] = ()) -> None:
        self.folder = cache_folder() / "entries"
        self._keep = set(keep)
        self._lock = threading.Lock()
        self._cap = _cap_bytes()
        self._room: float | None = None
        self._oldest_last: list[tuple[float, int, str]] = []
        self._told = False

    def get(self, key: str, make: Callable[[], Entry], arrays: bool = True) -> Entry:
        """The entry's arrays and note, made and stored if it is absent or damaged."""
        path = self.folder / key
        with contextlib.suppress(tensorfile.DamagedFile):
            entry = tensorfile.load(path, "" if arrays else None)
            with contextlib.suppress(OSError):
                os.utime(path)
            return entry
        entry = make()
        try:
            self._reserve(sum(array.nbytes for array in entry[0].values()) + 4096)
            tensorfile.save(path, *entry)
        except OSError as error:
            if not self._told:
                self._told = True
                log.info("Not caching more in %s (%s): decoding as it goes.", self.folder, error)
        return entry

    def _reserve(self, size: int) -> None:
        with self._lock:
            if self._room is None:
                self._room = self._survey()
            while self._room < size and self._oldest_last:
                _, freed, name = self._oldest_last.pop()
                Path(self.folder, name).unlink(missing_ok=True)
                self._room += freed
            if self._room < size:
                raise OSError("the disk or the cap, MTDEPTH_CACHE_GB, is reached")
            self._room -= size

    def _survey(self) -> float:
        self.folder.mkdir(parents=True, exist_ok=True)
        entries = []
        for entry in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):  # another process evicted it
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
        self._oldest_last = sorted((e for e in entries if e[2] not in self._keep), reverse=True)
        free = shutil.disk_usage(self.folder).free - KEEP_FREE_BYTES
        return min(self._cap - sum(size for _, size, _ in entries), free)


def _cap_bytes() -> float:
    text = os.environ.get("MTDEPTH_CACHE_GB") or DEFAULT_CAP_GB
    try:
        return float(text) * 1e9
    except ValueError as error:
        raise UserError(f"MTDEPTH_CACHE_GB is {text!r}. Set it to a number of GB.") from error

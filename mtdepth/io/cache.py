"""The disk cache: results keyed by what they were made from, under one size cap."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL

from mtdepth.errors import UserError
from mtdepth.io import tensorfile
from mtdepth.io.files import (
    PARTIAL,
    StrPath,
    cache_folder,
    content_digest,
    file_stamp,
    value_digest,
)

log = logging.getLogger(__name__)

DEFAULT_CAP_GB = 100.0  # the Eigen flag files in experiments/ need about 80
KEEP_FREE_BYTES = 4 * 10**9  # the disk's last space belongs to checkpoints
ABANDONED_AFTER_S = 3600  # a partial entry of that age is a killed process's
# No entry is made by these, so trying a new network or loss does not mean decoding again.
UNCACHED_CODE = "cli", "layers", "losses", "models", "training", "recipes.py", "plugins.py"

Entry = tuple[dict[str, np.ndarray], Any]


def _code_version() -> str:
    """It changes with mtdepth's source files, and with the libraries that decode and match."""
    package = Path(__file__).parents[1]
    sources = sorted(package.rglob("[!.]*.py"))
    sources = [path for path in sources if path.relative_to(package).parts[0] not in UNCACHED_CODE]
    libraries = cv2.__version__, np.__version__, PIL.__version__
    return value_digest([libraries, [content_digest(source) for source in sources]])


CODE_VERSION = _code_version()  # taken now, while the files are those that were imported


def cache_key(settings: object, *sources: StrPath | None) -> str:
    """A name that changes with `settings`, with the code, and whenever a source is written."""
    stamps = [None if source is None else file_stamp(source) for source in sources]
    names = [source and os.path.abspath(source) for source in sources]  # noqa: PTH100
    return hashlib.sha256(repr((CODE_VERSION, settings, names, stamps)).encode()).hexdigest()[:32]


class Cache:
    """When it is full, the entries used longest ago make room, except those in `keep`.

    With no room left, or no way to write, results are simply made each time.
    """

    def __init__(self, keep: Iterable[str] = ()) -> None:
        self.folder = cache_folder() / "entries"
        self.cap_bytes = _cap_bytes()
        self._keep = set(keep)
        self._lock = threading.Lock()
        self._room: float | None = None
        self._oldest_last: list[tuple[float, int, str]] = []
        self._told = False

    def get(self, key: str, make: Callable[[], Entry], arrays: bool = True) -> Entry:
        """The entry's arrays and note, made and stored if it is absent or damaged."""
        entry = self.find(key, arrays)
        if entry is None:
            entry = make()
            self.put(key, entry)
        return entry

    def find(self, key: str, arrays: bool = True) -> Entry | None:
        path = self.folder / key
        with contextlib.suppress(tensorfile.DamagedFile):
            entry = tensorfile.load(path, "" if arrays else None)
            with contextlib.suppress(OSError):
                os.utime(path)
            return entry
        return None

    def put(self, key: str, entry: Entry) -> None:
        try:
            self._reserve(sum(array.nbytes for array in entry[0].values()) + 4096)
            tensorfile.save(self.folder / key, *entry)
        except OSError as error:
            if not self._told:
                self._told = True
                log.info("Not caching more in %s (%s): decoding as it goes.", self.folder, error)

    def disk_bytes(self) -> float:
        """What its disk has room for, with the entries that are there. 0 if it cannot be made."""
        try:
            held = sum(size for _, size, _ in self._entries())
            return max(0, held + self._free_bytes())
        except OSError:
            return 0

    def _reserve(self, size: int) -> None:
        with self._lock:
            if self._room is None:
                self._room = self._survey()
            while self._room < size and self._oldest_last:
                _, freed, name = self._oldest_last.pop()
                _evict(self.folder / name)
                self._room += freed
            if self._room < size:
                raise OSError("the disk or the cap, MTDEPTH_CACHE_GB, is reached")
            self._room -= size

    def _survey(self) -> float:
        entries = self._entries()
        self._oldest_last = sorted((e for e in entries if e[2] not in self._keep), reverse=True)
        return min(self.cap_bytes - sum(size for _, size, _ in entries), self._free_bytes())

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free - KEEP_FREE_BYTES

    def _entries(self) -> list[tuple[float, int, str]]:
        """Each one's time of last use, size and name."""
        self.folder.mkdir(parents=True, exist_ok=True)
        entries = []
        for entry in os.scandir(self.folder):
            with contextlib.suppress(FileNotFoundError):  # another process evicted it
                if _may_be_ours(entry):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.name))
        return entries


def _may_be_ours(entry: os.DirEntry[str]) -> bool:
    if not entry.is_file(follow_symlinks=False):
        return False
    if entry.name.startswith(PARTIAL):
        return time.time() - entry.stat().st_mtime > ABANDONED_AFTER_S
    return bool(re.fullmatch("[0-9a-f]{32}", entry.name))


def _evict(path: Path) -> None:
    """Delete an entry. Other programs name files by digests too, so its header must be ours."""
    with contextlib.suppress(tensorfile.DamagedFile):
        if not path.name.startswith(PARTIAL):
            tensorfile.load(path, None)
        path.unlink(missing_ok=True)


def _cap_bytes() -> float:
    text = os.environ.get("MTDEPTH_CACHE_GB") or DEFAULT_CAP_GB
    try:
        return float(text) * 1e9
    except ValueError as error:
        raise UserError(f"MTDEPTH_CACHE_GB is {text!r}. Set it to a number of GB.") from error

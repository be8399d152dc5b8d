"""Keeping the step's compiled XLA programs in the cache, which saves a later run some seconds.

TensorFlow can keep them in a folder, and takes one only for the very same computation. But it does
not ask which processor one was made for, and fails on a damaged file or a full disk. So it gets a
temporary folder, which is filled from mtdepth's cache.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from mtdepth.core.runtime import is_claimed, processor
from mtdepth.io.cache import Cache, cache_key
from mtdepth.io.parallel import CORES
from mtdepth.recipes import Recipe

KEPT = 16  # programs in an entry, newest first. Runs of one encoder and size share it
ROOM_BYTES = 2 * 10**8
_FLAG = "--tf_xla_persistent_cache"


class Programs:
    """Make it before the first operation, which is when TensorFlow reads its flags."""

    def __init__(self, recipe: Recipe) -> None:
        flags = os.environ.get("TF_XLA_FLAGS", "")
        self.folder = _temporary_folder() if is_claimed() and _FLAG not in flags else None
        if not self.folder:
            return
        self._user = self.folder.stat().st_uid
        settings = {name: x for name, x in os.environ.items() if name.startswith(("TF_", "XLA_"))}
        machine = processor() or platform.node(), CORES, tf.__version__, sorted(settings.items())
        network = recipe.encoder, recipe.height, recipe.width
        self._key = cache_key(("programs", self._user, machine, network))
        own_flags = f'{_FLAG}_directory="{self.folder}" {_FLAG}_device_types=CPU'
        os.environ["TF_XLA_FLAGS"] = f"{flags} {own_flags}"

    @contextlib.contextmanager
    def cached(self) -> Iterator[None]:
        """Offer the stored programs to the block, and store those that it compiles."""
        if not self.folder:
            yield
            return
        cache = Cache()
        stored = self._stored(cache)
        for name, code in stored.items():
            code.tofile(self.folder / name)
        yield
        if compiled := [path for path in self.folder.iterdir() if path.name not in stored]:
            new = [(path.name, np.fromfile(path, np.uint8)) for path in compiled]
            cache.put(self._key, (dict([*new, *stored.items()][:KEPT]), None))
            with contextlib.suppress(OSError):
                (cache.folder / self._key).chmod(0o600)

    def _stored(self, cache: Cache) -> dict[str, np.ndarray]:
        """They are machine code, so in a cache that users share, each takes only their own."""
        with contextlib.suppress(OSError):
            is_own = (cache.folder / self._key).stat().st_uid == self._user
            if is_own and (entry := cache.find(self._key)):
                return entry[0]
        return {}


def _temporary_folder() -> Path | None:
    """One that lasts as long as the process, if there is room."""
    with contextlib.suppress(OSError):
        if shutil.disk_usage(tempfile.gettempdir()).free > ROOM_BYTES:
            folder = tempfile.mkdtemp(prefix="mtdepth-xla-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            return Path(folder)
    return None

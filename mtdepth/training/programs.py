"""Keeping the step's compiled XLA programs in the cache, which saves a later run some seconds.

TensorFlow can keep them in a folder, and takes one only for the very same computation. But it does
not ask which processor one was made for, and fails on a damaged file or a full disk. So it gets a
temporary folder, which is filled from mtdepth's cache.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mtdepth.core.runtime import is_claimed, processor
from mtdepth.io.cache import Cache, cache_key
from mtdepth.io.parallel import CORES
from mtdepth.recipes import Recipe

KEPT = 16  # programs in an entry, newest first. Runs of one encoder and size share it
ROOM_BYTES = 2 * 10**8
_FLAG = "--tf_xla_persistent_cache"


@functools.cache
def folder() -> Path | None:
    """Give TensorFlow its folder. Call it before the first operation, which reads the flags."""
    flags = os.environ.get("TF_XLA_FLAGS", "")
    if not is_claimed() or _FLAG in flags:
        return None
    try:
        if shutil.disk_usage(tempfile.gettempdir()).free < ROOM_BYTES:
            return None
        path = tempfile.mkdtemp(prefix="mtdepth-xla-")
    except OSError:
        return None
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    os.environ["TF_XLA_FLAGS"] = f'{flags} {_FLAG}_directory="{path}" {_FLAG}_device_types=CPU'
    return Path(path)


@contextlib.contextmanager
def cached(recipe: Recipe) -> Iterator[None]:
    """Offer the stored programs to the block, and store those that it compiles."""
    offered = folder()
    if not offered or not offered.is_dir():
        yield
        return
    cache, user = Cache(), offered.stat().st_uid
    key = cache_key(("programs", user, _compiler(), recipe.encoder, recipe.height, recipe.width))
    stored = _stored(cache, key, user)
    for name, code in stored.items():
        code.tofile(offered / name)
    yield
    if compiled := [path for path in offered.iterdir() if path.name not in stored]:
        new = [(path.name, np.fromfile(path, np.uint8)) for path in compiled]
        cache.put(key, (dict([*new, *stored.items()][:KEPT]), None))
        with contextlib.suppress(OSError):
            (cache.folder / key).chmod(0o600)


def _compiler() -> object:
    """All that decides which machine code a computation becomes."""
    import tensorflow as tf

    settings = [
        (name, value.partition(_FLAG)[0])
        for name, value in sorted(os.environ.items())
        if name.startswith(("TF_", "XLA_"))
    ]
    return processor() or platform.node(), CORES, tf.__version__, settings


def _stored(cache: Cache, key: str, user: int) -> dict[str, np.ndarray]:
    """They are machine code, so in a cache that users share, each takes only their own."""
    with contextlib.suppress(OSError):
        if (cache.folder / key).stat().st_uid == user and (entry := cache.find(key)):
            return entry[0]
    return {}

"""Named arrays and a JSON note in one safetensors file, with a checksum over each."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mtdepth.io.files import atomic


class DamagedFile(Exception):
    """The file is missing, cut short, or differs from what was written."""


def save(path: Path, arrays: Mapping[str, np.ndarray], note: Any, durable: bool = False) -> None:
    """Write the file whole or not at all. A `durable` one also survives a power cut."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = json.dumps([note, {name: zlib.crc32(array.data) for name, array in arrays.items()}])
    metadata = {"header": header, "checksum": str(zlib.crc32(header.encode()))}
    with atomic(path) as partial:
        try:
            safetensors.numpy.save_file(arrays, partial, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from error
        partial.chmod(path.parent.stat().st_mode & 0o666)  # the library's files are private
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())


def load(path: Path, prefix: str | None = "") -> tuple[dict[str, np.ndarray], Any]:
    """The arrays whose names start with `prefix` (none for None), without it, and the note."""
    arrays = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
            if zlib.crc32(metadata["header"].encode()) != int(metadata["checksum"]):
                raise ValueError("its header has changed")
            note, checksums = json.loads(metadata["header"])
            for name, checksum in checksums.items():
                if prefix is not None and name.startswith(prefix):
                    array = arrays[name.removeprefix(prefix)] = file.get_tensor(name)
                    if zlib.crc32(array) != checksum:
                        raise ValueError(f"{name} has changed")
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from error
    return arrays, note

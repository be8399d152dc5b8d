"""Two exact ways to store a map in less room, both about as quick to undo as it is to read.

Labels and masks are stored as runs of equal pixels. A map that changes an earlier one, as mended
hints do, is stored as the pixels that differ. Each is used only where it saves half the room.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

Arrays = Mapping[str, np.ndarray]


def packed(arrays: Arrays, earlier: Arrays) -> dict[str, np.ndarray]:
    """What to store of `arrays`: each under its name, or else in parts, as "NAME/PART"."""
    stored: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        parts = None
        if name in earlier and _are_alike(array, earlier[name]):
            parts = _changes(array, earlier[name])
        elif array.itemsize == 1 and array.shape[-1:] == (1,):
            parts = _runs(array)
        if parts and 2 * sum(part.nbytes for part in parts.values()) < array.nbytes:
            stored |= {f"{name}/{key}": part for key, part in parts.items()}
        else:
            stored[name] = array
    return stored


def unpacked(stored: Arrays, earlier: Arrays) -> dict[str, np.ndarray]:
    """The arrays that `packed` was given, with the same `earlier` ones."""
    arrays = {}
    for key, values in stored.items():
        name, _, part = key.partition("/")
        if not part:
            arrays[name] = values
        elif part == "runs":
            pixels = np.repeat(values, stored[f"{name}/lengths"])
            arrays[name] = pixels.reshape(stored[f"{name}/shape"])
        elif part == "changes":
            arrays[name] = earlier[name].copy()
            np.put(arrays[name], stored[f"{name}/places"], values)
    return arrays


def _are_alike(array: np.ndarray, other: np.ndarray) -> bool:
    return array.shape == other.shape and array.dtype == other.dtype


def _runs(array: np.ndarray) -> Arrays:
    pixels = array.ravel()
    starts = np.flatnonzero(np.append(True, pixels[1:] != pixels[:-1]))
    lengths = np.diff(starts, append=pixels.size).astype(np.int32)
    return {"runs": pixels[starts], "lengths": lengths, "shape": np.array(array.shape)}


def _changes(array: np.ndarray, before: np.ndarray) -> Arrays:
    places = np.flatnonzero(array != before).astype(np.int32)
    return {"changes": array.ravel()[places], "places": places}

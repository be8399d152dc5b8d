"""Error and bias by distance and by class, with the pixels of all frames pooled."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtdepth.evaluation.regions import FEW_PIXELS

EDGES_M = 0, 1, 2, 5, 10, 20, 40, 80
_BANDS = list(itertools.pairwise(EDGES_M))
BAND_NAMES = (*(f"{near} to {far} m" for near, far in _BANDS), f"over {EDGES_M[-1]} m")
BAND_KEYS = (*(f"{near}_{far}m" for near, far in _BANDS), f"over_{EDGES_M[-1]}m")


class Group(NamedTuple):
    name: str
    key: str  # the end of its keys in a result
    abs_rel: float
    bias: float  # the mean of (predicted - true) / true, so 0.1 is 10% too far
    share: float  # of the scored pixels


class Breakdown:
    """Relative errors, summed for each of some groups of pixels."""

    def __init__(self, names: Sequence[str], keys: Sequence[str]) -> None:
        self._names, self._keys = names, keys
        self._sums = np.zeros((3, len(names)))
        self._pixels = 0

    @classmethod
    def by_distance(cls) -> Breakdown:
        """Its groups are those of `bands`."""
        return cls(BAND_NAMES, BAND_KEYS)

    @classmethod
    def by_class(cls, names: Sequence[str]) -> Breakdown:
        return cls(names, [f"class_{key}" for key in class_keys(names)])

    def add(self, groups: np.ndarray, errors: np.ndarray) -> None:
        """Each pixel's group and signed error. A group past the last is left out."""
        count = len(self._names)
        for sums, weights in zip(self._sums, (None, abs(errors), errors), strict=True):
            sums += np.bincount(groups, weights, count)[:count]
        self._pixels += len(groups)

    def groups(self) -> list[Group]:
        """Those with enough pixels to say anything."""
        rows = zip(self._names, self._keys, *self._sums.tolist(), strict=True)
        return [
            Group(name, key, absolute / pixels, signed / pixels, pixels / self._pixels)
            for name, key, pixels, absolute, signed in rows
            if pixels > FEW_PIXELS
        ]

    def result(self) -> dict[str, float]:
        return {
            f"{measure}_{group.key}": getattr(group, measure)
            for group in self.groups()
            for measure in ("abs_rel", "bias", "share")
        }


def bands(depth_m: np.ndarray) -> np.ndarray:
    return np.digitize(depth_m, EDGES_M[1:])


def class_keys(names: Sequence[str]) -> list[str]:
    """Spaces become underscores, unless two classes would then share a key."""
    joined = [name.replace(" ", "_") for name in names]
    return [
        key if joined.count(key) == 1 else name for name, key in zip(names, joined, strict=True)
    ]

"""Choosing the frames that lend their parts to another: see `data.rearrange`."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from mtdepth.data.store import Record

RAREST_SHARE = 0.001  # of all things' pixels: a class that is rarer yet is drawn no more often


class Donors:
    """A frame's donors are of its own dataset and camera, so their disparities need no change."""

    def __init__(self, records: Sequence[Record]) -> None:
        self._groups: dict[object, list[Record]] = collections.defaultdict(list)
        for record in records:
            if record.horizon is not None:
                self._groups[record.store, record.camera].append(record)
        self._rarities = {key: _rarity(group).cumsum() for key, group in self._groups.items()}

    def choose(self, record: Record, draws: np.ndarray) -> tuple[Record, Record]:
        """By two draws from 0 to 1: any frame, and one that is likely to show a rare thing."""
        if record.horizon is None:
            return record, record
        key = record.store, record.camera
        group, rarity = self._groups[key], self._rarities[key]
        first, second = map(float, draws)
        return group[int(first * len(group))], group[rarity.searchsorted(second * rarity[-1])]


def _rarity(records: Sequence[Record]) -> np.ndarray:
    """Chances under which every class of thing is pasted about as much as any other."""
    pixels = np.array([record.notes.get("things", {}).get("pixels", [0]) for record in records])
    if not pixels.any():
        return np.ones(len(records))
    return (pixels / (pixels.sum(0) + RAREST_SHARE * pixels.sum())).sum(1)

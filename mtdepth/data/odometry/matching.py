"""Which of a log's rows goes with which frame, by name or by time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from mtdepth.data.odometry.cells import is_number
from mtdepth.errors import UserError, first_few
from mtdepth.images import IMAGE_SUFFIXES

SAME_TIME_S = 1e-3
# Unix time in milli-, micro- or nanoseconds, or any seconds with a decimal point.
TIMESTAMP = re.compile(r"(?<!\d)(?:(1\d{9})_?((?:\d{3}){1,3})|(\d+)\.(\d+))(?!\d)")


def rows_of(names: Sequence[str], cells: Sequence[str], path: Path) -> np.ndarray:
    """The place of each of the frames `names` among a table's `cells`, or -1."""
    places: dict[object, int] = {}
    for place, cell in enumerate(cells):
        if cell and places.setdefault(frame_key(cell), place) != place:
            raise UserError(f"{path} lists frame {cell} twice. Give each recording its own file.")
    rows = np.array([places.get(frame_key(name), -1) for name in names], int)
    if len(rows) and rows.max() < 0:
        raise UserError(
            f"{path} lists none of its recording's frames: it has {first_few(cells, 2)}, and they "
            f"are {first_few(names, 2)}. Name each frame as its image is named."
        )
    return rows


def pick(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`values[rows]`, with NaN for a row of -1."""
    picked = values[rows]
    picked[rows < 0] = np.nan
    return picked


def stem_of(cell: str) -> str:
    name = re.split(r"[/\\]", cell)[-1]
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def frame_key(cell: str) -> object:
    """What 000012, 12, 12.0 and 000012.jpg have in common."""
    stem = stem_of(cell)
    return Decimal(stem) if is_number(stem) else stem


def named_time(name: str) -> float | None:
    """The seconds in a name that has one timestamp in it."""
    found = TIMESTAMP.findall(name)
    return float(".".join(filter(None, found[0]))) if len(found) == 1 else None


def named_times(names: Sequence[str]) -> np.ndarray | None:
    """The frames' seconds, if every name has a timestamp and no two have the same."""
    times_s = [named_time(name) for name in names]
    return None if None in times_s or len(set(times_s)) < len(names) else np.array(times_s, float)


def covered(times_s: np.ndarray, logged_s: np.ndarray, max_gap_s: float) -> np.ndarray:
    """Which times are a log's own, or lie between two of them that are close together."""
    padded = np.concatenate([[-np.inf], logged_s, [np.inf]])
    places = np.searchsorted(logged_s, times_s)
    before, after = times_s - padded[places], padded[places + 1] - times_s
    return (before + after <= max_gap_s + SAME_TIME_S) | (np.minimum(before, after) < SAME_TIME_S)

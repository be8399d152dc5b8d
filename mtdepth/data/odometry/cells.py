"""The numbers and times in a log's cells."""

from __future__ import annotations

import math
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from mtdepth.errors import UserError
from mtdepth.io.files import Row

_UNKNOWN = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")


def cell_of(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|nan|inf)", cell))


def number_in(row: Row, place: int, path: Path) -> float:
    cell = cell_of(row, place)
    if cell.lower() in _UNKNOWN:
        return math.nan
    if not is_number(cell):
        raise UserError(
            f"{path}, line {row.line}: {cell!r:.40} is not a plain number. Correct it there."
        )
    return float(cell) if math.isfinite(float(cell)) else math.nan


def time_in(row: Row, place: int, path: Path) -> float:
    """A number, or the seconds of a date and time such as 2024-05-01T12:00:00.5Z."""
    cell = cell_of(row, place)
    try:
        moment = datetime.fromisoformat(cell) if ":" in cell else None
    except ValueError:
        moment = None
    if moment is None:
        return number_in(row, place, path)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def unix_seconds(times: np.ndarray) -> np.ndarray:
    """Unix time in milli-, micro- or nanoseconds is told from seconds by its size."""
    largest = np.nanmax(times, initial=0)
    return times / next((unit for unit in (1e9, 1e6, 1e3) if largest > 1e9 * unit), 1)

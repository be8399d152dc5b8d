"""The frames of one recording, in time order."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from mtdepth.data.finder import Finder
from mtdepth.images import IMAGE_SUFFIXES, natural_key

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)*)")


def recording_frames(root: Path, folder: str) -> list[str]:
    """The images directly in `folder`, named relative to `root`, in time order.

    A frame that is there under two suffixes counts once, as its PNG.
    """
    if not (root / folder).is_dir():
        return []
    visible = [entry.name for entry in os.scandir(root / folder) if not entry.name.startswith(".")]
    stems = {name.rpartition(".")[0] for name in visible if name.lower().endswith(IMAGE_SUFFIXES)}
    finder = Finder(root)
    found = (finder.find(posixpath.join(folder, f"{stem}.png")) for stem in in_time_order(stems))
    return [name for name in found if name]


def in_time_order(stems: Iterable[str]) -> list[str]:
    """frame9 comes before frame10, and 12.25 before 12.5.

    Where two names would be one time, as cam0.1 and cam0.10 would, the dot is no decimal point.
    """
    keys = {stem: _time_key(stem) for stem in sorted(stems, key=natural_key)}
    if len(set(keys.values())) < len(keys):
        return list(keys)
    return sorted(keys, key=keys.__getitem__)


def _time_key(stem: str) -> tuple[str | tuple[Decimal, ...], ...]:
    """Text and numbers in turn. Digits with several dots, such as a date, are several numbers."""
    key: list[str | tuple[Decimal, ...]] = []
    for place, part in enumerate(_NUMBER.split(stem)):
        if place % 2 == 0:
            key.append(part)
        elif part.count(".") == 1:
            key.append((Decimal(part),))
        else:
            key.append(tuple(map(Decimal, part.split("."))))
    return tuple(key)

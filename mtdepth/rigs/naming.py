"""The names that recordings and their frames get in the folder that is written."""

from __future__ import annotations

import collections
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_WHOLE_NUMBER = re.compile(r"(?<![\d.])\d+")
_MAX_NAME_LENGTH = 60
_SIDES = ("left", "right")


def recording_names(paths: Sequence[Path], taken: Iterable[str]) -> list[str]:
    """Each path's own name. Where two share one, or it is `taken`, its folder's comes first."""
    used = {name.casefold() for name in taken}
    parts = [_plain_parts(path) for path in paths]
    counts = collections.Counter(own.casefold() for _, own in parts)
    names = []
    for folder, own in parts:
        choices = _choices(folder, own, is_shared=counts[own.casefold()] > 1)
        names.append(next(name for name in choices if name.casefold() not in used))
        used.add(names[-1].casefold())
    return names


def _plain_parts(path: Path) -> tuple[str, str]:
    """The last two names in a path, less those that only tell the side."""
    parts = Path(os.path.abspath(path)).parts[1:]  # noqa: PTH100 (links keep their own names)
    plain = [_plain(part).lstrip(".")[-_MAX_NAME_LENGTH:] for part in parts]
    *_, folder, own = "", "recording", *(part for part in plain if part and part not in _SIDES)
    return folder, own


def _choices(folder: str, own: str, is_shared: bool) -> Iterator[str]:
    if not is_shared:
        yield own
    yield f"{folder}_{own}".lstrip("_")
    yield from (f"{own}_{number}" for number in itertools.count(2))


def _plain(name: str) -> str:
    """`name` without what would part the cells of a table or a list."""
    return re.sub(r"[^\w.+-]", "_", name)


def distinct_frames(names: list[str]) -> list[str]:
    """The names as they are, or numbered if they would not each give a file."""
    lower = {name.lower() for name in names}
    return names if len(lower) == len(names) and "" not in lower else _numbered(names)


def sortable_frames(stems: list[str]) -> list[str]:
    """Names for frames in time order, which sort the same way as plain strings."""
    names = [_plain(stem) for stem in stems]
    digits = max(map(len, _WHOLE_NUMBER.findall(" ".join(names))), default=0)
    padded = [_WHOLE_NUMBER.sub(lambda number: number[0].zfill(digits), name) for name in names]
    for choice in names, padded:
        files = [f"{name}.jpg" for name in choice]
        if choice == sorted(choice) and files == sorted(files):
            return distinct_frames(choice)
    return _numbered(names)


def _numbered(names: list[str]) -> list[str]:
    return [f"{number:06d}_{name}".rstrip("_") for number, name in enumerate(names)]

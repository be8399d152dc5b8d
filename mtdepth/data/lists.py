"""List files, in monodepth's and monodepth2's formats."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from mtdepth.errors import UserError
from mtdepth.images import IMAGE_SUFFIXES
from mtdepth.io import limits
from mtdepth.io.files import read_text

_IMAGE = rf"""["']?([^,;].*?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))["']?"""
# One comma at most: passing over an empty cell would make the label the right image.
_GAP = r"(?:\s*+[,;]\s*+|\s++)"
_END = r"[\s,;]*+$"
_NEXT_PATH = re.compile(rf"{_IMAGE}(?:{_END}|{_GAP})", re.IGNORECASE)
_FRAME = re.compile(rf"([^\s,;]++){_GAP}([0-9]{{1,10}}){_GAP}([lr]){_END}", re.IGNORECASE)
_LEFT = re.compile(r"(^|/)(image_0?2|left)/|_leftImg8bit\.")
_NOT_LEFT = re.compile(r"(^|/)(image_0?3|right|semantic)/|_rightImg8bit\.")
_LONGEST_LINE = 4096


class Entry(NamedTuple):
    """One line: paths relative to the data's root, as the list spells them."""

    left: str
    right: str | None = None
    label: str | None = None
    side: str = "l"  # the view that monodepth2's format names


def read_list(path: Path) -> list[Entry]:
    """Every line of a list, in order. Blank lines and # comments are passed over."""
    if path.suffix == ".gz":
        raise UserError(f"{path} is compressed. Unpack it first: gunzip -k {path}")
    return parse_list(read_text(path, limits.LIST_BYTES), path)


def parse_list(text: str, source: object) -> list[Entry]:
    if text.count("\n") > limits.LIST_LINES:
        raise UserError(f"{source} is over the limit of {limits.LIST_LINES:,} lines. Thin it.")
    entries: list[Entry] = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip().replace("\\", "/")
        if not line.strip(",;") or line.startswith("#"):
            continue
        entry = _entry(line) if len(line) <= _LONGEST_LINE and "\0" not in line else None
        if entry is None:
            expected = "'LEFT RIGHT [LABEL]' (image paths) or 'DATE/DRIVE FRAME l|r'"
        elif entries and (entry.right is None) != (entries[0].right is None):
            expected = f"{'a pair' if entries[0].right else 'one image'}, as on the lines above"
        elif _is_out_of_order(entry):
            expected = "the left image first, then the right, then any label"
        else:
            entries.append(entry)
            continue
        raise UserError(
            f"{source}, line {number}: expected {expected}, found {line[:80]!r}. "
            "Correct or remove the line."
        )
    if not entries:
        raise UserError(f"{source} lists no images. Give a list with one stereo pair a line.")
    return entries


def relative_name(name: str, root: Path) -> str:
    """A listed path as a plain one relative to `root`. One that lies elsewhere stays as it is."""
    if not os.path.isabs(name) and ".." not in name:  # noqa: PTH117
        return name
    path = root / name
    spellings = Path(os.path.abspath(path)), path.parent.resolve() / path.name  # noqa: PTH100
    for spelling in spellings:
        for folder in Path(os.path.abspath(root)), root.resolve():  # noqa: PTH100
            if spelling.is_relative_to(folder) and spelling.parent.resolve() == spellings[1].parent:
                return spelling.relative_to(folder).as_posix()
    return name


def _entry(line: str) -> Entry | None:
    if frame := _FRAME.fullmatch(line.replace('"', "")):
        drive, name = frame[1].rstrip("/"), f"data/{int(frame[2]):010d}.png"
        return Entry(f"{drive}/image_02/{name}", f"{drive}/image_03/{name}", None, frame[3].lower())
    paths, end = [], 0
    while found := _NEXT_PATH.match(line, end):
        paths.append(found[1].removeprefix("./"))
        end = found.end()
    return Entry(*paths) if end == len(line) and len(paths) <= 3 else None


def _is_out_of_order(entry: Entry) -> bool:
    """Whether the datasets' own names show that the left image is not in the first column."""
    if _LEFT.search(entry.left) or not _NOT_LEFT.search(entry.left):
        return False
    return any(_LEFT.search(path) for path in (entry.right, entry.label) if path)

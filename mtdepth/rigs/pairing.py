"""Which left image goes with which right one: by name, side marker, timestamp or shared number."""

from __future__ import annotations

import itertools
import logging
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.data.odometry.matching import TIMESTAMP, named_time
from mtdepth.errors import UserError, first_few
from mtdepth.images import IMAGE_SUFFIXES, find_files
from mtdepth.io import limits
from mtdepth.io.files import read_text

log = logging.getLogger(__name__)

_NUMBERED = r"(?<![a-z])(im|image|cam|camera)_?0?{}(?!\d)"
_MARKERS = (
    ("(?<![a-z])left", "(?<![a-z])right"),  # first, because "bright" is no marker
    ("left", "right"),
    ("(?<![a-z])l(?![a-z])", "(?<![a-z])r(?![a-z])"),
    ("image_02", "image_03"),  # KITTI's colour pair, before its grey one
    (_NUMBERED.format(0), _NUMBERED.format(1)),
    (_NUMBERED.format(1), _NUMBERED.format(2)),
)
_MAX_NUMBERS = 4  # of those in a name, the last few are tried as its frame number

Named = dict[Path, str]  # images, and their names without suffix or side marker


class Match(NamedTuple):
    name: str
    left: Path
    right: Path


def list_images(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> Named:
    """The images under `folder`, or its videos, each named by its path there."""
    # EuRoC and KITTI keep a camera's frames in data/, beside other things.
    root = folder / "data" if (folder / "data").is_dir() else folder
    paths = find_files(root, suffixes)
    if not paths:
        raise UserError(f"{root} holds no images. Give a folder of frames, an image or a video.")
    return {path: "_".join(path.relative_to(root).with_suffix("").parts) for path in paths}


def pair_folders(
    left: Path, right: Path, max_gap_ms: float, suffixes: tuple[str, ...] = IMAGE_SUFFIXES
) -> list[Match]:
    """The pairs in two folders, or in one that is given twice, by the rule that finds most."""
    lefts, rights = list_images(left, suffixes), list_images(right, suffixes)
    noun = "image" if suffixes == IMAGE_SUFFIXES else "video"
    shared = left.samefile(right)
    tables = [folder / "data.csv" for folder in (left, right)]
    if not shared and all(table.is_file() for table in tables):
        times = _listed_times(tables[0], lefts), _listed_times(tables[1], rights)
        matches = _by_time(lefts, *times, max_gap_ms)
    else:
        matches = []
        for found in _pairings(lefts, rights, shared, max_gap_ms):
            matches = max(matches, found, key=len)
            if len(matches) >= (len(lefts) // 2 if shared else min(len(lefts), len(rights))):
                break
    if not matches:
        names = (first_few([path.name for path in side], 2) for side in (lefts, rights))
        raise UserError(
            f"No {noun} in {left} ({next(names)}) pairs with one in {right} ({next(names)}). Give "
            "both views one frame number, or one name apart from a side marker such as left and "
            f"right, or timestamps within --max_gap_ms={max_gap_ms:g}."
        )
    paired = {path for match in matches for path in match[1:]}
    unpaired = [path for path in (lefts if shared else lefts | rights) if path not in paired]
    if unpaired:
        log.warning(
            "Left unpaired: %s of the %ss (%s).", f"{len(unpaired):,}", noun, first_few(unpaired)
        )
    return matches


def without_sides(left: str, right: str) -> str:
    """What two names are without their side markers. The left one, if they differ otherwise."""
    for first, second in _splits({Path("l"): left}, {Path("r"): right}, shared=False):
        for match in _by_name(first, second):
            return match.name
    return left


def _pairings(
    lefts: Named, rights: Named, shared: bool, max_gap_ms: float
) -> Iterator[list[Match]]:
    """The pairs by each rule, the surest rule first."""
    for first, second in _splits(lefts, rights, shared):
        yield _by_name(first, second)
        yield _by_time(first, _named_times(first), _named_times(second), max_gap_ms)
    for first, second in _splits(lefts, rights, shared):
        for keys in itertools.product(_frame_numbers(first), _frame_numbers(second)):
            yield [match._replace(name=first[match.left]) for match in _by_name(*keys)]


def _frame_numbers(images: Named) -> list[Named]:
    """Each way to name the images by numbers alone: by all that vary, or by any one of them.

    A number that never changes, as in cam4_0001, is a camera's. A timestamp is no frame number.
    """
    numbers = {
        path: [digits.lstrip("0") or "0" for digits in re.findall(r"\d+", TIMESTAMP.sub("", name))]
        for path, name in images.items()
    }
    usual_count = statistics.mode([len(found) for found in numbers.values()] or [0])
    numbers = {path: found for path, found in numbers.items() if len(found) == usual_count}
    places = [
        place
        for place in range(usual_count)
        if len(numbers) == 1 or len({found[place] for found in numbers.values()}) > 1
    ][-_MAX_NUMBERS:]
    choices = [[place] for place in places]
    if len(places) > 1:
        choices.insert(0, places)
    return [
        {path: "_".join(found[place] for place in choice) for path, found in numbers.items()}
        for choice in choices
    ]


def _splits(lefts: Named, rights: Named, shared: bool) -> Iterator[tuple[Named, Named]]:
    """Each way to read the names: as they are, and without each kind of side marker."""
    if not shared:
        yield lefts, rights
    for left, right in _MARKERS:
        yield _marked(lefts, left), _marked(rights, right)
        if not shared:  # the flags decide which side is which, and the images are judged later
            yield _marked(lefts, right), _marked(rights, left)


def _marked(images: Named, marker: str) -> Named:
    pattern = re.compile(marker, re.IGNORECASE)
    return {
        path: pattern.sub("", name).strip("_-. ")
        for path, name in images.items()
        if pattern.search(name)
    }


def _by_name(lefts: Named, rights: Named) -> list[Match]:
    first, second = _by_key(lefts), _by_key(rights)
    matches = (Match(name, path, second[name]) for name, path in first.items() if name in second)
    return [match for match in matches if match.left != match.right]


def _by_key(images: Named) -> dict[str, Path]:
    """Images by name. Those that share a name are left out, since either could be meant."""
    groups: dict[str, list[Path]] = {}
    for path, name in images.items():
        groups.setdefault(name, []).append(path)
    return {name: paths[0] for name, paths in groups.items() if len(paths) == 1}


def _by_time(
    names: Named, lefts: dict[Path, float], rights: dict[Path, float], max_gap_ms: float
) -> list[Match]:
    if not (lefts and rights):
        return []
    left_paths, right_paths = (sorted(side, key=side.__getitem__) for side in (lefts, rights))
    left, right = np.sort(list(lefts.values())), np.sort(list(rights.values()))
    return [
        Match(names[left_paths[i]], left_paths[i], right_paths[j])
        for i, j in simultaneous(left, right, max_gap_ms)
        if left_paths[i] != right_paths[j]
    ]


def simultaneous(left: np.ndarray, right: np.ndarray, max_gap_ms: float) -> list[tuple[int, int]]:
    """The places in two sorted arrays of seconds that are each other's nearest, and near enough."""
    # Within half a frame, so that a dropped frame's neighbour never stands in for it.
    intervals = [0.4 * np.median(np.diff(times)) for times in (left, right) if len(times) > 1]
    max_gap_s = min([max_gap_ms / 1000, *intervals])
    forward, back = _nearest(left, right), _nearest(right, left)
    return [
        (i, j)
        for i, j in enumerate(forward.tolist())
        if back[j] == i and abs(left[i] - right[j]) <= max_gap_s
    ]


def _nearest(times: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.searchsorted((others[1:] + others[:-1]) / 2, times)


def _named_times(images: Named) -> dict[Path, float]:
    """Seconds, for the images that have one timestamp in their name."""
    times_s = {path: named_time(path.stem) for path in images}
    return {path: time_s for path, time_s in times_s.items() if time_s is not None}


def _listed_times(table: Path, images: Named) -> dict[Path, float]:
    """Seconds, for the images in EuRoC's table of nanoseconds and file names."""
    text = read_text(table, limits.LIST_BYTES)
    rows = re.findall(r'(?m)^[ "]*(\d{1,24})[ "]*[,;\t][ "]*([^,;\t"\n]+)', text)
    seconds = {Path(name.strip()).stem: int(stamp) / 1e9 for stamp, name in rows}
    times = {path: seconds[path.stem] for path in images if path.stem in seconds}
    if not times:
        raise UserError(
            f"{table} lists none of the images beside it as 'nanoseconds,filename'. Correct it, "
            "or remove it to pair the images by name."
        )
    return times

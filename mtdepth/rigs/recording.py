"""A rig's raw frames, from folders, images or videos, as one stream of named pairs."""

from __future__ import annotations

import functools
import itertools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.data.levels import settle_range
from mtdepth.errors import UserError
from mtdepth.images import read_image
from mtdepth.io.pixel_range import PixelRange
from mtdepth.io.video import VIDEO_SUFFIXES, Frame, Video
from mtdepth.rigs.geometry import Views
from mtdepth.rigs.pairing import list_images, pair_folders, simultaneous

log = logging.getLogger(__name__)

SAMPLES = 6
_VIDEO_SAMPLE_STEP = 30  # a video is decoded from its start, so its samples lie close together
_CLOCK_NOISE_S = 1e-4
_BLANK_DEVIATION = 3  # grey levels


@dataclass(frozen=True)
class Pair:
    name: str  # unique in its recording
    source: str  # for messages
    load: Callable[[], Views]  # safe on any thread


class Loaded(NamedTuple):
    pair: Pair
    views: Views


@dataclass(frozen=True)
class Recording:
    source: str
    count: int
    pairs: Callable[[], Iterator[Pair]]
    is_video: bool = False
    pixel_range: PixelRange | None = None  # in which its 16-bit images are read

    def samples(self) -> list[Loaded]:
        """A few pairs from different moments, none of them blank."""
        step = max(1, self.count // SAMPLES)
        step = min(step, _VIDEO_SAMPLE_STEP) if self.is_video else step
        samples: list[Loaded] = []
        for pair in itertools.islice(self.pairs(), 0, None, step):
            views = pair.load()
            check_size(pair, views, samples[0].views[0] if samples else views[0])
            if views[0][::4, ::4, 1].std() > _BLANK_DEVIATION:
                samples.append(Loaded(pair, views))
            if len(samples) == SAMPLES:
                break
        if not samples:
            raise UserError(f"The frames of {self.source} are blank. Record a scene with texture.")
        return samples

    def swapped(self) -> Recording:
        def swap(pair: Pair) -> Pair:
            return replace(pair, load=lambda: pair.load()[::-1])

        return replace(self, pairs=lambda: map(swap, self.pairs()))


def check_size(pair: Pair, views: Views, reference: np.ndarray) -> None:
    for view in views:
        if view.shape != reference.shape:
            raise UserError(
                f"{pair.source}: one view is {view.shape[1]}x{view.shape[0]}, where others are "
                f"{reference.shape[1]}x{reference.shape[0]}. Give frames of one size."
            )


def open_two(
    left: Path, right: Path, max_gap_ms: float, pixel_range: PixelRange | None = None
) -> Recording:
    """Two folders, two videos or two images; or one folder twice, with side markers in it."""
    source, kind = f"{left} and {right}", _kind(left)
    if kind != _kind(right):
        raise UserError(f"{source} must be two folders, two videos or two images. Check the paths.")
    if kind != "folder" and left.samefile(right):
        raise UserError(f"--left and --right are both {left}. For both views, use --side_by_side.")
    if kind == "video":
        return _two_videos(Video(left), Video(right), source, max_gap_ms)
    matches = (
        pair_folders(left, right, max_gap_ms) if kind == "folder" else [(left.stem, left, right)]
    )
    pixel_range = pixel_range or settle_range([path for _, *paths in matches for path in paths])
    pairs = [
        Pair(
            name, f"{first} and {second}", functools.partial(_read_two, first, second, pixel_range)
        )
        for name, first, second in matches
    ]
    return _of_files(source, pairs, pixel_range)


def open_side_by_side(path: Path, pixel_range: PixelRange | None = None) -> Recording:
    """A video, a folder or an image, with the left view in the left half of each frame."""
    kind = _kind(path)
    if kind == "video":
        video = Video(path)
        return _of_video(
            str(path),
            video.stated_frames,
            lambda: enumerate(_halves(frame, path) for frame in video),
        )
    images = list_images(path) if kind == "folder" else {path: path.stem}
    pixel_range = pixel_range or settle_range(list(images))
    pairs = [
        Pair(name, str(image), functools.partial(_read_halves, image, pixel_range))
        for image, name in images.items()
    ]
    return _of_files(str(path), pairs, pixel_range)


def _kind(path: Path) -> str:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    return (
        "folder" if path.is_dir() else "video" if path.suffix.lower() in VIDEO_SUFFIXES else "image"
    )


def _of_files(source: str, pairs: list[Pair], pixel_range: PixelRange | None) -> Recording:
    names = {pair.name.lower() for pair in pairs}
    if len(names) < len(pairs) or "" in names:
        pairs = [
            replace(pair, name=f"{i:06d}_{pair.name}".rstrip("_")) for i, pair in enumerate(pairs)
        ]
    return Recording(source, len(pairs), lambda: iter(pairs), pixel_range=pixel_range)


def _of_video(
    source: str, count: int, frames: Callable[[], Iterator[tuple[int, Views]]]
) -> Recording:
    """`frames` gives each pair with its number."""

    def pair(index: int, views: Views) -> Pair:
        return Pair(f"{index:06d}", f"{source}, frame {index}", lambda: views)

    return Recording(source, count, lambda: itertools.starmap(pair, frames()), True)


def _two_videos(left: Video, right: Video, source: str, max_gap_ms: float) -> Recording:
    """Frames are paired by time, and named by their number in the left video."""
    delay_s = _delay_s(left, right)
    partners = dict(simultaneous(left.times_s, right.times_s + delay_s, max_gap_ms))
    if not partners:
        raise UserError(
            f"No frames of {source} are within --max_gap_ms={max_gap_ms:g} of each other: the "
            f"second starts {1000 * delay_s:.0f} ms after the first. Record with cameras that "
            "are triggered together."
        )
    if unpaired := left.stated_frames + right.stated_frames - 2 * len(partners):
        log.warning(
            "Left unpaired: %s of the frames of %s (%d and %d frames), for which the other "
            "video has none at that time.",
            *(f"{unpaired:,}", source, left.stated_frames, right.stated_frames),
        )

    def frames() -> Iterator[tuple[int, Views]]:
        rights = _numbered(right)
        right_number, right_frame = next(rights)
        for number, frame in _numbered(left):
            if number not in partners:
                continue
            while right_number < partners[number]:
                following = next(rights, None)
                if following is None:
                    return
                right_number, right_frame = following
            if right_number == partners[number]:
                yield number, (frame.pixels(), right_frame.pixels())

    return _of_video(source, len(partners), frames)


def _delay_s(left: Video, right: Video) -> float:
    """How much later the right video starts. Zero unless the two files share a clock."""
    delay_s = right.start_s - left.start_s
    overlap = -right.times_s[-1] <= delay_s <= left.times_s[-1]
    # Containers differ in the time that they give a first frame.
    same_container = left.path.suffix.lower() == right.path.suffix.lower()
    return delay_s if overlap and same_container else 0.0


def _numbered(video: Video) -> Iterator[tuple[int, Frame]]:
    """Each frame with its place in `times_s`, which also holds any that cannot be decoded."""
    number = -1
    for frame in video.frames():
        place = np.searchsorted(video.times_s, frame.time_s - _CLOCK_NOISE_S)
        number = max(number + 1, int(place))
        yield number, frame


def _read_two(left: Path, right: Path, pixel_range: PixelRange | None) -> Views:
    return read_image(left, pixel_range), read_image(right, pixel_range)


def _read_halves(path: Path, pixel_range: PixelRange | None) -> Views:
    return _halves(read_image(path, pixel_range), path)


def _halves(frame: np.ndarray, path: Path) -> Views:
    half, odd = divmod(frame.shape[1], 2)
    if odd:
        raise UserError(
            f"{path} is {frame.shape[1]} pixels wide, which is not two equal views. Give the "
            "frames at the size that the camera recorded."
        )
    return frame[:, :half], frame[:, half:]

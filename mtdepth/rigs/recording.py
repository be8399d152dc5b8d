"""One recording's raw frames, of one camera or two, as a stream of named shots."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.data.odometry.speeds import Speeds
from mtdepth.errors import UserError
from mtdepth.images import to_8_bits
from mtdepth.io.pixel_range import PixelRange
from mtdepth.rigs.documents import Document
from mtdepth.rigs.geometry import Views
from mtdepth.rigs.pairing import simultaneous

log = logging.getLogger(__name__)

SAMPLES = 6
_STREAM_SAMPLE_STEP = 30  # a stream is read from its start, so its samples lie close together
_BLANK_DEVIATION = 3  # grey levels


@dataclass(frozen=True)
class Shot:
    """The views of one moment."""

    name: str  # unique in its recording
    source: str  # for messages
    load: Callable[[], Views]  # safe on any thread


class Loaded(NamedTuple):
    shot: Shot
    views: Views


class Timeline(NamedTuple):
    """All of a lone camera's frames in time order, to match a log of speeds or poses with."""

    names: list[str]  # of the shots
    given_names: list[str]  # in the source, by which a log knows them
    times_s: np.ndarray | None


@dataclass(frozen=True)
class Recording:
    path: Path  # which it is named after. It need not exist
    source: str  # for messages
    count: int
    shots: Callable[[int], Iterator[Shot]]  # every nth of them
    timeline: Timeline | None = None  # None for a stereo recording
    is_stream: bool = False
    find_range: Callable[[], PixelRange | None] = lambda: None  # of its 16-bit images
    calibration: Sequence[Document] = ()  # a bag's own
    speeds: Speeds | None = None  # likewise

    @property
    def is_stereo(self) -> bool:
        return self.timeline is None

    def samples(self, count: int | None = None) -> list[Loaded]:
        """A few shots from different moments, none of them blank."""
        step = max(1, self.count // SAMPLES)
        step = min(step, _STREAM_SAMPLE_STEP) if self.is_stream else step
        samples: list[Loaded] = []
        for shot in self.shots(step):
            views = shot.load()
            check_size(shot, views, (samples[0].views if samples else views)[0].shape)
            if not is_blank(views[0]):
                samples.append(Loaded(shot, views))
            if len(samples) == (count or SAMPLES):
                break
        if not samples:
            raise UserError(f"The frames of {self.source} are blank. Record a scene with texture.")
        return samples

    def swapped(self) -> Recording:
        return self.changed(lambda shot, views: views[::-1])

    def in_8_bits(self, pixel_range: PixelRange | None) -> Recording:
        def convert(shot: Shot, views: Views) -> Views:
            return tuple(to_8_bits(view, pixel_range, shot.source) for view in views)

        return self.changed(convert)

    def changed(self, change: Callable[[Shot, Views], Views]) -> Recording:
        """The recording with `change` applied to each shot's views as they are loaded."""

        def changed_shot(shot: Shot) -> Shot:
            return replace(shot, load=lambda: change(shot, shot.load()))

        return replace(self, shots=lambda every: map(changed_shot, self.shots(every)))


def is_blank(image: np.ndarray) -> bool:
    return bool(image[::4, ::4, 1].std() <= _BLANK_DEVIATION)


def check_size(shot: Shot, views: Views, shape: tuple[int, ...]) -> None:
    for view in views:
        if view.shape != shape:
            raise UserError(
                f"{shot.source}: one view is {view.shape[1]}x{view.shape[0]}, where others are "
                f"{shape[1]}x{shape[0]}. Give frames of one size."
            )


Fetch = Callable[[], np.ndarray]  # decodes a frame. Call it before the next one is read


class Stream(NamedTuple):
    """One camera's frames in a video or a bag, which can only be read in order."""

    times_s: np.ndarray  # rising
    frames: Callable[[], Iterator[tuple[int, Fetch]]]  # each with its place in `times_s`


def of_stream(path: Path, source: str, stream: Stream, has_times: bool = True) -> Recording:
    """Frames are named by their number."""
    count = len(stream.times_s)
    names = [_frame_name(number, count) for number in range(count)]

    def shots(every: int) -> Iterator[Shot]:
        for number, fetch in itertools.islice(stream.frames(), 0, None, every):
            if number < count:
                yield _fetched(names[number], f"{source}, frame {number}", fetch)

    timeline = Timeline(names, names, stream.times_s if has_times else None)
    return Recording(path, source, count, shots, timeline, is_stream=True)


def of_two_streams(
    path: Path, source: str, left: Stream, right: Stream, max_gap_ms: float
) -> Recording:
    """Frames are paired by time, and named by their number in the left stream."""
    counts = len(left.times_s), len(right.times_s)
    partners = dict(simultaneous(left.times_s, right.times_s, max_gap_ms))
    if not partners:
        raise UserError(
            f"No frames of {source} are within --max_gap_ms={max_gap_ms:g} of each other: the "
            f"second starts {1000 * (right.times_s[0] - left.times_s[0]):.0f} ms after the first. "
            "Record with cameras that are triggered together."
        )
    if unpaired := sum(counts) - 2 * len(partners):
        log.warning(
            "Left unpaired: %s of the frames of %s (%d and %d frames), for which the other "
            "camera has none at that time.",
            *(f"{unpaired:,}", source, *counts),
        )

    def shots(every: int) -> Iterator[Shot]:
        for number, *fetches in itertools.islice(_paired(left, right, partners), 0, None, every):
            yield _fetched(_frame_name(number, counts[0]), f"{source}, frame {number}", *fetches)

    return Recording(path, source, len(partners), shots, is_stream=True)


def _paired(
    left: Stream, right: Stream, partners: dict[int, int]
) -> Iterator[tuple[int, Fetch, Fetch]]:
    rights = right.frames()
    right_number, right_frame = next(rights)
    for number, frame in left.frames():
        if number not in partners:
            continue
        while right_number < partners[number]:
            following = next(rights, None)
            if following is None:
                return
            right_number, right_frame = following
        if right_number == partners[number]:
            yield number, frame, right_frame


def _fetched(name: str, source: str, *fetches: Fetch) -> Shot:
    views = tuple(fetch() for fetch in fetches)
    return Shot(name, source, lambda: views)


def _frame_name(number: int, count: int) -> str:
    return str(number).zfill(max(6, len(str(count - 1))))

"""Each bag as a recording: of one camera for one image topic, and a stereo one for two."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtdepth.errors import UserError, first_few
from mtdepth.io.pixel_range import PixelRange, levels
from mtdepth.rigs.bags import camera_info, motion, pixels
from mtdepth.rigs.bags.bag import Bag, find_bags, open_bag
from mtdepth.rigs.recording import Fetch, Recording, Stream, of_stream, of_two_streams

log = logging.getLogger(__name__)

_COMPRESSED = "/compressed"


class _Images(NamedTuple):
    stream: Stream
    frame_id: str
    levels: list[int]  # the lowest and the highest, if the images have 16 bits


def open_bags(path: Path, topics: Sequence[str], max_gap_ms: float) -> list[Recording]:
    """The recording in a bag, or in each bag of a folder."""
    if len(topics) > 2 or len(set(topics)) < len(topics):
        raise UserError("--topics must be one image topic, or two: LEFT,RIGHT. Correct it.")
    return [_open(bag, topics, max_gap_ms) for bag in find_bags(path)]


def _open(path: Path, wanted: Sequence[str], max_gap_ms: float) -> Recording:
    named = path if path.is_dir() else path.with_suffix("")
    with open_bag(path) as bag:
        topics = _image_topics(bag, wanted)
        source = f"{path} ({' and '.join(topics)})"
        views = [_survey(bag, topic) for topic in topics]
        infos = [info for topic in topics if (info := camera_info.read(bag, topic))]
        if len(views) == 2:
            recording = of_two_streams(named, source, views[0].stream, views[1].stream, max_gap_ms)
        else:
            speeds = motion.frame_speeds(bag, views[0].frame_id, views[0].stream.times_s)
            recording = replace(of_stream(named, source, views[0].stream), speeds=speeds)
    found = [level for view in views for level in view.levels]
    pixel_range = PixelRange.holding(min(found), max(found)) if found else None
    if pixel_range:
        log.info("The 16-bit images of %s are %s.", source, pixel_range)
    calibration = infos if len(infos) == len(topics) else ()
    return replace(recording, calibration=calibration, find_range=lambda: pixel_range)


def _image_topics(bag: Bag, wanted: Sequence[str]) -> list[str]:
    """Those that are `wanted`, or else the only camera's, or the only left and right ones."""
    topics = list(bag.topics("Image", "CompressedImage"))
    if not topics:
        raise UserError(f"{bag.path} has no Image or CompressedImage messages. Give another bag.")
    if wanted:
        return [_find_topic(name, topics, bag.path) for name in wanted]
    cameras = [topic for topic in topics if "depth" not in topic.lower()]
    cameras = sorted(
        topic
        for topic in cameras
        if not (topic.endswith(_COMPRESSED) and topic.removesuffix(_COMPRESSED) in cameras)
    )
    is_pair = len(cameras) == 2 and cameras[0].replace("left", "right") == cameras[1]
    if len(cameras) != 1 and not is_pair:
        raise UserError(
            f"{bag.path} has the image topics {first_few(topics, 12)}. Name one camera's with "
            "--topics=TOPIC, or a stereo pair's with --topics=LEFT,RIGHT."
        )
    return cameras


def _find_topic(name: str, topics: list[str], path: Path) -> str:
    spellings = {topic.strip("/"): topic for topic in topics}
    for spelling in name.strip("/ "), name.strip("/ ") + _COMPRESSED:
        if spelling in spellings:
            return spellings[spelling]
    raise UserError(f"{path} has no images on {name}. Give --topics from {first_few(topics, 12)}.")


def _survey(bag: Bag, topic: str) -> _Images:
    """One pass over a topic, which keeps no image."""
    path = bag.path
    times_s: list[float] = []
    repeated = set()
    frame_id, extremes = "", list[int]()
    for place, (time_s, message) in enumerate(bag.messages(topic)):
        if times_s and time_s <= times_s[-1]:
            repeated.add(place)
            continue
        times_s.append(time_s)
        frame_id = message.header.frame_id
        if pixels.may_have_16_bits(message):
            extremes += levels(pixels.decode(message, f"{path} ({topic}), message {place}"))
            extremes = [min(extremes), max(extremes)]
    if len(repeated) > 2 * len(times_s):
        raise UserError(
            f"In {path}, the stamps of {len(repeated):,} images on {topic} stand still or go back. "
            "Record with a camera driver that stamps each image, or split the bag at the jump."
        )
    if repeated:
        log.warning(
            "Left out %s of the images on %s in %s, whose stamps repeat or go back.",
            *(f"{len(repeated):,}", topic, path),
        )

    def fetch(read: Callable[[], Any], place: int) -> np.ndarray:
        return pixels.decode(read(), f"{path} ({topic}), message {place}")

    def frames() -> Iterator[tuple[int, Fetch]]:
        with open_bag(path) as again:
            kept = (each for each in enumerate(again.unread(topic)) if each[0] not in repeated)
            for number, (place, (_, read)) in enumerate(kept):
                yield number, functools.partial(fetch, read, place)

    return _Images(Stream(np.array(times_s), frames), frame_id, extremes)

"""Finding steps: pairs of frames of which one really follows the other."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.views import matching_view
from mtdepth.geometry.camera import Camera
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.motion.flow import View, match_pixels, matching_camera, pixel_grid

MAX_STEPS = 40
MAX_GAP = 1.5  # between two frames' numbers, over their recording's usual gap
MAX_DOUBT_PX = 1.0
STILL_PX = 0.5
MIN_MOVED, MIN_FOLLOWED = 1 / 3, 0.55  # of the pixels. Either makes two frames one scene
MIN_LIKENESS, WINDOW_PX = 0.7, 9


class Step(NamedTuple):
    samples: tuple[Sample, Sample]
    camera: Camera  # at the size of `places`
    places: np.ndarray  # [H, W, 2]: each pixel's (x, y) in the second frame, or NaN


def find_steps(dataset: Dataset) -> list[Step]:
    """Some steps from all over a folder, whatever frames of it the dataset holds."""
    camera = dataset.samples[0].camera
    if camera is None:
        return []
    small = matching_camera(camera)

    def step(names: tuple[str, str]) -> Step | None:
        before, after = (matching_view(dataset, name, camera.size, small.size) for name in names)
        places = follow(before, after, small) if before and after else None
        first, second = (Sample((name,), (None,), camera, None) for name in names)
        return None if places is None else Step((first, second), small, places)

    return list(filter(None, thread_map(step, evenly(list(_neighbours(dataset)), MAX_STEPS))))


def follow(before: View, after: View, camera: Camera) -> np.ndarray | None:
    """Where each pixel goes, by optical flow. None if the two do not show one scene."""
    far_away = np.zeros(before.grey.shape, np.float32)
    matches = match_pixels(before.grey, after, camera, np.eye(4), far_away)
    places = (matches.rays @ camera.matrix[:2].T).astype(np.float32)
    # Flow is content with any match along a rail or on a plain road, so the texture must agree too.
    likeness = _likeness(before.grey, cv2.remap(after.grey, places, None, cv2.INTER_LINEAR))
    followed = (matches.doubt_px < MAX_DOUBT_PX) & (likeness > MIN_LIKENESS) & before.shown
    # Two scenes from one mounting may share a sky and a road, so what stays put proves less.
    moved = followed & (np.linalg.norm(places - pixel_grid(*camera.size), axis=-1) > STILL_PX)
    shown = before.shown.sum()
    if moved.sum() <= MIN_MOVED * shown and followed.sum() <= MIN_FOLLOWED * shown:
        return None
    places[~followed] = np.nan
    return places


def _likeness(grey: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The correlation of two images' fine detail, around each pixel."""

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (WINDOW_PX, WINDOW_PX))

    smooth = (cv2.blur(image.astype(np.float32), (3, 3)) for image in (grey, other))
    first, second = (np.tanh(image - mean(image)) for image in smooth)  # so no edge outweighs all
    return mean(first * second) / np.sqrt(abs(mean(first**2) * mean(second**2)) + 1e-4)


def _neighbours(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Each sample with the next frame of its recording, unless their numbers show a gap."""
    wanted = {sample.name for sample in dataset.samples}
    for folder in sorted(set(map(posixpath.dirname, wanted))):
        pairs = list(itertools.pairwise(dataset.layout.sequence(dataset.root, folder)))
        gaps = [_number(second) - _number(first) for first, second in pairs]
        usual = np.median(gaps) if gaps else 0
        for pair, gap in zip(pairs, gaps, strict=True):
            if pair[0] in wanted and 0 <= gap <= MAX_GAP * usual:
                yield pair


def _number(name: str) -> float:
    """The last one in a frame's name: its count or its time."""
    numbers = re.findall(r"[0-9]+(?:\.[0-9]+)?", posixpath.basename(name))
    return float(numbers[-1]) if numbers else 0.0

"""The user's frames, which calibrate an int8 export and then judge it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.benchmark import MAX_DEPTH_M
from mtdepth.errors import UserError
from mtdepth.geometry.camera import same_aspect
from mtdepth.images import find_files, read_image, to_network_size
from mtdepth.inference.model import Model
from mtdepth.inference.prediction import Arrays
from mtdepth.io.parallel import evenly

FEWEST, MOST = 4, 96
JUDGES_EVERY = 3  # frames, one is kept out of the calibration
# At an abs_rel of 0.13, a change or a shift of this much would add about 0.005.
MAX_CHANGE, MAX_SHIFT = 0.035, 0.015
MIN_SAME_LABELS = 0.93


class Frames(NamedTuple):
    calibrating: list[np.ndarray]
    judging: list[np.ndarray]


def read_frames(data: Path, card: ModelCard, size: tuple[int, int]) -> Frames:
    """From all over a folder of images, or a dataset's, at the (width, height) `size`."""
    folder = next((data / name for name in ("left", "frames") if (data / name).is_dir()), data)
    paths = evenly(find_files(folder), MOST) if folder.is_dir() else []
    if len(paths) < FEWEST:
        raise UserError(
            f"--data: {data} holds {len(paths)} images. Give a stereo or video folder, or a folder "
            f"of at least {FEWEST} frames from the model's camera; {MOST} varied ones are best."
        )
    frames = Frames([], [])
    for number, path in enumerate(paths):
        image = read_image(path, card.pixel_range)
        if card.camera and not same_aspect(size, (image.shape[1], image.shape[0])):
            raise UserError(
                f"--data: {path} is {image.shape[1]}x{image.shape[0]}, and the export is for "
                f"{size[0]}x{size[1]}. Give frames as it will get them."
            )
        part = frames.judging if number % JUDGES_EVERY == 1 else frames.calibrating
        part.append(to_network_size(image, size[1], size[0]))
    return frames


def judge(reference: Model, run: Callable[[np.ndarray], Arrays], frames: list[np.ndarray]) -> float:
    """Refuse an export that strays from the model. Returns its mean relative change in depth."""
    changes, shifts, same_labels = [], [], []
    for frame in frames:
        expected = reference.predict(frame, unrectified=bool(reference.unrectified))
        got = {name: values[0] for name, values in run(frame[None]).items()}
        if expected.labels is not None:
            same_labels.append(np.mean(got["labels"] == expected.labels))
        if expected.depth_m is not None:
            counts = (expected.depth_m > 0) & (expected.depth_m < MAX_DEPTH_M)
            if reference.classes and reference.classes.sky is not None:
                counts &= expected.labels != reference.classes.sky
            if counts.any():
                ratios = got["depth_m"][counts] / expected.depth_m[counts]
                changes.append(np.mean(abs(ratios - 1)))
                shifts.append(np.median(ratios) - 1)
    if reference.camera and 2 * len(changes) < len(frames):
        raise UserError(
            "The model gives most frames of --data no depth, so they cannot calibrate it. Give "
            "frames like those that it learned from."
        )
    change, shift = (float(np.mean(values or [0])) for values in (changes, shifts))
    same = float(np.mean(same_labels or [1]))
    if not (change <= MAX_CHANGE and abs(shift) <= MAX_SHIFT and same >= MIN_SAME_LABELS):
        raise UserError(
            f"In int8 the depth changes by {change:.1%} (at most {MAX_CHANGE:.1%} may), its scale "
            f"by {abs(shift):.1%} ({MAX_SHIFT:.1%}) and {1 - same:.1%} of the labels "
            f"({1 - MIN_SAME_LABELS:.0%}), so the export was not written. Use --float16."
        )
    return change

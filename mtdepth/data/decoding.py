"""The one decode of a sample, and every check that rides on it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.data.checks.alignment import tolerance_px
from mtdepth.data.checks.verdicts import judge_pair
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera, same_aspect
from mtdepth.images import digest

PAIR_LENIENCE = 2  # one pair's rows may be this much farther apart than a whole recording's
BLANK_DEVIATION = 8  # below it, two equal views are a dark frame and not a copied file


@dataclass(frozen=True)
class Decoded:
    """A sample's views, cut to the rows that the network sees."""

    images: list[np.ndarray]
    masks: list[np.ndarray]  # for each view, where the scene shows; none if it does everywhere
    digests: list[str]  # of the whole images
    size: tuple[int, int]  # of the whole images, as (width, height)
    measured: bool  # whether it is a pair with enough texture to check its alignment


def decode(dataset: Dataset, sample: Sample) -> Decoded:
    images = [dataset.read(name) for name in sample.images]
    size, digests = _size(images[0]), [digest(image) for image in images]
    if len(images) == 2:
        _check_views(images, digests, dataset.root / sample.images[1])
    if sample.teaches_depth:
        camera_of(dataset, sample, size)
    rows = dataset.kept_rows(size[1])
    shown = [mask[:rows] for mask in view_masks(dataset, images)]
    images = [image[:rows] for image in images]
    measured = False
    if len(images) == 2:
        left, right = blacked_out(images, shown)
        verdict = judge_pair(left, right, PAIR_LENIENCE * tolerance_px(size[0]))
        if verdict.fault:
            raise UserError(f"The pair {dataset.root / sample.name} is {verdict.fault}")
        measured = verdict.measured
    return Decoded(images, shown, digests, size, measured)


def view_masks(dataset: Dataset, images: list[np.ndarray]) -> list[np.ndarray]:
    """For each view, what neither a black border nor the user's mask hides. Empty if they hide
    nothing."""
    height, width = images[0].shape[:2]
    found = [masks.without_border(image) for image in images]
    for view, border in enumerate(dataset.borders[: len(images)]):
        if border is not None and border.shape == (height, width):
            found[view] = masks.both(found[view], border)
    for view, drawn in enumerate(dataset.masks[: len(images)]):
        if not same_aspect(_size(drawn), (width, height)):
            raise UserError(
                f"{dataset.mask_files[view]} is {_text(_size(drawn))}, and the images are "
                f"{width}x{height}. Paint the mask over one of the images."
            )
        found[view] = masks.both(found[view], masks.resized(drawn, height, width))
    if all(mask is None for mask in found):
        return []
    return [np.ones((height, width), bool) if mask is None else mask for mask in found]


def blacked_out(images: list[np.ndarray], shown: list[np.ndarray]) -> list[np.ndarray]:
    """The views with their hidden pixels black, so that an overlay gives no matches."""
    if not shown:
        return images
    return [np.where(mask[..., None], x, 0) for x, mask in zip(images, shown, strict=True)]


def _check_views(images: list[np.ndarray], digests: list[str], right: Path) -> None:
    sizes = [_text(_size(image)) for image in images]
    if sizes[0] != sizes[1]:
        raise UserError(
            f"{right} is {sizes[1]}, and its left view {sizes[0]}. The views of a pair must have "
            "one size."
        )
    if digests[0] == digests[1] and images[0].std() > BLANK_DEVIATION:
        raise UserError(f"{right} is identical to its left view. Use the other camera's.")


def camera_of(dataset: Dataset, sample: Sample, size: tuple[int, int]) -> Camera:
    """The camera of a sample whose whole images have `size`."""
    camera = sample.camera or dataset.layout.camera_for_size(*size, dataset.root / sample.name)
    if camera.size == size:
        return camera
    if dataset.layout.may_be_resized and same_aspect(camera.size, size):
        return camera.resized(*size)
    path = dataset.root / sample.name
    raise UserError(
        f"{path} is {_text(size)}, and the calibration is for {_text(camera.size)}. Give the "
        "calibration for the images' own size: a resize scales fx, fy, cx and cy."
    )


def kept_camera(dataset: Dataset, sample: Sample, size: tuple[int, int]) -> Camera:
    """`camera_of`, cut to the rows that the network sees, and a lone one for a lone frame."""
    camera = camera_of(dataset, sample, size)
    baseline_m = camera.baseline_m if len(sample.images) == 2 else 0.0
    return dataclasses.replace(
        camera, height=dataset.kept_rows(camera.height), baseline_m=baseline_m
    )


def _size(pixels: np.ndarray) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def _text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"

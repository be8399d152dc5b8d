"""Finding, reading, writing and resizing images. Colour images are uint8 RGB [H, W, 3]."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from mtdepth import limits
from mtdepth.errors import UserError
from mtdepth.files import StrPath, atomic

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
DEPTH_STEPS_PER_M = 256  # KITTI's encoding of depth, and of disparity, in a 16-bit PNG
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# Our own limit is lower than Pillow's, and refuses instead of warning.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def natural_key(name: object) -> list[str]:
    """A sort key that puts frame2 before frame10."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


def find_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Files under `folder` with one of `suffixes` in any case, in natural order, none hidden."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().endswith(suffixes) and not name.startswith(".")
        ]
    return sorted(found, key=natural_key)


def check_pixels(width: int, height: int, source: object) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise UserError(
            f"{source} is {width}x{height}, over the limit of {limits.IMAGE_PIXELS:,} pixels. "
            "Scale it down."
        )


@contextlib.contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    # Pillow, because OpenCV returns half a picture from a cut JPEG and colours from a palette.
    try:
        with Image.open(path) as image:
            check_pixels(*image.size, path)
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist. Check the path.") from error
    except Image.DecompressionBombError as error:
        raise UserError(
            f"{path} is over the limit of {limits.IMAGE_PIXELS:,} pixels. Scale it down."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(
            f"{path} is truncated, corrupt or not an image ({error}). Copy it again or remove it."
        ) from error


def read_image(path: StrPath) -> np.ndarray:
    """Any image file as upright uint8 RGB. Alpha is dropped; 16 bits keep their high byte."""
    with _opened(path) as image:
        if image.mode == "F":
            raise ValueError("its pixels are floats of unknown range")
        if image.mode.startswith("I"):
            grey = (np.asarray(image) >> 8).astype(np.uint8)
            return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_ids(path: StrPath) -> np.ndarray:
    """The integers [H, W] stored in a grey or palette PNG: label ids, or 16-bit depth."""
    with _opened(path) as image:
        values = np.asarray(image)
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., :3] != values[..., :1]).any():
            raise UserError(f"{path} holds colours, not ids. Save it as a grey or palette PNG.")
        values = values[..., 0]
    return values if values.dtype == np.uint8 else values.astype(np.uint16)


def read_depth(path: StrPath) -> np.ndarray:
    """A 16-bit PNG in KITTI's encoding, as float32 [H, W]. 0 means no value."""
    values = read_ids(path)
    if values.dtype != np.uint16:
        raise UserError(f"{path} has 8 bits a pixel. Save it as a 16-bit PNG of metres x 256.")
    return values.astype(np.float32) / DEPTH_STEPS_PER_M


def encode_depth(depth_m: np.ndarray) -> np.ndarray:
    """Metres in KITTI's uint16 encoding. What does not fit (256 m and more) becomes 0."""
    steps = np.rint(depth_m * DEPTH_STEPS_PER_M)
    return np.where(steps <= np.iinfo(np.uint16).max, steps, 0).astype(np.uint16)


def write_image(path: Path, pixels: np.ndarray) -> None:
    """Write RGB [H, W, 3], or uint8 or uint16 [H, W], atomically, as `path`'s suffix says."""
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())


def digest(pixels: np.ndarray) -> str:
    """A name for an image's content, the same under any file name or lossless format."""
    return hashlib.sha1(np.ascontiguousarray(pixels).data, usedforsecurity=False).hexdigest()[:16]


def to_network_size(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """The one resize: bilinear to the nearest multiple of the size, then the mean of each block.

    `layers.resampling.to_network_size` is the same inside a graph, for inference and exports.
    """
    if image.shape[:2] == (height, width):
        return image
    factor = max(1, int(max(image.shape[0] / height, image.shape[1] / width) + 0.5))
    # In float32, because OpenCV's 8-bit resizes round in their own way at each stage.
    larger = resize_bilinear(image.astype(np.float32), factor * height, factor * width)
    return cv2.convertScaleAbs(cv2.resize(larger, (width, height), interpolation=cv2.INTER_AREA))


def resize_bilinear(values: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(values, (width, height), interpolation=cv2.INTER_LINEAR)


def resize_nearest(values: np.ndarray, height: int, width: int) -> np.ndarray:
    """For labels and sparse maps: each new pixel takes the old one under its centre."""
    for axis, count in (1, width), (0, height):
        if count != values.shape[axis]:
            values = values.take(
                (2 * np.arange(count) + 1) * values.shape[axis] // (2 * count), axis
            )
    return values


def remap(image: np.ndarray, source_pixels: np.ndarray) -> np.ndarray:
    """Each new pixel from `image` at its (x, y) in float32 `source_pixels` [H, W, 2], bilinear."""
    return cv2.remap(image, source_pixels, None, cv2.INTER_LINEAR)


def shrink_to_width(image: np.ndarray, width: int) -> np.ndarray:
    """`image` with at most `width` columns, at its own aspect ratio."""
    if image.shape[1] <= width:
        return image
    return to_network_size(image, max(1, round(image.shape[0] * width / image.shape[1])), width)

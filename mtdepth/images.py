"""Finding, reading, writing and resizing images. Colour images are uint8 RGB [H, W, 3]."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import math
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from mtdepth.errors import UserError
from mtdepth.io import limits
from mtdepth.io.files import StrPath, atomic
from mtdepth.io.pixel_range import LARGEST, PixelRange, levels

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),
)
DEPTH_STEPS_PER_M = 256  # KITTI's encoding of depth, and of disparity, in a 16-bit PNG
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

# Our own limit is lower than Pillow's, and refuses instead of warning.
warnings.simplefilter("ignore", Image.DecompressionBombWarning)
pillow_heif.register_heif_opener()


def natural_key(name: object) -> list[str]:
    """A sort key that puts frame2 before frame10."""
    return [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


def find_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Files under `folder` with one of `suffixes` in any case, in natural order, none hidden."""
    found = []
    walked = {folder.resolve()}
    for parent, folders, names in os.walk(folder, followlinks=True):
        visible = [Path(parent, name) for name in sorted(folders) if not name.startswith(".")]
        folders[:] = [path.name for path in visible if _is_new(path, walked)]
        found += [
            Path(parent, name)
            for name in names
            if name.lower().endswith(suffixes) and not name.startswith(".")
        ]
    return sorted(found, key=natural_key)


def _is_new(folder: Path, walked: set[Path]) -> bool:
    """Whether to walk `folder`: not if it is a link into, or back above, a tree in `walked`."""
    if not folder.is_symlink():
        return True
    target = folder.resolve()
    if any(target.is_relative_to(tree) or tree.is_relative_to(target) for tree in walked):
        return False
    walked.add(target)
    return True


@contextlib.contextmanager
def _opened(path: StrPath) -> Iterator[Image.Image]:
    # Pillow, because OpenCV returns half a picture from a cut JPEG and colours from a palette.
    try:
        with Image.open(path) as image:
            limits.check_pixels(*image.size, path)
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


def _upright(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _is_deep(image: Image.Image) -> bool:
    """Whether a file that is not yet decoded has 16 bits. For colour, only its layout tells."""
    tiles = getattr(image, "tile", None)
    layout = str(tiles[0].args) if tiles else ""  # such as "RGB;16B", or a PPM's largest value
    return image.mode.startswith("I") or bool(re.search(r";16[BLN]|65535", layout))


def has_16_bits(path: StrPath) -> bool:
    """From the file's header alone. False for a file that cannot be read."""
    try:
        with _opened(path) as image:
            return _is_deep(image)
    except UserError:
        return False


def image_size(path: StrPath) -> tuple[int, int]:
    """The upright (width, height), from the file's header alone."""
    with _opened(path) as image:
        is_on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if is_on_its_side else image.size


def read_pixels(path: StrPath) -> np.ndarray:
    """Any image file as upright RGB [H, W, 3], uint8 or uint16 as it is stored, without alpha."""
    with _opened(path) as image:
        deep = _is_deep(image)
        _upright(image)
        if image.mode == "F":
            raise ValueError("its pixels are floats of unknown range")
        if not deep:
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        if image.mode.startswith("I"):
            grey = np.asarray(image)
            if grey.min() < 0 or grey.max() > LARGEST:
                raise ValueError("its pixels do not fit in 16 bits")
            return cv2.cvtColor(grey.astype(np.uint16), cv2.COLOR_GRAY2RGB)
        # Of 16-bit colour, Pillow keeps only the high bytes.
        colors = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if colors is None:
            raise ValueError("its 16-bit colours cannot be decoded")
        return cv2.cvtColor(colors, cv2.COLOR_BGR2RGB)


def read_image(path: StrPath, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Any image file as upright uint8 RGB. For 16-bit files, give a model's `pixel_range`."""
    return to_8_bits(read_pixels(path), pixel_range, path)


def to_8_bits(pixels: np.ndarray, pixel_range: PixelRange | None, source: object) -> np.ndarray:
    """With no range given, 16-bit pixels get the one that they seem to have."""
    if pixels.dtype != np.uint16:
        return pixels
    if pixel_range is None:
        pixel_range = PixelRange.holding(*levels(pixels))
        if pixel_range.white < LARGEST:
            log.warning(
                "Reading %s as %s. One image cannot tell that from a dim one of more bits: "
                "if it is one, convert it to 8 bits.",
                *(source, pixel_range),
            )
    return pixel_range.to_bytes(pixels, source)


def read_stored(path: StrPath) -> tuple[np.ndarray | None, np.ndarray | None]:
    """What a label image, a mask or a depth map stores: its integers [H, W], and its colours
    [H, W, 3]. A grey file has only integers, and a palette file has both. An RGB file has
    colours, and integers too if it is all grey."""
    with _opened(path) as image:
        values = np.asarray(_upright(image))
        if image.mode == "P":
            palette = np.reshape(image.getpalette() or [], (-1, 3)).astype(np.uint8)
            return values, np.pad(palette, [(0, 256 - len(palette)), (0, 0)])[values]
    if values.ndim == 2:
        return (values if values.dtype == np.uint8 else values.astype(np.uint16)), None
    if values.shape[2] < 3:  # grey with alpha
        return values[..., 0], None
    colors = values[..., :3]
    is_grey = (colors == colors[..., :1]).all()
    return (colors[..., 0] if is_grey else None), colors


def read_ids(path: StrPath) -> np.ndarray:
    """The integers [H, W] stored in a grey or palette PNG."""
    ids, _ = read_stored(path)
    if ids is None:
        raise UserError(f"{path} holds colours, not numbers. Save it as a grey PNG.")
    return ids


def read_depth(path: StrPath, steps_per_m: float = DEPTH_STEPS_PER_M) -> np.ndarray:
    """A 16-bit PNG, by default in KITTI's encoding, as float32 [H, W]. 0 means no value."""
    values = read_ids(path)
    if values.dtype != np.uint16:
        raise UserError(f"{path} has 8 bits a pixel. Save it as a 16-bit PNG of metres x 256.")
    return values.astype(np.float32) / steps_per_m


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
    """The one resize: bilinear to a near multiple of the size, then the mean of each block.

    `layers.resampling.to_network_size` is the same inside a graph, for inference and exports.
    """
    if image.shape[:2] == (height, width):
        return image
    down, across = resizing_block(image.shape[:2], (height, width))

    def resize(values: np.ndarray) -> np.ndarray:
        # In float32, because OpenCV's 8-bit resizes round in their own way at each stage.
        larger = resize_bilinear(values.astype(np.float32), down * height, across * width)
        return cv2.convertScaleAbs(
            cv2.resize(larger, (width, height), interpolation=cv2.INTER_AREA)
        )

    # A channel at a time: a whole photo in float32 takes over half a gigabyte.
    return cv2.merge([resize(channel) for channel in cv2.split(image)])


def resizing_block(old: Sequence[int], new: Sequence[int]) -> tuple[int, int]:
    """How many pixels `to_network_size` averages, down and across. Sizes are (height, width)."""
    ratios = old[0] / new[0], old[1] / new[1]
    nearest = max(1, int(max(ratios) + 0.5))
    return min(nearest, math.ceil(ratios[0])), min(nearest, math.ceil(ratios[1]))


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

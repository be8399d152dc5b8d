"""ROS's Image and CompressedImage messages as RGB, of 8 or 16 bits as they were recorded."""

from __future__ import annotations

import io
import re
from typing import Any

import cv2
import numpy as np
from PIL import Image

from mtdepth.errors import UserError
from mtdepth.io.limits import check_pixels

# An encoding without its bits: its channels, and OpenCV's conversion to RGB.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUYV),
}
_OTHER_NAMES = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc1": "mono16",
    "16uc3": "bgr16",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
_DECODED_LAYOUTS = {1: "mono", 3: "bgr", 4: "bgra"}  # by the channels that OpenCV returns


def decode(message: Any, source: str) -> np.ndarray:
    if hasattr(message, "encoding"):
        pixels, layout = _unpack(message, source)
    else:
        pixels, layout = _decompress(message, source)
    conversion = _LAYOUTS[layout][1]
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise _damaged(source, f"its size does not suit {layout}") from error


def may_have_16_bits(message: Any) -> bool:
    if hasattr(message, "encoding"):
        return "16" in message.encoding
    start = bytes(message.data[:25])
    return start.startswith(b"\x89PNG") and start[24:] == b"\x10"  # the bit depth in its header


def _layout_and_bits(encoding: str) -> tuple[str, int]:
    name = _OTHER_NAMES.get(encoding.lower(), encoding.lower())
    return re.sub("(8|16)$", "", name), 16 if name.endswith("16") else 8


def _unpack(message: Any, source: str) -> tuple[np.ndarray, str]:
    layout, bits = _layout_and_bits(message.encoding)
    if layout not in _LAYOUTS:
        raise UserError(
            f"{source} has the encoding {message.encoding!r:.40}, which is not supported. Give "
            "--topics with mono, RGB, BGR, Bayer or YUV 4:2:2 images."
        )
    width, height, channels = message.width, message.height, _LAYOUTS[layout][0]
    check_pixels(width, height, source)
    row_bytes = width * channels * bits // 8
    step = message.step or row_bytes  # rows may be padded
    if not (height and 0 < row_bytes <= step and step * height <= len(message.data)):
        raise _damaged(
            source, f"{len(message.data):,} bytes for {width}x{height} {message.encoding}"
        )
    rows = np.ascontiguousarray(message.data[: step * height].reshape(height, step)[:, :row_bytes])
    if bits == 16:
        rows = rows.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16)
    return rows.reshape(height, width, channels), layout


def _decompress(message: Any, source: str) -> tuple[np.ndarray, str]:
    """`format` is "jpeg", or such as "rgb8; jpeg compressed bgr8": as taken, then as stored."""
    try:
        with Image.open(io.BytesIO(message.data)) as header:
            check_pixels(*header.size, source)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise _damaged(source, f"{message.format!r:.40} data that is not JPEG or PNG") from error
    pixels = cv2.imdecode(message.data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise _damaged(source, "it is cut short")
    taken, _, stored = message.format.partition(";")
    layout = _DECODED_LAYOUTS[np.atleast_3d(pixels).shape[2]]
    if layout == "mono" and (mosaic := _layout_and_bits(taken)[0]).startswith("bayer"):
        layout = mosaic if mosaic in _LAYOUTS else layout
    if layout == "bgr" and "compressed rgb" in stored:
        layout = "rgb"
    return pixels, layout


def _damaged(source: str, evidence: str) -> UserError:
    return UserError(
        f"{source} is not an image that can be read ({evidence}). Give --topics with raw, JPEG or "
        "PNG images, or filter the damaged message out of the bag."
    )

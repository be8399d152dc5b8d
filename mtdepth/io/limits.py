"""Sizes past which input is refused before it is read. All are far above real use."""

from mtdepth.errors import UserError

IMAGE_PIXELS = 64_000_000
LIST_LINES = 2_000_000
LIST_BYTES = 512 * 2**20
SETTINGS_BYTES = 4 * 2**20  # a calibration, a class table or a flag file
TABLE_BYTES = 128 * 2**20  # a log of speeds or poses
NETWORK_PIXELS = 2048 * 2048


def check_pixels(width: int, height: int, source: object) -> None:
    if width * height > IMAGE_PIXELS:
        raise UserError(
            f"{source} is {width}x{height}, over the limit of {IMAGE_PIXELS:,} pixels. "
            "Scale it down."
        )

"""Which values of a 16-bit image are black and white.

Machine-vision, infrared and thermal cameras put 10, 12 or 14 bits into 16-bit files, and the
file does not say how many.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mtdepth.errors import UserError

BIT_DEPTHS = 8, 10, 12, 14, 16
LARGEST = 2**16 - 1
OUTLIER_PERCENT = 0.1  # hot and dead pixels do not set the range
MIN_MARGIN = 128  # around a narrow band, so that noise is never stretched into a picture
MAX_CLIPPED_SHARE = 0.25


def levels(pixels: np.ndarray) -> tuple[int, int]:
    """An image's lowest and highest values, less its outliers."""
    low, high = np.percentile(pixels[::3, ::3], [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    return int(low), int(high)


@dataclass(frozen=True)
class PixelRange:
    black: int
    white: int

    @classmethod
    def holding(cls, low: int, high: int) -> PixelRange:
        """The fewest bits that hold these values; or, for a band far above black such as a
        thermal camera's, that band with a margin."""
        if high > 255 and low > high / 2:
            margin = max(MIN_MARGIN, (high - low) // 4)
            return cls(low - margin, min(high + margin, LARGEST))
        bits = next(bits for bits in BIT_DEPTHS if high < 2**bits)
        return cls(0, 2**bits - 1)

    def __str__(self) -> str:
        bits = self.white.bit_length()
        if (self.black, self.white) == (0, 2**bits - 1):
            return f"{bits}-bit (0 to {self.white})"
        return f"{self.black} to {self.white}"

    def to_bytes(self, pixels: np.ndarray, source: object) -> np.ndarray:
        """uint16 `pixels` as uint8. An image that lies well outside the range is refused."""
        spread = pixels[::3, ::3]
        if np.mean((spread < self.black) | (spread > self.white)) > MAX_CLIPPED_SHARE:
            raise UserError(
                f"{source} is {PixelRange.holding(*levels(pixels))}, and its model or dataset is "
                f"{self}. Record it in the same pixel format, or convert it to 8 bits."
            )
        steps = (np.arange(LARGEST + 1) - self.black) * 256 // (self.white - self.black + 1)
        return steps.clip(0, 255).astype(np.uint8)[pixels]

    def to_json(self) -> list[int]:
        return [self.black, self.white]

    @classmethod
    def from_json(cls, values: dict[str, Any], source: object) -> PixelRange | None:
        """The "pixel_range" of a calibration or a model's card, if it has one."""
        match values.get("pixel_range"):
            case None:
                return None
            case [int(black), int(white)] if 0 <= black < white <= LARGEST:
                return cls(black, white)
        raise UserError(
            f'{source}: "pixel_range" must be the values of black and white, such as [0, 4095] '
            "for 12 bits."
        )

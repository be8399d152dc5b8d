"""The size at which a Transformers model is shown an image, from its config files."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

SIZE_MULTIPLE = 32
SEGFORMER_LONGEST_PX = 2048  # as in its authors' tests, on Cityscapes and on ADE20K
_LIMITS = ("shortest_edge", "longest_edge", "max_height", "max_width")


@dataclass(frozen=True)
class InputSize:
    """One exact size, or else the largest of the image's own shape within the limits."""

    exact: tuple[int, int] | None = None
    shortest_edge: float = math.inf
    longest_edge: float = math.inf
    max_height: float = math.inf
    max_width: float = math.inf

    @classmethod
    def of(
        cls, axes: list[Any], config: dict[str, Any], processing: dict[str, Any]
    ) -> InputSize | NearestSize:
        """`axes` are the height and width of the ONNX input: numbers if they are fixed."""
        if all(isinstance(side, int) for side in axes):
            return cls((axes[0], axes[1]))
        size = processing.get("size")
        if size is None or not processing.get("do_resize", True):
            return cls()
        if isinstance(size, int):
            size = [size, size]
        if isinstance(size, list):
            size = dict(zip(("height", "width"), size, strict=True))
        sides = {name: int(value) for name, value in size.items() if value is not None}
        if min(sides.values()) < 1:
            raise ValueError(f"size is {size}")
        if limits := {name: sides[name] for name in _LIMITS if name in sides}:
            return cls(None, **limits)
        height, width = sides["height"], sides["width"]
        if processing.get("keep_aspect_ratio"):
            return NearestSize(height, width, int(processing.get("ensure_multiple_of", 1)))
        if config.get("model_type", "segformer") != "segformer":
            return cls((height, width))
        # SegFormer's size is that of its training crops. It never saw a squashed image.
        return cls(None, min(height, width), max(height, width, SEGFORMER_LONGEST_PX))

    def for_image(self, height: int, width: int) -> tuple[int, int]:
        if self.exact:
            return self.exact
        scale = min(
            self.shortest_edge / min(height, width),
            self.longest_edge / max(height, width),
            self.max_height / height,
            self.max_width / width,
        )
        if scale == math.inf:
            scale = 1
        return _rounded(height * scale), _rounded(width * scale)


@dataclass(frozen=True)
class NearestSize:
    """DPT's rule: keep the image's shape, and meet whichever side needs the least scaling."""

    height: int
    width: int
    multiple: int

    def for_image(self, height: int, width: int) -> tuple[int, int]:
        scale = min(self.height / height, self.width / width, key=lambda x: abs(1 - x))
        return _rounded(height * scale, self.multiple), _rounded(width * scale, self.multiple)


def _rounded(pixels: float, multiple: int = SIZE_MULTIPLE) -> int:
    return max(1, round(pixels / multiple)) * multiple

"""A dataset, as a list of samples whose paths have been checked."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.masks import read_mask
from mtdepth.images import read_image
from mtdepth.io.pixel_range import PixelRange

if TYPE_CHECKING:
    from mtdepth.data.layouts.base import Layout

SHOWN_FAULTS = 4


@dataclass(frozen=True, slots=True)
class Sample:
    images: tuple[str, ...]  # left, then right if it is wanted; relative to the root
    labels: tuple[str | None, ...]  # each view's label PNG, if it has one
    camera: Camera | None  # None where it is known only from the image's size, or not needed
    frame: str | None  # its name in a public recording, such as KITTI's drive and frame number
    fault: str | None = None  # why the sample cannot be used, and the fix

    @property
    def name(self) -> str:
        return self.images[0]


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: Layout
    samples: Sequence[Sample]
    classes: ClassTable | None
    pixel_range: PixelRange | None = None  # of its 16-bit images
    mask_files: tuple[Path, ...] = ()  # the user's, for the left view and the right

    @property
    def views(self) -> int:
        return len(self.samples[0].images)

    @functools.cached_property
    def masks(self) -> list[np.ndarray]:
        return [read_mask(path) for path in self.mask_files]

    def read(self, name: str) -> np.ndarray:
        """One of its images, as uint8 RGB."""
        return read_image(self.root / name, self.pixel_range)

    def with_samples(self, samples: Sequence[Sample]) -> Dataset:
        return dataclasses.replace(self, samples=samples)

    def kept_rows(self, height: int) -> int:
        """How many of an image's rows, from the top, the network sees."""
        return int(height * self.layout.top_share)

    def refuse_faults(self, way_out: str = "") -> None:
        """Raise one error for all the faulty samples, if there are any."""
        faults = [sample.fault for sample in self.samples if sample.fault]
        if not faults:
            return
        causes = list(dict.fromkeys(faults))
        lines = [f"{len(faults):,} of {len(self.samples):,} samples in {self.root} are bad:"]
        lines += [f"  {cause}" for cause in causes[:SHOWN_FAULTS]]
        if len(causes) > SHOWN_FAULTS:
            lines.append(f"  ... and {len(causes) - SHOWN_FAULTS:,} more.")
        if way_out and len(faults) < len(self.samples):
            lines.append(way_out)
        raise UserError("\n".join(lines))

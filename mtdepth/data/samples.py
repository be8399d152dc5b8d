"""A dataset, as a list of samples whose paths have been checked."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.masks import read_mask, shared_border
from mtdepth.images import digest, read_image
from mtdepth.io.cache import cache_key
from mtdepth.io.parallel import evenly
from mtdepth.io.pixel_range import PixelRange

if TYPE_CHECKING:
    from mtdepth.data.layouts.base import Layout

SHOWN_FAULTS = 4
BORDER_SAMPLES = 16


@dataclass(frozen=True, slots=True, eq=False)
class Moment:
    """Where a frame lies among its neighbours in a video. Lengths are in metres, but for a stereo
    pair, whose baseline gives the scale later."""

    neighbours: tuple[str, ...]  # their images, the nearest first
    motions: np.ndarray  # [neighbours, 4, 4]: from its camera to theirs
    inverse_depth: float  # of its typical corner
    ground: np.ndarray | None  # the recording's plane, if it is steady: see `motion.ground`
    scale_digest: str  # of the height and the files that gave the metres

    @property
    def key(self) -> object:
        """Part of a cache key."""
        ground = None if self.ground is None else self.ground.tolist()
        return digest(self.motions), self.inverse_depth, ground, self.scale_digest


@dataclass(frozen=True, slots=True)
class Sample:
    images: tuple[str, ...]  # left, then right if it is wanted; relative to the root
    labels: tuple[str | None, ...]  # each view's label PNG, if it has one
    camera: Camera | None  # None where it is known only from the image's size, or not needed
    frame: str | None  # its name in a public recording, such as KITTI's drive and frame number
    fault: str | None = None  # why the sample cannot be used, and the fix
    moment: Moment | None = None  # once `data.tracing` has found it
    is_taught: bool = False  # whether a teacher gives its depth, in place of a pair or motion

    @property
    def teaches_depth(self) -> bool:
        return len(self.images) == 2 or self.moment is not None or self.is_taught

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

    @functools.cached_property
    def borders(self) -> list[np.ndarray | None]:
        """For each view, the mask of a black border that all its images have."""
        return [shared_border(self._spread(view)) for view in range(self.views)]

    @functools.cached_property
    def reading_key(self) -> str:
        """Part of a cache key: all that shapes how an image is read, besides its file."""
        borders = [None if mask is None else digest(mask) for mask in self.borders]
        return cache_key((self.layout.name, self.pixel_range, borders), *self.mask_files)

    def _spread(self, view: int) -> Iterator[np.ndarray]:
        for sample in evenly(self.samples, BORDER_SAMPLES):
            with contextlib.suppress(UserError):  # the sample's own decode reports it
                yield self.read(sample.images[view])

    def read(self, name: str) -> np.ndarray:
        """One of its images, as uint8 RGB."""
        return read_image(self.root / name, self.pixel_range)

    def first_readable(self) -> tuple[Sample, tuple[int, int]]:
        """A sound sample, and its image's (width, height)."""
        failure = None
        for sample in (sample for sample in self.samples if not sample.fault):
            try:
                height, width = self.read(sample.name).shape[:2]
            except UserError as error:  # the decode reports it, with the others
                failure = failure or error
            else:
                return sample, (width, height)
        raise UserError(f"No image in {self.root} can be read. {failure}")

    def with_samples(self, samples: Sequence[Sample]) -> Dataset:
        """The same dataset, which keeps the borders that it has found, with other samples."""
        changed = copy.copy(self)
        object.__setattr__(changed, "samples", samples)
        return changed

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

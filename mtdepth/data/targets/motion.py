"""Hints from motion: a frame's depth, from the frames before or after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.data.decoding import Decoded, kept_camera
from mtdepth.data.frames import LONE_HINTS
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.base import Made
from mtdepth.data.targets.hints import Hints
from mtdepth.data.targets.labels import Labels
from mtdepth.data.views import as_matching_view, matching_view
from mtdepth.errors import UserError
from mtdepth.images import resize_nearest
from mtdepth.io.files import StrPath
from mtdepth.motion.depth import Neighbour, inverse_depth_of
from mtdepth.motion.flow import matching_camera
from mtdepth.motion.movers import with_movers_grounded

MIN_SHARE = 0.1  # of the pixels. With fewer hints, a frame's motion is probably wrong
AGREEMENT = 1.15  # a factor


@dataclass(frozen=True)
class MotionHints:
    """One over the depth in metres, for a lone camera. Its disparity needs a reference baseline."""

    dataset: Dataset = field(repr=False)
    classes: ClassTable | None  # the dataset's, which are part of the cache key
    name = LONE_HINTS

    def sources(self, sample: Sample) -> Sequence[StrPath | None]:
        return [*_neighbour_files(self.dataset, sample), sample.labels[0]]

    def make(self, sample: Sample, decoded: Decoded, height: int, width: int) -> Made:
        assert sample.moment
        values = motion_hints(self.dataset, sample, decoded, width)
        values = resize_nearest(values, height, width).clip(max=1000)
        note = {"share": float(np.mean(values > 0)), "digests": [sample.moment.scale_digest]}
        return Made([values.astype(np.float16)], note)


@dataclass(frozen=True)
class HintsFromBoth:
    """A pair's stereo hints, with the left view's motion where it adds to them."""

    dataset: Dataset = field(repr=False)
    stereo: Hints
    name = "hints"

    def sources(self, sample: Sample) -> Sequence[StrPath | None]:
        return _neighbour_files(self.dataset, sample)

    def make(self, sample: Sample, decoded: Decoded, height: int, width: int) -> Made:
        left, right = self.stereo.make(sample, decoded, height, width).maps
        if sample.moment:
            motion = motion_hints(self.dataset, sample, decoded, width, ground_movers=False)
            left = merged(left.astype(np.float32), resize_nearest(motion, height, width))
        return Made([left.astype(np.float16), right], {})


def has_enough_hints(share: float) -> bool:
    return share >= MIN_SHARE


def merged(stereo: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """`motion`, in any unit, fills the gaps of `stereo`, and is averaged in where they agree.

    Where they do not, the thing may move, and `stereo` stands.
    """
    both = (stereo > 0) & (motion > 0)
    if not has_enough_hints(both.mean()):
        return stereo
    motion = motion * np.median(stereo[both] / motion[both])
    agree = (motion < stereo * AGREEMENT) & (motion > stereo / AGREEMENT)
    return np.where(agree, (stereo + motion) / 2, np.where(stereo > 0, stereo, motion))


def motion_hints(
    dataset: Dataset, sample: Sample, decoded: Decoded, width: int = 0, ground_movers: bool = True
) -> np.ndarray:
    """Inverse depth at the size of matching, which is at least `width`. 0 where there is none."""
    moment = sample.moment
    assert moment
    whole = kept_camera(dataset, sample, decoded.size)
    camera = matching_camera(whole, width)
    grey, shown = as_matching_view(decoded.images[0], decoded.masks, camera.size)
    neighbours = []
    for name, motion in zip(moment.neighbours, moment.motions, strict=True):
        view = matching_view(dataset, name, whole.size, camera.size)
        if view is None:
            raise UserError(f"{dataset.root / name} can no longer be read. Restore it.")
        neighbours.append(Neighbour(view, motion))
    values = inverse_depth_of(grey, neighbours, camera, moment.inverse_depth, moment.ground)
    if dataset.classes and ground_movers:
        labels = resize_nearest(Labels(dataset.classes).read(sample, decoded)[0], *grey.shape)
        values = with_movers_grounded(values, labels, dataset.classes, camera, moment.ground)
    return values * shown


def _neighbour_files(dataset: Dataset, sample: Sample) -> list[StrPath]:
    return [dataset.root / name for name in sample.moment.neighbours] if sample.moment else []

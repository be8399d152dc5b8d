"""The cameras that a model carries, and their mounting, from those of its training samples."""

from __future__ import annotations

import collections
import dataclasses
import logging
from collections.abc import Sequence

from mtdepth.data.decoding import camera_of
from mtdepth.data.matching import Matcher
from mtdepth.data.samples import Dataset
from mtdepth.data.store import Record
from mtdepth.geometry.camera import Camera
from mtdepth.geometry.mounting import Mounting
from mtdepth.motion.ground import steady_plane
from mtdepth.recipes import Recipe

log = logging.getLogger(__name__)

ALIKE = 0.03  # KITTI's days differ by less than this share, in focal length and in baseline


def stereo_baseline_m(datasets: Sequence[Dataset]) -> float:
    """The commonest baseline of the datasets' pairs, or 0 if they have none."""
    counts = collections.Counter[float]()
    for dataset in (dataset for dataset in datasets if dataset.views == 2):
        sample, size = dataset.first_readable()
        usual = sample.camera or camera_of(dataset, sample, size)
        counts.update((each.camera or usual).baseline_m for each in dataset.samples)
    return counts.most_common(1)[0][0] if counts else 0.0


def cameras_of(records: Sequence[Record], recipe: Recipe, baseline_m: float) -> tuple[Camera, ...]:
    """The commonest camera of each image size. The first, the commonest of all, is the reference.

    A lone camera takes `baseline_m`. With `recipe.reference_camera`, the network predicts for the
    reference's baseline at every size.
    """
    counts = collections.Counter(
        record.camera if record.camera.baseline_m else _with_baseline(record.camera, baseline_m)
        for record in records
        if record.camera
    )
    by_size: dict[tuple[int, int], Camera] = {}
    for camera, _ in counts.most_common():
        by_size.setdefault(camera.size, camera)
    if not by_size:
        return ()
    cameras = list(by_size.values())
    reference = cameras[0]
    if lenses := sum(n for c, n in counts.items() if _differ(c.fx, by_size[c.size].fx)):
        log.warning(
            "%d samples have another focal length than most of their image size. The model gives "
            "metres for their camera only with --focal_px.",
            lenses,
        )
    if recipe.reference_camera:
        return tuple(_with_baseline(camera, reference.baseline_m) for camera in cameras)
    if rigs := sum(n for c, n in counts.items() if _differ(c.baseline_m, reference.baseline_m)):
        log.warning(
            "%d pairs have another baseline than %.3f m, and this recipe learns disparity without "
            "telling rigs apart, so they blur its metres. --reference_camera converts them.",
            *(rigs, reference.baseline_m),
        )
    return tuple(cameras)


def mounting_of(records: Sequence[Record], cameras: Sequence[Camera]) -> Mounting | None:
    """The height and pitch of the reference camera, if its samples agree on them."""
    own = [r for r in records if r.camera and r.camera.size == cameras[0].size]
    # Pairs are matched anew: `paper` has no hints, and a small network's are too coarse.
    paired = {record.store for record in own if len(record.sample.images) == 2}
    grounds = {store: Matcher(store.dataset).ground() for store in paired}
    plane = steady_plane(
        [r.ground if grounds.get(r.store) is None else grounds[r.store] for r in own]
    )
    return None if plane is None else Mounting.of_plane(plane)


def _with_baseline(camera: Camera, baseline_m: float) -> Camera:
    return dataclasses.replace(camera, baseline_m=baseline_m)


def _differ(value: float, other: float) -> bool:
    return abs(value / other - 1) > ALIKE

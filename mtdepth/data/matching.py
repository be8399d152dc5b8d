"""What a folder's right views tell: each frame's depth, and the ground under the camera."""

from __future__ import annotations

import numpy as np

from mtdepth.data.decoding import view_masks
from mtdepth.data.finder import Finder
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.hints import stereo_hints
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.motion.flow import matching_camera
from mtdepth.motion.ground import ground_in, steady_plane

MAX_DISPARITY = 0.3  # of the width
GROUND_PAIRS = 16


class Matcher:
    """Stereo matching, through the cache. Any thread may use it."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._finder, self._cache = dataset, Finder(dataset.root), Cache()

    def inverse_depth(self, sample: Sample) -> np.ndarray | None:
        """At the size of its `matching_camera`, with 0 for no value. None if it is no pair."""
        dataset, camera = self._dataset, sample.camera
        right = self._finder.find(dataset.layout.right_of(sample.name))
        if sample.fault or right in (None, sample.name) or not (camera and camera.baseline_m):
            return None
        names, (width, height) = (sample.name, str(right)), matching_camera(camera).size

        def make() -> Entry:
            images = [dataset.read(name) for name in names]
            if images[0].shape != images[1].shape:
                return {}, None
            shown = view_masks(dataset, images)
            hints = stereo_hints(images[0], images[1], height, width, MAX_DISPARITY, shown)
            return {"disparity": hints[0]}, None

        settings = "matched", width, height, dataset.reading_key
        arrays, _ = self._cache.get(cache_key(settings, *(dataset.root / n for n in names)), make)
        return arrays["disparity"].astype(np.float32) / camera.depth_m(1.0) if arrays else None

    def ground(self) -> np.ndarray | None:
        """The steady plane that a few pairs show, if any: see `motion.ground`."""

        def plane(sample: Sample) -> np.ndarray | None:
            inverse_depth = self.inverse_depth(sample)
            if inverse_depth is None or sample.camera is None:
                return None
            return ground_in(inverse_depth, matching_camera(sample.camera))

        return steady_plane(list(thread_map(plane, evenly(self._dataset.samples, GROUND_PAIRS))))

"""A sample's cache entries: one for its images, and one for each target, so that new labels do
not mean matching the pairs again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.data.decoding import Decoded, kept_camera
from mtdepth.data.frames import FRAMES, by_frame
from mtdepth.data.packing import packed, unpacked
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.base import Derived, Target
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.images import to_network_size
from mtdepth.io.cache import Cache, Entry, cache_key

IMAGES = "images"  # the name of that entry, beside the targets' names


@dataclass(frozen=True)
class Plan:
    """What is made of each sample of a dataset, in the order of making."""

    dataset: Dataset
    size: tuple[int, int]  # the network's height and width
    targets: dict[str, Target]
    derived: dict[str, Derived]

    def keys(self) -> list[dict[str, str]]:
        """Each sample's cache keys, by the entry's name. A faulty sample has none."""
        dataset = self.dataset
        shared = cache_key((self.size, dataset.reading_key))
        settings = {name: cache_key(target) for name, target in self.targets.items()}

        def keys_of(sample: Sample) -> dict[str, str]:
            paths = (dataset.root / name for name in sample.images)
            images = cache_key((shared, sample.camera and sample.camera.size), *paths)
            keys, moment = {IMAGES: images}, sample.moment and (sample.moment.key, sample.camera)
            for name, target in self.targets.items():
                keys[name] = cache_key((images, settings[name], moment), *target.sources(sample))
            for name, derived in self.derived.items():
                keys[name] = cache_key((keys, derived, sample.camera))
            return keys

        return [{} if sample.fault else keys_of(sample) for sample in dataset.samples]


class Entries:
    """One sample's entries: from the cache, or else made now, with one decode for all of them."""

    def __init__(
        self,
        plan: Plan,
        cache: Cache,
        sample: Sample,
        keys: dict[str, str],
        decoded: Callable[[], Decoded],
    ) -> None:
        self._plan, self._cache, self._sample, self._keys = plan, cache, sample, keys
        self._decoded = functools.cache(decoded)
        self._made: dict[str, Entry] = {}

    def entry(self, name: str, arrays: bool = True) -> Entry:
        """As it is stored: see `data.packing`."""

        def make() -> Entry:
            earlier = self._before(name) if name in self._plan.derived else {}
            made, note = self._make(name, earlier)
            self._made[name] = packed(made, earlier), note
            return self._made[name]

        return self._made.get(name) or self._cache.get(self._keys[name], make, arrays)

    def camera(self, size: Sequence[int]) -> Camera | None:
        if not self._sample.teaches_depth:
            return None
        return kept_camera(self._plan.dataset, self._sample, (size[0], size[1]))

    def _before(self, name: str) -> dict[str, np.ndarray]:
        earlier: dict[str, np.ndarray] = {}
        for other in itertools.takewhile(lambda other: other != name, self._keys):
            earlier |= unpacked(self.entry(other)[0], earlier)
        return earlier

    def _make(self, name: str, earlier: dict[str, np.ndarray]) -> Entry:
        plan = self._plan
        if name == IMAGES:
            return self._images(self._decoded())
        if name in plan.targets:
            made = plan.targets[name].make(self._sample, self._decoded(), *plan.size)
            return by_frame(name, made.maps), made.note
        camera = self.camera(self.entry(IMAGES, arrays=False)[1]["size"])
        return plan.derived[name].derive(earlier, camera, self._decoded)

    def _images(self, decoded: Decoded) -> Entry:
        size = self._plan.size
        images = [to_network_size(image, *size) for image in decoded.images]
        arrays = dict(zip(FRAMES, images, strict=False))
        arrays |= by_frame("mask", [masks.resized(mask, *size) for mask in decoded.masks])
        return arrays, {
            "size": decoded.size,
            "digests": decoded.digests,
            "measured": decoded.measured,
            "masked": bool(decoded.masks),
        }

"""Samples at the network's size, decoded once and kept in the cache.

A sample has one cache entry for its images and one for each target, so new labels do not mean
matching the pairs again.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mtdepth.data.decoding import Decoded, decode, kept_camera
from mtdepth.data.frames import FRAMES, by_frame, geometry_of
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.base import Target
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.images import to_network_size
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.parallel import evenly, thread_map

IMAGES = "images"  # the name of that entry, beside the targets' names
MASK_VOTERS = 31  # the samples that decide which pixels the camera never shows the scene in


@dataclass(frozen=True, slots=True)
class Record:
    """A sample that has passed its decode."""

    sample: Sample
    store: Store = field(repr=False, compare=False)
    camera: Camera | None  # if it teaches depth; cut to the rows that the network sees
    keys: dict[str, str]  # of its cache entries
    notes: dict[str, dict[str, Any]]  # likewise

    @property
    def path(self) -> Path:
        return self.store.dataset.root / self.sample.name

    @property
    def horizon(self) -> float | None:
        """Its row in the network's pixels, for a lone camera that sees it over a steady ground."""
        moment = self.sample.moment
        if not (self.camera and moment) or moment.ground is None:
            return None
        camera = self.camera.resized(*self.store.size[::-1])
        row = camera.cy - camera.fy * moment.ground[2] / moment.ground[1]
        return row if 0 <= row < camera.height else None

    @property
    def is_hand_held(self) -> bool:
        """Whether it is a lone camera's, with no steady ground."""
        moment = self.sample.moment
        return len(self.sample.images) == 1 and moment is not None and moment.ground is None

    @property
    def may_be_rearranged(self) -> bool:
        return self.is_hand_held or self.horizon is not None

    @property
    def digests(self) -> list[str]:
        """Of all the files' content that it was made from."""
        return [digest for note in self.notes.values() for digest in note.get("digests", ())]

    @property
    def identities(self) -> set[str]:
        """The names under which a benchmark would know this frame."""
        return {*self.notes[IMAGES]["digests"], *filter(None, [self.sample.frame])}


class Store:
    """Makes whatever the cache lacks. Samples that fail are marked in `dataset`, and the others
    are `records`."""

    def __init__(
        self, dataset: Dataset, height: int, width: int, targets: Sequence[Target] = ()
    ) -> None:
        self.dataset, self.size = dataset, (height, width)
        self._targets = {target.name: target for target in targets}
        keys = self._keys()
        self._cache = Cache(keep=(key for own in keys for key in own.values()))
        results = thread_map(
            lambda pair: self._admit(*pair), zip(dataset.samples, keys, strict=True)
        )
        admitted = list(
            tqdm(results, "Preparing", len(keys), unit="sample", delay=1, mininterval=1)
        )
        self.records = [item for item in admitted if isinstance(item, Record)]
        self.dataset = dataset.with_samples(
            [item.sample if isinstance(item, Record) else item for item in admitted]
        )
        self._any_masked = any(record.notes[IMAGES]["masked"] for record in self.records)
        self._any_rearranged = any(record.may_be_rearranged for record in self.records)

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        """One sample, under the names that `data.frames` describes."""

        @functools.cache
        def decoded() -> Decoded:
            again = decode(self.dataset, record.sample)
            self._refuse_change(record, IMAGES, again.digests)
            return again

        def make(name: str) -> Entry:
            arrays, note = self._make(name, record.sample, decoded)
            self._refuse_change(record, name, note.get("digests"))
            return arrays, note

        arrays: dict[str, np.ndarray] = {}
        for name, key in record.keys.items():
            arrays |= self._cache.get(key, functools.partial(make, name))[0]
        if self._any_masked and not record.notes[IMAGES]["masked"]:
            arrays |= by_frame("mask", [np.ones(self.size, bool)] * self.dataset.views)
        if record.camera:
            arrays |= geometry_of(record.camera.resized(*self.size[::-1]))
        if self._any_rearranged:
            horizon = record.horizon
            arrays["left.horizon"] = np.array([np.nan if horizon is None else horizon], np.float32)
            arrays["left.hand_held"] = np.array([record.is_hand_held])
        return arrays

    def mask(self) -> np.ndarray | None:
        """Where most left views show the scene, at the network's size. None if everywhere."""
        if not self._any_masked:
            return None
        voters = evenly(self.records, MASK_VOTERS)
        mask = np.mean([self.arrays(voter)["left.mask"][..., 0] for voter in voters], 0) >= 0.5
        return None if mask.all() else mask

    def _keys(self) -> list[dict[str, str]]:
        """Each sample's cache keys, by the entry's name. A faulty sample has none."""
        dataset = self.dataset
        shared = cache_key((self.size, dataset.reading_key))
        settings = {name: cache_key(target) for name, target in self._targets.items()}

        def keys_of(sample: Sample) -> dict[str, str]:
            paths = (dataset.root / name for name in sample.images)
            images = cache_key((shared, sample.camera and sample.camera.size), *paths)
            keys, moment = {IMAGES: images}, sample.moment and (sample.moment.key, sample.camera)
            for name, target in self._targets.items():
                keys[name] = cache_key((images, settings[name], moment), *target.sources(sample))
            return keys

        return [{} if sample.fault else keys_of(sample) for sample in dataset.samples]

    def _admit(self, sample: Sample, keys: dict[str, str]) -> Record | Sample:
        if sample.fault:
            return sample
        decoded = functools.cache(lambda: decode(self.dataset, sample))
        notes = {}
        try:
            for name, key in keys.items():
                make = functools.partial(self._make, name, sample, decoded)
                notes[name] = self._cache.get(key, make, arrays=False)[1]
        except UserError as error:
            return dataclasses.replace(sample, fault=str(error))
        camera = None
        if self.dataset.views == 2 or sample.moment:
            camera = kept_camera(self.dataset, sample, tuple(notes[IMAGES]["size"]))
        return Record(sample, self, camera, keys, notes)

    def _make(self, name: str, sample: Sample, decoded: Callable[[], Decoded]) -> Entry:
        if name == IMAGES:
            return self._make_images(decoded())
        made = self._targets[name].make(sample, decoded(), *self.size)
        return by_frame(name, made.maps), made.note

    def _make_images(self, decoded: Decoded) -> Entry:
        images = [to_network_size(image, *self.size) for image in decoded.images]
        arrays = dict(zip(FRAMES, images, strict=False))
        arrays |= by_frame("mask", [masks.resized(mask, *self.size) for mask in decoded.masks])
        return arrays, {
            "size": decoded.size,
            "digests": decoded.digests,
            "measured": decoded.measured,
            "masked": bool(decoded.masks),
        }

    def _refuse_change(self, record: Record, name: str, digests: list[str] | None) -> None:
        if digests != record.notes[name].get("digests"):
            raise UserError(
                f"{record.path} or a file that goes with it changed during training. "
                "Restore it, and run the same command to resume."
            )

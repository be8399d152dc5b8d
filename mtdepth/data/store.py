"""Samples at the network's size, decoded once and kept in the cache."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from mtdepth import masks
from mtdepth.camera import Camera
from mtdepth.classes import IGNORE
from mtdepth.data.cache import Cache, Entry, cache_key
from mtdepth.data.datasets import Dataset, Sample
from mtdepth.data.decoding import camera_of, decode
from mtdepth.data.hints import stereo_hints
from mtdepth.errors import UserError
from mtdepth.images import resize_nearest, to_network_size
from mtdepth.parallel import evenly, thread_map

MASK_VOTERS = 31  # the samples that decide which pixels the camera never shows the scene in


@dataclass(frozen=True, slots=True)
class Record:
    """A sample that has passed its decode."""

    sample: Sample
    key: str
    size: tuple[int, int]
    digests: tuple[str, ...]  # of its images, then of its labels
    label_indices: tuple[int, ...]
    measured: bool  # see `Decoded`
    masked: bool

    @property
    def identities(self) -> set[str]:
        """The names under which a benchmark would know this frame."""
        return {*self.digests[: len(self.sample.images)], *filter(None, [self.sample.frame])}


class Store:
    """Decodes whatever the cache lacks. Samples that fail are marked in `dataset`, and the others
    are `records`. `hint_range` is the largest disparity that hints look for, or 0 for no hints."""

    def __init__(self, dataset: Dataset, height: int, width: int, hint_range: float) -> None:
        self.dataset, self.height, self.width, self.hint_range = dataset, height, width, hint_range
        keys = self._keys()
        cache = self._cache = Cache(keep=filter(None, keys))

        def admit(item: tuple[Sample, str | None]) -> Record | Sample:
            sample, key = item
            if key is None:
                return sample
            try:
                _, note = cache.get(key, lambda: self._make(sample), arrays=False)
            except UserError as error:
                return dataclasses.replace(sample, fault=str(error))
            size, digests, found = (tuple(note[n]) for n in ("size", "digests", "label_indices"))
            return Record(sample, key, size, digests, found, note["measured"], note["masked"])

        results = thread_map(admit, zip(self.dataset.samples, keys, strict=True))
        title = "Decoding and matching" if self.hint_range else "Decoding"
        admitted = list(tqdm(results, title, len(keys), unit="pair", delay=1, mininterval=1))
        self.records = [item for item in admitted if isinstance(item, Record)]
        self._masked = any(record.masked for record in self.records)
        self.dataset = dataset.with_samples([getattr(item, "sample", item) for item in admitted])

    def _keys(self) -> list[str | None]:
        """Each sample's cache key; None for a faulty one."""
        dataset = self.dataset
        settings = self.height, self.width, self.hint_range
        reading = dataset.layout, dataset.classes, dataset.pixel_range
        shared = cache_key((settings, reading), *dataset.mask_files)
        return [
            None
            if sample.fault
            else cache_key(
                (shared, sample.camera and sample.camera.size),
                *(dataset.root / name for name in sample.images),
                *sample.labels,
            )
            for sample in dataset.samples
        ]

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        """Its "images" [views, H, W, 3] and, if any, "labels", "hints" and "masks"
        [views, H, W, 1]. Labels and hints have no value where the mask is False."""

        def make() -> Entry:
            arrays, note = self._make(record.sample)
            if tuple(note["digests"]) != record.digests:
                raise UserError(
                    f"{self.dataset.root / record.sample.name} or a file of its pair changed "
                    "during training. Restore it, and run the same command to resume."
                )
            return arrays, note

        arrays = self._cache.get(record.key, make)[0]
        if self._masked and not record.masked:  # every sample of a batch has the same arrays
            arrays["masks"] = np.ones_like(arrays["images"][..., :1], bool)
        return arrays

    def mask(self) -> np.ndarray | None:
        """Where most left views show the scene, at the network's size. None if everywhere."""
        if not self._masked:
            return None
        voters = evenly(self.records, MASK_VOTERS)
        mask = np.mean([self.arrays(record)["masks"][0, ..., 0] for record in voters], 0) >= 0.5
        return None if mask.all() else mask

    def cameras(self) -> tuple[Camera, ...]:
        """The commonest camera of each image size, commonest first, cut as the images are."""
        counts = collections.Counter(
            camera_of(self.dataset, record.sample, record.size) for record in self.records
        )
        by_size: dict[tuple[int, int], Camera] = {}
        for camera, _ in counts.most_common():
            rows = self.dataset.kept_rows(camera.height)
            by_size.setdefault(camera.size, dataclasses.replace(camera, height=rows))
        return tuple(by_size.values())

    def _make(self, sample: Sample) -> Entry:
        decoded, size = decode(self.dataset, sample), (self.height, self.width)
        arrays = {"images": np.stack([to_network_size(image, *size) for image in decoded.images])}
        if decoded.labels:
            resized = [resize_nearest(labels, *size) for labels in decoded.labels]
            arrays["labels"] = np.stack(resized)[..., None]
        if decoded.masks:
            shown = [masks.resized(mask, *size) for mask in decoded.masks]
            arrays["masks"] = np.stack(shown)[..., None]
            if decoded.labels:
                arrays["labels"][~arrays["masks"]] = IGNORE
        if self.hint_range:
            left, right = decoded.images
            hints = stereo_hints(left, right, *size, self.hint_range, decoded.masks)
            arrays["hints"] = hints[..., None]
        return arrays, {
            "size": decoded.size,
            "digests": decoded.digests,
            "label_indices": decoded.label_indices,
            "measured": decoded.measured,
            "masked": bool(decoded.masks),
        }

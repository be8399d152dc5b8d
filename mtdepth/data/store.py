"""Samples at the network's size, decoded once and kept in the cache."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mtdepth.data.decoding import Decoded, decode
from mtdepth.data.entries import IMAGES, Entries, Plan
from mtdepth.data.frames import DEPTHS, LONE_HINTS, by_frame, geometry_of, inverse_depth_hints
from mtdepth.data.packing import unpacked
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.base import Derived, Target
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io.cache import Cache
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.motion.ground import ground_in, steady_plane

GROUND_VOTERS = 48  # the samples that decide whether the ground is steady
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
    def ground(self) -> np.ndarray | None:
        """The plane under its camera, if that is steady: see `motion.ground`."""
        moment = self.sample.moment
        return moment.ground if moment and len(self.sample.images) == 1 else self.store.ground

    @property
    def horizon(self) -> float | None:
        """Its row in the network's pixels, for a camera that sees it over a steady ground."""
        if not self.camera or self.ground is None:
            return None
        camera = self.camera.resized(*self.store.size[::-1])
        row = camera.cy - camera.fy * self.ground[2] / self.ground[1]
        return row if 0 <= row < camera.height else None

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
        self,
        dataset: Dataset,
        height: int,
        width: int,
        targets: Sequence[Target] = (),
        derived: Sequence[Derived] = (),
    ) -> None:
        self.dataset, self.size = dataset, (height, width)
        by_name = {each.name: each for each in targets}, {each.name: each for each in derived}
        self._plan = Plan(dataset, self.size, *by_name)
        keys = self._plan.keys()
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
        has_map = {LONE_HINTS, *DEPTHS} & {*self._plan.targets, *self._plan.derived}
        self._has_depth = bool(has_map) and any(record.camera for record in self.records)

    def arrays(self, record: Record) -> dict[str, np.ndarray]:
        """One sample, under the names that `data.frames` describes."""
        arrays = self._stored(record)
        if self._any_masked and not record.notes[IMAGES]["masked"]:
            arrays |= by_frame("mask", [np.ones(self.size, bool)] * self.dataset.views)
        if record.camera:
            arrays |= geometry_of(record.camera.resized(*self.size[::-1]))
        if self._has_depth:
            horizon = record.horizon
            arrays["left.horizon"] = np.array([np.nan if horizon is None else horizon], np.float32)
            arrays["left.hand_held"] = np.array([record.ground is None])
        return arrays

    @functools.cached_property
    def ground(self) -> np.ndarray | None:
        """The steady plane that the hints of its pairs show, or else the teacher's depth."""
        if not self._has_depth:
            return None
        planes = []
        for record in evenly(self.records, GROUND_VOTERS):
            assert record.camera
            arrays = self._stored(record)
            inverse_depth = inverse_depth_hints(arrays, "left", record.camera)
            if inverse_depth is None:
                inverse_depth = arrays["left.teacher"][..., 0].astype(np.float32)
            planes.append(ground_in(inverse_depth, record.camera.resized(*self.size[::-1])))
        return steady_plane(planes)

    def mask(self) -> np.ndarray | None:
        """Where most left views show the scene, at the network's size. None if everywhere."""
        if not self._any_masked:
            return None
        voters = evenly(self.records, MASK_VOTERS)
        mask = np.mean([self.arrays(voter)["left.mask"][..., 0] for voter in voters], 0) >= 0.5
        return None if mask.all() else mask

    def _admit(self, sample: Sample, keys: dict[str, str]) -> Record | Sample:
        if sample.fault:
            return sample
        entries = Entries(
            self._plan, self._cache, sample, keys, lambda: decode(self.dataset, sample)
        )
        try:
            notes = {name: entries.entry(name, arrays=False)[1] for name in keys}
        except UserError as error:
            return dataclasses.replace(sample, fault=str(error))
        return Record(sample, self, entries.camera(notes[IMAGES]["size"]), keys, notes)

    def _stored(self, record: Record) -> dict[str, np.ndarray]:
        def decoded() -> Decoded:
            again = decode(self.dataset, record.sample)
            _refuse_change(record, IMAGES, again.digests)
            return again

        entries = Entries(self._plan, self._cache, record.sample, record.keys, decoded)
        arrays: dict[str, np.ndarray] = {}
        for name in record.keys:
            stored, note = entries.entry(name)
            _refuse_change(record, name, note.get("digests"))
            arrays |= unpacked(stored, arrays)
        return arrays


def _refuse_change(record: Record, name: str, digests: list[str] | None) -> None:
    if digests != record.notes[name].get("digests"):
        raise UserError(
            f"{record.path} or a file that goes with it changed during training. "
            "Restore it, and run the same command to resume."
        )

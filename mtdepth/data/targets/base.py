"""What a kind of target must say about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mtdepth.data.decoding import Decoded
from mtdepth.data.samples import Sample
from mtdepth.geometry.camera import Camera
from mtdepth.io.cache import Entry
from mtdepth.io.files import StrPath


class Made(NamedTuple):
    maps: Sequence[np.ndarray]  # [H, W] for each view, with no value where its mask hides
    note: dict[str, Any]  # JSON. Its "digests", if any, tell a resumed run that the data changed


class Target(Protocol):
    """A map that teaches the network, made once for each sample and cached.

    Its `repr` is part of its cache key, so make it a dataclass of its settings.
    """

    @property
    def name(self) -> str:
        """Its name in a batch."""

    def sources(self, sample: Sample) -> Sequence[StrPath | None]:
        """The files that it is made from, besides the sample's images."""

    def make(self, sample: Sample, decoded: Decoded, height: int, width: int) -> Made:
        """At the network's size. A `UserError` marks the sample as faulty."""


class Derived(Protocol):
    """Arrays that are made from a sample's other arrays, and cached as a target's are."""

    @property
    def name(self) -> str:
        """Of its cache entry and its note."""

    def derive(
        self,
        arrays: Mapping[str, np.ndarray],
        camera: Camera | None,
        decoded: Callable[[], Decoded],
    ) -> Entry:
        """New or changed arrays, under their names in a batch, and a note."""

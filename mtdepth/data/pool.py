"""The samples of several datasets as one supply, in which all have the same arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from mtdepth.core.classes import IGNORE, ClassTable
from mtdepth.data.frames import FRAMES, LONE_HINTS
from mtdepth.data.store import Record, Store

Arrays = dict[str, np.ndarray]


class Pool:
    """A lone frame among pairs is its own right view: its pose says that it has no baseline.

    Args:
        stores: One for each dataset.
        classes: The table that all labels are brought to. By default, every dataset's classes.
        baseline_m: A lone frame's "hints" are the disparity that a rig of this baseline would see.
    """

    def __init__(
        self, stores: Sequence[Store], classes: ClassTable | None = None, baseline_m: float = 0.0
    ) -> None:
        self.stores, self.baseline_m = stores, baseline_m
        self.records = [record for store in stores for record in store.records]
        self.classes = classes or all_classes([store.dataset.classes for store in stores])
        self._lookups = {store: _lookup(store.dataset.classes, self.classes) for store in stores}
        examples = [self._own_arrays(store.records[0]) for store in stores if store.records]
        self._absent = {name: _absent(name, x) for one in examples for name, x in one.items()}

    @property
    def names(self) -> Collection[str]:
        """Of a batch's arrays."""
        return self._absent.keys()

    def batch(self, records: Sequence[Record], only: str = "") -> Arrays:
        """All the arrays, or `only` those of one frame."""
        samples = [self._completed(self._own_arrays(record)) for record in records]
        wanted = (name for name in self.names if name.startswith(only))
        return {name: np.stack([sample[name] for sample in samples]) for name in wanted}

    def mask(self) -> np.ndarray | None:
        """Where every camera shows the scene, at the network's size. None if everywhere."""
        teaching = [store for store in self.stores if any(r.camera for r in store.records)]
        masks = [mask for store in teaching or self.stores if (mask := store.mask()) is not None]
        return np.all(masks, axis=0) if masks else None

    def _own_arrays(self, record: Record) -> Arrays:
        arrays = record.store.arrays(record)
        if record.camera:
            baseline_m = record.camera.baseline_m or self.baseline_m
            factor = dataclasses.replace(record.camera, baseline_m=baseline_m).depth_m(1.0)
            for name in [name for name in arrays if name.endswith((LONE_HINTS, ".teacher"))]:
                disparity = arrays.pop(name).astype(np.float32) * factor
                arrays[name.replace(LONE_HINTS, "hints")] = disparity.astype(np.float16)
        if "left.teacher" in arrays:
            arrays.setdefault("left.hints", arrays["left.teacher"])
        if (lookup := self._lookups[record.store]) is not None:
            arrays |= {name: lookup[x] for name, x in arrays.items() if name.endswith(".labels")}
        return arrays

    def _completed(self, own: Arrays) -> Arrays:
        arrays = self._absent | own
        left, right = FRAMES
        if right not in own:
            lefts = [name for name in arrays if name.startswith(left)]
            arrays |= {right + name.removeprefix(left): arrays[name] for name in lefts}
        return arrays


def all_classes(tables: Sequence[ClassTable | None]) -> ClassTable | None:
    """The first table's classes, then the others' that it lacks. Classes are known by name."""
    present = [table for table in tables if table]
    if not present:
        return None
    rows: dict[str, tuple[str, tuple[int, ...]]] = {}
    for table in present:
        for name, color in zip(table.names, table.colors, strict=True):
            rows.setdefault(name.lower() if len(present) > 1 else name, (name, color))
    listed = [{"id": i, "name": name, "color": x} for i, (name, x) in enumerate(rows.values())]
    source = "; ".join(dict.fromkeys(table.source for table in present if table.source))
    return ClassTable.from_json({"classes": listed, "source": source}, "--data")


def _lookup(own: ClassTable | None, shared: ClassTable | None) -> np.ndarray | None:
    """From a dataset's class indices to the shared ones. None if they are the same."""
    if not (own and shared) or own.names == shared.names[: len(own)]:
        return None
    indices = {name.lower(): index for index, name in enumerate(shared.names)}
    lookup = np.full(256, IGNORE, np.uint8)
    lookup[: len(own)] = [indices[name.lower()] for name in own.names]
    return lookup


def _absent(name: str, example: np.ndarray) -> np.ndarray:
    """What stands for an array in the samples that lack it, and teaches nothing."""
    part = name.partition(".")[2]
    if part in ("pose", "intrinsics"):
        return np.eye(len(example), dtype=example.dtype)
    return np.full_like(example, {"labels": IGNORE, "mask": True, "horizon": np.nan}.get(part, 0))

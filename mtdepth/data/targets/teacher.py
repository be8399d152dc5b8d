"""Distilling: another model's depth and labels for each frame, as a target."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import IGNORE
from mtdepth.data.decoding import Decoded
from mtdepth.data.frames import FRAMES, by_frame, inverse_depth_hints
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.images import resize_bilinear, resize_nearest
from mtdepth.io.cache import Entry

MIN_HINTS = 50  # to fit to
FIT_WIDTHS = 1.0, 0.5, 0.2, 0.1, 0.1  # in each round, relative errors past this count little
MAX_MISFIT = 0.25  # the median relative difference from the hints
FARTHEST = 0.02  # of the median inverse depth: beyond it, the fitted shift is all that is left


class Teacher(NamedTuple):
    name: str
    fingerprint: str
    card: ModelCard | None  # None for a model of relative inverse depth
    # From an RGB image to "disparity" and "labels", as far as it has them, at any size.
    run: Callable[[np.ndarray], dict[str, np.ndarray]]

    @property
    def has_depth(self) -> bool:
        return self.card is None or self.card.recipe.depth


@dataclass(frozen=True)
class Taught:
    """Each view's "teacher", one over its depth in metres, and "labels" if they are wanted."""

    teacher: Teacher = field(repr=False)
    fingerprint: str
    depth: bool
    labels: bool
    name = "teacher"

    def derive(
        self,
        arrays: Mapping[str, np.ndarray],
        camera: Camera | None,
        decoded: Callable[[], Decoded],
    ) -> Entry:
        depths, labels = [], []
        for frame, image in zip(FRAMES, decoded().images, strict=False):
            outputs, size = self.teacher.run(image), arrays[frame].shape[:2]
            shown = arrays[f"{frame}.mask"][..., 0] if f"{frame}.mask" in arrays else True
            if self.depth and camera:
                values = resize_bilinear(outputs["disparity"], *size)
                in_metres = self._in_metres(
                    values, inverse_depth_hints(arrays, frame, camera), camera
                )
                depths.append((in_metres * shown).astype(np.float16))
            if self.labels:
                labels.append(np.where(shown, resize_nearest(outputs["labels"], *size), IGNORE))
        note = {"misfit": not all(view.any() for view in depths)}
        return by_frame("teacher", depths) | by_frame("labels", labels), note

    def _in_metres(
        self, values: np.ndarray, hints: np.ndarray | None, camera: Camera
    ) -> np.ndarray:
        card = self.teacher.card
        if hints is not None:
            return fitted(values, hints, with_shift=card is None)
        assert card and card.camera
        if card.mask is not None:
            values = values * masks.resized(card.mask, *values.shape)
        return values / dataclasses.replace(camera, baseline_m=card.camera.baseline_m).depth_m(1.0)


def fitted(values: np.ndarray, hints: np.ndarray, with_shift: bool) -> np.ndarray:
    """`values` under the scale, and the shift, that bring most of them to the `hints`.

    It is all 0 if none does. Wrong hints, such as those in the sky, are outvoted.
    """
    known = (hints > 0) & np.isfinite(values)
    if known.sum() < MIN_HINTS:
        return np.zeros_like(hints)
    terms = np.stack([values, np.ones_like(values)] if with_shift else [values], -1)
    step = 1 + known.sum() // 4000
    given, wanted = terms[known][::step].astype(float), hints[known][::step].astype(float)
    # Errors count relative to the hint, but the farthest hints are too noisy to count for more.
    sizes, trust = np.maximum(wanted, np.median(wanted) / 2), np.ones_like(wanted)
    for width in FIT_WIDTHS:
        weights = trust / sizes
        factors = np.linalg.lstsq(given * weights[:, None], wanted * weights)[0]
        errors = (given @ factors - wanted) / sizes
        trust = 1 / (1 + (errors / width) ** 2)
    if factors[0] <= 0 or np.median(abs(errors)) > MAX_MISFIT:
        return np.zeros_like(hints)
    result = terms @ factors
    return np.where(result > FARTHEST * np.median(wanted), result, 0).astype(np.float32)

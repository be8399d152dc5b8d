"""One folder on its way into training: looked at as a whole, then decoded and checked."""

from __future__ import annotations

import collections
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mtdepth.data.checks.survey import survey
from mtdepth.data.entries import IMAGES
from mtdepth.data.frames import LONE_HINTS
from mtdepth.data.labels import refuse_lost_class
from mtdepth.data.samples import Dataset
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.data.targets.base import Derived
from mtdepth.data.targets.motion import has_enough_hints
from mtdepth.data.targets.teacher import Taught, Teacher
from mtdepth.data.targets.things import Things
from mtdepth.data.tracing import describe_lacks, trace
from mtdepth.errors import UserError, first_few
from mtdepth.motion.route import Lack
from mtdepth.recipes import Recipe
from mtdepth.training.ranges import Disparities
from mtdepth.training.sources import Source

log = logging.getLogger(__name__)

Screen = Callable[[Dataset], Dataset]  # refuses a dataset's faults, unless they may be skipped


@dataclass(frozen=True)
class Surveyed:
    dataset: Dataset
    depth_from: str | None
    teacher_labels: bool
    pairs: Disparities | None  # as its own rig sees them
    lacks: collections.Counter[Lack]  # of the frames that were left out


def surveyed_from(source: Source, screen: Screen, as_listed: bool = False) -> Surveyed:
    """Look at each recording as a whole. A validation list's few pairs are taken `as_listed`."""
    dataset, pairs, lacks = source.dataset, None, collections.Counter[Lack]()
    if dataset.views == 2 and not as_listed:
        found = survey(dataset)
        dataset = screen(found.dataset)
        pairs = Disparities.of_pairs(found.alignment) if found.alignment else None
    if source.depth_from in ("motion", "both"):
        traced = trace(dataset)
        dataset, lacks = screen(traced.dataset), traced.lacks
    return Surveyed(dataset, source.depth_from, source.teacher_labels, pairs, lacks)


def store_of(
    surveyed: Surveyed, recipe: Recipe, with_hints: bool, screen: Screen, teacher: Teacher | None
) -> Store:
    dataset, depth_from = surveyed.dataset, surveyed.depth_from
    hint_range = recipe.max_disparity if with_hints and depth_from not in (None, "teacher") else 0
    if surveyed.pairs:  # a wider rig than the reference sees more disparity
        hint_range = hint_range and max(hint_range, round(1.5 * surveyed.pairs.high, 2))
    derived: list[Derived] = []
    takes_depth = bool(teacher and teacher.has_depth and depth_from)
    if teacher and (takes_depth or surveyed.teacher_labels):
        derived.append(Taught(teacher, teacher.fingerprint, takes_depth, surveyed.teacher_labels))
    if dataset.classes and depth_from and with_hints and (recipe.mend_hints or recipe.paste_share):
        name = {"teacher": "teacher", "motion": LONE_HINTS}.get(depth_from, "hints")
        derived.append(Things(dataset.classes, name, recipe.mend_hints and name != "teacher"))
    store = Store(dataset, recipe.height, recipe.width, targets_for(dataset, hint_range), derived)
    screen(store.dataset)
    if depth_from == "both":
        moving = sum(bool(record.sample.moment) for record in store.records)
        log.info(f"{moving:,} of the {len(store.records):,} pairs of {dataset.root} add motion.")
    if depth_from == "motion":
        _drop_empty_frames(store, surveyed)
    return store


def _drop_empty_frames(store: Store, surveyed: Surveyed) -> None:
    kept = [r for r in store.records if has_enough_hints(r.notes[LONE_HINTS]["share"])]
    lacks = surveyed.lacks + collections.Counter({Lack.FEW_HINTS: len(store.records) - len(kept)})
    root, total = store.dataset.root, len(kept) + lacks.total()
    if not kept:
        raise UserError(
            f"No frame of {root} can teach depth: {describe_lacks(lacks)}. Check its calibration, "
            "and look at its hints with mtdepth check."
        )
    store.records = kept
    others = f" Left out: {describe_lacks(lacks)}." if lacks else ""
    log.info(f"{len(kept):,} of the {total:,} frames of {root} teach by motion.{others}")
    grounds = [r.sample.moment.ground for r in kept if r.sample.moment]
    if heights_m := [1 / np.linalg.norm(ground) for ground in grounds if ground is not None]:
        log.info(f"At this scale, the camera is {np.median(heights_m):.2f} m over the ground.")


def _check_fit(store: Store, teacher: Teacher) -> None:
    misfits = [r.sample.name for r in store.records if r.notes.get("teacher", {}).get("misfit")]
    counted = f"{len(misfits):,} of the {len(store.records):,} samples in {store.dataset.root}"
    if teacher.card is None and 2 * len(misfits) > len(store.records):
        raise UserError(
            f"The teacher does not fit the hints of {counted}. Give a model that knows such "
            "scenes, and whose values are inverse depth: larger for what is nearer."
        )
    if misfits:
        log.warning(
            f"The teacher's depth does not fit the hints of {counted}, which learn without it: "
            f"{first_few(misfits)}."
        )


def check_as_a_whole(store: Store, surveyed: Surveyed, teacher: Teacher | None) -> None:
    dataset = store.dataset
    if teacher:
        _check_fit(store, teacher)
    if dataset.classes and not surveyed.teacher_labels:
        found = {index for record in store.records for index in record.notes["labels"]["indices"]}
        refuse_lost_class(dataset.classes, found, dataset.root)
    unmeasured = [r.sample.name for r in store.records if not r.notes[IMAGES]["measured"]]
    if dataset.views == 2 and unmeasured:
        log.warning(
            "%d of %d pairs have too little texture to check their alignment: %s.",
            *(len(unmeasured), len(store.records), first_few(unmeasured)),
        )

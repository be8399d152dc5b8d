"""From datasets on disk to checked, cached samples and a recipe with nothing left open."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.pool import Pool
from mtdepth.data.samples import Dataset
from mtdepth.data.store import Record
from mtdepth.data.targets.teacher import Teacher
from mtdepth.errors import UserError
from mtdepth.geometry import masks
from mtdepth.geometry.camera import Camera
from mtdepth.recipes import Recipe
from mtdepth.training import ranges, room
from mtdepth.training.cameras import cameras_of, stereo_baseline_m
from mtdepth.training.holdout import Holdout, hold_out, lone_frames
from mtdepth.training.ranges import Disparities
from mtdepth.training.sources import Opened
from mtdepth.training.stores import Surveyed, check_as_a_whole, store_of, surveyed_from

log = logging.getLogger(__name__)

SKIP_HINT = "Fix them, or pass --skip_bad to train without them."


@dataclass(frozen=True)
class TrainingData:
    recipe: Recipe
    pool: Pool
    records: list[Record]
    val_pool: Pool
    holdout: Holdout
    cameras: tuple[Camera, ...]
    skipped: dict[str, str]  # sample name: why
    teacher: Teacher | None

    @property
    def val_records(self) -> list[Record]:
        return self.holdout.records

    def digests(self) -> dict[str, str]:
        """Each training sample's name, and the digests of its files."""
        return {_name_in(self.pool, record): " ".join(record.digests) for record in self.records}

    def holdout_names(self) -> dict[str, list[str]]:
        parts = self.holdout._asdict().items()
        return {part: [_name_in(self.val_pool, record) for record in own] for part, own in parts}

    def mask(self) -> np.ndarray | None:
        """Where every camera shows the scene. Images without hints are the teacher's camera's."""
        card = self.teacher.card if self.teacher else None
        if card and card.mask is not None and any(r.sample.is_taught for r in self.records):
            taught = masks.resized(card.mask, self.recipe.height, self.recipe.width)
            return masks.both(self.pool.mask(), taught)
        return self.pool.mask()


def prepare(
    opened: Opened,
    skip_bad: bool,
    parent: ModelCard | None = None,
    stored_about: dict[str, Any] | None = None,
) -> TrainingData:
    """Run every check, cheapest first, and decode each sample once.

    `parent` is the model that the run goes on from, whose units it keeps where it can. A run that
    resumes holds out what its `stored_about` says.
    """

    def screen(checked: Dataset) -> Dataset:
        if not skip_bad or all(sample.fault for sample in checked.samples):
            checked.refuse_faults(SKIP_HINT)
        return checked

    for source in opened.sources:
        screen(source.dataset)
    teacher = opened.teacher
    with_hints = bool(opened.recipe.hint_weight or teacher or opened.recipe.has_uncertainty)
    first = next((source for source in opened.sources if source.depth_from), opened.sources[0])
    sized = ranges.with_size(opened.recipe, first.dataset, parent)
    room.say_need(room.needed_bytes(opened, sized, with_hints))

    surveyed = [surveyed_from(source, screen) for source in opened.sources]
    teaching = [each for each in surveyed if each.depth_from]
    baseline_m = _baseline_m(teaching, parent, teacher)
    recipe = ranges.with_size(opened.recipe, (teaching or surveyed)[0].dataset, parent)
    kept = parent.recipe.max_disparity if parent and parent.camera else 0
    recipe = ranges.with_disparity_range(recipe, _disparities(teaching, baseline_m, teacher), kept)

    stores = [store_of(each, recipe, with_hints, screen, teacher) for each in surveyed]
    for store, each in zip(stores, surveyed, strict=True):
        check_as_a_whole(store, each, teacher)
    all_records = [record for store in stores for record in store.records]
    cameras = cameras_of(all_records, recipe, baseline_m)
    pool = val_pool = Pool(stores, baseline_m=cameras[0].baseline_m if cameras else 0)
    if opened.validation:
        screen(opened.validation.dataset)
        listed = surveyed_from(opened.validation, screen, as_listed=True)
        val_store = store_of(listed, recipe, True, screen, teacher)
        val_pool = Pool([val_store], pool.classes, pool.baseline_m)
        holdout = Holdout(val_pool.records, [])
    elif stored_about is None:
        holdout = hold_out(pool.records, recipe.val_share)
    else:
        holdout = _as_stored(pool, stored_about, recipe)
    left_out = {record.path for record in [*holdout.records, *holdout.gaps]}
    records = [record for record in pool.records if record.path not in left_out]
    if not records and opened.validation:
        raise UserError("--val_list holds every training sample. List only a few of them there.")
    if not records:
        raise UserError("--val_share and its gaps leave no sample to train on. Lower it.")
    if len(records) < len(pool.records):
        gaps = f", and {len(holdout.gaps):,} next to them" if holdout.gaps else ""
        count = len(pool.records) - len(records) - len(holdout.gaps)
        log.info(f"Holding out {count:,} samples for validation{gaps}.")
    skipped = _skipped(val_pool) | _skipped(pool)
    if skipped:
        log.warning("Leaving out %d bad samples; the run's recipe.json lists them.", len(skipped))
    return TrainingData(recipe, pool, records, val_pool, holdout, cameras, skipped, teacher)


def _as_stored(pool: Pool, about: dict[str, Any], recipe: Recipe) -> Holdout:
    if "holdout" not in about:
        return lone_frames(pool.records, recipe.val_share)
    by_name = {_name_in(pool, record): record for record in pool.records}

    def named(part: str) -> list[Record]:
        return [by_name[name] for name in about["holdout"][part] if name in by_name]

    return Holdout(named("records"), named("gaps"))


def _baseline_m(
    teaching: Sequence[Surveyed], parent: ModelCard | None, teacher: Teacher | None
) -> float:
    """The commonest rig's baseline, or else one that is made up for lone cameras."""
    if baseline_m := stereo_baseline_m([each.dataset for each in teaching]):
        return baseline_m
    for card in parent, teacher.card if teacher else None:
        if card and card.camera:
            return card.camera.baseline_m
    return ranges.lone_baseline_m(teaching[0].dataset) if teaching else 0.0


def _disparities(
    teaching: Sequence[Surveyed], baseline_m: float, teacher: Teacher | None
) -> list[Disparities]:
    measured = []
    for each in teaching:
        if each.depth_from == "motion":
            measured.append(Disparities.of_motion(each.dataset, baseline_m))
        elif each.depth_from == "teacher" and teacher and teacher.card:
            measured.append(Disparities.of_model(teacher.card, baseline_m))
        elif each.pairs:
            measured.append(each.pairs.times(baseline_m / stereo_baseline_m([each.dataset])))
    return measured


def _skipped(pool: Pool) -> dict[str, str]:
    return {
        _name(number, sample.name): sample.fault
        for number, store in enumerate(pool.stores)
        for sample in store.dataset.samples
        if sample.fault
    }


def _name_in(pool: Pool, record: Record) -> str:
    return _name(pool.stores.index(record.store), record.sample.name)


def _name(folder_number: int, sample_name: str) -> str:
    """Two folders may use the same names, so each after the first puts its number before them."""
    return f"{folder_number + 1}:{sample_name}" if folder_number else sample_name

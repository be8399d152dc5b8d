"""From datasets on disk to checked, cached samples and a recipe with nothing left open."""

from __future__ import annotations

import collections
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.data.checks.survey import survey
from mtdepth.data.entries import IMAGES
from mtdepth.data.frames import LONE_HINTS
from mtdepth.data.labels import refuse_lost_class
from mtdepth.data.pool import Pool
from mtdepth.data.samples import Dataset
from mtdepth.data.store import Record, Store
from mtdepth.data.targets import targets_for
from mtdepth.data.targets.base import Derived
from mtdepth.data.targets.motion import has_enough_hints
from mtdepth.data.targets.teacher import Taught, Teacher
from mtdepth.data.targets.things import Things
from mtdepth.data.tracing import describe_lacks, trace
from mtdepth.errors import UserError, first_few
from mtdepth.geometry.camera import Camera
from mtdepth.io.parallel import evenly
from mtdepth.motion.route import Lack
from mtdepth.recipes import Recipe
from mtdepth.training import ranges
from mtdepth.training.cameras import cameras_of, stereo_baseline_m
from mtdepth.training.ranges import Disparities
from mtdepth.training.sources import Opened, Source

log = logging.getLogger(__name__)

SKIP_HINT = "Fix them, or pass --skip_bad to train without them."
MAX_HELD_OUT = 256
MIN_SAMPLES_TO_HOLD_OUT = 20

Screen = Callable[[Dataset], Dataset]  # refuses a dataset's faults, unless they may be skipped


@dataclass(frozen=True)
class TrainingData:
    recipe: Recipe
    pool: Pool
    records: list[Record]
    val_pool: Pool
    val_records: list[Record]
    cameras: tuple[Camera, ...]
    skipped: dict[str, str]  # sample name: why
    teacher: Teacher | None

    def digests(self) -> dict[str, str]:
        """Each training sample's name, and the digests of its files."""
        return {
            _name(self.pool.stores.index(record.store), record.sample.name): " ".join(
                record.digests
            )
            for record in self.records
        }


@dataclass(frozen=True)
class _Surveyed:
    dataset: Dataset
    depth_from: str | None
    teacher_labels: bool
    pairs: Disparities | None  # as its own rig sees them
    lacks: collections.Counter[Lack]  # of the frames that were left out


def prepare(opened: Opened, skip_bad: bool, parent: ModelCard | None = None) -> TrainingData:
    """Run every check, cheapest first, and decode each sample once.

    `parent` is the model that the run goes on from, whose units it keeps where it can.
    """

    def screen(checked: Dataset) -> Dataset:
        if not skip_bad or all(sample.fault for sample in checked.samples):
            checked.refuse_faults(SKIP_HINT)
        return checked

    for source in opened.sources:
        screen(source.dataset)
    surveyed = [_surveyed(source, screen) for source in opened.sources]
    teaching = [each for each in surveyed if each.depth_from]
    teacher = opened.teacher
    baseline_m = _baseline_m(teaching, parent, teacher)
    recipe = ranges.with_size(opened.recipe, (teaching or surveyed)[0].dataset, parent)
    kept = parent.recipe.max_disparity if parent and parent.camera else 0
    recipe = ranges.with_disparity_range(recipe, _disparities(teaching, baseline_m, teacher), kept)

    with_hints = bool(recipe.hint_weight or teacher)
    stores = [_store(each, recipe, with_hints, screen, teacher) for each in surveyed]
    for store, each in zip(stores, surveyed, strict=True):
        _check_as_a_whole(store, each.teacher_labels)
        if teacher:
            _check_fit(store, teacher)
    all_records = [record for store in stores for record in store.records]
    cameras = cameras_of(all_records, recipe, baseline_m)
    pool = val_pool = Pool(stores, baseline_m=cameras[0].baseline_m if cameras else 0)
    if opened.validation:
        screen(opened.validation.dataset)
        listed = _surveyed(opened.validation, screen, as_listed=True)
        val_store = _store(listed, recipe, True, screen, teacher)
        val_pool = Pool([val_store], pool.classes, pool.baseline_m)
        val_records = val_pool.records
    else:
        count = min(math.ceil(recipe.val_share * len(pool.records)), MAX_HELD_OUT)
        has_enough = len(pool.records) >= MIN_SAMPLES_TO_HOLD_OUT
        val_records = evenly(pool.records, count) if has_enough else []
    held_out = {record.path for record in val_records}
    records = [record for record in pool.records if record.path not in held_out]
    if not records:
        raise UserError("--val_list holds every training sample. List only a few of them there.")
    if len(records) < len(pool.records):
        log.info("Holding out %d samples for validation.", len(pool.records) - len(records))
    skipped = _skipped(val_pool) | _skipped(pool)
    if skipped:
        log.warning("Leaving out %d bad samples; the run's recipe.json lists them.", len(skipped))
    return TrainingData(recipe, pool, records, val_pool, val_records, cameras, skipped, teacher)


def _surveyed(source: Source, screen: Screen, as_listed: bool = False) -> _Surveyed:
    """Look at each recording as a whole. A validation list's few pairs are taken `as_listed`."""
    dataset, pairs, lacks = source.dataset, None, collections.Counter[Lack]()
    if dataset.views == 2 and not as_listed:
        found = survey(dataset)
        dataset = screen(found.dataset)
        pairs = Disparities.of_pairs(found.alignment) if found.alignment else None
    if source.depth_from in ("motion", "both"):
        traced = trace(dataset)
        dataset, lacks = screen(traced.dataset), traced.lacks
    return _Surveyed(dataset, source.depth_from, source.teacher_labels, pairs, lacks)


def _baseline_m(
    teaching: Sequence[_Surveyed], parent: ModelCard | None, teacher: Teacher | None
) -> float:
    """The commonest rig's baseline, or else one that is made up for lone cameras."""
    if baseline_m := stereo_baseline_m([each.dataset for each in teaching]):
        return baseline_m
    for card in parent, teacher.card if teacher else None:
        if card and card.camera:
            return card.camera.baseline_m
    return ranges.lone_baseline_m(teaching[0].dataset) if teaching else 0.0


def _disparities(
    teaching: Sequence[_Surveyed], baseline_m: float, teacher: Teacher | None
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


def _store(
    surveyed: _Surveyed, recipe: Recipe, with_hints: bool, screen: Screen, teacher: Teacher | None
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


def _drop_empty_frames(store: Store, surveyed: _Surveyed) -> None:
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


def _check_as_a_whole(store: Store, teacher_labels: bool) -> None:
    dataset = store.dataset
    if dataset.classes and not teacher_labels:
        found = {index for record in store.records for index in record.notes["labels"]["indices"]}
        refuse_lost_class(dataset.classes, found, dataset.root)
    unmeasured = [r.sample.name for r in store.records if not r.notes[IMAGES]["measured"]]
    if dataset.views == 2 and unmeasured:
        log.warning(
            "%d of %d pairs have too little texture to check their alignment: %s.",
            *(len(unmeasured), len(store.records), first_few(unmeasured)),
        )


def _skipped(pool: Pool) -> dict[str, str]:
    return {
        _name(number, sample.name): sample.fault
        for number, store in enumerate(pool.stores)
        for sample in store.dataset.samples
        if sample.fault
    }


def _name(folder_number: int, sample_name: str) -> str:
    """Two folders may use the same names, so each after the first puts its number before them."""
    return f"{folder_number + 1}:{sample_name}" if folder_number else sample_name

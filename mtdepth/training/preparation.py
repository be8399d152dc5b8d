"""From a dataset on disk to checked, cached samples and a recipe with nothing left open."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass

from mtdepth.data.checks.alignment import Alignment
from mtdepth.data.checks.survey import survey
from mtdepth.data.labels import refuse_lost_class
from mtdepth.data.samples import Dataset
from mtdepth.data.store import IMAGES, Record, Store
from mtdepth.data.targets import targets_for
from mtdepth.errors import UserError, first_few
from mtdepth.geometry.camera import Camera
from mtdepth.io.parallel import evenly
from mtdepth.recipes import Recipe
from mtdepth.training.cameras import cameras_of

log = logging.getLogger(__name__)

SKIP_HINT = "Fix them, or pass --skip_bad to train without them."
RANGE_MARGIN = 3  # features are rare on the nearest things: cars, walls, the road
MAX_HELD_OUT = 256
MIN_PAIRS_TO_HOLD_OUT = 20


@dataclass(frozen=True)
class TrainingData:
    recipe: Recipe
    store: Store
    records: list[Record]
    val_store: Store
    val_records: list[Record]
    cameras: tuple[Camera, ...]
    skipped: dict[str, str]  # sample name: why

    def digests(self) -> dict[str, str]:
        """Each training sample's name, and the digests of its files."""
        return {record.sample.name: " ".join(record.digests) for record in self.records}


def prepare(
    dataset: Dataset, validation: Dataset | None, recipe: Recipe, skip_bad: bool
) -> TrainingData:
    """Run every check, cheapest first, and decode each sample once."""

    def screen(checked: Dataset) -> Dataset:
        if not skip_bad or all(sample.fault for sample in checked.samples):
            checked.refuse_faults(SKIP_HINT)
        return checked

    screen(dataset)
    alignment = None
    if recipe.depth:
        surveyed = survey(dataset)
        dataset, alignment = screen(surveyed.dataset), surveyed.alignment
    recipe = _with_disparity_range(_with_size(recipe, dataset), alignment)
    size = recipe.height, recipe.width
    hint_range = recipe.max_disparity if recipe.depth else 0
    targets = targets_for(dataset, hint_range if recipe.hint_weight else 0)
    store = val_store = Store(dataset, *size, targets)
    screen(store.dataset)
    _check_as_a_whole(store)
    if validation:
        val_store = Store(screen(validation), *size, targets_for(validation, hint_range))
        screen(val_store.dataset)
        val_records = val_store.records
    else:
        count = min(math.ceil(recipe.val_share * len(store.records)), MAX_HELD_OUT)
        has_enough = len(store.records) >= MIN_PAIRS_TO_HOLD_OUT
        val_records = evenly(store.records, count) if has_enough else []
    held_out = {record.sample.name for record in val_records}
    records = [record for record in store.records if record.sample.name not in held_out]
    if not records:
        raise UserError("--val_list holds every training pair. List only a few of them there.")
    if len(records) < len(store.records):
        log.info("Holding out %d pairs for validation.", len(store.records) - len(records))
    samples = *store.dataset.samples, *val_store.dataset.samples
    skipped = {sample.name: sample.fault for sample in samples if sample.fault}
    if skipped:
        log.warning("Leaving out %d bad samples; the run's recipe.json lists them.", len(skipped))
    cameras = cameras_of(store.records, recipe)
    return TrainingData(recipe, store, records, val_store, val_records, cameras, skipped)


def _check_as_a_whole(store: Store) -> None:
    dataset = store.dataset
    if dataset.classes:
        found = {index for record in store.records for index in record.notes["labels"]["indices"]}
        refuse_lost_class(dataset.classes, found, dataset.root)
    unmeasured = [r.sample.name for r in store.records if not r.notes[IMAGES]["measured"]]
    if dataset.views == 2 and unmeasured:
        log.warning(
            "%d of %d pairs have too little texture to check their alignment: %s.",
            *(len(unmeasured), len(store.records), first_few(unmeasured)),
        )


def _with_size(recipe: Recipe, dataset: Dataset) -> Recipe:
    if recipe.height and recipe.width:
        return recipe
    failure = None
    for sample in (sample for sample in dataset.samples if not sample.fault):
        try:
            height, width = dataset.read(sample.name).shape[:2]
        except UserError as error:  # the decode reports it, with the others
            failure = failure or error
        else:
            return recipe.sized_for(width, dataset.kept_rows(height))
    raise UserError(f"No image in {dataset.root} can be read. {failure}")


def _with_disparity_range(recipe: Recipe, alignment: Alignment | None) -> Recipe:
    if alignment:
        _, typical, high = (px / alignment.width for px in alignment.disparity_px)
        widest = min(max(RANGE_MARGIN * high, 0.05), 0.9)
    else:
        typical, high, widest = 0.03, 0.0, 0.3
    largest = recipe.max_disparity or round(max(widest, 1.5 * recipe.start_disparity), 2)
    if alignment and typical > 0.8 * largest:
        raise UserError(
            f"The pairs' median disparity is {typical:.2f} of the width, and the network can "
            f"reach only {largest:g}. Pass --max_disparity={widest:.2f}."
        )
    if high > largest:
        log.warning("The nearest things are past --max_disparity=%g: try %.2f.", largest, widest)
    start = recipe.start_disparity or round(min(max(typical, 0.002), largest / 2), 4)
    return recipe.replace(max_disparity=min(largest, 1.0), start_disparity=start)

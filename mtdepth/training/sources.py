"""Opening the datasets that a run names, each for the tasks that it can teach."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mtdepth.data.datasets import open_dataset
from mtdepth.data.layouts import detect_layout
from mtdepth.data.layouts.base import Layout
from mtdepth.data.samples import Dataset
from mtdepth.data.targets.teacher import Teacher
from mtdepth.errors import UserError
from mtdepth.io.files import StrPath
from mtdepth.recipes import Recipe
from mtdepth.training.teacher import in_teachers_camera, open_teacher

log = logging.getLogger(__name__)

Folders = StrPath | Sequence[StrPath]


class Source(NamedTuple):
    dataset: Dataset
    depth_from: str | None  # "stereo", "motion", "both" or "teacher"; None if it has only labels
    teacher_labels: bool = False  # whether its labels are the teacher's


class Opened(NamedTuple):
    recipe: Recipe  # without any task that the data cannot teach
    sources: list[Source]
    validation: Source | None
    teacher: Teacher | None = None


def folders_of(data: Folders | None) -> list[Path]:
    """--data as a list. Commas part the folders, unless the whole is a folder's name."""
    names = [data] if isinstance(data, str | os.PathLike) else list(data or ())
    if len(names) == 1 and not Path(names[0]).expanduser().is_dir():
        names = [name.strip() for name in str(names[0]).split(",")]
    folders = [Path(name).expanduser() for name in names if name]
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError("--data names one folder twice. Name each once.")
    return folders


def open_sources(inputs: dict[str, Any], recipe: Recipe, depth_chosen: bool) -> Opened:
    """The list, the labels and the validation list of `inputs` belong to the first folder."""
    first, *others = roots = folders_of(inputs["data"])
    layouts = {root: detect_layout(root, bool(inputs.get("teacher"))) for root in roots}
    teacher = open_teacher(inputs["teacher"]) if inputs.get("teacher") else None
    is_single = {root: layout.has_single_images(root) for root, layout in layouts.items()}
    only_singles = all(is_single.values())
    is_taught = teacher is not None and teacher.has_depth
    if recipe.depth and recipe.semantic and only_singles and not (depth_chosen or is_taught):
        log.info("%s has no right views: learning the semantic task alone.", first)
        recipe = recipe.replace(depth=False)

    def opened(root: Path, list_name: str | None, labels: str | None, **more: Any) -> Source:
        if not recipe.depth:
            depth_from = None
        elif is_taught and not layouts[root].has_own_metres(root):
            depth_from = "teacher"
        elif is_single[root] and recipe.semantic and not only_singles:
            depth_from = None
        else:
            depth_from = _depth_from(layouts[root], root, recipe)
        labelled: bool | None = recipe.semantic
        if recipe.semantic and (teacher or (depth_from and (others or recipe.name != "paper"))):
            labelled = None  # they are used if they are there
        options: dict[str, Any] = {"right": depth_from in ("stereo", "both")}
        options |= {"calibrated": depth_from not in (None, "teacher"), "labelled": labelled}
        options |= {"as_video": depth_from == "motion", "may_be_plain": bool(teacher), **more}
        source = Source(open_dataset(root, list_name, labels, **options), depth_from)
        return _with_teacher(source, teacher, recipe) if teacher else source

    sources = [opened(first, inputs["list"], inputs["labels"])]
    sources += [opened(root, None, None) for root in others]
    if recipe.depth and not any(source.depth_from for source in sources):
        raise UserError("No folder of --data can teach depth. Add one that can, or pass --nodepth.")
    unlabelled = [str(source.dataset.root) for source in sources if not source.dataset.classes]
    if recipe.semantic and unlabelled:
        log.warning(
            "%s has no labels: learning depth alone from it. mtdepth label writes them.",
            ", ".join(unlabelled),
        )
        recipe = recipe.replace(semantic=len(unlabelled) < len(sources))
    if not inputs["val_list"]:
        return Opened(recipe, sources, None, teacher)

    listed = first, inputs["val_list"]
    pixel_range = sources[0].dataset.pixel_range
    has_labels = bool(sources[0].dataset.classes) and not sources[0].teacher_labels
    validation = opened(*listed, inputs["labels"], pixel_range=pixel_range, labelled=has_labels)
    if validation.depth_from and not any(s.labels[0] for s in validation.dataset.samples):
        validation = opened(*listed, None, pixel_range=pixel_range, labelled=False)
    return Opened(recipe, sources, validation, teacher)


def _with_teacher(source: Source, teacher: Teacher, recipe: Recipe) -> Source:
    """A folder keeps its own labels. If it has some, it is of use without the teacher's depth."""
    dataset, depth_from = source.dataset, source.depth_from
    if depth_from == "teacher":
        try:
            dataset = in_teachers_camera(dataset, teacher)
        except UserError as error:
            if not dataset.classes:
                raise
            log.warning("%s teaches only its labels. %s", dataset.root, error)
            depth_from = None
    if recipe.semantic and not dataset.classes and teacher.card and teacher.card.classes:
        return Source(dataclasses.replace(dataset, classes=teacher.card.classes), depth_from, True)
    if not (depth_from or dataset.classes):
        raise UserError(
            f"{dataset.root} has no labels, nor has the teacher. Leave that folder out."
        )
    return Source(dataset, depth_from)


def _depth_from(layout: Layout, root: Path, recipe: Recipe) -> str:
    is_lone = layout.has_one_camera
    chosen = "motion" if is_lone and recipe.depth_from != "stereo" else recipe.depth_from
    if chosen in ("motion", "both") and not recipe.hint_weight:
        raise UserError(
            f"The motion in {root} teaches through hints, and this recipe ({recipe.name}) has "
            "none. Use --recipe=fast, best or tiny, with a --hint_weight above 0."
        )
    return "stereo" if chosen == "auto" else chosen

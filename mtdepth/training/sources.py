"""Opening the datasets that a run names, each for the tasks that it can teach."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mtdepth.data.datasets import open_dataset
from mtdepth.data.layouts import detect_layout
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError
from mtdepth.io.files import StrPath
from mtdepth.recipes import Recipe

log = logging.getLogger(__name__)

Folders = StrPath | Sequence[StrPath]


class Source(NamedTuple):
    dataset: Dataset
    depth_from: str | None  # "stereo", "motion" or "both"; None if it teaches only labels


class Opened(NamedTuple):
    recipe: Recipe  # without any task that the data cannot teach
    sources: list[Source]
    validation: Source | None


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
    is_single = {root: detect_layout(root).has_single_images(root) for root in roots}
    if recipe.depth and recipe.semantic and all(is_single.values()) and not depth_chosen:
        log.info("%s has no right views: learning the semantic task alone.", first)
        recipe = recipe.replace(depth=False)

    def opened(root: Path, list_name: str | None, labels: str | None, **more: Any) -> Source:
        labels_only = is_single[root] and recipe.semantic and not all(is_single.values())
        depth_from = None if labels_only or not recipe.depth else _depth_from(root, recipe)
        labelled: bool | None = recipe.semantic
        if recipe.semantic and depth_from and (others or recipe.name != "paper"):
            labelled = None  # they are used if they are there
        options: dict[str, Any] = {"right": depth_from in ("stereo", "both")}
        options["calibrated"] = bool(depth_from)
        options |= {"labelled": labelled, "as_video": depth_from == "motion", **more}
        return Source(open_dataset(root, list_name, labels, **options), depth_from)

    sources = [opened(first, inputs["list"], inputs["labels"])]
    sources += [opened(root, None, None) for root in others]
    unlabelled = [str(source.dataset.root) for source in sources if not source.dataset.classes]
    if recipe.semantic and unlabelled:
        log.warning(
            "%s has no labels: learning depth alone from it. mtdepth label writes them.",
            ", ".join(unlabelled),
        )
        recipe = recipe.replace(semantic=len(unlabelled) < len(sources))
    if not inputs["val_list"]:
        return Opened(recipe, sources, None)

    listed = first, inputs["val_list"]
    pixel_range, has_labels = sources[0].dataset.pixel_range, bool(sources[0].dataset.classes)
    validation = opened(*listed, inputs["labels"], pixel_range=pixel_range, labelled=has_labels)
    if validation.depth_from and not any(s.labels[0] for s in validation.dataset.samples):
        validation = opened(*listed, None, pixel_range=pixel_range, labelled=False)
    return Opened(recipe, sources, validation)


def _depth_from(root: Path, recipe: Recipe) -> str:
    is_lone = detect_layout(root).has_one_camera
    chosen = "motion" if is_lone and recipe.depth_from != "stereo" else recipe.depth_from
    if chosen in ("motion", "both") and not recipe.hint_weight:
        raise UserError(
            f"The motion in {root} teaches through hints, and this recipe ({recipe.name}) has "
            "none. Use --recipe=fast or best, with a --hint_weight above 0."
        )
    return "stereo" if chosen == "auto" else chosen

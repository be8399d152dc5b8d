"""Opening a dataset of any layout: finding each sample's images, labels and camera."""

from __future__ import annotations

import collections
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mtdepth.core.classes import ClassTable
from mtdepth.data.finder import Finder
from mtdepth.data.layouts import detect_layout
from mtdepth.data.layouts.base import MASK_NAMES, Layout
from mtdepth.data.levels import settle_range
from mtdepth.data.lists import Entry, relative_name
from mtdepth.data.published import load_list
from mtdepth.data.samples import Dataset, Sample
from mtdepth.errors import UserError
from mtdepth.io.files import StrPath, read_json
from mtdepth.io.pixel_range import PixelRange

log = logging.getLogger(__name__)


def open_dataset(
    data: StrPath,
    list_name: StrPath | None = None,
    labels: StrPath | None = None,
    *,
    right: bool | None = None,
    labelled: bool | None = None,
    calibrated: bool | None = None,
    for_testing: bool = False,
    as_video: bool = False,
    may_be_plain: bool = False,
    pixel_range: PixelRange | None = None,
) -> Dataset:
    """Find a dataset's samples. A missing file marks its sample's `fault`.

    Args:
        data: The dataset's root.
        list_name: A list file, or a published list's name. By default, every sample.
        labels: The labels folder. By default, `labels/` under `data`.
        right: True to need right views, False to do without, None to take them if there are any.
        labelled: The same, for labels.
        calibrated: Whether to read cameras. By default, along with right views or a video.
        for_testing: Take the layout's test split where there is no list, and keep a list's repeats.
        as_video: Take a stereo dataset as one camera's frames: for each line, the view it names.
        may_be_plain: Take any folder of images, if it is not a dataset.
        pixel_range: For 16-bit images, in place of the dataset's own.
    """
    root = Path(data)
    layout, finder = detect_layout(root, may_be_plain), Finder(root)
    entries = _listed(list_name, root) if list_name else _all_entries(root, layout, for_testing)
    if as_video:
        right, calibrated = False, True
        entries = [Entry(e.right) if e.side == "r" and e.right else e for e in entries]
    if not for_testing:
        entries = _without_repeats(entries)
    elif any(entry.side != "l" for entry in entries):
        raise UserError(f"{list_name} names right views ('r'). Benchmarks score left views only.")

    def locate(name: str) -> str | None:
        return next(filter(None, map(finder.find, layout.spellings(name))), None)

    rights = [entry.right or layout.right_of(entry.left) for entry in entries]
    if right is None:
        right = (root / "right").is_dir() or any(map(locate, rights))
    label_finder, classes = None, None
    if labelled is not False:
        label_finder, classes = _labels(root, labels, entries, bool(labelled))
    calibrated = (right or layout.has_one_camera) if calibrated is None else calibrated
    camera_of = layout.camera_reader(root) if calibrated else lambda left: None
    frame_of = layout.frame_reader(root)

    samples = []
    for entry, right_name in zip(entries, rights, strict=True):
        listed = [entry.left, right_name] if right else [entry.left]
        found = [locate(name) for name in listed]
        images = tuple(name or wanted for name, wanted in zip(found, listed, strict=True))
        views, fault = _label_files(images, entry, label_finder, finder)
        if None in found:
            fault = f"{root / listed[found.index(None)]} is missing. Restore it, or correct --list."
        samples.append(Sample(images, views, camera_of(images[0]), frame_of(images[0]), fault))
    if right and not list_name:
        samples += layout.unpaired(root, samples)
    pixel_range = pixel_range or _pixel_range(root, samples)
    return Dataset(root, layout, samples, classes, pixel_range, _mask_files(finder))


def _label_files(
    images: Sequence[str], entry: Entry, labels: Finder | None, data: Finder
) -> tuple[tuple[str | None, ...], str | None]:
    """Each view's label file, and the fault if the left view has none."""
    if labels is None:
        return (None,) * len(images), None
    views = [_mirrored_label(labels, name) for name in images]
    if entry.label:
        views[0] = _absolute(labels, entry.label) or _absolute(data, entry.label)
    if views[0]:
        return tuple(views), None
    wanted = labels.root / (entry.label or Path(images[0]).with_suffix(".png"))
    return tuple(views), f"The labels {wanted} are missing. Write them with mtdepth label."


def _pixel_range(root: Path, samples: Sequence[Sample]) -> PixelRange | None:
    calibration = root / "calibration.json"
    values = read_json(calibration) if calibration.is_file() else {}
    stated = PixelRange.from_json(values, calibration)
    return stated or settle_range([name for sample in samples for name in sample.images], root)


def _mask_files(finder: Finder) -> tuple[Path, ...]:
    """Without a mask of its own, the right view takes the left's."""
    left, right = map(finder.find, MASK_NAMES)
    if right and not left:
        raise UserError(f"{finder.root / right} needs a {MASK_NAMES[0]} for the left view. Add it.")
    return (finder.root / left, finder.root / (right or left)) if left else ()


def _listed(list_name: StrPath, root: Path) -> list[Entry]:
    def relative(name: str | None) -> str | None:
        return name and relative_name(name, root)

    return [
        Entry(relative_name(left, root), relative(right), label, side)
        for left, right, label, side in load_list(list_name)
    ]


def _all_entries(root: Path, layout: Layout, for_testing: bool) -> list[Entry]:
    lefts = [path.relative_to(root).as_posix() for path in layout.left_images(root, for_testing)]
    if not lefts:
        raise UserError(
            f"{root} holds no images as {layout.description}. Check it, or give --list."
        )
    stems = collections.Counter(left.rpartition(".")[0] for left in lefts)
    if twice := [stem for stem, count in stems.items() if count > 1]:
        raise UserError(
            f"{len(twice):,} images exist under two suffixes, such as {root / twice[0]}.*, and "
            "would share one label file. Keep one of each, or rename them."
        )
    return [Entry(left) for left in lefts]


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    unique = list({entry.left: entry for entry in entries}.values())
    if len(unique) < len(entries):
        log.info("The list's %d lines name %d different pairs.", len(entries), len(unique))
    return unique


def _absolute(finder: Finder, name: str) -> str | None:
    found = finder.find(name)
    return found and os.path.join(finder.root, found)  # noqa: PTH118 (a Path is slow in a long list)


def _mirrored_label(finder: Finder, image: str) -> str | None:
    """An image outside the root has no place in the labels folder: the path would be its own."""
    if os.path.isabs(image) or ".." in image.split("/"):  # noqa: PTH117
        return None
    return _absolute(finder, image)


def _labels(
    root: Path, given: StrPath | None, entries: Sequence[Entry], needed: bool
) -> tuple[Finder | None, ClassTable | None]:
    folder = Path(given) if given else root / "labels"
    if not given and not folder.is_dir() and entries[0].label:
        folder = root
    if not folder.is_dir():
        if given:
            raise UserError(f"--labels: {folder} is not a folder. Check the path.")
        if needed:
            raise UserError(
                f"The semantic task needs labels, and {folder} does not exist. Write them with "
                "mtdepth label, name them with --labels, or pass --nosemantic."
            )
        return None, None
    if not (folder / "classes.json").is_file():
        raise UserError(
            f"{folder / 'classes.json'} is missing, so the labels' pixel values are ambiguous. "
            'For Cityscapes\' classes, write {"classes": "cityscapes_train_ids"} or '
            '{"classes": "cityscapes_label_ids"} there; for your own, see docs/data.md.'
        )
    return Finder(folder, (".png",)), ClassTable.read(folder / "classes.json")

"""A dataset in any supported layout, as a list of samples whose paths have been checked."""

from __future__ import annotations

import collections
import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtdepth.camera import Camera, kept_rows
from mtdepth.classes import ClassTable
from mtdepth.data import cityscapes, kitti
from mtdepth.data.finder import Finder
from mtdepth.data.levels import settle_range
from mtdepth.data.lists import Entry, relative_name
from mtdepth.data.published import load_list
from mtdepth.errors import UserError
from mtdepth.files import StrPath, read_json
from mtdepth.images import find_files, read_image
from mtdepth.masks import read_mask
from mtdepth.pixel_range import PixelRange

log = logging.getLogger(__name__)

SHOWN_FAULTS = 4
MASK_NAMES = "mask.png", "mask_right.png"


@dataclass(frozen=True, slots=True)
class Sample:
    images: tuple[str, ...]  # left, then right if it is wanted; relative to the root
    labels: tuple[str | None, ...]  # each view's label PNG, if it has one
    camera: Camera | None  # None where it is known only from the image's size, or not needed
    frame: str | None  # KITTI's drive and frame number
    fault: str | None = None  # why the sample cannot be used, and the fix

    @property
    def name(self) -> str:
        return self.images[0]


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str  # "stereo", "kitti", "kitti2015" or "cityscapes"
    samples: Sequence[Sample]
    classes: ClassTable | None
    pixel_range: PixelRange | None = None  # of its 16-bit images
    mask_files: tuple[Path, ...] = ()  # the user's, for the left view and the right

    def read(self, name: str) -> np.ndarray:
        """One of its images, as uint8 RGB."""
        return read_image(self.root / name, self.pixel_range)

    @functools.cached_property
    def masks(self) -> list[np.ndarray]:
        return [read_mask(path) for path in self.mask_files]

    @property
    def views(self) -> int:
        return len(self.samples[0].images)

    def with_samples(self, samples: Sequence[Sample]) -> Dataset:
        return dataclasses.replace(self, samples=samples)

    def kept_rows(self, height: int) -> int:
        return kept_rows(self.layout, height)

    def refuse_faults(self, way_out: str = "") -> None:
        """Raise one error for all the faulty samples, if there are any."""
        faults = [sample.fault for sample in self.samples if sample.fault]
        if faults:
            causes = list(dict.fromkeys(faults))
            lines = [f"{len(faults):,} of {len(self.samples):,} samples in {self.root} are bad:"]
            lines += [f"  {cause}" for cause in causes[:SHOWN_FAULTS]]
            lines += [f"  ... and {len(causes) - SHOWN_FAULTS:,} more."] * (
                len(causes) > SHOWN_FAULTS
            )
            usable = len(faults) < len(self.samples)
            raise UserError("\n".join(lines + [way_out] * bool(way_out and usable)))


def open_dataset(
    data: StrPath,
    list_name: StrPath | None = None,
    labels: StrPath | None = None,
    *,
    right: bool | None = None,
    labelled: bool | None = None,
    calibrated: bool | None = None,
    split: Sequence[str] = ("train", "train_extra"),
    unique: bool = True,
    pixel_range: PixelRange | None = None,
) -> Dataset:
    """Find a dataset's samples. A missing file marks its sample's `fault`.

    `right` and `labelled` ask for right views and labels: True to need them, False to do without,
    None to take them if the dataset has them. Cameras are read if `calibrated`, by default along
    with right views. `split` names the Cityscapes folders to use where there is no list. With
    `unique`, a pair that is listed twice counts once. `pixel_range` is for 16-bit images, in
    place of the dataset's own.
    """
    root = Path(data)
    layout = detect_layout(root)
    entries = _listed(list_name, root) if list_name else _all_entries(root, layout, split)
    if unique:
        entries = _without_repeats(entries)
    elif any(entry.side != "l" for entry in entries):
        raise UserError(f"{list_name} names right views ('r'). Benchmarks score left views only.")
    finder = Finder(root)
    locate = functools.partial(_locate, finder, layout)
    if right is None:
        rights = (entry.right or _right_of(entry.left, layout) for entry in entries)
        right = (root / "right").is_dir() or any(map(locate, rights))
    elif right and layout == "stereo" and not list_name and not (root / "right").is_dir():
        raise UserError(
            f"{root} has no right/ folder, so depth cannot be learned from it. Add the right "
            "views, or pass --nodepth."
        )
    label_finder, classes = None, None
    if labelled is not False:
        label_finder, classes = _labels(root, labels, entries, bool(labelled))
    calibrated = right if calibrated is None else calibrated
    camera_of = _camera_reader(root, layout) if calibrated else lambda left: None
    frame_of = _frame_reader(root, layout)
    samples = []
    for entry in entries:
        listed = [entry.left, entry.right or _right_of(entry.left, layout)][: 1 + right]
        found = [locate(name) for name in listed]
        images = tuple(name or wanted for name, wanted in zip(found, listed, strict=True))
        fault = None
        if None in found:
            fault = f"{root / listed[found.index(None)]} is missing. Restore it, or correct --list."
        views: list[str | None] = [None] * len(images)
        if label_finder:
            views = [_mirrored_label(label_finder, name) for name in images]
            if entry.label:
                views[0] = _absolute(label_finder, entry.label) or _absolute(finder, entry.label)
            if not (views[0] or fault):
                wanted = label_finder.root / (entry.label or Path(images[0]).with_suffix(".png"))
                fault = f"The labels {wanted} are missing. Write them with mtdepth label."
        camera = None if layout == "cityscapes" and not found[0] else camera_of(images[0])
        samples.append(Sample(images, tuple(views), camera, frame_of(images[0]), fault))
    if not list_name and right and layout == "stereo":
        samples += _right_only(root, samples)
    pixel_range = pixel_range or _pixel_range(root, samples)
    return Dataset(root, layout, samples, classes, pixel_range, _mask_files(finder))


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


def detect_layout(root: Path) -> str:
    if not root.is_dir():
        raise UserError(f"--data: {root} is not a folder. Check the path.")
    markers = {"left": "stereo", "leftImg8bit": "cityscapes", "training/image_2": "kitti2015"}
    for marker, layout in markers.items():
        if (root / marker).is_dir():
            return layout
    if any(root.glob("2011_??_??")):
        return "kitti"
    raise UserError(
        f"--data: {root} is not a dataset. Expected a stereo folder (left/, right/, "
        "calibration.json; mtdepth rectify writes one), KITTI raw (2011_09_26/), KITTI 2015 "
        "(training/image_2/) or Cityscapes (leftImg8bit/)."
    )


def _listed(list_name: StrPath, root: Path) -> list[Entry]:
    def relative(name: str | None) -> str | None:
        return name and relative_name(name, root)

    return [
        Entry(relative_name(left, root), relative(right), label, side)
        for left, right, label, side in load_list(list_name)
    ]


def _all_entries(root: Path, layout: str, split: Sequence[str]) -> list[Entry]:
    if layout == "kitti":
        raise UserError(f"{root} is KITTI raw, which needs --list, such as --list=eigen_train.")
    folders = {
        "stereo": ["left"],
        "kitti2015": ["training/image_2"],
        "cityscapes": [f"leftImg8bit/{name}" for name in split],
    }[layout]
    lefts = [
        path.relative_to(root).as_posix()
        for folder in folders
        for path in find_files(root / folder)
        if _is_listed_by_default(path, layout)
    ]
    if not lefts:
        raise UserError(f"{root / folders[0]} holds no images. Check the path, or give --list.")
    stems = collections.Counter(left.rpartition(".")[0] for left in lefts)
    if twice := [stem for stem, count in stems.items() if count > 1]:
        raise UserError(
            f"{len(twice):,} images exist under two suffixes, such as {root / twice[0]}.*, and "
            "would share one label file. Keep one of each, or rename them."
        )
    return [Entry(left, _right_of(left, layout)) for left in lefts]


def _is_listed_by_default(left: Path, layout: str) -> bool:
    if layout == "kitti2015":
        return left.stem.endswith("_10")
    return not (layout == "cityscapes" and left.name.startswith(cityscapes.FAULTY_FRAME))


def _right_of(left: str, layout: str) -> str:
    sides = {
        "stereo": ("^left/", "right/"),
        "kitti": ("/image_02/", "/image_03/"),
        "kitti2015": ("/image_2/", "/image_3/"),
        "cityscapes": ("leftImg8bit", "rightImg8bit"),
    }
    return re.sub(*sides[layout], left)


def _without_repeats(entries: list[Entry]) -> list[Entry]:
    unique = list({entry.left: entry for entry in entries}.values())
    if len(unique) < len(entries):
        log.info("The list's %d lines name %d different pairs.", len(entries), len(unique))
    return unique


def _locate(finder: Finder, layout: str, name: str) -> str | None:
    # monodepth's Cityscapes lists leave out the first two folders.
    side = re.search(r"_((?:left|right)Img8bit)\.", name) if layout == "cityscapes" else None
    prefixes = ["", *(f"{side[1]}/{split}/" for split in cityscapes.SPLITS)] if side else [""]
    return next(filter(None, (finder.find(prefix + name) for prefix in prefixes)), None)


def _absolute(finder: Finder, name: str) -> str | None:
    found = finder.find(name)
    return found and os.path.join(finder.root, found)  # noqa: PTH118 (a Path is slow in a long list)


def _mirrored_label(finder: Finder, image: str) -> str | None:
    """An image outside the root has no place in the labels folder: the path would be its own."""
    if os.path.isabs(image) or ".." in image.split("/"):  # noqa: PTH117
        return None
    return _absolute(finder, image)


def _right_only(root: Path, samples: Sequence[Sample]) -> list[Sample]:
    paired = {sample.images[1] for sample in samples}
    names = (path.relative_to(root).as_posix() for path in find_files(root / "right"))
    fault = "{} has no left view of the same name. Restore that, or remove this."
    return [
        Sample((name, name), (None, None), None, None, fault.format(root / name))
        for name in names
        if name not in paired
    ]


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


def _camera_reader(root: Path, layout: str) -> Callable[[str], Camera | None]:
    if layout == "stereo":
        if not (root / "calibration.json").exists():
            raise UserError(
                f"{root / 'calibration.json'} is missing, and metres need it. Write it with "
                "width, height, fx, fy, cx, cy (pixels) and baseline_m, or use mtdepth rectify."
            )
        camera = Camera.read(root / "calibration.json")
        return lambda left: camera
    if layout == "kitti":
        of_day = functools.cache(lambda day: kitti.read_camera(root / day))
        return lambda left: of_day(day[0]) if (day := re.search(r"2011_\d\d_\d\d", left)) else None
    if layout == "cityscapes":
        return functools.partial(cityscapes.read_camera, root)
    return lambda left: None


def _frame_reader(root: Path, layout: str) -> Callable[[str], str | None]:
    if layout != "kitti2015":
        return kitti.raw_frame
    scenes = dict(enumerate(kitti.read_scene_frames(root) or ()))
    return lambda left: scenes.get(int(m[1])) if (m := re.search(r"(\d+)_10\.\w+$", left)) else None

"""A labels folder that `label` adds to: which of its files are current, stale, or someone's own."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path, PurePosixPath
from typing import Literal

import cv2
import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.data.lists import relative_name
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError, first_few
from mtdepth.gate.outputs import Inputs, OutputFolder
from mtdepth.gate.ownership import Record
from mtdepth.images import find_files, read_ids, write_image
from mtdepth.io.files import StrPath, content_digest, file_stamp, value_digest
from mtdepth.io.parallel import batched, thread_map

log = logging.getLogger(__name__)

CLASSES = "classes.json"
SUPERSEDED = ".superseded"  # keeps the labels of unknown origin that were replaced
AGREEMENT = 0.99  # of pixels: other machines and versions round differently at class borders


class LabelsFolder:
    """Making one checks where each label would go, and changes nothing yet."""

    def __init__(self, out: StrPath, dataset: Dataset, list_name: StrPath | None) -> None:
        self._inputs = Inputs(list_name, dataset=dataset)
        self._folder = OutputFolder(out, "label", self._inputs, may_be="labels")
        self.images: dict[str, Path] = {}  # by the name of their labels
        for listed in (name for sample in dataset.samples for name in sample.images):
            relative = PurePosixPath(relative_name(listed, dataset.root))
            name, image = str(relative.with_suffix(".png")), dataset.root / relative
            self._folder.locate(name)
            if self.images.setdefault(name, image) != image:
                raise UserError(
                    f"{self.images[name]} and {image} would share one label file. Rename one."
                )
        self._maker = ""
        self._unverified: set[str] = set()

    def start(self, classes: ClassTable, maker: str) -> list[str]:
        """Make the folder one of `maker`'s, a teacher with its settings. Returns what it lacks."""
        self._maker = maker
        keeps_classes = self._check_classes(classes)
        if keeps_classes and not any(self._folder.history()):
            self._adopt()
        outdated = self._folder.own_results(lambda old: old.note.get("maker", maker) != maker)
        others = [old.name for old in outdated if old.name not in self.images]
        if others := [name for name in others if name != CLASSES]:
            raise self._mixed(f"an earlier teacher's, of other images: {first_few(others, 2)}")
        batches = thread_map(lambda names: list(map(self._state, names)), batched(self.images, 64))
        states = dict(zip(self.images, (x for batch in batches for x in batch), strict=True))
        todo = [name for name in states if states[name] not in ("current", "theirs")]
        self._folder.claim(todo if keeps_classes else [CLASSES, *todo])

        # Old labels go first, so that an interrupted call leaves none among the new.
        self._folder.remove(name for name in todo if states[name] == "stale")
        if not keeps_classes or self._folder.own(CLASSES):
            with self._folder.write(CLASSES, maker=maker) as partial:
                classes.write(partial)
        self._unverified = {name for name in todo if states[name] == "unverified"}
        if theirs := [name for name in states if states[name] == "theirs"]:
            log.info("Keeping labels that were edited or added by hand: %s.", first_few(theirs))
        if self._unverified:
            log.info(
                f"Checking {len(self._unverified):,} labels of unknown origin against the teacher. "
                f"Any that differ are replaced, and kept in {self._folder.path / SUPERSEDED}."
            )
        return todo

    def origin(self, name: str) -> dict[str, str]:
        """What a label is made from. Take it before the image is read."""
        image = self.images[name]
        stamp = value_digest(file_stamp(image))
        return {"maker": self._maker, "stamp": stamp, "image": content_digest(image)}

    def write(self, name: str, labels: np.ndarray, origin: dict[str, str]) -> bool:
        """Returns whether a file had to be written."""
        if name in self._unverified:
            path = self._folder.locate(name)
            old = read_ids(path)
            if old.shape == labels.shape and np.mean(old == labels) >= AGREEMENT:
                self._folder.adopt([name], **origin)
                return False
            with self._folder.write(f"{SUPERSEDED}/{name}") as partial:
                shutil.copyfile(path, partial)
        with self._folder.write(name, **origin) as partial:
            write_image(partial, labels)
        return True

    def _check_classes(self, classes: ClassTable) -> bool:
        """Refuse a folder of other labels. Returns whether its classes.json is already right."""
        path = self._folder.path / CLASSES
        if not path.exists():
            if not (self._folder.is_empty() or any(self._folder.history())):
                raise UserError(
                    f"{path.parent} already exists, and holds no labels. Choose another --out."
                )
            return False
        old = ClassTable.read(path)
        makers = {past.note.get("maker") for past in self._folder.history()}
        # Either the same teacher, wherever it is now, or the same command with a changed teacher.
        if self._maker not in makers and old.source != classes.source:
            raise self._mixed(old.source or "source not stated")
        if old != classes and not self._folder.own(CLASSES):
            raise self._mixed("of other classes")
        return old == classes

    def _mixed(self, which: str) -> UserError:
        return UserError(
            f"{self._folder.path} holds other labels ({which}), and two kinds must not mix. "
            "Choose another --out, or remove it first."
        )

    def _adopt(self) -> None:
        """Take over a folder without a ledger, as version 0.2.0 wrote them."""
        root = self._folder.path
        paths = [path for path in find_files(root, (".png",)) if not self._inputs.include(path)]
        verdicts = thread_map(_is_encoded_as_ours, paths)
        ours = [path for path, is_ours in zip(paths, verdicts, strict=True) if is_ours]
        self._folder.adopt(path.relative_to(root).as_posix() for path in ours)

    def _state(self, name: str) -> Literal["missing", "current", "stale", "unverified", "theirs"]:
        path = self._folder.locate(name)
        if not path.exists():
            return "missing"
        if record := self._folder.own(name):
            if not record.note:
                return "unverified"
            is_current = record.note["maker"] == self._maker and self._has_image(record)
            return "current" if is_current else "stale"
        # Someone's correction stands, unless it is of an image that has since been replaced.
        record = self._folder.latest(name)
        if record and record.note and not self._has_image(record):
            return "stale"
        return "theirs" if _ids(path) is not None and not self._inputs.include(path) else "stale"

    def _has_image(self, record: Record) -> bool:
        """Whether the image is the one that was labelled. Only a touched file is read for that."""
        image = self.images[record.name]
        if record.note["stamp"] == value_digest(file_stamp(image)):
            return True
        return record.note["image"] == content_digest(image)


def _ids(path: Path) -> np.ndarray | None:
    try:
        return read_ids(path)
    except UserError:
        return None


def _is_encoded_as_ours(path: Path) -> bool:
    """A paint program would have saved the same pixels as other bytes."""
    ids = _ids(path)
    return ids is not None and cv2.imencode(".png", ids)[1].tobytes() == path.read_bytes()

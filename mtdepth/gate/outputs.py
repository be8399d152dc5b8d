"""The one gate for what commands write.

Nothing is written outside `--out`, over an input, inside a model or among a dataset's images, or
over a file that the same command did not write. Commands ask before they start their work.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

from mtdepth.core.runs import is_run
from mtdepth.core.weights import is_saved_model
from mtdepth.data.samples import Dataset
from mtdepth.errors import UserError, first_few
from mtdepth.gate import ownership, places
from mtdepth.gate.ownership import LEDGER, Ledger, Record
from mtdepth.io.files import (
    PARTIAL,
    StrPath,
    atomic,
    content_digest,
    inside,
    real_path,
    remove,
    require_new,
)
from mtdepth.io.parallel import batched, thread_map


class Inputs:
    """What a command reads: some files, and perhaps a dataset."""

    def __init__(self, *files: StrPath | None, dataset: Dataset | None = None) -> None:
        self._files = [file for file in files if file]
        self._root = dataset.root if dataset else Path()
        self._samples = dataset.samples if dataset else ()

    def include(self, path: Path) -> bool:
        """Whether `path` is one of them, under any name or link."""
        return path.exists() and _identity(path) in self._identities

    @functools.cached_property
    def image_folders(self) -> set[Path]:
        """Where the dataset's images really are, which its links and list may put anywhere."""
        names = {name.rpartition("/")[0] for sample in self._samples for name in sample.images}
        root = real_path(self._root)
        return {real_path(root / name) for name in names} - {root, *root.parents}

    @functools.cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        files = list(self._files)
        for sample in self._samples:
            files += [os.path.join(self._root, name) for name in sample.images]  # noqa: PTH118
            files += filter(None, sample.labels)
        return set(map(_identity, files))


def check_place(
    path: StrPath, flag: str = "--out", inputs: Inputs | None = None, *, may_be: str = ""
) -> None:
    """Refuse a destination inside a model or among a dataset's images, or below a file.

    `may_be` is "run" or "labels" for the commands that write such a folder.
    """
    # Both as it is spelt and as it is: a dataset's left/ may be a link to anywhere.
    for spelling in Path(os.path.abspath(path)), real_path(path):  # noqa: PTH100
        for folder in spelling.parents:
            if folder.is_file():
                raise UserError(f"{flag}: {folder} is a file, not a folder. Choose another {flag}.")
        for folder in (spelling, *spelling.parents):
            if may_be == "run" and folder == spelling and is_run(folder):
                continue
            _check_folder(folder, flag, inputs, may_be == "labels" and folder.name == "labels")


def check_new(path: StrPath, inputs: Inputs | None = None) -> None:
    """For an `--out` that is written once, whole, through `files.atomic`."""
    require_new(Path(path))
    check_place(path, inputs=inputs)


def check_apart(**paths: StrPath | None) -> None:
    """Refuse two flags, given by name, that would write to one place."""
    given = [(flag, real_path(path)) for flag, path in paths.items() if path]
    for (flag, path), (other, other_path) in itertools.combinations(given, 2):
        if path.is_relative_to(other_path) or other_path.is_relative_to(path):
            raise UserError(f"--{flag} and --{other} name one path. Give each its own.")


class OutputFile:
    """One result, at the path that a flag gives. It carries a seal, so nothing lies beside it.

    `is_older` recognises a result from before there were seals.
    """

    def __init__(
        self,
        path: StrPath,
        flag: str,
        kind: str,
        inputs: Inputs,
        is_older: Callable[[Path], bool] = lambda path: False,
    ) -> None:
        self.path, self._flag, self._kind = Path(path), flag, kind
        self._inputs, self._is_older = inputs, is_older
        check_place(path, flag, inputs)
        self._check()

    @contextlib.contextmanager
    def write(self) -> Iterator[Path]:
        """As `files.atomic`, for a picture, an array or a page."""
        with atomic(self.path) as partial:
            yield partial
            ownership.seal(partial, self._kind)
            self._check()

    def write_json(self, values: dict[str, Any] | list[dict[str, Any]]) -> None:
        with atomic(self.path) as partial:
            partial.write_text(ownership.sealed_json(values, self._kind), encoding="utf-8")
            self._check()

    def _check(self) -> None:
        if self.path.is_dir():
            raise UserError(f"{self._flag}: {self.path} is a folder. Give the name of a file.")
        _refuse_input(self.path, self._flag, self._inputs)
        if self.path.exists() and not (
            ownership.is_sealed(self.path, self._kind) or self._is_older(self.path)
        ):
            raise _not_ours([self.path], self._flag)


class OutputFolder:
    """An `--out` folder, with the ledger of one command's results. Names are relative to it.

    Making one writes nothing. Its methods may be called from any thread.
    """

    def __init__(
        self, out: StrPath, command: str, inputs: Inputs | None = None, *, may_be: str = ""
    ) -> None:
        self.path, self._inputs, self._may_be = Path(out), inputs or Inputs(), may_be
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"--out: {out} is a file. Give a folder.")
        check_place(out, inputs=self._inputs, may_be=may_be)
        self._ledger = Ledger(inside(out, LEDGER), command)
        self._sound_folders = {PurePath()}

    def is_empty(self) -> bool:
        """Whether it holds nothing but what a killed command may leave."""
        return all(path.name.startswith((PARTIAL, LEDGER)) for path in self.path.glob("*"))

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now if any of `names` could not be written."""
        strangers = []
        for name in names:
            path = self.locate(name)
            if os.path.lexists(path):
                _refuse_input(path, "--out", self._inputs)
                if not self._ledger.find(name, path):
                    strangers.append(path)
        if strangers:
            raise _not_ours(strangers, "--out")

    @contextlib.contextmanager
    def write(self, name: str, **note: str) -> Iterator[Path]:
        """As `files.atomic`. The note is kept with the result."""
        self.claim([name])
        path = self.path / name
        with atomic(path) as partial:
            yield partial
            self._ledger.add([Record(name, content_digest(partial), note)])
            if path.is_dir():
                self.remove([name])

    def adopt(self, names: Iterable[str], **note: str) -> None:
        """Enter files that the caller knows to be the command's own, as they are now."""
        self._ledger.add([Record(n, content_digest(self.locate(n)), note) for n in names])

    def history(self) -> Iterator[Record]:
        """All that the command ever wrote here, whatever has become of it. It reads no file."""
        return (record for records in self._ledger.records.values() for record in records)

    def latest(self, name: str) -> Record | None:
        """What the command last wrote under `name`, whatever has become of it."""
        records = self._ledger.records.get(name)
        return records[-1] if records else None

    def own(self, name: str) -> Record | None:
        """The record of a result that is still as the command wrote it."""
        try:
            return self._ledger.find(name, self.locate(name))
        except UserError:  # its folder has since become a link, or part of a dataset
            return None

    def own_results(self, wanted: Callable[[Record], bool]) -> list[Record]:
        """The results, still as the command wrote them, whose records are `wanted`."""
        names = dict.fromkeys(record.name for record in self.history() if wanted(record))
        batches = thread_map(lambda batch: list(map(self.own, batch)), batched(names, 64))
        return [record for batch in batches for record in batch if record and wanted(record)]

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of `names` that are the command's own, and not among its inputs."""
        for name in names:
            if self.own(name) and not self._inputs.include(self.path / name):
                remove(self.path / name)

    def locate(self, name: str) -> Path:
        """Where a result goes, if its folder may be written to. Each folder is examined once."""
        relative = PurePath(name)
        if relative.parent not in self._sound_folders or relative.name in ("", ".."):
            inside(self.path, relative)
            for parent in set(relative.parents) - self._sound_folders:
                self._check_subfolder(inside(self.path, parent))
            self._sound_folders.update(relative.parents)
        return self.path / relative

    def _check_subfolder(self, folder: Path) -> None:
        if os.path.lexists(folder) and not folder.is_dir():
            raise UserError(f"{folder} is not a folder, and results go in it. Move it away.")
        if folder.is_symlink():
            check_place(folder, inputs=self._inputs)
        else:
            _check_folder(real_path(folder), "--out", self._inputs, self._may_be == "labels")


def _check_folder(folder: Path, flag: str, inputs: Inputs | None, of_labels: bool) -> None:
    if is_run(folder) or is_saved_model(folder):
        raise UserError(
            f"{flag}: {folder} is a run folder or a SavedModel, and nothing else is written inside "
            f"one. Choose a {flag} outside it."
        )
    # A labels folder mirrors its dataset, so its own folders look like a dataset's.
    looks_like_one = not of_labels and places.is_dataset_part(folder)
    if looks_like_one or (inputs and folder in inputs.image_folders):
        raise UserError(
            f"{flag}: {folder} is where a dataset keeps its images or their truth, and results "
            f"would be taken for those. Choose a {flag} outside it."
        )


def _refuse_input(path: Path, flag: str, inputs: Inputs) -> None:
    if inputs.include(path):
        raise UserError(
            f"{path} is an input of this command, and would be replaced. Choose another {flag}."
        )


def _not_ours(paths: list[Path], flag: str) -> UserError:
    return UserError(
        f"{first_few(paths)} would be replaced, but this command did not write what is there (or "
        f"wrote it before version 0.3). Move or delete that, or choose another {flag}."
    )


def _identity(path: StrPath) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_dev, status.st_ino

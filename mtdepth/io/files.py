"""Reading small text files as people save them, and writing files whole or not at all."""

from __future__ import annotations

import contextlib
import csv
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import uuid4

from mtdepth.errors import UserError
from mtdepth.io import limits

FORMAT_VERSION = 1
PARTIAL = ".partial-"
DIGEST_LENGTH = 20
_DECIMAL_COMMA = re.compile(r"^([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)$")

StrPath = str | os.PathLike[str]


def read_text(path: Path, limit_bytes: int = limits.SETTINGS_BYTES) -> str:
    """A file's text, from UTF-8, -16 or -32, without a byte-order mark, with plain newlines."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise UserError(f"{path} {problem}. Check the path.")
    if path.stat().st_size > limit_bytes:
        raise UserError(
            f"{path} is over the limit of {limit_bytes // 2**20} MB for such a file. "
            "Check that it is the file you mean."
        )
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is not UTF-8 text (see byte {error.start}). Check that it is the file you "
            "mean, and save it as UTF-8."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]
    is_comment: bool  # it began with #, as a header may


def read_rows(path: Path) -> list[Row]:
    """A table's rows that hold something. Tabs, semicolons, commas or spaces part its cells.

    A number's decimal comma becomes a point, unless commas part the cells.
    """
    lines = read_text(path, limits.TABLE_BYTES).split("\n")
    sample = [line.strip() for line in lines[-200:] if line.strip()[:1] not in ("", "#")]
    usual = [mark for mark in "\t;," if sum(mark in line for line in sample) > len(sample) / 2]
    separator = usual[0] if usual else " "
    rows = []
    for number, line in enumerate(lines, 1):
        text = line.strip(" ").lstrip("# ").partition(" #")[0]
        if separator == " ":
            text = text.replace("\t", " ")
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}. Give a table of text.") from error
        cells = [cell.strip() for cell in cells]
        if separator != ",":
            cells = [_DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in cells]
        if any(cells):
            rows.append(Row(number, cells, line.lstrip(' "').startswith("#")))
    return rows


def read_json(path: Path, limit_bytes: int = limits.SETTINGS_BYTES) -> dict[str, Any]:
    """The JSON object in one of mtdepth's files, whose format version is one that we read."""
    return parse_json(read_text(path, limit_bytes), path)


def parse_json(text: str, source: object) -> dict[str, Any]:
    """`read_json` for text already in memory. With no version stated, it is version 1."""

    def unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        for key, value in pairs:
            if values[key] is not value and values[key] != value:
                raise UserError(f'{source} gives "{key}" twice, with two values. Keep one.')
        return values

    try:
        values = json.loads(text, object_pairs_hook=unambiguous)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{source} is not valid JSON ({error}). Correct it there.") from error
    if not isinstance(values, dict):
        raise UserError(f"{source} must hold one JSON object, {{...}}. Correct the file.")
    check_version(values.pop("format_version", 1), source)
    return values


def check_version(version: object, source: object) -> None:
    if str(version) not in (f"{FORMAT_VERSION}", f"{FORMAT_VERSION}.0"):
        raise UserError(
            f"{source} has format version {version!r}, and this mtdepth reads version "
            f"{FORMAT_VERSION}. Upgrade mtdepth."
        )


def json_text(values: dict[str, Any]) -> str:
    """`values` as JSON, under the current format version."""
    return json.dumps({"format_version": FORMAT_VERSION, **values}, indent=1) + "\n"


def write_json(path: Path, values: dict[str, Any]) -> None:
    write_text(path, json_text(values))


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_bytes(text.encode())


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden name beside `path`, with its suffix, to write a file or a folder under.

    It becomes `path` when the block ends, and is removed if the block fails. A file replaces a
    file; a folder replaces only an empty folder.
    """
    path = real_path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_name(path)
    try:
        yield partial
        if path.is_dir():
            remove_partials(path)
        partial.replace(path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and str(error.filename) == str(partial):
            raise OSError(error.errno, error.strerror, str(path)) from error  # as users know it
        raise


@contextlib.contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder in `parent`, which is removed when the block ends."""
    folder = _partial_name(parent / "scratch")
    folder.mkdir()
    try:
        yield folder
    finally:
        remove(folder)


def _partial_name(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{uuid4().hex[:12]}{path.suffix}")


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there. No half of a folder keeps its name."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path.rename(_partial_name(path)))
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what killed processes were writing in a folder that no other process is using."""
    for leftover in list(folder.glob(f"{PARTIAL}*")):
        remove(leftover)


def require_new(path: Path, flag: str = "--out") -> None:
    """Refuse a destination that already holds something, other than a killed process's leavings."""
    if path.is_dir() and all(held.name.startswith(PARTIAL) for held in path.iterdir()):
        return
    if os.path.lexists(path):
        raise UserError(f"{path} already exists. Choose another {flag}, or remove it first.")


def inside(out: StrPath, name: StrPath) -> Path:
    """`name` under `out`, unless it is absolute, climbs out, or passes a link that leads out."""
    relative = PurePath(name)
    if relative.anchor or ".." in relative.parts or not relative.parts:
        raise UserError(
            f"The result {name} would lie outside --out, {out}. Give paths in a list relative to "
            "--data, without '..'."
        )
    path = Path(out, relative)
    if not real_path(path).is_relative_to(real_path(out)):
        raise UserError(
            f"{path} leads through a link to {real_path(path)}, outside --out. Remove the link, or "
            "choose another --out."
        )
    return path


def real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def content_digest(path: Path, length: int | None = None) -> str:
    """A name for a file's bytes, or its first `length`, or for all the files in a folder."""
    if path.is_dir():
        return value_digest({part.name: content_digest(part) for part in sorted(path.iterdir())})
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        remaining = os.fstat(file.fileno()).st_size if length is None else length
        while chunk := file.read(min(remaining, 2**20)):
            digest.update(chunk)
            remaining -= len(chunk)
    return digest.hexdigest()[:DIGEST_LENGTH]


def value_digest(value: object) -> str:
    """A name for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:DIGEST_LENGTH]


def file_stamp(path: StrPath) -> tuple[int, ...]:
    """What changes whenever a file is written or replaced, even if its times are set back."""
    status = os.stat(path)  # noqa: PTH116
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cache_folder() -> Path:
    """Where everything that can be made again is kept."""
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MTDEPTH_CACHE") or Path(home) / "mtdepth")

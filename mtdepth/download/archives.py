"""Unpacking a zip archive so that nothing lands outside its place, or in it half-written."""

from __future__ import annotations

import shutil
import stat
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath, PureWindowsPath

from mtdepth.errors import UserError
from mtdepth.io.files import atomic

# What zipfile raises for damage, depending on the byte that it hit.
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError


class BadArchive(Exception):
    """The archive is of no use. The message is a clause that says why."""


def unpack(path: Path, root: Path, targets: Sequence[str]) -> None:
    """Unpack the named files and folders under `root`, each whole or not at all.

    Each member's CRC is checked as it is read. Members outside `targets` are passed over.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                _check(member)
            for target in targets:
                _unpack_target(archive, root, target)
    except _DAMAGE as error:
        raise BadArchive(f"is corrupt ({error})") from error


def require_space(folder: Path, needed_bytes: int, job: str) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if needed_bytes > free_bytes:
        raise UserError(
            f"{job} needs {size_text(needed_bytes)}, and the disk of {folder} has "
            f"{size_text(free_bytes)} free. Free some space, or choose another --out or fewer "
            "--drives."
        )


def size_text(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.1f} MB"


def _check(member: zipfile.ZipInfo) -> None:
    name = PureWindowsPath(member.filename)  # splits at either slash, and knows drive letters
    if name.anchor or ".." in name.parts or ":" in member.filename:
        raise BadArchive(f"holds {member.filename!r}, a path that leaves its folder")
    if stat.S_ISLNK(member.external_attr >> 16):
        raise BadArchive(f"holds {member.filename!r}, a link")
    if member.header_offset < 0:  # zipfile would report this as the disk's fault
        raise BadArchive("is corrupt (its index points outside it)")


def _unpack_target(archive: zipfile.ZipFile, root: Path, target: str) -> None:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and PurePosixPath(member.filename).is_relative_to(target)
    ]
    if not members:
        raise BadArchive(f"does not hold {target}")
    require_space(root, sum(member.file_size for member in members), f"Unpacking {target}")
    with atomic(root / target) as partial:
        for member in members:
            path = partial / PurePosixPath(member.filename).relative_to(target)
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)

"""Fetching the raw KITTI drives that a split needs."""

from __future__ import annotations

import collections
import difflib
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
from tqdm import tqdm

from mtdepth.data.published import load_list, split_lists
from mtdepth.download import archives
from mtdepth.errors import UserError, first_few
from mtdepth.gate import outputs
from mtdepth.io import transfer
from mtdepth.io.files import PARTIAL, StrPath, inside, remove_partials
from mtdepth.io.parallel import thread_map

log = logging.getLogger(__name__)

KITTI_URL = "https://s3.eu-central-1.amazonaws.com/avg-kitti/raw_data"
_STAGING = ".mtdepth-download"  # under --out, as the cache's disk may be too small
_CALIBRATION = "calib_cam_to_cam.txt", "calib_imu_to_velo.txt", "calib_velo_to_cam.txt"
_RETRY = "Check the connection and any --mirror, then run the same command to continue."


class _Archive(NamedTuple):
    url: str
    path: Path  # where it is kept until it is unpacked
    targets: list[str]  # its files and folders that the root still lacks


def download_kitti(
    out: StrPath, split: str = "eigen", drives: Sequence[str] = (), mirror: str | None = None
) -> None:
    """Make `out` a KITTI raw root with the split's drives, or those of them named in `drives`.

    What is already there is never changed, and an interrupted call is continued by the next.
    """
    root = Path(out)
    outputs.check_place(root)
    lock = inside(root, f"{_STAGING}/lock")
    images = _images_by_drive(split, mirror)
    folders = sorted({_find_drive(name, list(images), split) for name in drives} or images)
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(lock, blocking=False):
            _fetch(_missing_archives(root, folders, (mirror or KITTI_URL).rstrip("/")), root)
    except filelock.Timeout as error:
        raise UserError(f"Another download into {root} is running. Wait for it to end.") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Interrupted. Run the same command to continue.") from None
    if partial := [folder for folder in folders if not _has_images(root / folder, images[folder])]:
        raise UserError(
            f"In {root}, images of the {split} split are missing from {first_few(partial)}. "
            "An existing drive is never changed: move those away, and run the same command."
        )
    log.info("%s holds %d of the %s split's %d drives.", root, len(folders), split, len(images))


def _images_by_drive(split: str, mirror: str | None) -> dict[str, set[str]]:
    """For each DATE/DRIVE folder, its listed images, relative to it and without a suffix."""
    images = collections.defaultdict(set)
    for name in split_lists(split):
        for entry in load_list(name, mirror):
            for path in filter(None, (entry.left, entry.right)):
                day, drive, image = path.split("/", 2)
                images[f"{day}/{drive}"].add(image.rpartition(".")[0])
    return images


def _has_images(drive: Path, images: set[str]) -> bool:
    # People convert the PNGs to JPEG, as monodepth advises.
    found = (path.relative_to(drive).with_suffix("") for path in drive.glob("image_0[23]/data/*"))
    return images <= {path.as_posix() for path in found}


def _find_drive(name: str, folders: list[str], split: str) -> str:
    by_name = {_drive_name(folder): folder for folder in folders}
    wanted = _drive_name(name.strip())
    if wanted not in by_name:
        nearest = difflib.get_close_matches(wanted, by_name, cutoff=0)
        raise UserError(
            f"--drives: the {split} split has no drive {name!r}. Check --split, or choose one of "
            f"its {len(folders)} drives, such as {', '.join(nearest)}."
        )
    return by_name[wanted]


def _drive_name(folder: str) -> str:
    """'2011_09_26_drive_0001', from that drive's folder or archive."""
    return re.sub(r"(_sync)?(\.zip)?$", "", Path(folder).name)


def _missing_archives(root: Path, folders: list[str], base_url: str) -> list[_Archive]:
    days = sorted({folder.partition("/")[0] for folder in folders})
    contents = {f"{day}_calib.zip": [f"{day}/{name}" for name in _CALIBRATION] for day in days}
    contents |= {f"{_drive_name(folder)}/{Path(folder).name}.zip": [folder] for folder in folders}
    for day in days:
        remove_partials(root / day)
    missing = []
    for address, targets in contents.items():
        path = inside(root, f"{_STAGING}/{Path(address).name}")
        if lacking := [target for target in targets if not _is_there(root / target)]:
            for target in lacking:
                inside(root, target)
            missing.append(_Archive(f"{base_url}/{address}", path, lacking))
        else:
            path.unlink(missing_ok=True)
    return missing


def _is_there(path: Path) -> bool:
    if path.is_dir():
        return any(not held.name.startswith(PARTIAL) for held in path.iterdir())
    return path.exists()


def _fetch(missing: list[_Archive], root: Path) -> None:
    if not missing:
        return
    sizes = list(thread_map(lambda archive: transfer.remote_size(archive.url, _RETRY), missing))
    held = [transfer.bytes_held(one.path, size) for one, size in zip(missing, sizes, strict=True)]
    remaining = sum(sizes) - sum(held)
    log.info("To download: %s, in %d archive(s).", archives.size_text(remaining), len(missing))
    # PNGs unpack to about their own size, and one archive at a time lies beside its contents.
    archives.require_space(root, remaining + max(sizes), "Downloading and unpacking")
    with tqdm(total=sum(sizes), initial=sum(held), unit="B", unit_scale=True, disable=None) as bar:
        for archive, size, start in zip(missing, sizes, held, strict=True):
            bar.set_description(archive.path.name)
            _install(archive, size, root, bar, others_bytes=bar.n - start)


def _install(archive: _Archive, size: int, root: Path, bar: tqdm, others_bytes: float) -> None:
    def report(length: int) -> None:
        bar.update(others_bytes + length - bar.n)

    transfer.resume(archive.url, archive.path, size, report, _RETRY)
    try:
        archives.unpack(archive.path, root, archive.targets)
    except archives.BadArchive as error:
        archive.path.unlink()
        raise UserError(
            f"{archive.url} {error}, so it was discarded. Run the same command to fetch it again; "
            "if this repeats, use another --mirror."
        ) from error
    archive.path.unlink()

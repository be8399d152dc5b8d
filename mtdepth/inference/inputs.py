"""The files that `predict` was given, each with an output name of its own."""

from __future__ import annotations

import collections
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from mtdepth.errors import UserError, first_few
from mtdepth.images import IMAGE_SUFFIXES, find_files
from mtdepth.inference.outputs import all_files
from mtdepth.io.video import VIDEO_SUFFIXES

log = logging.getLogger(__name__)

# Whatever a user would call a picture is an input, so that it is read or reported.
_IMAGES = (
    *IMAGE_SUFFIXES,
    *(".apng", ".exr", ".gif", ".hdr", ".hif", ".j2k", ".jfif", ".jp2"),
    *(".jpe", ".jxl", ".mpo", ".pbm", ".pfm", ".pnm", ".psd", ".qoi", ".tga"),
)
PREVIEW_ENDINGS = {"image": ".preview.jpg", "video": ".preview.mp4"}
CAMERA_RAW = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def output_stems(inputs: Sequence[Path]) -> dict[Path, str]:
    """Each image or video, and the path within `--out` that its outputs' names begin with.

    A folder's tree is mirrored, under the folder's own name if there are several inputs. Names
    that would collide keep their suffix, and if need be the folders that tell them apart.
    """
    if not inputs:
        raise UserError("Name at least one image, video or folder after the flags.")
    relative: dict[Path, Path] = {}
    for given in inputs:
        source = Path(os.path.abspath(given))  # noqa: PTH100 (links keep their own names)
        if not source.exists():
            raise UserError(f"{given} does not exist. Check the path.")
        if not source.is_dir():
            relative.setdefault(source, Path(source.name))
            continue
        files = _files_in(source)
        if not files:
            raise UserError(f"{given} holds no images or videos. Check the path.")
        for path in files:
            relative.setdefault(path, path.relative_to(source.parent if inputs[1:] else source))
    if shared := _collisions(relative):
        common = os.path.commonpath([path.parent for path in relative])
        relative |= {path: path.relative_to(common) for path in shared}
    stems = {path: name.with_suffix("") for path, name in relative.items()}
    stems |= {path: relative[path] for path in _collisions(stems)}
    for number, path in enumerate(_collisions(stems), 1):  # they differ only in case
        stems[path] = stems[path].with_name(f"{stems[path].name}~{number}")
    numbered = {stem.parent for stem in stems.values() if stem.name.isdigit()}
    for path in filter(is_video, stems):
        if stems[path] in numbered:  # its frames would take the names of those images
            stems[path] = stems[path].with_name(f"{stems[path].name}~video")
    return {path: stem.as_posix() for path, stem in stems.items()}


def _files_in(folder: Path) -> list[Path]:
    endings = (*PREVIEW_ENDINGS.values(), *(file.ending for file in all_files().values()))
    files = find_files(folder, _IMAGES + VIDEO_SUFFIXES + CAMERA_RAW)
    if results := [path for path in files if path.name.endswith(endings)]:
        log.info("Named as results are, and so not taken as inputs: %s.", first_few(results, 2))
    return [path for path in files if not path.name.endswith(endings)]


def _collisions(names: dict[Path, Path]) -> list[Path]:
    """The files whose names repeat, also on a file system that ignores case."""
    counts = collections.Counter(str(name).lower() for name in names.values())
    return [path for path, name in names.items() if counts[str(name).lower()] > 1]

"""The recordings in the videos, folders and images that the flags name."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.data.layouts.recordings import in_time_order
from mtdepth.data.levels import settle_range
from mtdepth.data.odometry.matching import named_times
from mtdepth.errors import UserError, first_few
from mtdepth.images import find_files, read_pixels
from mtdepth.io.video import VIDEO_SUFFIXES, Video
from mtdepth.rigs import naming
from mtdepth.rigs.geometry import Views
from mtdepth.rigs.pairing import list_images, pair_folders, without_sides
from mtdepth.rigs.recording import (
    Fetch,
    Recording,
    Shot,
    Stream,
    Timeline,
    of_stream,
    of_two_streams,
)

log = logging.getLogger(__name__)

_CLOCK_NOISE_S = 1e-4
_THUMBNAILS_PER_VIDEO = 2  # a folder with more images than that is one of frames


def open_lone(path: Path) -> list[Recording]:
    """One camera's recordings: each video is one, and so is each folder that holds images."""
    for name in "frames", "left":  # a dataset's labels and depth are no recordings
        if (path / CALIBRATION).exists() and (path / name).is_dir():
            return open_lone(path / name)
    kind = _kind(path)
    if kind in ("video", "videos"):
        return [_of_video(video) for video in _videos(path)]
    if kind == "image":
        return [_of_frames(path.with_suffix(""), [path])]
    folders: dict[Path, list[Path]] = {}
    for image in list_images(path):
        folders.setdefault(image.parent, []).append(image)
    return [_of_frames(folder, images) for folder, images in folders.items()]


def open_two(left: Path, right: Path, max_gap_ms: float) -> list[Recording]:
    """Two folders, two videos or two images; or one folder twice, with side markers in it."""
    source, kind = f"{left} and {right}", _kind(left)
    if kind != _kind(right):
        raise UserError(f"{source} must be two folders, two videos or two images. Check the paths.")
    if left.is_file() and left.samefile(right):
        raise UserError(f"--left and --right are both {left}. For both views, use --side_by_side.")
    if kind == "video":
        return [_two_videos(left, right, max_gap_ms)]
    if kind == "videos":
        videos = pair_folders(left, right, max_gap_ms, VIDEO_SUFFIXES)
        return [_two_videos(match.left, match.right, max_gap_ms) for match in videos]
    matches = (
        [(left.stem, left, right)] if kind == "image" else pair_folders(left, right, max_gap_ms)
    )
    names = naming.distinct_frames([name for name, _, _ in matches])
    files = [[first, second] for _, first, second in matches]
    return [_of_files(_common_path(left, right), source, names, files)]


def open_side_by_side(path: Path) -> list[Recording]:
    """Videos, a folder or an image, with the left view in the left half of each frame."""
    kind = _kind(path)
    if kind in ("video", "videos"):
        whole = [_of_video(video) for video in _videos(path)]
    else:
        images = list_images(path) if kind == "images" else {path: path.stem}
        names = naming.distinct_frames(list(images.values()))
        whole = [_of_files(_named_path(path), str(path), names, [[image] for image in images])]
    return [replace(recording.changed(_halves), timeline=None) for recording in whole]


def _kind(path: Path) -> str:
    """A file is a "video" or an "image", and a folder holds "videos" or "images"."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return "video" if path.suffix.lower() in VIDEO_SUFFIXES else "image"
    videos, images = find_files(path, VIDEO_SUFFIXES), find_files(path)
    has_videos = bool(videos) and len(images) <= _THUMBNAILS_PER_VIDEO * len(videos)
    if left_out := images if has_videos else videos:
        log.warning("%s holds both videos and images. Left out: %s.", path, first_few(left_out))
    return "videos" if has_videos else "images"


def _videos(path: Path) -> list[Path]:
    return find_files(path, VIDEO_SUFFIXES) if path.is_dir() else [path]


def _named_path(path: Path) -> Path:
    return path if path.is_dir() else path.with_suffix("")


def _common_path(left: Path, right: Path) -> Path:
    """day1/drive for day1/drive_left.mp4 and its partner; day1 for day1/left and day1/right."""
    left, right = _named_path(left), _named_path(right)
    return left.parent / without_sides(left.name, right.name)


def _of_files(path: Path, source: str, names: list[str], files: list[list[Path]]) -> Recording:
    """`files` are those of each shot."""
    shots = [
        Shot(name, " and ".join(map(str, paths)), functools.partial(_read, paths))
        for name, paths in zip(names, files, strict=True)
    ]
    find_range = functools.partial(settle_range, [path for paths in files for path in paths])
    return Recording(
        path, source, len(shots), lambda every: iter(shots[::every]), find_range=find_range
    )


def _read(paths: Sequence[Path]) -> Views:
    return tuple(map(read_pixels, paths))


def _of_frames(folder: Path, images: list[Path]) -> Recording:
    """One camera's images. A frame that is there under two suffixes counts once."""
    by_stem = {image.stem: image for image in images}
    stems = in_time_order(by_stem)
    names = naming.sortable_frames(stems)
    # EuRoC and KITTI keep a camera's frames in data/.
    path = folder.parent if folder.name == "data" else folder
    source = str(folder if len(images) > 1 else images[0])
    recording = _of_files(path, source, names, [[by_stem[stem]] for stem in stems])
    times_s = named_times(stems)
    is_rising = times_s is not None and (np.diff(times_s) > 0).all()
    return replace(recording, timeline=Timeline(names, stems, times_s if is_rising else None))


def _of_video(path: Path) -> Recording:
    video = Video(path)
    return of_stream(path.with_suffix(""), str(path), _stream(video), video.has_times)


def _two_videos(left_path: Path, right_path: Path, max_gap_ms: float) -> Recording:
    left, right = Video(left_path), Video(right_path)
    streams = _stream(left), _stream(right, _delay_s(left, right))
    source = f"{left_path} and {right_path}"
    return of_two_streams(_common_path(left_path, right_path), source, *streams, max_gap_ms)


def _delay_s(left: Video, right: Video) -> float:
    """How much later the right video starts. Zero unless the two files share a clock."""
    delay_s = right.start_s - left.start_s
    overlap = -right.times_s[-1] <= delay_s <= left.times_s[-1]
    # Containers differ in the time that they give a first frame.
    same_container = left.path.suffix.lower() == right.path.suffix.lower()
    return delay_s if overlap and same_container else 0.0


def _stream(video: Video, delay_s: float = 0.0) -> Stream:
    def frames() -> Iterator[tuple[int, Fetch]]:
        number = -1
        for frame in video.frames():
            # `times_s` also holds any frames that cannot be decoded.
            place = np.searchsorted(video.times_s, frame.time_s - _CLOCK_NOISE_S)
            number = max(number + 1, int(place))
            yield number, frame.pixels

    return Stream(video.times_s + delay_s, frames)


def _halves(shot: Shot, views: Views) -> Views:
    (frame,) = views
    half, odd = divmod(frame.shape[1], 2)
    if odd:
        raise UserError(
            f"{shot.source} is {frame.shape[1]} pixels wide, which is not two equal views. Give "
            "the frames at the size that the camera recorded."
        )
    return frame[:, :half], frame[:, half:]

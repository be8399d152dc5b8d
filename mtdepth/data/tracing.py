"""Tracing the camera through each recording of a dataset, so that its motion can teach."""

from __future__ import annotations

import collections
import dataclasses
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from tqdm import tqdm

from mtdepth.data.decoding import kept_camera
from mtdepth.data.odometry import read_poses, read_travel
from mtdepth.data.samples import Dataset, Moment, Sample
from mtdepth.data.views import matching_view
from mtdepth.errors import UserError
from mtdepth.geometry.camera import Camera
from mtdepth.io.cache import Cache, Entry, cache_key
from mtdepth.io.files import content_digest, value_digest
from mtdepth.io.parallel import evenly, thread_map
from mtdepth.motion.course import Course, find_course
from mtdepth.motion.fixtures import fixed_pixels
from mtdepth.motion.flow import View, matching_camera
from mtdepth.motion.route import Lack, Route, find_route
from mtdepth.motion.scale import Scale

FIXTURE_FRAMES = 16
_ADVICE = {
    Lack.STILL: "Record while the camera travels, and hide any bonnet with a mask.png.",
    Lack.NO_PARALLAX: "Record while the camera travels past things, and does not only turn.",
    Lack.NO_MATCH: "Give the frames of one sharp, lit video, named in the order of time.",
    Lack.NO_SCALE: "A height needs level ground in view, and a camera that keeps that height. "
    "Otherwise give speeds or poses, for all the frames.",
    Lack.NO_NEIGHBOUR: "Record for longer.",
}


@dataclass(frozen=True)
class Recording:
    folder: str  # relative to the dataset's root
    samples: list[Sample]  # those that can teach, each with its moment
    faulty: list[Sample]
    lacks: collections.Counter[Lack]  # of the others
    course: Course


@dataclass(frozen=True)
class Traced:
    dataset: Dataset  # less the lone frames that cannot teach
    recordings: list[Recording]

    @property
    def lacks(self) -> collections.Counter[Lack]:
        return sum((recording.lacks for recording in self.recordings), collections.Counter())


def trace(dataset: Dataset) -> Traced:
    """Give each sample its moment. The samples of a recording in which none has one are faulty.

    Stereo pairs need no scale, and are kept without a moment too.
    """
    by_folder: dict[str, list[Sample]] = collections.defaultdict(list)
    for sample in dataset.samples:
        if not sample.fault:
            by_folder[posixpath.dirname(sample.name)].append(sample)
    is_stereo = dataset.views == 2
    if not is_stereo:
        dataset.layout.check_scale_files(dataset.root)
    names = {folder: dataset.layout.sequence(dataset.root, folder) for folder in by_folder}
    if strays := [folder for folder in names if not names[folder]]:
        raise UserError(f"{dataset.root / strays[0]} holds no video's frames. Drop --depth_from.")
    scales = {
        folder: None if is_stereo else _scale(dataset, folder, names[folder]) for folder in names
    }
    cache, total = Cache(), sum(map(len, names.values()))
    with tqdm(desc="Tracing", total=total, unit="frame", delay=1, mininterval=1) as bar:

        def traced(folder: str) -> Recording:
            camera = _camera(dataset, by_folder[folder])
            route = _route(dataset, names[folder], camera, cache, bar)
            course = find_course(route, len(names[folder]), scales[folder], dataset.root / folder)
            return _recording(dataset, folder, by_folder[folder], names[folder], course)

        # The longest go first, so that no core is left with one of them at the end.
        longest_first = sorted(by_folder, key=lambda folder: -len(names[folder]))
        recordings = sorted(thread_map(traced, longest_first), key=lambda done: done.folder)

    changed: dict[str, Sample] = {}
    for recording in recordings:
        if recording.lacks and not (is_stereo or recording.samples):
            fault = _fault(dataset, recording)
            own = by_folder[recording.folder]
            changed |= {sample.name: dataclasses.replace(sample, fault=fault) for sample in own}
        changed |= {sample.name: sample for sample in (*recording.samples, *recording.faulty)}
    kept = (s for s in dataset.samples if is_stereo or s.fault or s.name in changed)
    return Traced(dataset.with_samples([changed.get(s.name, s) for s in kept]), recordings)


def describe_lacks(lacks: collections.Counter[Lack]) -> str:
    return "; ".join(f"{count:,} {lack.value}" for lack, count in lacks.most_common())


def _scale(dataset: Dataset, folder: str, names: Sequence[str]) -> Scale:
    layout, root = dataset.layout, dataset.root
    height_m, (speed, poses) = layout.camera_height_m(root), layout.scale_files(root, folder)
    if not (height_m or speed or poses):
        raise UserError(
            f"Nothing gives {root / folder} a scale, and one camera cannot tell metres. Add "
            '"camera_height_m" (of the lens over the ground) to calibration.json, or a file in '
            "speed/ or poses/: see docs/one-camera.md."
        )
    stems = [PurePosixPath(name).stem for name in names]
    travel_m = read_travel(speed, stems) if speed else None
    return Scale(height_m, travel_m, read_poses(poses, stems) if poses else None)


def _camera(dataset: Dataset, samples: Sequence[Sample]) -> Camera:
    """The recording's, cut to the rows that the network sees."""
    sample, size = dataset.with_samples(samples).first_readable()
    return kept_camera(dataset, sample, size)


def _route(
    dataset: Dataset, names: Sequence[str], camera: Camera, cache: Cache, bar: tqdm
) -> Route:
    small = matching_camera(camera)

    def read(name: str) -> View | None:
        return matching_view(dataset, name, camera.size, small.size)

    def views() -> Iterable[View | None]:
        spread = map(read, evenly(names, FIXTURE_FRAMES))
        fixed = fixed_pixels([view.grey for view in spread if view])
        for view in thread_map(read, names):
            bar.update()
            yield View(view.grey, view.shown & ~fixed) if view and fixed is not None else view

    def make() -> Entry:
        return find_route(views(), small).to_entry()

    key = cache_key(("route", dataset.reading_key, small), *(dataset.root / n for n in names))
    return Route.from_entry(*cache.get(key, make))


def _recording(
    dataset: Dataset, folder: str, samples: Sequence[Sample], names: Sequence[str], course: Course
) -> Recording:
    numbers = {name.rpartition(".")[0]: number for number, name in enumerate(names)}
    files = dataset.layout.scale_files(dataset.root, folder)
    digests = [path and content_digest(path) for path in files]
    scale_digest = value_digest([dataset.layout.camera_height_m(dataset.root), *digests])
    teaching, faulty, lacks = [], [], collections.Counter[Lack]()
    for sample in samples:
        number = numbers[sample.name.rpartition(".")[0]]
        others = course.neighbours(number)
        if course.lacks.get(number) is Lack.UNREADABLE:
            faulty.append(dataclasses.replace(sample, fault=_why_unreadable(dataset, sample)))
            continue
        if not others:
            lacks[course.lacks.get(number, Lack.NO_NEIGHBOUR)] += 1
            continue
        moment = Moment(
            tuple(names[other] for other in others),
            np.array([course.motion(number, other) for other in others]),
            float(course.inverse_depths[number]),
            course.ground,
            scale_digest,
        )
        teaching.append(dataclasses.replace(sample, moment=moment))
    return Recording(folder, teaching, faulty, lacks, course)


def _why_unreadable(dataset: Dataset, sample: Sample) -> str:
    try:
        height, width = dataset.read(sample.name).shape[:2]
        kept_camera(dataset, sample, (width, height))
    except UserError as error:
        return str(error)
    return f"{dataset.root / sample.name} has another size than its recording. Remove it."


def _fault(dataset: Dataset, recording: Recording) -> str:
    commonest = recording.lacks.most_common(1)[0][0]
    return (
        f"No frame of {dataset.root / recording.folder} can teach depth: "
        f"{describe_lacks(recording.lacks)}. {_ADVICE[commonest]}"
    )

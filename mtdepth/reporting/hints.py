"""A bench for a folder without depth/, whose truth is the hints from its pairs or its motion."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path

import numpy as np

from mtdepth.data.benchmark import Benchmark, Truth, TruthReader
from mtdepth.data.datasets import open_dataset
from mtdepth.data.decoding import camera_of, decode
from mtdepth.data.labels import read_labels
from mtdepth.data.layouts.folder import CALIBRATION
from mtdepth.data.matching import Matcher
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.motion import has_enough_hints, motion_hints
from mtdepth.data.tracing import trace
from mtdepth.errors import UserError
from mtdepth.evaluation.bench import Bench
from mtdepth.evaluation.predicted import inverse
from mtdepth.images import image_size, resize_nearest
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import evenly
from mtdepth.motion.flow import matching_camera, pixel_rays

# Over the horizon, which is as high as a car's LiDAR looks. Above are sky and treetops, where
# matching is a guess.
MAX_ELEVATION_DEG = 3.0
CHECKED_PAIRS = 4


def hinted_bench(bench: Bench, list_name: StrPath | None) -> Bench:
    root, layout = bench.dataset.root, bench.dataset.layout
    if not layout.has_own_metres(root):
        raise UserError(
            f"{root} has nothing to score depth against. Add depth/ with true depth, right/ with "
            "the right views, or for a video its scale: see docs/one-camera.md."
        )
    if bench.depth_unit:
        raise UserError(f"--depth_unit is for depth/, which {root} has not. Drop the flag.")
    if bench.camera_height_m and layout.has_one_camera and layout.camera_height_m(root):
        raise UserError(
            f"The hints take their metres from the height in {root / CALIBRATION}. Correct it "
            "there, and drop --camera_height_m."
        )
    dataset = open_dataset(root, list_name, for_testing=True)
    dataset.refuse_faults()
    if dataset.views == 1:
        dataset = trace(dataset).dataset
        dataset.refuse_faults()
    for sample in evenly(dataset.samples, CHECKED_PAIRS):
        decode(dataset, sample)  # which refuses views that are swapped or not rectified
    protocol = Benchmark(lambda dataset, sample: root / sample.name, _truth_reader, "its image")
    return dataclasses.replace(bench, protocol=protocol, dataset=dataset, has_depth=True)


def _truth_reader(dataset: Dataset, unit: str | None) -> TruthReader:
    matcher = Matcher(dataset)
    rigs_ground = matcher.ground()

    def read(sample: Sample, path: Path) -> Truth:
        camera = matching_camera(camera_of(dataset, sample, image_size(path)))
        if sample.moment:
            hints = motion_hints(dataset, sample, decode(dataset, sample))
            ground = sample.moment.ground
        else:
            hints, ground = _stereo_hints(matcher, dataset, sample), rigs_ground
        if not has_enough_hints(float(np.mean(hints > 0))):
            return Truth.of(camera, np.zeros_like(hints))
        if ground is not None:
            rays = pixel_rays(camera)
            up = -ground / np.linalg.norm(ground)
            hints[rays @ up > math.tan(math.radians(MAX_ELEVATION_DEG))] = 0
        if dataset.classes and dataset.classes.sky is not None and sample.labels[0]:
            labels = resize_nearest(read_labels(sample.labels[0], dataset.classes), *hints.shape)
            hints[labels == dataset.classes.sky] = 0
        return Truth.of(camera, inverse(hints))

    return read


def _stereo_hints(matcher: Matcher, dataset: Dataset, sample: Sample) -> np.ndarray:
    hints = matcher.inverse_depth(sample)
    if hints is None:
        right = dataset.root / sample.images[1]
        raise UserError(f"{right} has another size than its left view. Correct or remove the pair.")
    return hints

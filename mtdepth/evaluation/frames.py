"""A benchmark's frames with their truth as full-size maps, for figures and analysis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mtdepth.core.classes import ClassTable
from mtdepth.data.labels import read_labels
from mtdepth.evaluation.bench import open_benchmark
from mtdepth.io.files import StrPath
from mtdepth.io.parallel import evenly


@dataclass(frozen=True)
class Frame:
    name: str
    image: np.ndarray
    depth_m: np.ndarray  # 0 where there is no truth
    labels: np.ndarray | None  # indices into `classes`
    classes: ClassTable | None


def benchmark_frames(
    benchmark: str,
    data: StrPath,
    list_name: StrPath | None = None,
    count: int | None = None,
    depth_unit: str | None = None,
) -> Iterator[Frame]:
    """Every frame, or `count` of them spread over the list. No crop or depth cap is applied."""
    protocol, dataset = open_benchmark(benchmark, data, list_name)
    dataset = dataset.with_samples(evenly(dataset.samples, count or len(dataset.samples)))
    dataset.refuse_faults()
    read_truth, semantic = (
        protocol.truth_reader(dataset, depth_unit),
        dataset.layout.true_labels(dataset),
    )
    for index, sample in enumerate(dataset.samples):
        image = dataset.read(sample.name)
        truth = read_truth(sample, protocol.depth_file(dataset, sample))
        depth_m = np.zeros(image.shape[:2], np.float32)
        depth_m.put(truth.pixels, truth.depth_m)
        classes = labels = None
        if semantic:
            classes, path = semantic[0], semantic[1][index]
            labels = read_labels(path, classes)
        yield Frame(sample.name, image, depth_m, labels, classes)

"""Draw the paper's Figures 3 to 9, as PNG and PDF, from experiments.run_table's runs of seed 0."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from absl import flags as absl_flags

import mtdepth
from experiments import panels
from mtdepth.cli.main import run_script
from mtdepth.cli.parsing import define_data, define_path
from mtdepth.data.decoding import decode
from mtdepth.data.targets.labels import Labels
from mtdepth.demo.figures import Panel, Row, labels_panel, save_grid
from mtdepth.errors import UserError
from mtdepth.evaluation.frames import Frame
from mtdepth.gate.outputs import OutputFolder
from mtdepth.images import find_files
from mtdepth.inference.model import Model
from mtdepth.io.parallel import evenly

SUFFIXES = ".png", ".pdf"
CAPTIONS = {
    "3": "Pseudo-labels (model-labelled)",
    "4": "Depth without and with the semantic task",
    "5": "Labels without and with the depth task",
    "6": "monodepth and the multi-task model. Errors are black where there is no truth",
    "7": "Single-task and multi-task labels beside the truth",
    "8": "A KITTI model on other images",
    "9": "Truth beside prediction. True depth and errors are black where there is no truth",
}


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "runs", "The --out of experiments.run_table.", required=True)
    define_data(flags)
    absl_flags.DEFINE_string("test_list", None, "In place of eigen_test.", flags)
    define_path(flags, "kitti2015", "KITTI 2015's root, for figures 5, 7 and 9.")
    define_path(flags, "other_images", "A folder of images, such as Cityscapes', for figure 8.")
    define_path(flags, "out", "The folder for the figures.", required=True)
    absl_flags.DEFINE_list("figures", ",".join(CAPTIONS), "Which figures to draw.", flags)
    absl_flags.DEFINE_integer("count", 3, "Images in each figure.", 1, flag_values=flags)


def main(flags: absl_flags.FlagValues) -> None:
    if not flags.figures:
        raise UserError("--figures is empty. Name some, or leave it out to draw them all.")
    for number in flags.figures:
        needed = {"5": "kitti2015", "7": "kitti2015", "8": "other_images", "9": "kitti2015"}
        if number not in CAPTIONS:
            raise UserError(f"--figures has no {number!r}. Choose from: {', '.join(CAPTIONS)}.")
        if number in needed and not flags[needed[number]].value:
            raise UserError(f"Figure {number} needs --{needed[number]}. Give it, or set --figures.")
    names = {number: [f"figure{number}{end}" for end in SUFFIXES] for number in flags.figures}
    outputs = OutputFolder(flags.out, "draw_figures")
    outputs.claim(name for files in names.values() for name in files)
    drawings = Drawings(flags)
    for number, files in names.items():
        rows = list(getattr(drawings, f"figure{number}")())
        for name in files:
            with outputs.write(name) as partial:
                save_grid(partial, rows, CAPTIONS[number])
            print(f"Wrote {flags.out / name}.")


class Drawings:
    """Each method yields one figure's rows."""

    def __init__(self, flags: absl_flags.FlagValues) -> None:
        self.flags = flags
        self.model = functools.cache(lambda row: mtdepth.load(flags.runs / row / "seed0"))

    def _eigen(self) -> Iterator[Frame]:
        return mtdepth.benchmark_frames(
            "eigen", self.flags.data, self.flags.test_list, self.flags.count
        )

    def _kitti2015(self) -> Iterator[Frame]:
        return mtdepth.benchmark_frames("kitti2015", self.flags.kitti2015, count=self.flags.count)

    def _depth(self, row: str, image: np.ndarray) -> np.ndarray:
        return panels.predicted_depth(self.model(row), self.model(row).predict(image))

    def _labels(self, row: str, image: np.ndarray) -> Panel:
        model: Model = self.model(row)
        labels = model.predict(image).labels
        assert model.classes and labels is not None
        return labels_panel(labels, model.classes)

    def figure3(self) -> Iterator[Row]:
        listed = self.flags.list or "eigen_train"
        dataset = mtdepth.open_dataset(self.flags.data, listed, right=False, labelled=True)
        dataset.refuse_faults()
        for sample in evenly(dataset.samples, self.flags.count):
            decoded = decode(dataset, sample)
            labels = Labels(dataset.classes).read(sample, decoded)[0]
            yield {
                "image": Panel(decoded.images[0]),
                "labels": labels_panel(labels, dataset.classes),
            }

    def figure4(self) -> Iterator[Row]:
        for frame in self._eigen():
            single, multi = (
                self._depth(row, frame.image) for row in ("table3/depth_ff", "table3/all")
            )
            row = {
                "image": Panel(frame.image),
                "depth only": panels.depth(single),
                "multi-task": panels.depth(multi),
            }
            yield panels.with_details(row, abs(1 / single - 1 / multi))

    def figure5(self) -> Iterator[Row]:
        for row in self.figure7():
            yield panels.with_details(
                {title: row[title] for title in ("image", "semantic only", "multi-task")},
                (row["semantic only"].pixels != row["multi-task"].pixels).any(2),
            )

    def figure6(self) -> Iterator[Row]:
        for frame in self._eigen():
            row = {"image": Panel(frame.image)}
            for title, run in ("monodepth", "table2/monodepth"), ("multi-task", "table3/all"):
                depth_m = self._depth(run, frame.image)
                row[title] = panels.depth(depth_m)
                row[f"{title} error"] = panels.error(depth_m, frame.depth_m)
            yield row

    def figure7(self) -> Iterator[Row]:
        for frame in self._kitti2015():
            yield {
                "image": Panel(frame.image),
                "semantic only": self._labels("table4/semantic", frame.image),
                "multi-task": self._labels("table4/all", frame.image),
                "truth": _true_labels(frame),
            }

    def figure8(self) -> Iterator[Row]:
        paths = evenly(find_files(Path(self.flags.other_images)), self.flags.count)
        if not paths:
            raise UserError(f"--other_images: {self.flags.other_images} holds no images.")
        for image in map(mtdepth.read_image, paths):
            depth_m = self._depth("table3/all", image)
            yield {
                "image": Panel(image),
                "relative depth": panels.depth(depth_m, "Depth (m) if the camera were KITTI's"),
                "labels": self._labels("table3/all", image),
            }

    def figure9(self) -> Iterator[Row]:
        for frame in self._kitti2015():
            depth_m = self._depth("table4/all", frame.image)
            yield {
                "image": Panel(frame.image),
                "true depth": panels.depth(frame.depth_m),
                "depth": panels.depth(depth_m),
                "error": panels.error(depth_m, frame.depth_m),
                "true labels": _true_labels(frame),
                "labels": self._labels("table4/all", frame.image),
            }


def _true_labels(frame: Frame) -> Panel:
    if not frame.classes or frame.labels is None:
        raise UserError("--kitti2015 has no training/semantic/. Unpack data_semantics.zip there.")
    return labels_panel(frame.labels, frame.classes)


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))

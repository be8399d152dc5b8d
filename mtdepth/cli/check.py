"""Report on a dataset: sizes, alignment or motion, depths and classes. Fails on bad data."""

from __future__ import annotations

import tempfile
from pathlib import Path
from uuid import uuid4

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_data, define_path
from mtdepth.errors import UserError


def define(flags: absl_flags.FlagValues) -> None:
    define_data(flags)
    define_path(flags, "labels", "A labels folder. By default, labels/ under --data.")
    define_path(flags, "out", "The contact sheet, a .jpg or .png. By default a temporary file.")
    absl_flags.DEFINE_bool("all", False, "Decode every sample, not a spread of 400.", flags)
    text = "motion checks KITTI raw or a stereo folder as one camera's video."
    absl_flags.DEFINE_enum("depth_from", "auto", ["auto", "motion"], text, flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.data.checks.report import check
    from mtdepth.data.datasets import open_dataset
    from mtdepth.gate.outputs import Inputs, OutputFile
    from mtdepth.images import write_image

    if flags.out and flags.out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UserError(f"--out is {flags.out}. Give a file name that ends in .jpg or .png.")
    as_video = flags.depth_from == "motion"
    dataset = open_dataset(flags.data, flags.list, flags.labels, as_video=as_video)
    sheet = flags.out or Path(tempfile.gettempdir(), f"mtdepth-sheet-{uuid4().hex[:12]}.jpg")
    output = OutputFile(sheet, "--out", "contact sheet", Inputs(flags.list, dataset=dataset))
    report = check(dataset, flags.all, as_video or dataset.layout.has_one_camera)
    print("\n".join(report.lines))
    if report.sheet is not None:
        with output.write() as partial:
            write_image(partial, report.sheet)
        print(f"Contact sheet: {sheet}")
    print(report.conclusion())

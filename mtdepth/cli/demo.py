"""Render a synthetic street, train a small model on it, score it and export it. No download."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from absl import flags as absl_flags

from mtdepth.cli.parsing import define_device, define_path


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "out", "A new folder. By default, demo.")
    absl_flags.DEFINE_integer("steps", 400, "Training steps.", 1, flag_values=flags)
    absl_flags.DEFINE_bool("video", False, "Learn from one camera's video, not from pairs.", flags)
    define_device(flags)


def main(flags: absl_flags.FlagValues) -> None:
    from mtdepth.demo.tour import demo
    from mtdepth.evaluation.summary import summary

    if flags.device == "cpu":  # for training, scoring and exporting alike
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    out = flags.out or Path("demo")
    result = demo(out, flags.steps, flags.video)
    print(f"""
{summary(result)}
On unseen streets abs_rel is {result["abs_rel"]:.3f}; the best constant depth gets \
{result["constant_abs_rel"]:.3f}.

Picture (image, depth, uncertainty, labels, true depth): {out / "demo.png"}
SavedModel: {out / "saved_model"}
Try it:     mtdepth predict {shlex.quote(f"--model={out / 'run'}")} --out=results \
{shlex.quote(str(out / "test" / "left"))}

On KITTI (175 GB):
  mtdepth download kitti --out=kitti
  mtdepth label --data=kitti --list=eigen_train --out=kitti/labels
  mtdepth train --data=kitti --list=eigen_train --out=runs/eigen
  mtdepth evaluate --benchmark=eigen --data=kitti --model=runs/eigen
With your own recordings, start with mtdepth rectify: see docs/one-camera.md for one
camera, and docs/your-own-camera.md for a stereo rig.""")

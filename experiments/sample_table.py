"""Train the recipes on a small sample, and print the table of docs/recipes.md.

Flags after a bare -- go to every mtdepth train. The same command resumes."""

from __future__ import annotations

import gc
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from absl import flags as absl_flags
from tabulate import tabulate

import mtdepth
from mtdepth.cli.main import dispatch, run_script
from mtdepth.cli.parsing import define_path
from mtdepth.errors import UserError

ARGUMENTS = "[-- TRAIN_FLAG...]"
SIZE = {"height": 96, "width": 320}


class Row(NamedTuple):
    recipe: str
    steps: int
    with_video: bool = False
    teacher: str | None = None  # the row whose model, of the same seed, teaches
    semantic: bool = True


ROWS = {
    "fast": Row("fast", 500),
    "fast_without_labels": Row("fast", 500, semantic=False),
    "best": Row("best", 1500, with_video=True),
    "fast_taught": Row("fast", 1500, with_video=True, teacher="best"),
    "tiny_taught": Row("tiny", 3000, with_video=True, teacher="best"),
}


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "stereo", "A stereo folder with labels.", required=True)
    define_path(flags, "video", "A video folder with labels.", required=True)
    define_path(flags, "kitti", "A KITTI raw root, to score on.", required=True)
    absl_flags.DEFINE_string("eigen_list", None, "Its test frames. By default, Eigen's.", flags)
    define_path(flags, "kitti2015", "A KITTI 2015 root, to score on.", required=True)
    define_path(flags, "out", "The folder for the runs.", required=True)
    absl_flags.DEFINE_list("seeds", "0,1", "One run of each row for each seed.", flags)
    absl_flags.DEFINE_list("rows", ",".join(ROWS), "The models to train.", flags)


def main(flags: absl_flags.FlagValues, train_flags: list[str]) -> None:
    if unknown := set(flags.rows) - set(ROWS):
        raise UserError(f"--rows has no {min(unknown)!r}. Choose from: {', '.join(ROWS)}.")
    table = []
    for name in flags.rows:
        runs = [trained(name, seed, flags, train_flags) for seed in flags.seeds]
        scores = [scores_of(run, flags) for run in runs]
        means = {key: statistics.mean(each[key] for each in scores) for key in scores[0]}
        by_seed = ", ".join(f"{each['score']:.3f}" for each in scores)
        table.append({"model": name, **means, "score by seed": by_seed})
    print(tabulate(table, "keys", "github", ".3f"))


def trained(name: str, seed: str, flags: absl_flags.FlagValues, train_flags: list[str]) -> Path:
    row, run = ROWS[name], flags.out / name / f"seed{seed}"
    data = f"{flags.stereo},{flags.video}" if row.with_video else flags.stereo
    settings = {"data": data, "out": run, "recipe": row.recipe, "steps": row.steps, "seed": seed}
    settings |= {"semantic": row.semantic, **SIZE}
    if row.teacher:
        settings["teacher"] = trained(row.teacher, seed, flags, train_flags)
    overridden = {flag.lstrip("-").partition("=")[0] for flag in train_flags}
    own = [f"--{key}={value}" for key, value in settings.items() if key not in overridden]
    dispatch(["train", *own, *train_flags])
    gc.collect()  # frees the device's memory for the next run
    return run


def scores_of(run: Path, flags: absl_flags.FlagValues) -> dict[str, float]:
    model = mtdepth.load(run)
    eigen = mtdepth.evaluate("eigen", flags.kitti, model=model, list_name=flags.eigen_list)
    scenes = mtdepth.evaluate("kitti2015", flags.kitti2015, model=model)
    scores = {"eigen": eigen["abs_rel"], "kitti2015": scenes["abs_rel"]}
    scores["score"] = statistics.mean(scores.values())
    scores["median ratio"] = statistics.mean([eigen["median_ratio"], scenes["median_ratio"]])
    wanted = "abs_rel_objects", "abs_rel_thin", "miou", "iou_person", "iou_rider", "iou_bicycle"
    return scores | {key.removeprefix("abs_rel_"): scenes[key] for key in wanted if key in scenes}


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))

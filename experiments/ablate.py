"""Train fast without each of its ingredients in turn, and score it on held-out training pairs.

Flags after a bare -- go to every mtdepth train. See experiments/ablations.md."""

from __future__ import annotations

import collections
import gc
import statistics
import sys
from pathlib import Path

import numpy as np
from absl import flags as absl_flags
from tabulate import tabulate

import mtdepth
from mtdepth.cli.main import dispatch, run_script
from mtdepth.cli.parsing import define_path
from mtdepth.data.store import Store
from mtdepth.data.targets import targets_for
from mtdepth.errors import UserError
from mtdepth.evaluation.regions import REGIONS
from mtdepth.metrics import Confusion, abs_rel

ARGUMENTS = "[-- TRAIN_FLAG...]"
WITHOUT = {
    "nothing": "--recipe=fast",
    "hints": "--hint_weight=0",
    "slopes": "--slope_weight=0",
    "rearranging": "--zoom_share=0 --strip_share=0 --paste_share=0",
    "things": "--thing_weight=0 --nomend_hints",
    "labels": "--nosemantic",
    "image_loss": "--image_weight=0",
    "muon": "--nomuon",
    "sky": "--sky_weight=0",
    "averaging": "--average_share=0",
    "class_balance": "--class_balance=0",
}
MAX_DEPTH_M = 80.0
UNSCORED_TOP = 0.4  # of the rows: matching is least sure of what is far
FEW_PIXELS = 20


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "data", "A dataset with labels.", required=True)
    define_path(flags, "held_out", "A list of its pairs, best whole recordings.", required=True)
    define_path(flags, "out", "The folder for the runs.", required=True)
    absl_flags.DEFINE_list("seeds", "0", "One run of each row for each seed.", flags)
    absl_flags.DEFINE_list("rows", ",".join(WITHOUT), "The ingredients to leave out.", flags)


def main(flags: absl_flags.FlagValues, train_flags: list[str]) -> None:
    if unknown := set(flags.rows) - set(WITHOUT):
        raise UserError(f"--rows has no {min(unknown)!r}. Choose from: {', '.join(WITHOUT)}.")
    table = []
    for row in flags.rows:
        scores = []
        for seed in flags.seeds:
            run = flags.out / row / f"seed{seed}"
            own = f"--data={flags.data}", f"--val_list={flags.held_out}", f"--out={run}"
            dispatch(["train", *own, f"--seed={seed}", *WITHOUT[row].split(), *train_flags])
            scores.append(held_out_scores(run, flags.data, flags.held_out))
            gc.collect()  # frees the device's memory for the next run
        means = {name: statistics.mean(each[name] for each in scores) for name in scores[0]}
        table.append({"without": row, **means})
    print(tabulate(table, "keys", "github", ".3f"))


def held_out_scores(run: Path, data: Path, held_out: Path) -> dict[str, float]:
    """abs_rel against the hints, in the lower rows and off the sky, and mIoU against the labels."""
    model, dataset = mtdepth.load(run), mtdepth.open_dataset(data, held_out, labelled=True)
    height, width = model.size
    store = Store(dataset, height, width, targets_for(dataset, model.recipe.max_disparity))
    errors, confusion = collections.defaultdict(list), Confusion(len(dataset.classes))
    for record in store.records:
        sample = store.arrays(record)
        hints, labels = sample["left.hints"][..., 0].astype(float), sample["left.labels"][..., 0]
        maps = model.run(sample["left"][None])
        camera = record.camera
        assert camera
        scored = (hints > camera.depth_m(MAX_DEPTH_M)) & (labels != dataset.classes.sky)
        regions = {name: np.isin(labels, dataset.classes.indices(x)) for name, x in REGIONS.items()}
        is_low = np.arange(height)[:, None] >= int(UNSCORED_TOP * height)
        predicted_m = model.camera.depth_m(maps["disparity"][0]).clip(max=MAX_DEPTH_M)
        for name, region in {"abs_rel": is_low, **regions}.items():
            if (inside := scored & region).sum() > FEW_PIXELS:
                errors[name].append(abs_rel(camera.depth_m(hints[inside]), predicted_m[inside]))
        if "labels" in maps:
            confusion.add(labels, maps["labels"][0])
    scores = {name: float(np.mean(values)) for name, values in errors.items()}
    if model.classes:
        scores["miou"] = confusion.mean_iou()
    return scores


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))

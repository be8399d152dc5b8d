"""Score a folder's hints against the true depth in its depth/, on the frames that have some."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import numpy as np
from absl import flags as absl_flags
from tabulate import tabulate

import mtdepth
from mtdepth.cli.main import run_script
from mtdepth.cli.parsing import define_path
from mtdepth.core.classes import PEOPLE, VEHICLES
from mtdepth.data.benchmark import file_beside
from mtdepth.data.decoding import decode
from mtdepth.data.labels import read_labels
from mtdepth.data.samples import Dataset, Sample
from mtdepth.data.targets.motion import motion_hints
from mtdepth.data.tracing import trace
from mtdepth.errors import UserError
from mtdepth.images import read_depth, resize_nearest

MAX_DEPTH_M = 80.0


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "data", "A video folder with depth/.", required=True)


def main(flags: absl_flags.FlagValues) -> None:
    dataset = trace(mtdepth.open_dataset(flags.data)).dataset
    dataset.refuse_faults()
    scored = [s for s in dataset.samples if file_beside(dataset, s, "depth").is_file()]
    if not scored:
        raise UserError(f"No frame of {flags.data} has its truth in depth/. Add it.")
    rows: dict[tuple[str, str], list[np.ndarray]] = {}
    for sample in scored:
        for names, ratios in _ratios(dataset, sample):
            rows.setdefault(names, []).append(ratios)
    table = []
    for (points, hints), frames in sorted(rows.items()):
        ratios = np.concatenate(frames)
        known = ratios[np.isfinite(ratios)]
        if known.size:
            scores = known.size / ratios.size, abs(known - 1).mean(), np.median(known)
            table.append([points, hints, *scores])
    headers = "Points", "Hints", "Covered", "abs_rel", "Median ratio"
    print(f"{len(scored):,} frames\n{tabulate(table, headers, 'github', '.3f')}")


def _ratios(dataset: Dataset, sample: Sample) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    """The hints' depth over the truth, or NaN, for each kind of point and of hint."""
    truth_m, decoded = read_depth(file_beside(dataset, sample, "depth")), decode(dataset, sample)
    has_truth = (truth_m > 0) & (truth_m < MAX_DEPTH_M)
    regions, kinds = {"All": has_truth}, {"Motion alone": False}
    if dataset.classes and sample.labels[0]:
        labels = read_labels(sample.labels[0], dataset.classes)
        for name, names in ("People", PEOPLE), ("Vehicles", VEHICLES):
            regions[name] = has_truth & np.isin(labels, dataset.classes.indices(names))
        kinds["With labels"] = True
    for kind, ground_movers in kinds.items():
        hints = motion_hints(dataset, sample, decoded, ground_movers=ground_movers)
        hints = resize_nearest(hints, *truth_m.shape)
        hinted_m = np.minimum(1 / np.where(hints > 0, hints, np.nan), MAX_DEPTH_M)
        for name, region in regions.items():
            yield (name, kind), hinted_m[region] / truth_m[region]


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))

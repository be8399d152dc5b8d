"""A result as text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from mtdepth.evaluation.regions import REGIONS

METRICS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "delta1", "delta2", "delta3", "d1_all", "miou")
DETAILS = ("median_ratio", *REGIONS)


def summary(result: Mapping[str, Any]) -> str:
    names = [name for name in METRICS if name in result]
    title = "{benchmark}: {frames} frames, crop {crop}, up to {max_depth_m:g} m".format(**result)
    if result["flip"]:
        title += ", with flip"
    if result["median_scaling"]:
        title += ", with median scaling"
    lines = [title, tabulate([[result[name] for name in names]], names, "plain", ".4f")]
    details = [name for name in DETAILS if name in result]
    details += [name for name in result if name.startswith("iou_")]
    if rows := [(name, result[name]) for name in details]:
        lines.append(tabulate(rows, tablefmt="plain", floatfmt=".4f"))
    if result["other_lens"]:
        lines.append("This is not the training camera: its images were shown at that one's scale.")
    if result["overlapping_frames"]:
        lines.append(f"The model trained on {result['overlapping_frames']} of these frames.")
    return "\n".join(lines)

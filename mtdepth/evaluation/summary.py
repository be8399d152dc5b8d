"""A result as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tabulate import tabulate

from mtdepth.evaluation.breakdown import BAND_KEYS, BAND_NAMES
from mtdepth.evaluation.regions import CLASS_SOURCES, REGIONS

METRICS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "delta1", "delta2", "delta3", "d1_all", "miou")
DETAILS = ("median_ratio", "coverage", *REGIONS, "uncertainty_mean", "surer_half_ratio")


def summary(result: Mapping[str, Any]) -> str:
    if "submission" in result:
        return "Wrote the depth of {frames} images to {submission}.".format(**result)
    names = [name for name in METRICS if name in result]
    title = "{benchmark}: {frames} frames, crop {crop}, up to {max_depth_m:g} m".format(**result)
    if result["flip"]:
        title += ", with flip"
    if result["median_scaling"]:
        title += ", with median scaling"
    parts = [f"{title}\n{tabulate([[result[name] for name in names]], names, 'plain', '.4f')}"]
    details = [(name, result[name]) for name in DETAILS if name in result]
    parts.append(tabulate(details, tablefmt="plain", floatfmt=".4f"))
    parts.append(_table(result, "distance", zip(BAND_NAMES, BAND_KEYS, strict=True)))
    classes = (re.fullmatch("(?:iou|share_class)_(.*)", key, re.S) for key in result)
    rows = ((found[1], f"class_{found[1]}") for found in classes if found)
    parts += [_table(result, "class", dict.fromkeys(rows)), "\n".join(_notes(result))]
    return "\n\n".join(filter(None, parts))


def _table(result: Mapping[str, Any], title: str, groups: Iterable[tuple[str, str]]) -> str:
    """A row for each group, given by its name and the end of its keys, that has a figure."""
    rows = []
    for name, key in groups:
        keys = {measure: f"{measure}_{key}" for measure in ("abs_rel", "bias", "share")}
        keys["iou"] = f"iou_{name}"
        if figures := {measure: result[key] for measure, key in keys.items() if key in result}:
            rows.append({title: name, **figures})
    return tabulate(rows, "keys", "plain", ".4f") if rows else ""


def _notes(result: Mapping[str, Any]) -> Iterable[str]:
    if result.get("classes_from") in ("folder", "model"):
        yield f"Classes are by {CLASS_SOURCES[result['classes_from']]}, which may be wrong."
    if unit := result.get("predictions_unit"):
        yield f"The predictions were read with --predictions_unit={unit}."
    if result["other_lens"]:
        yield "This is not the training camera: its images were predicted with their calibration."
    if height_m := result.get("camera_height_m"):
        pitch = "estimated" if result["pitch_deg"] is None else f"{result['pitch_deg']:.1f} degrees"
        yield f"Its height was taken to be {height_m:.2f} m, and its pitch was {pitch}."
    if withheld := result.get("withheld_frames"):
        yield f"predict would withhold the depth of {withheld} of these frames. They are scored."
    if result["overlapping_frames"]:
        yield f"The model trained on {result['overlapping_frames']} of these frames."

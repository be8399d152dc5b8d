"""Telling the unit of stored predictions, where their values leave no doubt."""

from __future__ import annotations

import logging

import numpy as np

from mtdepth.errors import UserError
from mtdepth.evaluation.depth_scorer import DepthScorer
from mtdepth.evaluation.stored import DISPARITY, Stored
from mtdepth.io.parallel import evenly

log = logging.getLogger(__name__)

PROBED_FRAMES = 8
MAX_FACTOR = 1.5  # from the truth's scale. The nearest two units, kitti and cm, are 2.56 apart
BACKWARDS = -0.3  # a correlation with the truth


def settle_unit(stored: Stored, scorer: DepthScorer, frames: int, median_scaling: bool) -> str:
    """The one likely unit in which a few frames have about the truth's scale."""
    if stored.known_unit:
        return stored.known_unit
    units = stored.likely_units()
    indices = evenly(range(frames), PROBED_FRAMES)
    probes = {unit: _probe(stored, unit, scorer, indices) for unit in units}
    way_out = f"State the unit with --predictions_unit: {stored.choices}."
    if probes[units[0]][1] < BACKWARDS:
        raise UserError(
            f"Read as {units[0]}, {stored.path} is near where the truth is far, so it holds depth "
            f"where inverse depth is expected, or the reverse. {way_out}"
        )
    factors = {unit: max(ratio, 1 / ratio) for unit, (ratio, _) in probes.items()}
    fitting = [unit for unit in units if factors[unit] < MAX_FACTOR]
    if len(fitting) == 1 or median_scaling:  # with which the scale counts for nothing
        return min(units, key=factors.__getitem__)
    found = " and ".join(f"{probes[unit][0]:.2g} times as {unit}" for unit in units)
    doubt = f"Against the truth, the depth in {stored.path} is {found}."
    if units == [DISPARITY]:
        log.warning("%s If it has no metres, pass --median_scaling.", doubt)
        return DISPARITY
    raise UserError(f"{doubt} If its model has no metres, pass --median_scaling. {way_out}")


def _probe(
    stored: Stored, unit: str, scorer: DepthScorer, indices: list[int]
) -> tuple[float, float]:
    """The typical predicted depth over the true, and the correlation of their logarithms."""
    ratios, correlations = [], []
    for index in indices:
        predicted, truth = stored.read(index, unit), scorer.truth(index)
        disparity = predicted.disparity_at(truth)
        known = disparity > 0
        if not known.any():
            continue
        depth_m = scorer.depth_scale(predicted, truth.camera) / disparity[known]
        ratios.append(np.median(depth_m) / np.median(truth.depth_m[known]))
        logs = np.log([depth_m, truth.depth_m[known]])
        correlations.append(np.corrcoef(logs)[0, 1] if logs.std(axis=1).min() > 1e-3 else 0)
    return (float(np.median(ratios)), float(np.median(correlations))) if ratios else (1, 0)

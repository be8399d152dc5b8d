"""Metres for the legs of a route: from poses, from speed, or from the camera's height."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mtdepth.errors import UserError
from mtdepth.motion.ground import STEADY_HEIGHT, is_often_level
from mtdepth.motion.route import Leg

MAX_DISAGREEMENT = 1.12  # a factor. On KITTI, height and GPS agree to 1%
MIN_COMPARED_LEGS = 3
# A leg's length is the median of what so many legs on each side say of it.
GROUND_REACH, ODOMETER_REACH = 15, 3
MAX_NEARNESS = 15  # how many times nearer a leg's scene may be than the recording's usual one
PRECISE = 0.03  # the median change of a leg's length between the frames' telling and the poses'


@dataclass(frozen=True)
class Scale:
    """What a recording says of metres. Arrays have a row for each frame, NaN where unknown."""

    height_m: float | None = None
    travel_m: np.ndarray | None = None  # since any fixed moment
    poses: np.ndarray | None = None  # from the camera to the world


def leg_lengths_m(legs: Sequence[Leg], scale: Scale, source: object) -> np.ndarray:
    """Each leg's length, or NaN. Sources of scale that disagree are refused."""
    by_source = {}  # the most trusted first
    if scale.poses is not None:
        by_source["poses"] = _smoothed(legs, _by_poses(legs, scale.poses), ODOMETER_REACH)
    if scale.travel_m is not None:
        by_source["speed"] = _smoothed(legs, _by_travel(legs, scale.travel_m), ODOMETER_REACH)
    if scale.height_m and has_steady_ground(legs):
        measured = scale.height_m * _over_height(legs)
        by_source["camera_height_m"] = _smoothed(legs, measured, GROUND_REACH)
    for pair in itertools.combinations(by_source.items(), 2):
        _refuse_disagreement(dict(pair), scale.height_m, source)
    lengths_m = np.full(len(legs), np.nan)
    for others_m in by_source.values():
        lengths_m = np.where(np.isnan(lengths_m), others_m, lengths_m)
    # A bus that passes a standing camera can look like travel, which its odometer puts near 0.
    nearness = np.array([leg.inverse_depth for leg in legs]) / lengths_m
    if np.isfinite(nearness).any():
        lengths_m[nearness > MAX_NEARNESS * np.nanmedian(nearness)] = np.nan
    return lengths_m


def chained_lengths(legs: Sequence[Leg]) -> np.ndarray:
    """The legs' lengths in the unit of the last one without a `growth`."""
    lengths: list[float] = []
    for leg in legs:
        lengths.append(lengths[-1] * leg.growth if leg.growth else 1.0)
    return np.array(lengths)


def has_steady_ground(legs: Sequence[Leg]) -> bool:
    """Whether the camera keeps one height and tilt over a ground that it often sees."""
    is_level = is_often_level([leg.ground for leg in legs])
    return is_level and _scatter(legs, _over_height(legs)) < STEADY_HEIGHT


def ground_in_metres(legs: Sequence[Leg], lengths_m: np.ndarray) -> np.ndarray | None:
    """The usual plane of a steady ground."""
    planes = [
        leg.ground / length_m
        for leg, length_m in zip(legs, lengths_m, strict=True)
        if leg.ground is not None and np.isfinite(length_m)
    ]
    return np.median(planes, axis=0) if planes and has_steady_ground(legs) else None


def is_precise(legs: Sequence[Leg], poses: np.ndarray) -> bool:
    """Whether the frames tell the route so well that it needs only its lengths from `poses`."""
    return _scatter(legs, _by_poses(legs, poses)) < PRECISE


def _by_poses(legs: Sequence[Leg], poses: np.ndarray) -> np.ndarray:
    places = poses[:, :3, 3]
    return np.array([np.linalg.norm(places[x.frames[-1]] - places[x.frames[0]]) for x in legs])


def _by_travel(legs: Sequence[Leg], travel_m: np.ndarray) -> np.ndarray:
    """NaN for a leg in which any frame's travel is unknown."""
    return np.array([np.diff(travel_m[x.frames[0] : x.frames[-1] + 1]).sum() for x in legs])


def _over_height(legs: Sequence[Leg]) -> np.ndarray:
    return np.array([np.nan if x.ground is None else np.linalg.norm(x.ground) for x in legs])


def _smoothed(legs: Sequence[Leg], measured: np.ndarray, reach: int) -> np.ndarray:
    """The frames tell each leg's length over the last one's well, so its neighbours correct it."""
    chained = chained_lengths(legs)
    chains = np.cumsum([leg.growth is None for leg in legs])
    units = measured / chained
    smooth = np.full(len(legs), np.nan)
    for index in range(len(legs)):
        near = slice(max(0, index - reach), index + reach + 1)
        known = units[near][(chains[near] == chains[index]) & (units[near] > 0)]
        if len(known):
            smooth[index] = np.median(known) * chained[index]
    return smooth


def _scatter(legs: Sequence[Leg], measured: np.ndarray) -> float:
    """By what share `measured` lengths typically differ from what the frames say."""
    shares = abs(measured / _smoothed(legs, measured, ODOMETER_REACH) - 1)
    shares = shares[np.isfinite(shares)]
    return float(np.median(shares)) if len(shares) else np.inf


def _refuse_disagreement(
    lengths_m: dict[str, np.ndarray], height_m: float | None, source: object
) -> None:
    (name, own_m), (other, others_m) = lengths_m.items()
    both = np.isfinite(own_m) & np.isfinite(others_m)
    if both.sum() < MIN_COMPARED_LEGS:
        return
    total_m, other_total_m = own_m[both].sum(), others_m[both].sum()
    factor = total_m / other_total_m
    if 1 / MAX_DISAGREEMENT < factor < MAX_DISAGREEMENT:
        return
    figures = f"it travels {total_m:.1f} m by its {name}, and {other_total_m:.1f} m by its {other}"
    if height_m and other == "camera_height_m":
        figures += f" of {height_m:g} m (its {name} would mean {factor * height_m:.2f} m)"
    raise UserError(
        f"The scales of {source} disagree: {figures}. Correct the wrong one, whose unit may be "
        "another than metres and seconds, or remove it."
    )

"""Following each pixel back to the frame before, cheaply, and telling how much nearer it has come.

Everything is at one small size. The camera's motion is six numbers, three for its shift and three
for its turn. For a small motion, the flow of a still scene is linear in them.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.motion.flow import pixel_grid, sampled

FOCAL = 0.6  # over the width. The fit hardly depends on it, so any camera will do
FITTED_PIXELS, FIT_ROUNDS, FLOW_NOISE_PX = 600, 4, 0.3
WINDOW, GROWTH_WINDOW = (5, 5), (9, 9)
MAX_GROWTH = 0.2  # of an object, in one frame. More is the edge of something that hides another
SAME, DIFFERENT = 25, 60  # grey levels between a pixel's surroundings and their match
# At a cut, the share of detail left unmatched is over the second, or is over the first and jumps.
UNMATCHED, JUMP = (0.35, 0.6), 1.6
SENSOR_NOISE = 1.0  # grey levels


class Step(NamedTuple):
    """[H, W] maps for the later of two frames."""

    places: np.ndarray  # [H, W, 2]: where each pixel was
    trust: np.ndarray  # from 0, if it was hidden or looked different, to 1
    approach: np.ndarray  # the log of its depth then over its depth now


class Follower:
    """Give it one video's frames in order, all of one size."""

    def __init__(self, grey: np.ndarray) -> None:
        self._grey, self._motion = grey, np.zeros(6, np.float32)
        self._unmatched = UNMATCHED[0] / JUMP  # in the last step
        self._search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._search.setFinestScale(1)
        self._search.setGradientDescentIterations(8)

    def step(self, grey: np.ndarray, disparity: np.ndarray) -> Step | None:
        """From the last frame to this one. None at a cut."""
        before, self._grey = self._grey, grey
        grid, last = pixel_grid(*grey.shape[::-1]), grey.shape[::-1]
        # Flow alone slips on a plain road, so it only corrects what the last motion would give.
        shift_px, turn_px = _flows(self._motion, disparity)
        expected = grid + shift_px + turn_px
        rest = self._search.calc(grey, sampled(before, expected), None)  # type: ignore[call-overload]
        flow = rest + sampled(shift_px + turn_px, grid + rest)
        places = grid + flow
        matched = sampled(before, places)
        limit = np.clip(JUMP * self._unmatched, *UNMATCHED)
        self._unmatched = _unmatched_share(grey, matched)
        if self._unmatched > limit:
            self._motion = np.zeros_like(self._motion)
            return None
        difference = cv2.blur(cv2.absdiff(grey, matched), WINDOW).astype(np.float32)
        trust = np.clip((DIFFERENT - difference) / (DIFFERENT - SAME), 0, 1)
        trust[cv2.inRange(places, (-1, -1), last) == 0] = 0
        self._motion = _fitted_motion(flow, disparity, trust)
        return Step(places, trust, _approach(self._motion, flow, disparity))


def _unmatched_share(grey: np.ndarray, matched: np.ndarray) -> float:
    """How much of two images' fine detail differs."""
    first, second = (x - cv2.boxFilter(x, cv2.CV_32F, WINDOW) for x in (grey, matched))
    detail = cv2.norm(first, cv2.NORM_L1) + cv2.norm(second, cv2.NORM_L1)
    return (cv2.norm(first, second, cv2.NORM_L1) - SENSOR_NOISE * grey.size) / (detail + 1)


@functools.lru_cache(4)
def _unit_flows(height: int, width: int) -> np.ndarray:
    """[6, H, W, 2]: the flow in pixels of each number of a motion, at a disparity of 1."""
    x, y = _rays(height, width)
    one, zero = np.ones_like(x), np.zeros_like(x)
    shifts = (one, zero), (zero, one), (-x, -y)
    turns = (-x * y, -1 - y * y), (1 + x * x, x * y), (-y, x)
    return FOCAL * width * np.stack([np.dstack(pair) for pair in (*shifts, *turns)])


@functools.lru_cache(4)
def _rays(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = cv2.split(pixel_grid(width, height))
    return (x - width / 2) / (FOCAL * width), (y - height / 2) / (FOCAL * width)


def _flows(motion: np.ndarray, disparity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow of a still scene that the camera's shift gives, and that its turn gives."""
    units = _unit_flows(*disparity.shape)
    shift, turn = (np.einsum("k,k...", motion[part], units[part]) for part in np.s_[:3, 3:])
    return shift * cv2.merge([disparity, disparity]), turn


def _fitted_motion(flow: np.ndarray, disparity: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Least squares, in which each round gives less weight to what moves by itself."""
    stride = max(1, round((trust.size / FITTED_PIXELS) ** 0.5))
    some = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    units = _unit_flows(*trust.shape)[:, *some].astype(float)
    units[:3] *= disparity[some][..., None]
    units, seen_px = units.reshape(6, -1), flow[some].ravel()
    weights = trusted = trust[some].ravel()
    for _ in range(FIT_ROUNDS):
        weighted = units * weights.repeat(2)
        motion = np.linalg.solve(weighted @ units.T + 1e-4 * np.eye(6), weighted @ seen_px)
        misses_px = np.hypot(*(motion @ units - seen_px).reshape(-1, 2).T)
        weights = trusted / (1 + (misses_px / max(FLOW_NOISE_PX, np.median(misses_px))) ** 2)
    return motion.astype(np.float32)


def _approach(motion: np.ndarray, flow: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    shift_px, turn_px = _flows(motion, disparity)
    own_px = flow - shift_px - turn_px
    # A car that keeps its distance shows none of the shift's flow, and an oncoming one twice it.
    along, whole = (_local_dot(shift_px, other) for other in (own_px, shift_px))
    share = np.clip(1 + along / (whole + FLOW_NOISE_PX), 0, 3)
    x, y = _rays(*disparity.shape)
    ratio = 1 + share * motion[2] * disparity + motion[3] * y - motion[4] * x
    # Straight ahead, or from a still camera, there is no such flow. But what comes nearer grows.
    unexplained_px = cv2.split(own_px - shift_px * cv2.merge([share - 1] * 2))
    across, down = _stretch(unexplained_px[0], 1, 0), _stretch(unexplained_px[1], 0, 1)
    # Only what shows both ways: a wall or a road that slides past is stretched in one.
    growth = np.maximum(np.minimum(across, down), 0) + np.minimum(np.maximum(across, down), 0)
    return np.log(np.clip(ratio, 0.5, 2)) + growth


def _stretch(flow_px: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """By what share the picture has grown along x or y, from that part of the flow."""
    slope = cv2.Sobel(flow_px, -1, dx, dy, scale=-1 / 8)
    return cv2.blur(np.clip(slope, -MAX_GROWTH, MAX_GROWTH), GROWTH_WINDOW)


def _local_dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    product = first * second
    return cv2.blur(product[..., 0] + product[..., 1], WINDOW)

"""Estimating how far a camera looks down, from the point where a street's lines meet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.geometry.camera import Camera
from mtdepth.images import shrink_to_width

WIDTH = 640  # at which lines are found
MIN_LENGTH_PX = 8
SLOPES_DEG = 6, 75  # flatter and steeper lines seldom run along the street
AIM = 0.02  # radians by which a line may miss the point
# The candidates: degrees from the usual pitch, and to the side. Far ones need more votes.
TURNS_DEG, YAWS_DEG = np.arange(-150, 151) / 10, np.arange(-30, 31) / 3
USUAL_TURN_DEG, USUAL_YAW_DEG = 8.0, 6.0
MIN_VOTES_PX = 15
VOTERS = 12  # images that are enough
ONE_IMAGE_DOUBT_DEG, UNKNOWN_DOUBT_DEG = 1.2, 6.0


class Estimate(NamedTuple):
    pitch_deg: float
    doubt_deg: float


def estimate(views: Iterable[tuple[np.ndarray, Camera]], usual_deg: float) -> Estimate:
    """From some images of one camera. It is `usual_deg` if too few lines meet anywhere."""
    pitches_deg = usual_deg + TURNS_DEG
    oddness = np.hypot(TURNS_DEG[:, None] / USUAL_TURN_DEG, YAWS_DEG / USUAL_YAW_DEG)
    prior = np.exp(-(oddness**2) / 2)
    # The street may bend to either side from frame to frame, but its horizon stays.
    votes = [(_votes(image, camera, pitches_deg) * prior).max(axis=1) for image, camera in views]
    votes = [own for own in votes if own.max() >= MIN_VOTES_PX]
    if not votes:
        return Estimate(usual_deg, UNKNOWN_DOUBT_DEG)
    best_deg = float(pitches_deg[np.sum(votes, axis=0).argmax()])
    return Estimate(round(best_deg, 1), ONE_IMAGE_DOUBT_DEG / len(votes) ** 0.5)


def _votes(image: np.ndarray, camera: Camera, pitches_deg: np.ndarray) -> np.ndarray:
    """[pitches, yaws]: the length of the lines that point there, from the left and the right."""
    grey = cv2.cvtColor(shrink_to_width(image, WIDTH), cv2.COLOR_RGB2GRAY)
    camera = camera.resized(*grey.shape[::-1])
    rising, falling = np.zeros((2, len(pitches_deg), len(YAWS_DEG)), np.float32)
    columns = (camera.cx + camera.fx * np.tan(np.radians(YAWS_DEG))).astype(np.float32)
    rows = (camera.cy - camera.fy * np.tan(np.radians(pitches_deg))).astype(np.float32)[:, None]
    found = cv2.createLineSegmentDetector().detect(grey)[0]
    for x1, y1, x2, y2 in () if found is None else found.reshape(-1, 4):
        across, down = x2 - x1, y2 - y1
        length, slope_deg = np.hypot(across, down), np.degrees(np.arctan2(abs(down), abs(across)))
        if length < MIN_LENGTH_PX or not SLOPES_DEG[0] < slope_deg < SLOPES_DEG[1]:
            continue
        x, y = columns - (x1 + x2) / 2, rows - (y1 + y2) / 2
        miss = (x * down - y * across) ** 2 / (length**2 * (x**2 + y**2 + 1))
        side = falling if across * down > 0 else rising
        side += length * np.exp(-miss / AIM**2)
    return np.sqrt(rising * falling)  # one long line alone fixes no point

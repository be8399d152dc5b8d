"""Following corners from frame to frame."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

CORNERS = 400
REFILL_SHARE = 0.75  # new corners are looked for when fewer than this share of them are left
ROUND_TRIP_PX = 0.5  # how near to its corner a match must lead back


class Tracks(NamedTuple):
    """The corners that one frame shows."""

    ids: np.ndarray  # ascending, and the same for one corner in every frame
    points: np.ndarray  # float32 [N, 2], in pixels

    def shared_with(self, other: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids that both have, and their points in each."""
        ids, own, others = np.intersect1d(self.ids, other.ids, True, return_indices=True)
        return ids, self.points[own], other.points[others]


NO_TRACKS = Tracks(np.empty(0, int), np.empty((0, 2), np.float32))


def followed(tracks: Tracks, before: np.ndarray, after: np.ndarray) -> Tracks:
    """The tracks of the grey image `before` that are found again in `after`."""
    if not len(tracks.ids):
        return tracks
    found, forward = follow(before, after, tracks.points, tracks.points)
    returned, back = follow(after, before, found, found)
    sure = forward & back & (abs(returned - tracks.points).max(axis=1) < ROUND_TRIP_PX)
    sure &= ((found >= 0) & (found <= np.subtract(after.shape[::-1], 1))).all(axis=1)
    return Tracks(tracks.ids[sure], found[sure])


def refilled(tracks: Tracks, grey: np.ndarray, shown: np.ndarray, first_id: int) -> Tracks:
    """With new corners between the old ones, where the mask `shown` is True."""
    if len(tracks.ids) >= REFILL_SHARE * CORNERS:
        return tracks
    spacing_px = max(3, round(0.5 * np.sqrt(grey.size / CORNERS)))
    taken = np.logical_not(shown).astype(np.uint8)
    columns, rows = tracks.points.round().astype(int).T
    taken[rows, columns] = 1
    free = 1 - cv2.dilate(taken, np.ones((2 * spacing_px - 1,) * 2, np.uint8))
    corners = cv2.goodFeaturesToTrack(grey, CORNERS - len(tracks.ids), 0.003, spacing_px, mask=free)
    if corners is None:
        return tracks
    ids = np.concatenate([tracks.ids, first_id + np.arange(len(corners))])
    return Tracks(ids, np.vstack([tracks.points, corners.reshape(-1, 2)]))


def follow(
    source: np.ndarray, target: np.ndarray, points: np.ndarray, guesses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where `points` lie in `target`, and which of them were found."""
    found, status, _ = cv2.calcOpticalFlowPyrLK(
        source,
        target,
        points,
        guesses.copy(),
        winSize=(11, 11),
        maxLevel=4,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return found.reshape(-1, 2), status.ravel() == 1

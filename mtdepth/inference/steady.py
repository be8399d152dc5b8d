"""`--steady`: each frame's depth and labels, blended with those of the frames before it."""

from __future__ import annotations

import cv2
import numpy as np

from mtdepth.core.card import ModelCard
from mtdepth.core.classes import IGNORE, MOVERS
from mtdepth.images import resize_bilinear, resize_nearest, to_network_size
from mtdepth.inference.following import Follower, Step
from mtdepth.inference.prediction import Prediction
from mtdepth.motion.flow import MIN_SIDE_PX, sampled

PIXELS = 96 * 320  # at which it works, or a quarter of the network's if that is more
# The share of a new frame in each running mean, where the past is trusted.
GAIN, MOVER_GAIN, TREND_GAIN = 0.16, 0.36, 0.15
DRIFT = 0.7  # changes begin to count as real once their sum is this share of their sizes' sum
USUAL_UNCERTAINTY = 0.15  # for a model that gives none
FEWEST_VOTES = 8  # of 255. A class that has fewer everywhere is forgotten


class Steadier:
    """Call it on the predictions of one video, in order. Their uncertainty stays as it is, and no
    depth is moved by more than that."""

    def __init__(self, card: ModelCard) -> None:
        self._pixels = max(PIXELS, card.recipe.height * card.recipe.width // 4)
        self._is_mover = np.zeros(256, np.float32)  # by label
        self._is_mover[card.classes.indices(MOVERS) if card.classes else []] = 1
        self.reset()

    def reset(self) -> None:
        """Forget the past, so that the next prediction passes unchanged."""
        self._kind: object = None

    def __call__(self, prediction: Prediction) -> Prediction:
        if prediction.withheld:
            self.reset()
            return prediction
        full = prediction.image.shape[:2]
        shrink = min(1.0, (self._pixels / (full[0] * full[1])) ** 0.5)
        size = max(MIN_SIDE_PX, round(full[0] * shrink)), max(MIN_SIDE_PX, round(full[1] * shrink))
        grey = to_network_size(cv2.cvtColor(prediction.image, cv2.COLOR_RGB2GRAY), *size)
        disparity = _small_disparity(prediction, size)
        step = None
        if self._kind != (full, prediction.camera):
            self._kind, self._follower = (full, prediction.camera), Follower(grey)
        else:
            step = self._follower.step(grey, disparity)
        if step is None:
            self._depth, self._labels = _Depth(disparity), _Labels(prediction.labels, size)
            return prediction
        maps, movers = dict(prediction.maps), np.zeros(size, np.float32)
        if prediction.labels is not None:
            movers = cv2.LUT(resize_nearest(prediction.labels, *size), self._is_mover)
            maps["labels"] = self._labels.elected(prediction.labels, movers, step)
        if prediction.disparity_px is not None:
            stated = prediction.uncertainty
            leeway = USUAL_UNCERTAINTY if stated is None else resize_bilinear(stated, *size)
            # As a factor, so that the frame's own fine detail stays, and so does each 0.
            factor = resize_bilinear(self._depth.factor(disparity, leeway, movers, step), *full)
            maps["disparity_px"] = prediction.disparity_px * factor
            if prediction.depth_m is not None:
                maps["depth_m"] = prediction.depth_m / factor
        return Prediction(prediction.image, maps, prediction.camera, prediction.note)


def _small_disparity(prediction: Prediction, size: tuple[int, int]) -> np.ndarray:
    """As a fraction of the width. It is 0 at and beside the pixels that have none."""
    disparity_px = prediction.disparity_px
    if disparity_px is None:
        return np.full(size, 0.01, np.float32)  # a wall, for the motion's sake
    small = resize_bilinear(disparity_px.astype(np.float32, copy=False), *size)
    if disparity_px.min() <= 0:
        small[resize_bilinear((disparity_px <= 0).astype(np.float32), *size) > 0] = 0
    return small / disparity_px.shape[1]


def _kept(trust: np.ndarray, movers: np.ndarray) -> np.ndarray:
    """The past's share in each pixel. It is less where the frame shows a person or a vehicle."""
    return trust * (1 - GAIN - (MOVER_GAIN - GAIN) * movers)


class _Depth:
    """A running mean of each pixel's log disparity, carried along with the pixel.

    Flicker goes to and fro, and a real change goes one way. So the mean follows at once where the
    network's recent changes add up. People and vehicles, which move by themselves, are also
    expected to go on as they have.
    """

    def __init__(self, disparity: np.ndarray) -> None:
        own, zero = _log(disparity), np.zeros_like(disparity)
        self._past, self._holes = cv2.merge([own, own, zero, zero]), disparity <= 0

    def factor(
        self, disparity: np.ndarray, leeway: np.ndarray | float, movers: np.ndarray, step: Step
    ) -> np.ndarray:
        """The steady disparity over this frame's own. Its log is within `leeway` of 0."""
        own, trust, holes = _log(disparity), step.trust, disparity <= 0
        if holes.any() or self._holes.any():
            was_hole = sampled(self._holes.astype(np.float32), step.places) > 0
            trust = np.where(holes | was_hole, 0, trust)
        mean, last, net_change, all_change = cv2.split(sampled(self._past, step.places))
        change = (own - last - step.approach) * trust
        net_change += TREND_GAIN * (change - net_change)
        all_change += TREND_GAIN * (abs(change) - all_change)
        one_way = np.clip((abs(net_change) / (all_change + 1e-6) - DRIFT) / (1 - DRIFT), 0, 1)
        kept = _kept(trust, movers) * (1 - one_way**2)
        expected = mean + step.approach + movers * net_change
        correction = np.clip(kept * (expected - own), -leeway, leeway)
        self._past, self._holes = cv2.merge([own + correction, own, net_change, all_change]), holes
        return np.exp(correction)


def _log(disparity: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(disparity, 1e-6))


class _Labels:
    """Each class's running share of the votes at each pixel, as uint8, carried along likewise."""

    def __init__(self, labels: np.ndarray | None, size: tuple[int, int]) -> None:
        self._size = size
        self._votes = {} if labels is None else self._ballots(labels)

    def elected(self, labels: np.ndarray, movers: np.ndarray, step: Step) -> np.ndarray:
        kept = _kept(step.trust, movers)
        fresh, ballots, none = 1 - kept, self._ballots(labels), np.zeros(self._size, np.uint8)
        # Counted at twice the size, so that an outline can move by less than a small pixel.
        height, width = np.minimum(labels.shape, 2 * np.array(self._size)).tolist()
        winners, most = np.zeros((2, height, width), np.uint8)
        for label in sorted({*self._votes, *ballots}):
            past = sampled(self._votes.pop(label, none), step.places)
            votes = cv2.blendLinear(past, ballots.get(label, none), kept, fresh)
            if votes.max() >= FEWEST_VOTES:
                self._votes[label] = votes
                votes = resize_bilinear(votes, height, width)
                np.putmask(winners, votes > most, label)
                np.maximum(most, votes, out=most)
        winners[most == 0] = IGNORE
        winners = resize_nearest(winners, *labels.shape)
        np.copyto(winners, labels, where=(labels == IGNORE) | (winners == IGNORE))
        return winners

    def _ballots(self, labels: np.ndarray) -> dict[int, np.ndarray]:
        """For each class in the frame, how much of each small pixel it covers."""
        labels = resize_nearest(labels, 2 * self._size[0], 2 * self._size[1])
        present = np.flatnonzero(cv2.calcHist([labels], [0], None, [IGNORE], [0, IGNORE])).tolist()
        return {x: resize_bilinear(cv2.inRange(labels, x, x), *self._size) for x in present}

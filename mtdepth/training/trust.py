"""Fitting the uncertainty's last layer to the weights that are about to be saved.

Its factor comes from held-out frames. Its novelty is a ridge regression on the encoder's
features, which tells the training frames, in any light, from `variations.strange` ones.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.data.store import Record
from mtdepth.io.parallel import batched, evenly, thread_map
from mtdepth.training import variations
from mtdepth.training.preparation import TrainingData
from mtdepth.training.shipped import Shipped
from mtdepth.training.validation import Validator

FEWEST_FRAMES, MOST_FRAMES = 24, 128  # each gives three examples
BATCH_SIZE = 12
BANDS = 3  # the rows of a feature map are averaged in this many
RIDGE = 0.1
FOLDS = 4
# The regression aims at 0 for familiar frames and at 1 for strange ones. A frame is withheld over
# this score, or over that of nearly all familiar frames, whichever is higher.
WITHHELD_SCORE = 0.45
FAMILIAR_DEVIATIONS = 3.0


class _Line(NamedTuple):
    direction: np.ndarray
    offset: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.direction + self.offset


def fit_trust(shipped: Shipped, validator: Validator, data: TrainingData) -> None:
    trust = shipped.trust
    if trust is None:
        return
    trust.factor.assign(validator.error_factor())
    heights = [direction.shape[0] for direction in trust.directions]
    novelty = _novelty(_features(shipped, _examples(data), heights))
    trust.offset.assign(novelty.offset)
    start = 0
    for direction in trust.directions:
        height, channels = direction.shape
        by_band = novelty.direction[start : start + BANDS * channels].reshape(BANDS, channels)
        direction.assign(_bands(height).T @ by_band)
        start += by_band.size


def _examples(data: TrainingData) -> Iterator[np.ndarray]:
    """For each of some training frames: itself, a familiar variation and a strange one."""
    records: Sequence[Record] = [record for record in data.records if record.camera] or data.records
    records = evenly(records, MOST_FRAMES)
    count = max(len(records), FEWEST_FRAMES)

    def three(number: int) -> list[np.ndarray]:
        record = records[number * len(records) // count]
        image = record.store.arrays(record)["left"]
        random = np.random.default_rng([data.recipe.seed, 2, number])
        familiar = variations.familiar(image, random)
        return [image, familiar, variations.strange(image, number, random)]

    for images in thread_map(three, range(count)):
        yield from images


def _features(shipped: Shipped, examples: Iterator[np.ndarray], heights: list[int]) -> np.ndarray:
    """[frames, 3, features]"""
    parts = []
    for images in batched(examples, BATCH_SIZE):
        outputs = shipped(np.stack(images))
        banded = [_bands(height) @ outputs[f"rows{i}"][:, :, 0] for i, height in enumerate(heights)]
        parts.append(np.hstack([values.reshape(len(images), -1) for values in banded]))
    features = np.nan_to_num(np.vstack(parts), posinf=0, neginf=0)  # the checkpoint reports those
    return features.reshape(-1, 3, features.shape[1])


def _bands(height: int) -> np.ndarray:
    """[BANDS, height]: each row's weight in the mean of each band."""
    return cv2.resize(np.eye(height), (height, BANDS), interpolation=cv2.INTER_AREA)


def _novelty(features: np.ndarray) -> _Line:
    """0 for a usual frame, and 1 where frames begin to be withheld.

    Both come from frames that the regression has not seen: each run of frames is left out in turn.
    """
    folds = np.array_split(np.arange(len(features)), FOLDS)
    unseen = np.vstack([_regression(np.delete(features, own, 0))(features[own]) for own in folds])
    usual, familiar = np.median(unseen[:, 0]), unseen[:, :2]
    limit = max(WITHHELD_SCORE, familiar.mean() + FAMILIAR_DEVIATIONS * familiar.std())
    line, span = _regression(features), max(limit - usual, 0.1)
    return _Line(line.direction / span, float((line.offset - usual) / span))


def _regression(features: np.ndarray) -> _Line:
    wanted = np.tile([0.0, 0.0, 1.0], len(features))
    examples = features.reshape(len(wanted), -1)
    mean, variance = examples.mean(axis=0), examples.var(axis=0)
    scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-12)  # a dead channel stays small
    standard = (examples - mean) / scale
    products = standard @ standard.T + RIDGE * len(mean) * np.eye(len(wanted))
    direction = standard.T @ np.linalg.solve(products, wanted - wanted.mean()) / scale
    return _Line(direction, wanted.mean() - mean @ direction)

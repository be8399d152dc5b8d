"""Fitting the uncertainty's last layer to the weights that are about to be saved.

Its factor comes from held-out frames. Its novelty and drift are ridge regressions on the encoder's
features, from three examples of each of some training frames: as it is, in another light, and
made strange.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from mtdepth.io.parallel import batched, evenly, thread_map
from mtdepth.layers.trust import maps_of
from mtdepth.training import variations
from mtdepth.training.preparation import TrainingData
from mtdepth.training.shipped import Shipped
from mtdepth.training.validation import Validator

FEWEST_FRAMES, MOST_FRAMES = 24, 128  # each gives three examples
FRAMES_A_BATCH = 4
MOVED_EVERY = 3  # frames, one is seen from a slightly different camera
MAX_DRIFT = 3.0
BANDS = 3  # the rows of a feature map are averaged in this many
RIDGE = 0.1
FOLDS = 4
# The regression aims at 0 for familiar frames and at 1 for strange ones. A frame is withheld over
# this score, or over that of nearly all familiar frames, whichever is higher.
WITHHELD_SCORE = 0.45
FAMILIAR_DEVIATIONS = 3.0

Shapes = Sequence[tuple[int, int]]  # the height and channels of each feature map


class _Line(NamedTuple):
    slopes: np.ndarray
    offset: float

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.slopes + self.offset


def fit_trust(shipped: Shipped, validator: Validator, data: TrainingData) -> None:
    trust = shipped.trust
    if trust is None:
        return
    rows, drifts = _measured(shipped, _examples(data))
    shapes = [(features.shape[1], features.shape[3]) for features in maps_of(trust)]
    bands = _in_bands(rows, shapes)
    lines = _novelty(bands), _regression(bands[:, :2], drifts)
    trust.slopes.assign(np.stack([_in_rows(line.slopes, shapes) for line in lines], axis=1))
    trust.offsets.assign([line.offset for line in lines])
    trust.factor.assign(validator.error_factor())


def _examples(data: TrainingData) -> Iterator[np.ndarray]:
    """[3, H, W, 3] for each frame."""
    records = evenly([record for record in data.records if record.camera], MOST_FRAMES)
    count = max(len(records), FEWEST_FRAMES)

    def three(number: int) -> np.ndarray:
        record = records[number * len(records) // count]
        image = record.store.arrays(record)["left"]
        random = np.random.default_rng([data.recipe.seed, 2, number])
        strange = variations.strange(image, number, random)
        if number % MOVED_EVERY == 0:
            image = variations.moved(image, random)
        return np.stack([image, variations.in_other_light(image, random), strange])

    return thread_map(three, range(count))


def _measured(shipped: Shipped, examples: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The examples' features, [frames, 3, inputs], and the drift of the first two of each."""
    rows, drifts = [], []
    for some in batched(examples, FRAMES_A_BATCH):
        outputs = shipped(np.concatenate(some))
        rows.append(outputs["rows"].reshape(len(some), 3, -1))
        disparity, error = outputs["disparity_0"] + 1e-6, outputs["error"] + 1e-6
        for first in range(0, len(disparity), 3):
            change = abs(disparity[first] / disparity[first + 1] - 1)
            drifts.append([0, min(np.median(change) / np.median(error[first]), MAX_DRIFT)])
    # Weights that have overflowed are reported by the checkpoint.
    return np.nan_to_num(np.vstack(rows), posinf=0, neginf=0), np.nan_to_num(drifts)


def _in_bands(rows: np.ndarray, shapes: Shapes) -> np.ndarray:
    """A whole row would tell the few frames apart by chance, so rows are averaged in bands."""
    ends = np.cumsum([height * channels for height, channels in shapes])
    bands = []
    for part, (height, channels) in zip(np.split(rows, ends[:-1], axis=2), shapes, strict=True):
        means = _band_weights(height) @ part.reshape(-1, height, channels)
        bands.append(means.reshape(*rows.shape[:2], -1))
    return np.concatenate(bands, axis=2)


def _in_rows(slopes: np.ndarray, shapes: Shapes) -> np.ndarray:
    """The slopes on rows that give what `slopes` give on `_in_bands` of them."""
    ends = np.cumsum([BANDS * channels for _, channels in shapes])
    parts = zip(np.split(slopes, ends[:-1]), shapes, strict=True)
    by_map = [_band_weights(height).T @ part.reshape(BANDS, -1) for part, (height, _) in parts]
    return np.concatenate([values.ravel() for values in by_map])


def _band_weights(height: int) -> np.ndarray:
    """[BANDS, height]: each row's weight in the mean of each band."""
    return cv2.resize(np.eye(height), (height, BANDS), interpolation=cv2.INTER_AREA)


def _novelty(features: np.ndarray) -> _Line:
    """0 for a usual frame, and 1 where frames begin to be withheld.

    Both come from frames that the regression has not seen: each run of frames is left out in turn.
    """
    is_strange = np.tile([0.0, 0.0, 1.0], (len(features), 1))
    unseen = np.zeros_like(is_strange)
    for fold in np.array_split(np.arange(len(features)), FOLDS):
        line = _regression(np.delete(features, fold, 0), np.delete(is_strange, fold, 0))
        unseen[fold] = line(features[fold])
    usual, familiar = float(np.median(unseen[:, 0])), unseen[:, :2]
    limit = max(WITHHELD_SCORE, familiar.mean() + FAMILIAR_DEVIATIONS * familiar.std())
    line, span = _regression(features, is_strange), max(limit - usual, 0.1)
    return _Line(line.slopes / span, (line.offset - usual) / span)


def _regression(features: np.ndarray, wanted: np.ndarray) -> _Line:
    examples, wanted = features.reshape(wanted.size, -1), wanted.ravel()
    mean, variance = examples.mean(axis=0), examples.var(axis=0)
    scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-12)  # a dead channel stays small
    standard = (examples - mean) / scale
    products = standard @ standard.T + RIDGE * len(mean) * np.eye(len(wanted))
    slopes = standard.T @ np.linalg.solve(products, wanted - wanted.mean()) / scale
    return _Line(slopes, float(wanted.mean() - mean @ slopes))

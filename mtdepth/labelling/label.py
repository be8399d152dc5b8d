"""`mtdepth label`: a labels folder for both views of a dataset."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mtdepth.core.classes import IGNORE, MODEL_LABELLED
from mtdepth.core.devices import check_device
from mtdepth.data.datasets import open_dataset
from mtdepth.errors import UserError, first_few
from mtdepth.images import read_image, resize_bilinear
from mtdepth.io.files import StrPath, value_digest
from mtdepth.io.parallel import batched, thread_map
from mtdepth.labelling import DEFAULT_TEACHER
from mtdepth.labelling.folder import LabelsFolder
from mtdepth.labelling.teachers import Teacher, open_teacher

log = logging.getLogger(__name__)


class _Read(NamedTuple):
    name: str  # of the label file
    origin: dict[str, str]
    size: tuple[int, ...]  # of the image
    pixels: np.ndarray  # what the teacher takes


def label(
    data: StrPath,
    out: StrPath,
    teacher: StrPath = DEFAULT_TEACHER,
    *,
    list_name: StrPath | None = None,
    flip: bool = False,
    min_confidence: float = 0.0,
    device: str = "auto",
) -> int:
    """Label every image that has no current labels in `out`. Returns how many were written.

    `flip` averages with the mirrored image's probabilities. Pixels whose best class has a
    probability under `min_confidence` are marked as ignored. A GPU that the teacher cannot use
    is an error, unless `device` is "cpu".
    """
    check_device(device)
    if not 0 <= min_confidence < 1:
        raise UserError(f"--min_confidence is {min_confidence:g}. Give a probability below 1.")
    dataset = open_dataset(data, list_name, labelled=False, calibrated=False)
    dataset.refuse_faults()
    folder = LabelsFolder(out, dataset, list_name)
    model = open_teacher(str(teacher), device)
    if (flip or min_confidence) and not model.has_confidence:
        raise UserError(
            f"{teacher} gives labels without probabilities, which --flip and --min_confidence "
            "need. Use its run folder or a SavedModel as the teacher."
        )
    source = f"{MODEL_LABELLED} by {model.name} (flip {flip}, min_confidence {min_confidence:g})"
    model.logits(model.resize(np.zeros((64, 64, 3), np.uint8))[None])  # fail before writing
    pixel_range = model.pixel_range or dataset.pixel_range
    maker = value_digest([model.fingerprint, bool(flip), float(min_confidence), str(pixel_range)])
    todo, total = folder.start(model.classes.by_index(source), maker), len(folder.images)
    if len(todo) < total:
        log.info(f"{total - len(todo):,} of {total:,} images are already labelled.")
    failures = []

    def read(name: str) -> _Read | None:
        try:
            origin, image = folder.origin(name), read_image(folder.images[name], pixel_range)
        except (UserError, OSError) as error:
            failures.append(error)
            return None
        return _Read(name, origin, image.shape[:2], model.resize(image))

    def write(done: tuple[_Read, np.ndarray]) -> bool:
        item, logits = done
        return folder.write(item.name, _decide(logits, item.size, min_confidence), item.origin)

    written = thread_map(write, _logits(model, filter(None, thread_map(read, todo)), flip))
    count = sum(tqdm(written, "Labelling", len(todo), unit="image", mininterval=1, delay=1))
    if failures:
        raise UserError(
            f"{len(failures):,} images could not be read; the others are labelled. "
            + first_few(failures)
        )
    return count


def _logits(
    model: Teacher, items: Iterator[_Read], flip: bool
) -> Iterator[tuple[_Read, np.ndarray]]:
    """Each item with logits [views, h, w, classes]: the image's, and its mirror's if `flip`."""
    for _, alike in itertools.groupby(items, lambda item: item.pixels.shape):
        for batch in batched(alike, model.batch_size):
            images = np.stack([item.pixels for item in batch])
            views = [model.logits(images)]
            if flip:
                views.append(model.logits(np.ascontiguousarray(images[:, :, ::-1]))[:, :, ::-1])
            yield from zip(batch, np.stack(views, 1), strict=True)


def _decide(logits: np.ndarray, size: tuple[int, ...], min_confidence: float) -> np.ndarray:
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    shares = (shares / shares.sum(-1, keepdims=True)).mean(0)
    # A class at a time, so that memory is that of one full-size map. Most classes are nowhere
    # near the best, and need no full-size map at all.
    best, labels = np.full(size, min_confidence, np.float32), np.full(size, IGNORE, np.uint8)
    for index in np.flatnonzero(shares.max((0, 1)) >= 1 / shares.shape[2]):
        share = resize_bilinear(np.ascontiguousarray(shares[..., index]), *size)
        np.copyto(labels, np.uint8(index), where=share > best)
        np.maximum(best, share, out=best)
    return labels

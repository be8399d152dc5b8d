"""Reading label images, whether they hold ids, colours or a palette."""

from __future__ import annotations

from collections.abc import Collection

import cv2
import numpy as np

from mtdepth.core.classes import IGNORE, MODEL_LABELLED, ClassTable
from mtdepth.errors import UserError, first_few
from mtdepth.images import read_stored
from mtdepth.io.files import StrPath

UNKNOWN = -1  # the index of a value or colour that the table does not list
SHARED = -2  # of a colour that two classes have
_RGB = np.array([65536, 256, 1])  # packs a colour into one number


def read_labels(path: StrPath, classes: ClassTable) -> np.ndarray:
    """uint8 [H, W] indices into `classes`, with IGNORE for what it ignores."""
    ids, colors = read_stored(path)
    by_id = None if ids is None else _by_id(ids, classes)
    by_color = None if colors is None else _by_color(colors, classes)
    if by_id is not None and by_color is None:
        return _all_listed(by_id, ids, path)
    assert by_color is not None
    if by_id is None:
        return _all_listed(by_color, colors, path)

    # A palette, or grey stored as RGB, can be read either way. 255 has whatever colour was left.
    contradicted = (by_color >= 0) & (by_color != IGNORE) & (by_color != by_id) & (ids != IGNORE)
    if by_id.min() >= 0 and not contradicted.any():
        return by_id.astype(np.uint8)
    if by_color.min() >= 0:
        return by_color.astype(np.uint8)
    if by_id.min() < 0 and not contradicted.any():
        return _all_listed(by_id, ids, path)
    if by_id.min() < 0:
        return _all_listed(by_color, colors, path)
    assert ids is not None
    raise UserError(
        f"{path} is ambiguous: its value {ids[contradicted][0]} has the colour of "
        f"{classes.names[by_color[contradicted][0]]!r} but not that class's id, and its other "
        "colours are not all in classes.json. List them all there, or save the ids as a grey PNG."
    )


def _by_id(ids: np.ndarray, classes: ClassTable) -> np.ndarray:
    lookup = np.full(2**16, UNKNOWN, np.int16)
    lookup[list(classes.ignore)] = IGNORE
    lookup[list(classes.ids)] = range(len(classes))
    return lookup[ids]


def _by_color(colors: np.ndarray, classes: ClassTable) -> np.ndarray:
    meanings = dict.fromkeys(classes.ignored_colors, IGNORE)
    for index, color in enumerate(classes.colors):
        meanings[color] = SHARED if color in meanings else index
    ordered = sorted(meanings)
    known, packed = np.array(ordered) @ _RGB, colors @ _RGB
    places = np.searchsorted(known, packed).clip(max=len(known) - 1)
    indices = np.array([meanings[color] for color in ordered], np.int16)[places]
    return np.where(known[places] == packed, indices, UNKNOWN)


def _all_listed(indices: np.ndarray, stored: np.ndarray | None, path: StrPath) -> np.ndarray:
    """`indices` as uint8, or the error that names the `stored` values that have none."""
    assert stored is not None
    if indices.min() >= 0:
        return indices.astype(np.uint8)
    odd = first_few(np.unique(stored[indices == indices.min()], axis=0).tolist(), 6)
    if indices.min() == SHARED:
        raise UserError(f"{path} holds {odd}, which classes.json lists twice. Change one colour.")
    if stored.ndim == 3:
        raise UserError(
            f"{path} holds colours that its classes.json does not list: {odd}. Add each as a "
            'class\'s "color" or to "ignore". Save labels as PNG, with no smoothing of edges.'
        )
    raise UserError(
        f"{path} holds label ids that its classes.json does not list: {odd}. Add "
        'them to "classes" or "ignore"; Cityscapes label ids and train ids differ.'
    )


def pixel_counts(labels: np.ndarray) -> np.ndarray:
    """[256]: how many pixels have each index."""
    return cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel()


def indices_in(labels: np.ndarray) -> list[int]:
    return np.flatnonzero(pixel_counts(labels)).tolist()


def refuse_lost_class(classes: ClassTable, found: Collection[int], source: object) -> None:
    """Refuse black and white masks, whose white is read as the value to ignore.

    `found` are the indices in all of a dataset's labels.
    """
    absent = [name for index, name in enumerate(classes.names) if index not in found]
    one_class_left = absent and len(absent) == len(classes) - 1
    if one_class_left and IGNORE in found and not classes.source.startswith(MODEL_LABELLED):
        raise UserError(
            f"In the labels of {source}, the class {absent[0]!r} has no pixels, and "
            f"{first_few(classes.ignore)} is being ignored. If these are masks of 0 and 255, "
            f'give {absent[0]!r} the "id": 255 in classes.json, and set "ignore" to [].'
        )
